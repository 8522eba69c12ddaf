"""How much the daemon takes, how soon it answers, and how it grows."""

import contextlib
import functools
import re
import resource
import select
import subprocess
import time
from pathlib import Path

import peers
from harness import MS, wait_until
from harness.report import Report
from rig import (TOOLS, CannotRun, attached, c_program, check_windows, cpu_ns, haskell_program,
                 installed, windows)
from table import Line, count, mebibytes, per_second

BURST_WINDOWS = 100_000
FLOOD_WINDOWS = 200_000
TAGS = 20


def elapsed_ns(action):
    before_ns = time.monotonic_ns()
    action()
    return time.monotonic_ns() - before_ns


def children_cpu_ns():
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1e9 * (usage.ru_utime + usage.ru_stime)


def aggregation(rig):
    """
    records per second of CPU time through the daemon's model

    perfd's own object files are fed 16 MiB of records, laid out as in a ring, ten times over: 16
    interleaved threads, 20 tags, log-normal times and sizes, the default metrics with no hardware
    counter. The model must end with 320 rows and a window for every two records.
    """
    tool = rig.launch(TOOLS / "aggregate")

    def rate(language):
        own = tool.ask("aggregate", language, 10)
        assert own["records"] == 2 * own["windows"], own
        return own["records"] * 1e9 / own["cpu_ns"]

    native, haskell = rig.alternate(lambda: rate("c"), lambda: rate("haskell"))
    yield Line("C records", native, per_second, target=("≥", 5e6))
    yield Line("Haskell records", haskell, per_second, target=("≥", 8e6))


def send_flood(perfd, workload, sent):
    """Returns the markers lost, and those sent per second."""
    took_ns = elapsed_ns(lambda: workload.ask("windows", sent))
    report = windows(perfd, workload.pid)
    accounted = (2 * sum(report.counts().values()) + sum(report["anomalies"].values())
                 + report.tag("window").get("open", 0))
    assert accounted == 2 * sent, f"perfd accounts for {accounted} of {2 * sent} markers"
    return report["anomalies"]["lost"], 2 * sent * 1e9 / took_ns


def burst_then_flood(perfd, workload):
    with attached(perfd, workload.pid) as process:
        lost_in_burst, _ = send_flood(perfd, workload, BURST_WINDOWS)
        wait_until(lambda: perfd.traced(workload.pid)["ring_bytes"] > process["ring_bytes"]
                   or not workload.ask("windows", BURST_WINDOWS), "the ring to grow")
        perfd.call("Reset", pid=workload.pid)
        return lost_in_burst, *send_flood(perfd, workload, FLOOD_WINDOWS)


def flood(rig):
    """
    markers lost, over all rounds, at the highest rate of one thread

    A pinned thread sends 100,000 empty windows as soon as Attach returns. Once Status shows a
    larger ring, it sends 200,000 more, which fill that ring more than once. Every marker must be
    in a window or an anomaly.
    """
    perfd = rig.perfd()
    for name, build in (("C", lambda: c_program("markers.c")),
                        ("Haskell", lambda: haskell_program("Markers.hs"))):
        rounds, = rig.alternate(functools.partial(burst_then_flood, perfd, rig.launch(build())))
        in_burst, in_flood, rates = zip(*rounds)
        yield Line(f"{name}: markers sent", rates, per_second)
        yield Line(f"{name}: lost just after the attach", in_burst, count, target=("=", 0),
                   summary=sum)
        yield Line(f"{name}: lost once the ring has grown", in_flood, count, target=("=", 0),
                   summary=sum)


