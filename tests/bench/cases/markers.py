"""What one marker or window costs the thread that sends it."""

import functools
import statistics

import peers
from rig import CannotRun, attached, c_program, check_windows, haskell_program, median_of
from table import Line, cheaper

# A batch fits into a new ring, which is emptied between batches, so no cheap loss lowers the cost.
BATCH = 4000
BATCHES = 15
SLOW_BATCHES = 3
WAYS = {"link": "uprobe_multi link", "perf": "perf uprobe"}


def window_ns(workload, batches=BATCHES, between=lambda: None):
    def batch():
        between()
        return workload.ask("windows", BATCH) / BATCH

    return median_of(batches, batch)


def window_ns_with_perfd(perfd, workload):
    with attached(perfd, workload.pid):
        cost_ns = window_ns(workload, between=lambda: perfd.call("Status"))
        check_windows(perfd, workload.pid, (1 + BATCHES) * BATCH)
    return cost_ns


def window_ns_with_empty_program(rig, way, workload, sites, batches=BATCHES):
    with peers.empty_program(rig, way, workload, sites):
        return window_ns(workload, batches)


def per_marker(samples, untraced):
    added = [(traced - plain) / 2 for traced, plain in zip(samples, untraced)]
    assert min(added) > 20, f"a probe that adds {min(added):.0f} ns was not hit"
    return added


def marker_lines(rig, perfd, workload, sites, target):
    ways = ["link", "perf"] if peers.perfd_uses_links(rig) else ["perf"]
    untraced, traced, *empty = rig.alternate(
        lambda: window_ns(workload), lambda: window_ns_with_perfd(perfd, workload),
        *(functools.partial(window_ns_with_empty_program, rig, way, workload, sites)
          for way in ways))
    baseline = per_marker(empty[0], untraced)
    yield Line(f"empty program, {WAYS[ways[0]]}", baseline)
    if empty[1:]:
        yield Line(f"empty program, {WAYS[ways[1]]}", per_marker(empty[1], untraced),
                   baseline=baseline)
    yield Line("perfd", per_marker(traced, untraced), baseline=baseline, target=("≤", target))


def event_sites(perfd, workload, program):
    """perfd's emulated sites for traceEvent#, and the primop's own single-stepped instruction."""
    primop = peers.symbol_offset(program, peers.EVENT_PRIMOP)
    sites = peers.jumps_to(program, peers.perfd_sites(perfd, workload), primop)
    if not sites:
        raise CannotRun(f"with this GHC, perfd probes no direct jump to {peers.EVENT_PRIMOP}")
    return sites, {primop}


def c_marker(rig):
    """
    CPU time that tracing adds to one C marker

    One pinned thread sends empty windows in batches of 4,000 and reads its own CPU clock. A round
    takes the median of 15 batches, less the same untraced. The baseline is a BPF program that only
    returns, on the instructions where perfd's breakpoints were seen, attached in perfd's way.
    perfd must count every window.
    """
    perfd, workload = rig.perfd(), rig.launch(c_program("markers.c"))
    yield from marker_lines(rig, perfd, workload, peers.perfd_sites(perfd, workload), 1.25)


def haskell_marker(rig):
    """
    CPU time that tracing adds to one Haskell marker

    As c-marker, with traceEventIO and the process's CPU clock. The empty program is on the jumps to
    stg_traceEventzh that perfd probes. perfd's figure includes its probes in the scheduler and the
    collector, which the markers' allocation reaches.
    """
    program = haskell_program("Markers.hs")
    perfd, workload = rig.perfd(), rig.launch(program)
    yield from marker_lines(rig, perfd, workload, event_sites(perfd, workload, program)[0], 1.5)


