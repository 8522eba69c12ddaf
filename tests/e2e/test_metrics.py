"""`perfctl metrics`, read by Debian's promtool and prometheus."""

import collections
import contextlib
import http.client
import json
import math
import re
import signal
import socket
import subprocess
import sys
import urllib.parse

import pytest

from harness import ROOT, TIMEOUT, wait_until
from harness.build import build_c, unpacked
from harness.daemon import Daemon
from harness.workload import Workload

MONITORING = ROOT / "packaging/monitoring"
WALL = "perfd_window_wall_seconds"
CPU = "perfd_window_cpu_with_forks_seconds"


@pytest.fixture(scope="session")
def tools():
    """From Debian 13, promtool is a package of its own."""
    directory = unpacked("prometheus") / "usr/bin"
    return directory if (directory / "promtool").exists() else unpacked("promtool") / "usr/bin"


def promtool(tools, *arguments, text=""):
    done = subprocess.run([tools / "promtool", *arguments], input=text, text=True, timeout=TIMEOUT,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


def parse(text):
    """Values by name and then by the tuple of label values."""
    series = collections.defaultdict(dict)
    for name, labels, value in re.findall(r"^(\w+)\{(.*)\} (\S+)$", text, re.M):
        key = tuple(map(json.loads, re.findall(r'=("(?:\\.|[^"\\])*")', labels)))
        assert key not in series[name]
        series[name][key] = float(value)
    return series


def serve(perfctl, address="0"):
    """The server's process and port."""
    server = perfctl.start("metrics", "--listen", address)
    return server, int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stderr.readline())[1])


def get(port, path="/metrics", method="GET", **options):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, TIMEOUT)) as connection:
        connection.request(method, path, **options)
        response = connection.getresponse()
        return response.status, response.read().decode()


def test_the_series_hold_the_figures_and_pass_promtool(tools, perfd, perfctl, traced, ghc):
    assert promtool(tools, "check", "metrics", text=perfctl("metrics").stdout) == ""
    workload = traced(build_c("basic.c"), attach=["--events", "page-faults,task-clock"])
    own = workload.ask("spin", "job", 10, 4400)
    workload.ask("point", "miss")
    workload.ask("end", "stray")
    haskell = traced(ghc.build("Basic.hs", "-threaded"), *ghc.event_flags,
                     attach=["--whole-process"])
    haskell.ask("spin", "job", 3, 1000)
    text = perfctl("metrics").stdout
    series, job = parse(text), ("basic", "job")
    row = perfctl.windows(workload.pid).row("job")

    assert promtool(tools, "check", "metrics", text=text) == ""
    assert series["perfd_window_cpu_seconds_sum"][job] == pytest.approx(own["cpu_ns"] / 1e9, 0.02)
    assert series["perfd_window_cpu_seconds_bucket"][*job, "0.004"] == 0
    assert series["perfd_window_cpu_seconds_bucket"][*job, "0.1"] == 10
    assert series[f"{WALL}_count"][job] == series[f"{WALL}_bucket"][*job, "+Inf"] == 10
    assert series["perfd_window_runqueue_seconds_total"][job] == row.total("runqueue_ns") / 1e9
    assert series["perfd_window_events_total"][*job, "page-faults"] == row.total("page-faults")
    assert series["perfd_window_event_seconds_total"][*job, "task-clock"] \
        == row.total("task-clock") / 1e9
    assert series["perfd_points_total"]["basic", "miss"] == 1
    assert [series[f"perfd_{name}"]["basic",] for name in (
        "processes", "markers_total", "unmatched_ends_total", "lost_markers_total")] \
        == [1, 22, 1, 0]
    assert sum(series["perfd_window_alloc_bytes_sum"].values()) \
        == sum(each.total("alloc_bytes") for each in perfctl.windows(haskell.pid).rows()) > 0
    manual = (ROOT / "docs/metrics.md").read_text()
    for name in re.findall(r"^# TYPE (\w+)", text, re.M):
        assert f"`{name}`" in manual


def test_no_series_falls_when_a_process_restarts(perfd, perfctl, traced):
    readings = []
    for duration_us in (995, 1, 1240):
        workload = traced(build_c("basic.c"))
        for step in (lambda: workload.ask("spin", "job", 5, duration_us),
                     lambda: perfctl("reset", "--pid", workload.pid),
                     lambda: workload.ask("spin", "job", 2, duration_us), workload.finish,
                     lambda: perfd.wait_state(workload.pid, "ended"),
                     lambda: perfctl.detach(workload.pid)):
            step()
            readings.append(parse(perfctl("metrics").stdout))

    assert readings[-1][f"{WALL}_count"] == {("basic", "job"): 21}
    assert readings[-1]["perfd_processes"] == {("basic",): 0}
    for before, after in zip(readings, readings[1:]):
        for name in before.keys() - {"perfd_processes", "perfd_live_threads", "perfd_open_windows"}:
            assert all(after[name][key] >= value for key, value in before[name].items()), name


