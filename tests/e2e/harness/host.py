"""What the kernel says of a process, and where and how urgently a workload runs."""

import os
from pathlib import Path


def on_cpus(count):
    """A preexec_fn that confines a workload to the first `count` CPUs."""
    cpus = sorted(os.sched_getaffinity(0))[:count]
    return lambda: os.sched_setaffinity(0, cpus)


def first_in_line():
    """A preexec_fn after which other load on the machine cannot starve the workload."""
    try:
        os.sched_setscheduler(0, os.SCHED_RR, os.sched_param(1))
    except PermissionError:  # a cgroup with no real-time budget
        os.setpriority(os.PRIO_PROCESS, 0, -20)


def status_number(task, name):
    """A field of /proc/TASK/status, such as VmHWM, without its unit."""
    return int(Path(f"/proc/{task}/status").read_text().partition(f"\n{name}:")[2].split()[0])


def main_thread_state(pid):
    return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0]


def files_with_changed_code(task):
    """The files whose code in that process or thread differs from the code on disk."""
    changed = set()
    with open(f"/proc/{task}/mem", "rb", buffering=0) as memory:
        for line in Path(f"/proc/{task}/maps").read_text().splitlines():
            span, permissions, offset, _, _, *name = line.split(maxsplit=5)
            if "x" not in permissions or not name or not name[0].startswith("/"):
                continue
            start, end = (int(address, 16) for address in span.split("-"))
            with open(name[0], "rb") as file:
                code = os.pread(file.fileno(), end - start, int(offset, 16))
            if os.pread(memory.fileno(), len(code), start) != code:
                changed.add(name[0])
    return changed


def children_of(pid):
    return [int(child) for listing in Path(f"/proc/{pid}/task").glob("*/children")
            for child in listing.read_text().split()]