def haskell_window(rig):
    """
    CPU time of one empty Haskell window, in all

    The loop of haskell-marker, with nothing subtracted. bpftrace probes stg_traceEventzh and keeps
    only the count and sum of wall times. The eventlog is that of a build with -eventlog, run with
    +RTS -l into a file. All three must hold every window. The target applies where an empty
    program costs over ten times more on the primop, which is single-stepped, than on the jump.
    """
    program = rig.private_copy(haskell_program("Markers.hs"))
    logging_program = haskell_program("Markers.hs", "-eventlog")
    perfd, workload = rig.perfd(), rig.launch(program)
    jumps, primop = event_sites(perfd, workload, program)
    way = "link" if peers.perfd_uses_links(rig) else "perf"

    def with_bpftrace():
        with peers.bpftrace(workload.pid) as figures:
            cost_ns = window_ns(workload, SLOW_BATCHES)
        assert figures["count"] == (1 + SLOW_BATCHES) * BATCH, f"bpftrace counted {figures}"
        return cost_ns

    def with_eventlog():
        log = rig.directory / "eventlog"
        logging = rig.launch(logging_program, "+RTS", "-l", f"-ol{log}")
        cost_ns = window_ns(logging)
        logging.finish()
        assert log.read_bytes().count(b"END:window") == (1 + BATCHES) * BATCH, "events are missing"
        return cost_ns

    untraced, logged, emulated, stepped, scripted, traced = rig.alternate(
        lambda: window_ns(workload), with_eventlog,
        lambda: window_ns_with_empty_program(rig, way, workload, jumps, SLOW_BATCHES),
        lambda: window_ns_with_empty_program(rig, way, workload, primop, SLOW_BATCHES),
        with_bpftrace, lambda: window_ns_with_perfd(perfd, workload))
    step = Line("one empty hit, single-stepped", per_marker(stepped, untraced),
                baseline=per_marker(emulated, untraced))
    applies = statistics.median(step.ratios()) > 10
    yield Line("untraced", untraced)
    yield Line("bpftrace, wall time only", scripted)
    yield Line("GHC's eventlog (needs a restart)", logged, baseline=scripted, ratio=cheaper)
    yield Line("perfd" if applies else "perfd (no target: steps are cheap here)", traced,
               baseline=scripted, ratio=cheaper, target=("≥", 8) if applies else None)
    yield Line("one empty hit, emulated", step.baseline)
    yield step


def func(rig):
    """
    CPU time that --func adds to one call

    The batches of c-marker, over two short functions. One ends with a store, so its return takes
    the probe, which x86-64 single-steps. The other ends with a check, whose branch stands in for
    the return. perfd must count every call.
    """
    perfd, workload = rig.perfd(), rig.launch(c_program("functions.c"))

    def call_ns(name):
        def batch():
            perfd.call("Status")
            return workload.ask("call", name, BATCH) / BATCH

        return median_of(SLOW_BATCHES, batch)

    def added_ns(name):
        untraced_ns = call_ns(name)
        perfd.perfctl.attach(workload.pid, "--func", name, "--max-overhead", "off")
        traced_ns = call_ns(name)
        check_windows(perfd, workload.pid, (1 + SLOW_BATCHES) * BATCH)
        perfd.call("Detach", pid=workload.pid)
        return traced_ns - untraced_ns

    returned, branched = rig.alternate(lambda: added_ns("stores"), lambda: added_ns("checks"))
    yield Line("a probe on the return", returned)
    yield Line("a branch stands in for it", branched, baseline=returned)


def untraced_marker(rig):
    """
    CPU time of one C marker with nothing attached

    The loop of c-marker in batches of 5 million windows, beside a build with PERFMARK_DISABLE.
    Only the first build may hold the markers' notes.
    """
    programs = [c_program("markers.c"), c_program("markers.c", "-DPERFMARK_DISABLE")]
    assert [b"stapsdt\0" in program.read_bytes() for program in programs] == [True, False]

    def marker_ns(workload):
        return median_of(5, lambda: workload.ask("windows", 5_000_000) / 10_000_000)

    marked, plain = rig.alternate(
        *(functools.partial(marker_ns, rig.launch(program)) for program in programs))
    yield Line("the loop with no marker", plain)
    yield Line("added by a marker", [a - b for a, b in zip(marked, plain)], target=("<", 1))
