"""docs/demo/Service.hs, stripped, against its own counters and clients."""

import contextlib
import http.client
import json
import re
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pytest import approx

from harness import MS, ROOT, TIMEOUT, wait_until
from harness.build import Ghc
from harness.workload import Workload

pytestmark = pytest.mark.tools


class Shop:
    def __init__(self, perfctl, workload, default_limit):
        self.perfctl = perfctl
        self.pid = workload.pid
        self.port, self.backend_port = map(int, workload.read_line().split())
        perfctl("attach", "--pid", self.pid, as_typed=default_limit)

    def client(self, path, rounds):
        """The latency and the answer of each request, on one connection."""
        results = []
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", self.port, TIMEOUT)) as to:
            for _ in rounds:
                began_ns = time.monotonic_ns()
                to.request("GET", path)
                answer = json.load(to.getresponse())
                results.append((time.monotonic_ns() - began_ns, answer))
        return results

    def load(self, path, requests, connections=1):
        """The latencies and the answers, once the windows have closed."""
        with ThreadPoolExecutor(connections) as pool:
            results = sum(pool.map(self.client, [path] * connections,
                                   [range(requests)] * connections), [])
        wait_until(lambda: not any(tag["open"] for tag in self.report()["tags"]), "the last close")
        return zip(*results)

    def report(self):
        return self.perfctl.windows(self.pid, "--by", "tag")

    def says(self, command, *arguments):
        """Its text, with no line breaks."""
        return " ".join(self.perfctl(command, "--pid", self.pid, *arguments).stdout.split())

    def slowest(self, tag):
        return self.perfctl.json("slow", "--pid", self.pid, "--tag", tag)["slow"][0]["windows"][0]

    def cpu_ns(self):
        return sum(int(file.read_text().split()[0])
                   for file in Path(f"/proc/{self.pid}/task").glob("*/schedstat"))


@pytest.fixture
def shop(request, perfctl):
    """It has no limit on overhead, since how soon a flood passes one depends on the machine."""
    source = ROOT / "docs/demo/Service.hs"
    workload = Workload([Ghc("debian").build(source, "-threaded", strip=True), "+RTS", "-A16m"])
    try:
        yield Shop(perfctl, workload, default_limit=hasattr(request, "param"))
    finally:
        workload.kill()


@pytest.mark.parametrize("shop", ["default-limit"], indirect=True)
def test_a_steady_load_keeps_full_detail_under_the_default_limit(shop):
    """The allowance grows with the time that passes, so a slower machine only adds to it."""
    paths = ["/search", "/product", "/checkout?n=1", "/poll?n=1"]
    for path in paths:
        shop.client(path, (time.sleep(0.03) for _ in range(15)))
    wait_until(lambda: sum(shop.report().counts().get("GET " + path.partition("?")[0], 0)
                           for path in paths) == 60, "the last close")
    report = shop.report()

    assert shop.perfctl.json("status")["processes"][0]["max_overhead"] == 5
    assert "reduced" not in report and (report["coverage"], report["biased"]) == (1, False)


@pytest.mark.parametrize("path", ["/search", "/browse"])
def test_a_request_counts_once_with_all_its_forked_work(shop, path):
    shop.load("/checksum", 10)
    before_ns = shop.cpu_ns()
    latencies, answers = shop.load(path, 60)
    used_ns = shop.cpu_ns() - before_ns
    row = shop.report().row(f"GET {path}")

    assert row["count"] == 60
    assert row.total("forks") >= 4 * 60
    assert row.total("alloc_with_forks_bytes") == approx(sum(own for _, own in answers), rel=0.01)
    assert 0.6 * used_ns < row.total("cpu_with_forks_ns") < used_ns
    assert 0.5 * sum(latencies) < row.total("wall_ns") + row.total("queued_ns")
    assert row.total("blocked_forks_ns") > 0.9 * row.total("blocked_ns")
    assert re.search(r"GET /\w+", shop.says("windows"))[0] == f"GET {path}"


