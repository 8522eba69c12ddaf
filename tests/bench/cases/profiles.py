"""What a stack profile costs the program."""

import contextlib
import json
import math
import signal

from harness import TIMEOUT
from rig import attached, c_program, cpu_ns, haskell_program, on_cpu
from table import Line, percent_more


@contextlib.contextmanager
def profiled(perfd, workload):
    """The profile must account for the CPU time that the workload uses meanwhile."""
    client = perfd.perfctl.start("profile", "--pid", workload.pid, "--json", preexec_fn=on_cpu(0))
    assert "profiling" in client.stderr.readline()
    before_ns = cpu_ns(workload.pid)
    yield
    client.send_signal(signal.SIGINT)
    profile = json.loads(client.communicate(timeout=TIMEOUT)[0])
    share = profile["weight"] / (cpu_ns(workload.pid) - before_ns)
    assert profile["lost"] == 0 and 0.6 < share < 1.4, f"it holds {share:.0%} of the time"


def side_by_side(rig, twins, treated, command):
    """The samples of the untreated twin and of the treated one, over both ways round."""
    def once(plain, other):
        with treated(other):
            for workload in plain, other:
                workload.send(*command)
            return plain.receive()["cpu_ns"], other.receive()["cpu_ns"]

    def both_ways():
        return [math.sqrt(a * b) for a, b in zip(once(*twins), once(*twins[::-1]))]

    return zip(*rig.alternate(both_ways)[0])


def profile(rig):
    """
    CPU time of a fixed piece of work while `perfctl profile` samples it every 10 ms

    A difference of 1% is below the drift of a virtual machine. So two copies of a program do the
    same work at once on one CPU, one of them profiled, and a round is the geometric mean of both
    ways round. Each reads its own CPU clock. Both pay for the bare timer interrupt, and only one
    for the samples. Neither has markers. The C one computes below 40 frames of 8 KiB in all.
    The Haskell one sorts short lists, as the requests of the warp case do, and is also shown
    attached and not profiled, and with the 4 MiB nursery that is GHC's default from 9.2.
    """
    perfd = rig.perfd()

    def lines(name, program, *arguments, command, also_attached=False):
        twins = [rig.launch(rig.private_copy(program), *arguments) for _ in range(2)]
        plain, other = side_by_side(rig, twins, lambda twin: profiled(perfd, twin), command)
        yield Line(f"{name}, untraced", plain)
        yield Line(f"{name}, profiled", other, baseline=plain, ratio=percent_more, target=("≤", 1))
        if also_attached:
            plain, other = side_by_side(rig, twins, lambda twin: attached(perfd, twin.pid), command)
            yield Line(f"{name}, only attached", other, baseline=plain, ratio=percent_more)

    yield from lines("C", c_program("compute.c"), command=("compute", 40, 250_000_000))
    for nursery in "1m", "4m":
        yield from lines(f"Haskell, -A{nursery}", haskell_program("Busy.hs"), "+RTS", "-I0",
                         f"-A{nursery}", command=("sort", 24000), also_attached=nursery == "1m")


def profile_alloc(rig):
    """
    CPU time of a fixed piece of work while `perfctl profile --alloc` samples it

    It is measured as `profile` is, on the Haskell program that sorts short lists. The nursery of
    1 MiB is GHC's default up to 9.0, and the smaller the nursery, the more often the probe fires.
    """
    perfd = rig.perfd()

    @contextlib.contextmanager
    def sampled(workload):
        client = perfd.perfctl.start("profile", "--alloc", "--pid", workload.pid, "--json",
                                     preexec_fn=on_cpu(0))
        assert "profiling" in client.stderr.readline()
        yield
        client.send_signal(signal.SIGINT)
        table = json.loads(client.communicate(timeout=TIMEOUT)[0])
        assert table["samples"] > 50 and table["lost"] == 0 and table["coverage"] == 1

    for nursery in "1m", "4m":
        twins = [rig.launch(rig.private_copy(haskell_program("Busy.hs")), "+RTS", "-I0",
                            f"-A{nursery}") for _ in range(2)]
        plain, other = side_by_side(rig, twins, sampled, ("sort", 24000))
        yield Line(f"Haskell, -A{nursery}, untraced", plain)
        yield Line(f"Haskell, -A{nursery}, profiled", other, baseline=plain, ratio=percent_more,
                   target=("≤", 2))
