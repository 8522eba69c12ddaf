"""What the default limit leaves of the cost, and of the figures, where probes cost most."""

import re
import statistics
import subprocess

from cases.programs import start_warps
from harness import ROOT, TIMEOUT
from harness.build import WORKLOADS
from rig import attached, cpu_ns, haskell_program, installed, on_cpu
from table import Line, percent_more

RUN_MS = 2000
KINDS = "chan", "tbqueue", "stm", "fork", "alloc"


def kind_lines(rig, perfd, workload, kind):
    trips = 1000 * 50 * 1_000_000 // workload.ask(kind, 50)["cpu_ns"]

    def untraced():
        own = workload.ask(kind, trips, RUN_MS)
        centiles = statistics.quantiles(own["walls_ns"], n=100)
        return own["cpu_ns"] / len(own["walls_ns"]), centiles[49], centiles[98]

    def traced():
        perfd.call("Attach", pid=workload.pid, options={"max_overhead": None})
        own = workload.ask(kind, trips, RUN_MS)
        report = perfd.report(workload.pid)
        perfd.call("Detach", pid=workload.pid)
        assert report.counts() == {"w": len(own["walls_ns"]) + 4}, report.counts()
        row = max(report.rows("w"), key=lambda row: row["count"])
        return (own["cpu_ns"] / len(own["walls_ns"]), row.stat("wall_ns", "p50"),
                row.stat("wall_ns", "p99"))

    plain, limited = (zip(*rounds) for rounds in rig.alternate(untraced, traced))
    for name, most, baseline, own in zip(("CPU time", "p50", "p99"), (5, 10, 10), plain, limited):
        yield Line(f"{kind}: {name}", own, baseline=baseline, ratio=percent_more,
                   target=("≤", most))


def default_limit(rig):
    """
    Windows of 1 ms under the default limit: ping-pongs, a loop of forkIO, and an allocator

    One capability. A round is the first 2 s after an attach, so it includes the time at full
    detail. The CPU time per window is the program's own reading. The percentiles are perfd's,
    against those that the untraced program takes of itself. perfd must count every window.
    """
    perfd = rig.perfd()
    workload = rig.launch(haskell_program(WORKLOADS / "Handoffs.hs"), "+RTS", "-I0")
    for kind in KINDS:
        yield from kind_lines(rig, perfd, workload, kind)


def booked_ns(perfd, pid):
    report = perfd.report(pid)
    return report["overhead"] * max(report["process"]["cpu_ns"], report["span"]["duration_ns"])


def estimate_lines(rig, perfd, name, pids, load, **options):
    """load() works both processes at once, and returns how much each did, by pid."""
    def side_by_side(plain, traced):
        with attached(perfd, traced, **options):
            before_ns = {pid: cpu_ns(pid) for pid in pids}
            done = load()
            each_ns = {pid: (cpu_ns(pid) - before_ns[pid]) / done[pid] for pid in pids}
            return each_ns[plain], each_ns[traced], booked_ns(perfd, traced) / done[traced]

    plain, traced, booked = zip(*(
        map(statistics.mean, zip(side_by_side(*pids), side_by_side(*reversed(pids))))
        for _ in range(rig.rounds)))
    yield Line(f"{name}, traced", traced, baseline=plain, ratio=percent_more)
    yield Line(f"{name}, estimate", booked, baseline=[a - b for a, b in zip(traced, plain)])


def requests(ports, path, connections):
    def load():
        clients = {pid: subprocess.Popen(
            [installed("wrk"), "-t1", f"-c{connections}", "-d1s", f"http://127.0.0.1:{port}{path}"],
            stdout=subprocess.PIPE, text=True, preexec_fn=on_cpu(0)) for pid, port in ports.items()}
        return {pid: int(re.search(r"(\d+) requests in", client.communicate(timeout=TIMEOUT)[0])[1])
                for pid, client in clients.items()}

    return [*ports], load


def estimate(rig):
    """
    The overhead that perfd estimates, over the CPU time that it really adds

    As in the warp case, a traced and an untraced copy share a CPU and swap their roles. There is no
    limit. The figures are per request. The last two are routes of docs/demo/Service.hs.
    """
    perfd = rig.perfd()
    servers, lists = start_warps(rig)
    warps = requests({server.pid: server.ask("port") for server in servers}, "/", 8)
    for name, amount, http in ("500 µs", lists, False), ("500 µs, --http", lists, True), \
            ("empty", 0, False):
        for server in servers:
            server.ask("lists", amount)
        yield from estimate_lines(rig, perfd, f"warp, {name}", *warps, http=http)

    program = haskell_program(ROOT / "docs/demo/Service.hs")
    shops = [rig.start(rig.private_copy(program), "+RTS", "-A16m") for _ in range(2)]
    ports = {shop.pid: shop.read_line().split()[0] for shop in shops}
    for path in "/product", "/search?n=1":
        yield from estimate_lines(rig, perfd, path, *requests(ports, path, 2))