def test_tags_stay_text_and_apart(tools, perfd, perfctl, traced):
    spelt = {b'a"},b="\\': 'a"},b="\\', b"\x1b[2J": "\\x1b[2J", b"\\x1b[2J": "\\x1b[2J (2)",
             b"\xff": "\\xff", b"\\xff": "\\x5cxff", "\u202e\u6f22".encode(): "\\u202e\u6f22"}
    workload = traced(build_c("basic.c"))
    for count, tag in enumerate(spelt, 1):
        workload.process.stdin.write(b"spin %s %d 0\n" % (tag, count))
        workload.receive()
    text = perfctl("metrics").stdout

    assert promtool(tools, "check", "metrics", text=text) == ""
    assert text.replace("\n", "").isprintable()
    assert parse(text)[f"{WALL}_count"] \
        == {("basic", tag): count for count, tag in enumerate(spelt.values(), 1)}


def test_the_server_answers_503_while_perfd_is_away(lone_perfctl):
    directory = lone_perfctl.socket.parent
    lone_perfctl.socket = directory / "perfd.sock"
    assert "no daemon" in lone_perfctl("metrics", status=1).stderr
    server, port = serve(lone_perfctl, ":0")

    for _ in range(2):
        status, text = get(port)
        assert status == 503 and "cannot connect" in text
        perfd = Daemon(directory)
        try:
            perfd.wait_ready()
            assert get(port)[0] == 200
        finally:
            perfd.stop()
    server.terminate()
    assert server.wait(TIMEOUT) == 0 and server.stderr.read().count("answers again") == 2


def test_the_server_outlasts_a_stopped_perfd(perfd, perfctl):
    _, port = serve(perfctl)
    perfd.process.send_signal(signal.SIGSTOP)
    try:
        assert get(port) == (503, "perfd did not answer within 5 s\n")
    finally:
        perfd.process.send_signal(signal.SIGCONT)
    wait_until(lambda: get(port)[0] == 200, "the server to recover")


def test_the_server_refuses_bad_requests_and_drops_silent_clients(perfctl):
    _, port = serve(perfctl)
    assert "in use" in perfctl("metrics", "--listen", port, status=1).stderr
    assert get(port, "/")[0] == 404
    assert get(port, method="POST")[0] == 405
    assert get(port, method="HEAD") == (200, "")
    with contextlib.suppress(ConnectionError):
        assert get(port, headers={"Padding": "x" * 17000})[0] == 431
    with contextlib.ExitStack() as stack:
        silent = [stack.enter_context(socket.create_connection(("127.0.0.1", port), TIMEOUT))
                  for _ in range(20)]
        assert get(port)[0] == 200
        assert silent[0].recv(1) == b""


@contextlib.contextmanager
def prometheus(directory, ports):
    """Gives a function from a query to its result."""
    log, config = directory / "log", directory / "prometheus.yml"
    config.write_text(json.dumps({"scrape_configs": [{
        "job_name": "perfd", "scrape_interval": "1s",
        "static_configs": [{"targets": [f"127.0.0.1:{port}" for port in ports]}]}]}))
    with log.open("w") as output, subprocess.Popen(
            [unpacked("prometheus") / "usr/bin/prometheus", f"--config.file={config}",
             "--web.listen-address=127.0.0.1:0",
             f"--storage.tsdb.path={directory}/data"], stderr=output) as server:
        def query(expression):
            status, text = get(port, f"/api/v1/query?query={urllib.parse.quote(expression)}")
            assert status == 200, text
            return [float(each["value"][1]) for each in json.loads(text)["data"]["result"]]

        try:
            port = int(wait_until(lambda: re.search(r'"Listening on" address=127.0.0.1:(\d+)',
                                                    log.read_text()), "prometheus")[1])
            wait_until(lambda: get(port, "/-/ready")[0] == 200, "prometheus to be ready")
            yield query
        finally:
            server.kill()