def report(rig):
    """
    wall time of `windows` with 1,000 rows, under load

    Ten threads each go through 100 tags every 20 ms, with windows of 1 to 200 µs, for a second
    before and all through the rounds. A round is one call of each kind. perfctl is timed from its
    start to its exit, and the daemon's share from the request to the last byte of a reply that
    is not packed. Each output must have all the rows, and the count of markers must grow meanwhile.
    """
    perfd, workload = rig.perfd(), rig.launch(c_program("markers.c"), pinned=False)
    output = rig.directory / "output"

    def reply():
        with perfd.connect() as connection:
            before_ns, before_cpu_ns, chunks = time.monotonic_ns(), cpu_ns(perfd.pid), []
            connection.send("Windows", pid=workload.pid)
            while not chunks or not chunks[-1].endswith(b"\0"):
                chunks.append(connection.socket.recv(1 << 20))
                assert chunks[-1], "perfd closed the connection"
            took = time.monotonic_ns() - before_ns, cpu_ns(perfd.pid) - before_cpu_ns
        assert b"".join(chunks).count(b'"thread":') == 1000, "rows are missing"
        return *took, sum(map(len, chunks))

    def perfctl(row_pattern, *options):
        before_ns = children_cpu_ns()
        with output.open("w") as file:
            took_ns = elapsed_ns(
                lambda: perfd.perfctl("windows", "--pid", workload.pid, *options, stdout=file))
        rows = re.findall(row_pattern, output.read_text())
        assert len(rows if options else set(rows)) == 1000, f"{len(rows)} rows"
        return took_ns, children_cpu_ns() - before_ns

    with attached(perfd, workload.pid):
        workload.ask("load", 10, 100)
        time.sleep(1)
        before = perfd.traced(workload.pid)["markers"]
        replies, tables, documents = (list(zip(*samples)) for samples in rig.alternate(
            reply, lambda: perfctl(r"\n(GET \S+) +(\d+) markers"),
            lambda: perfctl(r'"thread":', "--json")))
        assert perfd.traced(workload.pid)["markers"] > before, "the load stopped"
    yield Line("perfd's plain reply", replies[0])
    yield Line("  its CPU time", replies[1])
    yield Line("  its size", replies[2], mebibytes)
    for name, (wall, cpu), most_ms in (("perfctl windows", tables, 50),
                                       ("perfctl windows --json", documents, 40)):
        yield Line(name, wall, target=("<", most_ms * MS))
        yield Line("  its own CPU time", cpu)