@pytest.mark.parametrize("path", ["/search", "/browse"])
def test_more_forked_work_is_a_regression(shop, path, tmp_path):
    for shards in (4, 12):
        shop.says("reset")
        shop.load(f"{path}?n={shards}", 40)
        (tmp_path / f"{shards}.json").write_text(json.dumps(shop.report()))
    said = shop.perfctl("diff", tmp_path / "4.json", tmp_path / "12.json", status=3).stdout

    assert re.search(r"alloc_with_forks.* \+(199|200)%.*WORSE", said), said
    assert re.search(r"cpu_with_forks.*WORSE", said), said


@pytest.mark.parametrize("path, connections, cause", [
    ("/checkout?n=100", 1, "blocked_io_ns"),
    ("/checkout?n=40", 64, "blocked_stm_ns"),
    ("/poll?n=100", 1, "blocked_delay_ns"),
], ids=["backend", "pool", "timer"])
def test_each_wait_has_its_own_cause(shop, path, connections, cause):
    tag = "GET " + path.partition("?")[0]
    shop.load(path, 4, connections)
    row = shop.report().row(tag)

    assert row.total(cause) > 0.9 * (row.total("wall_ns") - row.total("runqueue_ns"))
    if cause == "blocked_io_ns":
        assert f"127.0.0.1:{shop.backend_port}" in shop.says("slow")
    if cause == "blocked_stm_ns":
        assert re.search(r"blocked in STM, woken by thread \d+ handler", shop.says("slow"))
        assert row.total("blocked_io_ns") > row["count"] * 35 * MS


def test_a_wait_for_forks_leads_to_the_backend(shop):
    shop.load("/product", 20)
    row = shop.report().row("GET /product")

    assert row.total("blocked_forks_ns") > 0.9 * row.total("blocked_ns") > 20 * MS
    assert f"127.0.0.1:{shop.backend_port}" in shop.says("slow", "-n", 20)


def test_a_wait_for_forks_leads_to_a_contended_pool(shop):
    with ThreadPoolExecutor() as pool:
        rivals = pool.submit(shop.load, "/checkout?n=20", 10, connections=32)
        wait_until(lambda: shop.report().counts().get("GET /checkout", 0) > 32, "the load")
        shop.client("/product", range(3))
        rivals.result()

    assert shop.slowest("GET /product")["awaited"]["cause"] == "blocked_stm_ns"


def test_a_backend_call_that_meets_a_collection(shop):
    shop.load("/restock?n=6000000", 1)
    done = threading.Event()
    with ThreadPoolExecutor(4) as pool:
        for _ in range(4):
            pool.submit(shop.client, "/checkout?n=10", iter(done.is_set, True))
        try:
            wait_until(lambda: shop.report().counts().get("GET /checkout", 0) > 20, "the load")
            (pause_ns, _), = shop.client("/collect", [1])
        finally:
            done.set()
    slowest = shop.slowest("GET /checkout")

    assert slowest["cause"] == "gc_ns"
    assert slowest["metrics"]["gc_ns"] > 0.8 * max(slowest["metrics"]["wall_ns"], pause_ns)


def test_an_overload_shows_as_a_queue(shop):
    shop.load("/checksum", 50)
    calm = shop.says("windows") + shop.says("slow")
    shop.says("reset")
    latencies, _ = shop.load("/checksum", 25, connections=32)
    row = shop.report().row("GET /checksum")
    seen_ns = row.stat("queued_ns", "mean") + row.stat("wall_ns", "mean")

    print(f"{seen_ns / MS:.1f} ms of the clients' {statistics.mean(latencies) / MS:.1f} ms")
    assert "overloaded" not in calm
    assert 0.7 < seen_ns / statistics.mean(latencies) < 1.2
    for command in ("windows", "slow"):
        assert re.search("queued.*The process is overloaded", shop.says(command))