def test_prometheus_computes_one_p99_from_two_daemons(start_perfd, launch, tmp_path, ghc, request):
    samples, ports = [], []
    for count in (300, 700):
        perfctl = start_perfd().perfctl
        workload = launch(build_c("accuracy.c"))
        perfctl.attach(workload.pid)
        samples += workload.ask("samples", count)
        ports.append(serve(perfctl)[1])
    low, high = (sorted(sample[side]["wall_ns"] / 1e9 for sample in samples)
                 for side in ("inside", "outside"))

    with prometheus(tmp_path, ports) as query:
        wait_until(lambda: query(f"sum({WALL}_count)") == [1000], "both scrapes")
        for share in (0.5, 0.99):
            found, = query(f"histogram_quantile({share}, sum by (le) ({WALL}_bucket))")
            rank = math.ceil(share * 1000) - 1
            print(f"{share}: {found} from Prometheus, {low[rank]} to {high[rank]} in truth")
            assert low[rank] / 1.29 <= found <= high[rank] * 1.29

        haskell = launch(ghc.build("Basic.hs", "-threaded"), *ghc.event_flags)
        perfctl.attach(haskell.pid)
        haskell.ask("spin", "job", 3, 1000)
        basic = launch(build_c("basic.c"))
        perfctl.attach(basic.pid)
        basic.ask("point", "miss")
        basic.ask("start", "stuck")
        web = Workload([sys.executable, ROOT / "tests/workloads/threaded_server.py"])
        request.addfinalizer(web.kill)
        port = int(web.read_line())
        perfctl.attach(web.pid, "--http")
        assert get(port, "/fail")[0] == 503
        for panel in json.loads((MONITORING / "perfd-dashboard.json").read_text())["panels"]:
            for target in panel["targets"]:
                expression = re.sub(r"\$(service|tag)", ".*", target["expr"])
                wait_until(lambda: query(expression.replace("$__rate_interval", "1m")),
                           f"data in the panel {panel['title']}")


def test_no_panel_puts_a_threads_own_figure_in_the_place_of_one_with_forks():
    panels = json.loads((MONITORING / "perfd-dashboard.json").read_text())["panels"]
    shown = [(panel, found) for panel in panels for target in panel["targets"]
             for found in re.findall(r"perfd_window_(?:cpu|alloc)_\w+", target["expr"])]

    assert {"with_forks" in series for _, series in shown} == {True, False}
    for panel, series in shown:
        assert ("with forks" in panel["title"]) == ("with_forks" in series)
        assert "with_forks" in series or "own thread" in panel["title"] + panel["description"]


def test_the_alerts_fire_only_for_the_service_in_trouble(tools, tmp_path):
    """
    All close 60 windows a minute. At 130 minutes those of `bad` go from 1 ms to 8 ms, and its
    coverage to 95%. Those of `freed` seem to do the same, as its bursts end.
    """
    def series(name, service, values, more=""):
        return {"series": f'{name}{{service="{service}"{more}}}', "values": values}

    steady, stalled = "0+60x160", "0+60x130 7800+0x29"
    inputs = []
    for service, fast, covered in (("good", steady, steady),
                                   ("bad", stalled, "0+60x130 7857+57x29"),
                                   ("freed", stalled, "0+30x100 3060+60x59")):
        inputs += [series(f"{WALL}_bucket", service, values, f',tag="job",le="{bound}"')
                   for bound, values in (("0.001", fast), ("0.0064", fast), ("0.008", steady),
                                         ("+Inf", steady))]
        inputs += [series(f"{WALL}_count", service, steady, ',tag="job"'),
                   series(f"{CPU}_count", service, steady, ',tag="job"'),
                   series(f"{CPU}_sum", service, "0+1x160" if service == "good"
                          else "0+1x130 138+8x29", ',tag="job"'),
                   series("perfd_markers_total", service, fast),
                   series("perfd_traced_seconds_total", service, steady),
                   series("perfd_covered_seconds_total", service, covered)]
        inputs += [series(name, service, "0+0x130 1+1x29" if service == "bad" else "0+0x160")
                   for name in ("perfd_lost_markers_total", "perfd_evicted_windows_total")]
    # One in 21 fails in `bad`, one in 1,201 in `good`, and in `freed` one of very few.
    for service, answered, failed in (("good", "0+1200x160", "0+2x160"),
                                      ("bad", steady, "0+0x130 6+6x29"),
                                      ("freed", "0+1x160", "0+0x150 1+0x9")):
        inputs += [series("perfd_http_responses_total", service, values,
                          f',tag="GET /",class="{name}"')
                   for name, values in (("2xx", answered), ("4xx", answered), ("5xx", failed))]
    checks = [{"expr": 'count by (alertname, service) (ALERTS{alertstate="firing"})',
               "eval_time": time, "exp_samples": [
                   {"labels": f'{{alertname="Perfd{name}",service="bad"}}', "value": 1}
                   for name in names]}
              for time, names in (("130m", []), ("135m", []),
                                  ("158m", ["WindowSlower", "MarkersLost", "CoverageLow",
                                            "WindowsEvicted", "WindowCostlier",
                                            "RequestsFailing"]))]
    (tmp_path / "test.yml").write_text(json.dumps({
        "rule_files": [str(MONITORING / "perfd-alerts.yml")],
        "tests": [{"interval": "1m", "input_series": inputs, "promql_expr_test": checks}]}))

    assert "SUCCESS" in promtool(tools, "test", "rules", tmp_path / "test.yml")
