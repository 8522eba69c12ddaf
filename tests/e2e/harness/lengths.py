"""For tests of noisy figures. A longer run has less noise, and the same bias."""

import functools
import inspect
import warnings

LENGTHS_SECONDS = (4, 12, 36)
SPARE_SECONDS = 150  # of longer runs, for all tests together, so that a real fault fails soon

_longer_runs = []


def longer_if_missed(test):
    """
    Gives the test its `seconds`, and runs it again for longer if it fails. The tolerance stays, and
    the longest run decides. The test takes `launch`.
    """
    @functools.wraps(test)
    def run(launch, **fixtures):
        workloads = []

        def launch_noted(*command, **options):
            workloads.append(launch(*command, **options))
            return workloads[-1]

        for seconds, longer in zip(LENGTHS_SECONDS, [*LENGTHS_SECONDS[1:], None]):
            try:
                return test(launch=launch_noted, seconds=seconds, **fixtures)
            except (AssertionError, KeyError) as miss:
                if not longer or sum(_longer_runs) + longer > SPARE_SECONDS:
                    raise
                _longer_runs.append(longer)
                warnings.warn(f"missed in {seconds} s, so run for {longer} s: {str(miss)[:200]}")
            while workloads:
                workloads.pop().kill()

    run.__signature__ = inspect.Signature([
        parameter for name, parameter in inspect.signature(test).parameters.items()
        if name != "seconds"])
    return run
