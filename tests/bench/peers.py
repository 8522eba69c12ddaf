"""The baselines that trace: an empty BPF program, and bpftrace."""

import contextlib
import json
import os
import re
import select
import signal
import struct
import subprocess
from pathlib import Path

from harness import TIMEOUT
from rig import TOOLS, CannotRun, attached, installed

EVENT_PRIMOP = "stg_traceEventzh"
WINDOW_SCRIPT = """
uprobe:%s:stg_traceEventzh {
    if (strncmp(str(reg("bx"), 8), "START:", 6) == 0) {
        @start[tid] = nsecs;
    } else {
        @wall_ns = stats(nsecs - @start[tid]);
    }
}
"""


def probed_offsets(pid):
    """The offsets in a process's executable at which its code differs from the file's."""
    path, offsets = os.readlink(f"/proc/{pid}/exe"), set()
    with open(f"/proc/{pid}/mem", "rb", buffering=0) as memory, open(path, "rb") as file:
        for line in Path(f"/proc/{pid}/maps").read_text().splitlines():
            span, permissions, offset, _, _, *name = line.split(maxsplit=5)
            if "x" not in permissions or name != [path]:
                continue
            start, end = (int(address, 16) for address in span.split("-"))
            for at, address in zip(range(int(offset, 16), 1 << 62, 4096), range(start, end, 4096)):
                old = os.pread(file.fileno(), 4096, at)
                new = os.pread(memory.fileno(), 4096, address)
                if old != new:
                    offsets.update(at + i for i, pair in enumerate(zip(old, new))
                                   if pair[0] != pair[1])
    return {offset & ~3 for offset in offsets} if os.uname().machine == "aarch64" else offsets


def perfd_sites(perfd, workload):
    """Where perfd puts breakpoints. The kernel may rewrite one once it is hit, so none is."""
    with attached(perfd, workload.pid):
        return probed_offsets(workload.pid)


def symbol_offset(program, symbol):
    listing = subprocess.run([installed("objdump"), "-F", f"--disassemble={symbol}", program],
                             check=True, capture_output=True, text=True).stdout
    return int(re.search(rf"^\w+ <{symbol}> \(File Offset: (\w+)\)", listing, re.MULTILINE)[1], 16)


def jumps_to(program, offsets, target):
    """Those of the offsets that hold x86-64's direct jump to that one."""
    code = Path(program).read_bytes()
    return {at for at in offsets if code[at:at + 5] == struct.pack("<Bi", 0xe9, target - at - 5)}


def perfd_uses_links(rig):
    tool = rig.launch(TOOLS / "empty_probe")
    return tool.ask("links") and "PERFD_PERF_UPROBES" not in os.environ


@contextlib.contextmanager
def empty_program(rig, way, workload, offsets):
    """`way` is "link" or "perf"."""
    assert not probed_offsets(workload.pid), "an earlier probe is still there"
    tool = rig.launch(TOOLS / "empty_probe")
    tool.ask("attach", way, workload.pid, ",".join(map(str, offsets)))
    assert probed_offsets(workload.pid) == offsets, "the empty program's probes are not in place"
    yield
    tool.finish()


@contextlib.contextmanager
def bpftrace(pid):
    """Enters once its probe is live. Yields a dict, which afterwards has "count" of windows."""
    script = WINDOW_SCRIPT % os.readlink(f"/proc/{pid}/exe")
    process = subprocess.Popen(
        [installed("bpftrace"), "-f", "json", "-p", str(pid), "-e", script],
        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, bufsize=0,
        env={**os.environ, "__BPFTRACE_NOTIFY_PROBES_ATTACHED": "1"})
    said, figures = b"", {"count": 0}
    try:
        while b"__BPFTRACE_NOTIFY_PROBES_ATTACHED" not in said:
            assert select.select([process.stderr], [], [], TIMEOUT)[0], f"bpftrace hangs: {said}"
            chunk = process.stderr.read(4096)
            if not chunk:
                raise CannotRun(f"bpftrace did not start: {said.decode().strip()}")
            said += chunk
        yield figures
        process.send_signal(signal.SIGINT)
        for line in process.communicate(timeout=TIMEOUT)[0].splitlines():
            if line.strip() and (message := json.loads(line))["type"] == "stats":
                figures.update(message["data"]["@wall_ns"])
    finally:
        process.kill()
        process.wait()
