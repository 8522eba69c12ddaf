"""What a stack profile costs the program."""

import contextlib
import json
import signal

from harness import TIMEOUT
from rig import attached, c_program, haskell_program, on_cpu
from table import Line, percent_more

TURNS = 4


@contextlib.contextmanager
def profiled(perfd, workload):
    """Yields a list for the CPU times that were measured, which the profile must account for."""
    client = perfd.perfctl.start("profile", "--pid", workload.pid, "--json", preexec_fn=on_cpu(0))
    assert "profiling" in client.stderr.readline()
    used_ns = []
    yield used_ns
    client.send_signal(signal.SIGINT)
    profile = json.loads(client.communicate(timeout=TIMEOUT)[0])
    assert profile["lost"] == 0 and 0.8 < profile["weight"] / sum(used_ns) < 1.25, profile


def variants(perfd, workload, *command):
    """A batch holds ten samples or so, so that a round's median does not leave them out."""
    def plain():
        return [workload.ask(*command)["cpu_ns"] for _ in range(TURNS)]

    def sampled():
        with profiled(perfd, workload) as used_ns:
            used_ns += plain()
        return used_ns

    def traced():
        with attached(perfd, workload.pid):
            return plain()

    return [lambda run=run: min(run()) for run in (plain, traced, sampled)]


def profile(rig):
    """
    CPU time of a fixed piece of work while `perfctl profile` samples it every 10 ms

    Both programs have no markers, and read their own CPU clock, which includes the interrupts. The
    C one computes below 40 frames of 8 KiB in all. The Haskell one sorts short lists, as the
    requests of the warp case do. A round is the least of 4 batches of about 100 ms, untraced,
    attached, and profiled. The profile's total must be within 25% of the program's clock.
    """
    perfd = rig.perfd()
    workload = rig.launch(c_program("compute.c"))
    untraced, _, sampled = variants(perfd, workload, "compute", 40, 80_000_000)
    plain, with_profile = rig.alternate(untraced, sampled)
    yield Line("C, untraced", plain)
    yield Line("C, profiled", with_profile, baseline=plain, ratio=percent_more, target=("≤", 1))

    workload = rig.launch(haskell_program("Busy.hs"), "+RTS", "-I0")
    plain, traced, with_profile = rig.alternate(*variants(perfd, workload, "sort", 12000))
    yield Line("Haskell, untraced", plain)
    yield Line("Haskell, attached", traced, baseline=plain, ratio=percent_more)
    yield Line("Haskell, profiled, beside attached", with_profile, baseline=traced,
               ratio=percent_more, target=("≤", 1))
    yield Line("Haskell, profiled, beside untraced", with_profile, baseline=plain,
               ratio=percent_more, target=("≤", 1))
