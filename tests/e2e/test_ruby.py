"""The gem in client/bindings/ruby, alone and under puma."""

import collections
import contextlib
import hashlib
import http.client
import json
import random
import re
import string
import uuid
from concurrent.futures import ThreadPoolExecutor

import pytest
from pytest import approx

from harness import TIMEOUT, bindings, wait_until
from harness.build import WORKLOADS
from harness.report import NO_ANOMALIES
from harness.workload import Workload

pytestmark = pytest.mark.bindings

MARKED = ["ruby", "-w", WORKLOADS / "ruby/marked.rb"]


@pytest.fixture(scope="module")
def gem():
    """The environment in which the installed gem is found."""
    bindings.make_binding("ruby")
    package = bindings.BINDINGS / "perfmark.gem"
    home = bindings.BINDINGS / f"gems-{hashlib.sha256(package.read_bytes()).hexdigest()[:12]}"
    bindings.run("sh", "-c", 'test -e "$1/installed" || { gem install --local --no-document '
                 '--install-dir "$1" "$2" && touch "$1/installed"; }', "sh", home, package)
    return {"GEM_HOME": str(home), **bindings.WITH_LIBRARY}


@pytest.fixture
def marked(gem, traced):
    return traced(*MARKED, env=gem)


def test_counts_and_cpu_time(gem, launch, perfctl):
    bindings.check_counts_and_cpu(launch(*MARKED, env=gem), perfctl)


def test_every_exit_closes_the_window(marked, perfctl):
    assert marked.ask("exits") == {
        "value": 1, "return": 2, "break": 3, "throw": 4, "raise": "RuntimeError",
        "timeout": "Timeout::Error", "kill": False, "no_block": "LocalJumpError"}
    report = perfctl.windows(marked.pid)
    assert report.counts() == dict.fromkeys(
        ["value", "return", "break", "throw", "outer", "raise", "timeout", "kill"], 1)
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


@pytest.mark.parametrize("tag", ["plain", "nul0inside"])
def test_an_exception_at_any_step_leaves_no_window_open(marked, perfctl, tag):
    steps = marked.ask("interrupts", tag)
    report = perfctl.windows(marked.pid)
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])
    [windows] = report.counts().values()
    assert 2 < windows < steps


def test_awkward_tags(marked, perfctl):
    bindings.check_awkward_tags(marked, perfctl)


def test_any_object_in_any_encoding_is_a_tag(marked, perfctl):
    assert marked.ask("objects") == 12
    report = perfctl.windows(marked.pid)
    assert report.counts() == dict.fromkeys(
        ["changing", "symbol", "a\\0symbol", "42", "Comparable", "(unprintable)", "größe", "検索",
         "wide", "bad\\xff", "raw\\xff", "odd", "seven"], 1)
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def test_end_on_another_thread_is_unmatched(marked, perfctl):
    bindings.check_end_on_another_thread(marked, perfctl)


def test_window_of_a_suspended_fiber_holds_the_work_of_others(marked, perfctl):
    other_ns = marked.ask("fibers", 50_000)
    assert perfctl.windows(marked.pid).row("waiting").total("cpu_ns") == approx(other_ns, rel=0.05)


def test_windows_allocate_nothing(gem, launch):
    workload = launch(*MARKED, env=gem)
    workload.ask("empties", 1)
    assert workload.ask("empties", 10_000)["allocated"] == 0


def test_program_runs_without_the_library(gem, launch, tmp_path):
    workload = launch(*MARKED, env={**gem, **bindings.without_library(tmp_path)})
    bindings.check_runs_without(workload, "libperfmark.so")


def test_routes_keep_names_and_lose_identifiers(gem, launch):
    names = {path: path for path in [
        "/", "/api/v1/users/", "/v1.2beta", "/feed/add/facade", "/oauth2/2fa/e2e/ec2/s3",
        "/.well-known/openid-configuration", "/favicon.ico", "/app.min.js", "/song.mp3",
        "/getUserAccountDetails", "/LIST_PENDING_ORDERS", "/oauth2-callback-for-v2",
        "/getUserByIdAndTag", "/example.v1.UserService/ListUsers"]}
    names.update({"/order-17": "/order-:id", "/invoice_2024-01-02.pdf": "/invoice_:id.pdf",
                  "/main.3f9a1c.js": "/main.:id.js", "/ids=1,2,3": "/ids=:id",
                  "/caf%C3%A9": "/café", "/x" * 40: "/x" * 12 + "/*"})
    names.update((f"/{segment}", "/:id") for segment in [
        "0", "-5", "1.5", "1,2,3", "2024-01-02T03:04:05Z", "192.0.2.1", "0xff", "deadbeef", "A1B2",
        "user12345", "name%40example.org", "cus_NffrFeUfNV2Hib", "00:00:5e:00:53:af",
        "abcdefab-cdef-abcd-efab-cdefabcdefab", "z" * 129])
    workload = launch(*MARKED, env=gem)
    assert workload.ask("routes", "BREW:/", *(f"GET:{path}" for path in names)) == \
        ["OTHER /", *(f"GET {name}" for name in names.values())]

    draw = random.Random(2)
    tokens = ["".join(draw.choices(string.digits + letters, k=25)) for _ in range(1000)
              for letters in [string.ascii_lowercase, string.ascii_uppercase, string.ascii_letters]]
    collapsed = workload.ask("routes", *(f"GET:/{token}" for token in tokens))
    # A random token can spell a plausible name.
    assert collapsed.count("GET /:id") >= 0.999 * len(tokens)


