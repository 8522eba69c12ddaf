"""
Measures what perfd costs, beside baselines. A missed target is printed and is no failure. The exit
status is 1 only if a case finds that it did not measure what it claims.
"""

import argparse
import contextlib
import inspect
import os
import resource
import sys
import textwrap
import time
import traceback

import table
from cases import (capacity, causal, censuses, dumps, host, http, limit, markers, profiles,
                   programs, scheduler, spawns)
from rig import CannotRun, Rig

CASES = {case.__name__.replace("_", "-"): case for case in [
    markers.c_marker, markers.haskell_marker, markers.haskell_window, markers.func,
    programs.warp, programs.allocator, programs.mvar, spawns.run_spawns, profiles.profile,
    profiles.profile_alloc,
    scheduler.thread_switch, scheduler.collection,
    markers.untraced_marker, host.bystander, host.bystander_fork, host.idle,
    host.stop, http.warp_http, http.bystander_socket,
    capacity.aggregation, capacity.flood, capacity.report, capacity.pandoc, capacity.memory,
    limit.default_limit, limit.estimate, dumps.dump, censuses.census,
    causal.causal_barrier, causal.causal_pipeline, causal.causal_lock]}


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", default=",".join(CASES), metavar="NAME,NAME",
                        help="the cases to run; 'list' prints their names and methods")
    parser.add_argument("--rounds", type=int, default=7)
    arguments = parser.parse_args()
    arguments.only = arguments.only.split(",")
    for name in arguments.only:
        if name not in CASES and arguments.only != ["list"]:
            parser.error(f"no case is named '{name}'; there are {', '.join(CASES)}")
    if arguments.rounds < 1:
        parser.error("there must be at least 1 round")
    return arguments


def run(name, rounds):
    """Prints a case's lines, and returns their verdicts."""
    print(f"\n{name}: {inspect.getdoc(CASES[name]).splitlines()[0]}")
    verdicts = []
    try:
        with contextlib.closing(Rig(rounds)) as rig:
            for line in CASES[name](rig):
                print(table.row(line))
                verdicts.append(line.verdict())
    except CannotRun as reason:
        print(table.remark(f"cannot run: {reason}"))
        verdicts.append("not run")
    except Exception as error:
        traceback.print_exc()
        print(table.remark(textwrap.shorten(f"INVALID: {error!r}", 300)))
        verdicts.append("invalid")
    return verdicts


def main():
    arguments = parse_arguments()
    if arguments.only == ["list"]:
        for name, case in CASES.items():
            print(f"{name}\n{textwrap.indent(inspect.getdoc(case), '    ')}\n")
        return 0
    if os.geteuid() != 0:
        sys.exit("The benchmark needs root: sudo make bench")
    sys.stdout.reconfigure(line_buffering=True)
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)

    started = time.monotonic()
    print(table.heading(arguments.rounds))
    verdicts = [verdict for name in arguments.only for verdict in run(name, arguments.rounds)]
    print(table.footing(verdicts, time.monotonic() - started))
    return int("invalid" in verdicts)


if __name__ == "__main__":
    sys.exit(main())