@contextlib.contextmanager
def waiting_pandoc(program):
    """Yields the pid of a pandoc whose runtime is up, and which waits for its input."""
    with subprocess.Popen([program], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdin.write(b"\n" * 70_000)  # more than a pipe holds, so pandoc is reading
        process.stdin.flush()
        try:
            yield process.pid
        finally:
            process.kill()


def pandoc(rig):
    """
    wall time of an attach to Debian's pandoc

    Each round has a new perfd, which has not seen the file; the file is in the page cache. The time
    runs from the request to the reply, and bpftrace's from its start until it has attached to
    stg_traceEventzh. Both must have changed pandoc's code. Meanwhile another client calls Status
    every 2 ms. Its longest wait stands beside the longest in as many calls after the attach; it
    counts as not waiting below the 50 ms that a report may take.
    """
    program = rig.private_copy(installed("pandoc"))

    def with_bpftrace():
        with waiting_pandoc(program) as pid:
            before_ns = time.monotonic_ns()
            with peers.bpftrace(pid):
                took_ns = time.monotonic_ns() - before_ns
                assert peers.probed_offsets(pid), "bpftrace placed no probe"
        return took_ns

    def with_perfd():
        perfd = rig.perfd()
        with waiting_pandoc(program) as pid, perfd.connect() as client, perfd.connect() as other:
            def waits_ns(most):
                waits = []
                while len(waits) < most and not select.select([client.socket], [], [], 0.002)[0]:
                    waits.append(elapsed_ns(lambda: other.call("Status")))
                return waits

            before_ns = time.monotonic_ns()
            client.send("Attach", pid=pid)
            during = waits_ns(10_000)
            process = client.receive()["process"]
            took_ns = time.monotonic_ns() - before_ns
            assert process["runtime"] == "ghc" and peers.probed_offsets(pid), process
            assert during, "the attach ended before the other client could call"
            quiet = waits_ns(len(during))
        perfd.stop()
        return took_ns, max(during), max(quiet)

    scripted, rounds = rig.alternate(with_bpftrace, with_perfd)
    attaches, during, quiet = zip(*rounds)
    yield Line("bpftrace's start-up", scripted)
    yield Line("perfd", attaches, target=("<", 1000 * MS))
    yield Line("perfd, beside bpftrace", attaches, baseline=scripted)
    yield Line("another client's longest wait, after", quiet)
    yield Line("another client's longest wait, during", during, target=("<", 50 * MS))


def serve_crowd(rig, size):
    """Returns perfd's RSS less its rings, the rings' size, and its CPU time."""
    perfd = rig.perfd()
    programs = [rig.private_copy(c_program("markers.c")) for _ in range(size // 10)]
    crowd = [rig.launch(program, pinned=False) for program in programs for _ in range(10)]
    before_ns = cpu_ns(perfd.pid)
    for first in range(0, size, 50):
        group = crowd[first:first + 50]
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(perfd.connect()) for _ in group]
            for connection, workload in zip(connections, group):
                connection.send("Attach", pid=workload.pid)
            for connection, workload in zip(connections, group):
                connection.receive()
                workload.send("tags", TAGS)
        for workload in group:
            check_windows(perfd, workload.pid, workload.receive())
    status = perfd.call("Status")
    used_ns = cpu_ns(perfd.pid) - before_ns
    return *end_crowd(perfd, crowd, status), used_ns


def serve_crowd_by_rule(rig, size):
    """Returns perfd's RSS less its rings: with a minute's figures, and once those are written."""
    programs = [rig.private_copy(c_program("markers.c")) for _ in range(size // 10)]
    perfd = rig.perfd("--state-dir", rig.directory / "state", config="".join(
        f"[rule crowd{i}]\nexe = {program}\nservice = crowd\nmax_overhead = off\n"
        for i, program in enumerate(programs)))
    crowd = [rig.launch(program, pinned=False) for program in programs for _ in range(10)]
    for workload in crowd:
        perfd.wait_attached(workload.pid)

    # Only a pass that no write on the minute falls into has all its figures in memory twice.
    sent = dict.fromkeys(crowd, 0)
    for _ in range(5):
        minute = time.time() // 60
        for workload in crowd:
            workload.send("busy-tags", TAGS)
        for workload in crowd:
            sent[workload] += workload.receive()
            check_windows(perfd, workload.pid, sent[workload])
        status = perfd.call("Status")
        if time.time() // 60 == minute:
            break
    else:
        raise CannotRun("this host does not get through the windows within one minute of the clock")
    kept = sum(Report(perfd.call("History", unit="crowd")["report"]).counts().values())
    assert kept == sum(sent.values()), f"the history has {kept} of {sum(sent.values())} windows"
    written = perfd.call("Status")
    return beside_rings(perfd, status, size)[0], end_crowd(perfd, crowd, written)[0]


def beside_rings(perfd, status, size):
    """Returns the RSS less the rings, and the rings' size."""
    assert [process["state"] for process in status["processes"]] == ["tracing"] * size
    ring_bytes = sum(process["ring_bytes"] for process in status["processes"])
    # The subtraction is right only if the rings are resident in both of their mappings.
    assert resident_map_bytes(perfd.pid) >= 2 * ring_bytes, "the rings are not all in the RSS"
    return status["rss_bytes"] - 2 * ring_bytes, ring_bytes


def end_crowd(perfd, crowd, status):
    figures = beside_rings(perfd, status, len(crowd))
    for workload in crowd:
        workload.process.kill()
    perfd.stop()
    return figures


def resident_map_bytes(pid):
    total, is_map = 0, False
    for line in Path(f"/proc/{pid}/smaps").read_text().splitlines():
        if not line[0].isupper():
            is_map = line.endswith("bpf-map")
        elif is_map and line.startswith("Rss:"):
            total += 1024 * int(line.split()[1])
    return total


def memory(rig):
    """
    perfd with 100 processes of 20 tags each, and with 1,000

    Measured once, each on a new daemon, with ten processes to an executable. Every process is
    attached, sends 30 windows per tag of 1 µs to 4 ms, and has one report read, which must hold
    them all. Memory is the RSS of Status, less twice its rings, since each is mapped twice. Time is
    perfd's CPU time for all of that.

    Then rules attach 100, with the history on. Each sends 300 windows per tag of 1 µs to 4 ms,
    which makes the histograms those of busy tags. Memory is read before the minute is written, and
    again after a query of the history, which must hold every window.
    """
    small, large = serve_crowd(rig, 100), serve_crowd(rig, 1000)
    yield Line("100: memory beside the rings", [small[0]], mebibytes, target=("<", 64 * 2**20))
    yield Line("1,000: memory beside the rings", [large[0]], mebibytes, [small[0]],
               target=("≤", 10))
    for label, size in zip(("100 busy, with a history", "  once that is written"),
                           serve_crowd_by_rule(rig, 100)):
        yield Line(label, [size], mebibytes, target=("<", 64 * 2**20))
    yield Line("100: rings", [small[1]], mebibytes)
    yield Line("1,000: rings", [large[1]], mebibytes, [small[1]])
    yield Line("100: CPU time", [small[2]])
    yield Line("1,000: CPU time", [large[2]], baseline=[small[2]], target=("≤", 10))