class Puma(Workload):
    def __init__(self, env):
        super().__init__(["puma", "--config", "-", "--bind", "tcp://127.0.0.1:0", "--threads",
                          "4:4", "--environment", "production", WORKLOADS / "ruby/config.ru"], env)

    def wait_ready(self):
        while not (listening := re.search(r"Listening on .*:(\d+)", self.read_line())):
            pass
        self.port = int(listening[1])
        assert self.fetch("/own").status == 200

    def fetch(self, path, method="GET", **headers):
        """The response, with its `body`, which is None if it was cut short."""
        peer = http.client.HTTPConnection("127.0.0.1", self.port, timeout=TIMEOUT)
        with contextlib.closing(peer):
            peer.request(method, path, headers={"Connection": "close", **headers})
            response = peer.getresponse()
            try:
                response.body = response.read()
            except http.client.IncompleteRead:
                response.body = None
            return response


@pytest.fixture
def puma(gem):
    server = Puma(gem)
    try:
        server.wait_ready()
        yield server
    finally:
        server.kill()


def settled(perfctl, pid):
    """The report by tag, once the windows that close after their response have."""
    def quiet():
        report = perfctl.windows(pid, "--by", "tag")
        return not any(tag["open"] for tag in report["tags"]) and report

    report = wait_until(quiet, "the last window to close")
    assert report["anomalies"] == NO_ANOMALIES
    return report


def test_each_request_is_a_window_of_its_route(puma, perfctl):
    perfctl.attach(puma.pid)
    draw = random.Random(1)
    requests = [("GET", f"/work/{number}", "GET /work/:id") for number in range(20)]
    requests += [("PUT", f"/v2/orders/{uuid.UUID(int=draw.getrandbits(128))}?page={number}",
                  "PUT /v2/orders/:id") for number in range(300)]
    draw.shuffle(requests)
    with ThreadPoolExecutor(4) as clients:
        bodies = list(clients.map(lambda request: puma.fetch(request[1], request[0]).body,
                                  requests))
    report = settled(perfctl, puma.pid)
    assert report.counts() == collections.Counter(tag for _, _, tag in requests)
    assert report.row("GET /work/:id").total("cpu_ns") == \
        approx(sum(int(body) for body in bodies if body != b"ok"), rel=0.05)


@pytest.mark.parametrize("prefix", ["", "/plain"], ids=["after_reply", "plain"])
def test_middleware_covers_streams_and_failures(puma, perfctl, prefix):
    perfctl.attach(puma.pid)
    streamed_ns = sum(sum(map(int, puma.fetch(f"{prefix}/stream").body.split())) for _ in range(3))
    assert settled(perfctl, puma.pid).row(f"GET {prefix}/stream").total("cpu_ns") == \
        approx(streamed_ns, rel=0.05)

    assert puma.fetch(f"{prefix}/stream?each").body is None
    assert puma.fetch(f"{prefix}/stream?close").status == 200
    assert puma.fetch(f"{prefix}/stream", "HEAD").body == b""
    assert puma.fetch(f"{prefix}/fail").status == 500
    assert puma.fetch(f"{prefix}/hijack").body == b"taken"
    assert puma.fetch(f"{prefix}/caf%C3%A9/a%00b/%ff").getheader("Content-Length") == "2"
    assert settled(perfctl, puma.pid).counts() == {
        f"GET {prefix}/stream": 5, f"HEAD {prefix}/stream": 1, f"GET {prefix}/fail": 1,
        f"GET {prefix}/hijack": 1, f"GET {prefix}/café/a\\0b/\\xff": 1}


def test_middleware_takes_a_block_and_outlives_a_dropped_body(puma, perfctl):
    perfctl.attach(puma.pid)
    assert puma.fetch("/own", **{"X-Tag": "mine"}).body == b"ok"
    assert puma.fetch("/own").body == b"ok"
    assert puma.fetch("/stream?drop").status == 500
    assert settled(perfctl, puma.pid).counts() == {"mine": 1, "GET /stream": 1}


@pytest.mark.parametrize("mode", ["", ":u"], ids=["all", "kernel-excluded"])
def test_counters_of_each_request(puma, perfctl, mode):
    hardware = [f"{name}{mode}" for name in ["instructions", "cycles", "cache-misses"]]
    puma.fetch("/counters")
    perfctl.attach(puma.pid, "--events",
                   ",".join([*hardware, f"page-faults{mode}", "context-switches"]))
    own = [json.loads(puma.fetch("/counters").body) for _ in range(4)]
    report = settled(perfctl, puma.pid)
    row = report.row("GET /counters")
    assert row["count"] == 4
    bindings.check_hardware_counters(report, row, perfctl, hardware)
    # The window also holds the reading of the request's own counters, and the response.
    faults, switches = (sum(request[name] for request in own)
                        for name in ["page-faults", "context-switches"])
    assert faults > 80 and switches >= 80
    assert row.total(f"page-faults{mode}") == approx(faults, rel=0.05, abs=100)
    assert switches <= row.total("context-switches") <= switches + 40
