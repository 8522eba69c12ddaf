"""What tracing costs whole Haskell programs."""

import re
import statistics
import subprocess

from harness import TIMEOUT
from rig import attached, check_windows, cpu_ns, haskell_program, installed, median_of, on_cpu
from table import Line, percent_more

CONNECTIONS = 8
REQUEST_NS = 500_000
BATCHES = 15


def run_wrk(*servers):
    """Loads the servers at once for a second. Returns the requests and the CPU time of each."""
    before = [server.ask("totals") for server in servers]
    commands = [[installed("wrk"), "-t1", f"-c{CONNECTIONS}", "-d1s",
                 f"http://127.0.0.1:{server.ask('port')}/"] for server in servers]
    clients = [subprocess.Popen(command, stdout=subprocess.PIPE, text=True, preexec_fn=on_cpu(0))
               for command in commands]
    outputs = [client.communicate(timeout=TIMEOUT)[0] for client in clients]
    used = []
    for server, old, output in zip(servers, before, outputs):
        new = server.ask("totals")
        served = new["requests"] - old["requests"]
        answered = int(re.search(r"(\d+) requests in", output)[1])
        assert 0 < answered <= served <= answered + CONNECTIONS, f"{served} were served:\n{output}"
        used.append((served, new["cpu_ns"] - old["cpu_ns"]))
    return used


def start_warps(rig):
    """Two servers, and the number of lists with which a request takes REQUEST_NS."""
    program = haskell_program("Warp.hs")
    servers = [rig.launch(rig.private_copy(program), "+RTS", "-I0") for _ in range(2)]
    lists = 50
    for _ in range(2):
        for server in servers:
            server.ask("lists", lists)
        served, used_ns = run_wrk(*servers)[0]
        lists = max(1, round(lists * REQUEST_NS * served / used_ns))
    return servers, lists


def warp(rig):
    """
    CPU time per request of warp under wrk, with a window per request

    Two copies with one capability each share a CPU, so that the host's load slows both alike. Each
    has a wrk with 8 connections on another CPU. In a round, each copy is traced for a second while
    the other is not. A server divides its own CPU clock by the requests that it served, and perfd
    must have as many windows. A request sorts short lists, so it allocates; their number is set so
    that it takes about 500 µs untraced. "With perfd's own" adds the daemon's CPU time.
    """
    perfd = rig.perfd()
    servers, lists = start_warps(rig)

    def side_by_side(plain, traced):
        with attached(perfd, traced.pid):
            before_ns = cpu_ns(perfd.pid)
            (plain_served, plain_ns), (served, used_ns) = run_wrk(plain, traced)
            perfd.call("Status")
            own_ns = cpu_ns(perfd.pid) - before_ns
            check_windows(perfd, traced.pid, served)
        return plain_ns / plain_served, used_ns / served, (used_ns + own_ns) / served

    def both_ways():
        return [*map(statistics.geometric_mean,
                     zip(side_by_side(*servers), side_by_side(*reversed(servers))))]

    for name, amount, target in ("500 µs request", lists, ("≤", 2)), ("empty request", 0, None):
        for server in servers:
            server.ask("lists", amount)
        plain, alone, with_daemon = zip(*(both_ways() for _ in range(rig.rounds)))
        yield Line(f"{name}, untraced", plain)
        yield Line(f"{name}, traced", alone, baseline=plain, ratio=percent_more, target=target)
        yield Line(f"{name}, with perfd's own", with_daemon, baseline=plain, ratio=percent_more)


def untraced_and_traced(rig, perfd, workload, batch, check):
    """check(process, threads) sees perfd's view after each traced round's 1 + BATCHES batches."""
    def traced():
        with attached(perfd, workload.pid) as process:
            sample = median_of(BATCHES, batch)
            threads = perfd.call("Threads", pid=workload.pid)["report"]["threads"]
            check(process, [thread for thread in threads if thread["kind"] == "haskell"])
        return sample

    return rig.alternate(lambda: median_of(BATCHES, batch), traced)


def allocator_lines(rig, perfd, name, *flags):
    workload, cells = rig.launch(haskell_program("Busy.hs", *flags), "+RTS", "-I0"), 2_000_000
    batch_bytes = workload.ask("allocate", cells)["alloc_bytes"]
    assert batch_bytes >= 24 * cells, "the list was optimised away"

    def check(process, threads):
        share = sum(thread["alloc_bytes"] for thread in threads) / ((1 + BATCHES) * batch_bytes)
        assert 0.98 < share < 1.02, f"perfd saw {share:.0%} of the allocation"
        stepped.append(process["stepped_probes"])

    def batch():
        return workload.ask("allocate", cells)["cpu_ns"] * 2**20 / batch_bytes

    stepped = []
    plain, traced = untraced_and_traced(rig, perfd, workload, batch, check)
    yield Line(f"{name}, untraced", plain)
    yield Line(f"{name}, traced ({max(stepped)} probes stepped)", traced, baseline=plain,
               ratio=percent_more, target=("≤", 1))


def allocator(rig):
    """
    CPU time per MiB of a Haskell program that only allocates, with no markers

    It sums a lazy list, with the default nursery, in batches of 2 million cells, and reads its own
    CPU clock. A round is the median of 15 batches; the same process is attached and detached. perfd
    must see the program's own count of bytes within 2%. In the build with -dynamic, the probe on
    StgReturn is single-stepped.
    """
    perfd = rig.perfd()
    yield from allocator_lines(rig, perfd, "static")
    yield from allocator_lines(rig, perfd, "-dynamic", "-dynamic")


def mvar(rig):
    """
    CPU time per round trip of two Haskell threads through MVars: the worst case

    One capability, batches of 2,000 trips, and the process's own CPU clock. A round is the median
    of 15 batches. perfd must count two slices per trip.
    """
    perfd, workload, trips = rig.perfd(), rig.launch(haskell_program("Busy.hs")), 2000

    def check(_, threads):
        slices = sum(thread["slices"] for thread in threads)
        assert slices >= 2 * (1 + BATCHES) * trips, f"perfd saw only {slices} slices"

    plain, traced = untraced_and_traced(
        rig, perfd, workload, lambda: workload.ask("mvar", trips)["cpu_ns"] / trips, check)
    yield Line("untraced", plain)
    yield Line("traced", traced, baseline=plain)
