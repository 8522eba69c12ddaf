"""A running guest, driven through its console. It has no network and no disk."""

import base64
import functools
import gzip
import json
import re
import select
import shlex
import subprocess
import time
import warnings

from harness.report import Report

# Seconds after which a guest counts as hung.
TIMEOUT = 900

X86 = ["qemu-system-x86_64", "-cpu", "Nehalem", "-smp", "2", "-m", "2048"]
# This one's clock counts instructions, so neither the host's load nor QEMU's own work shows in it.
# An instruction takes 1 ns, the least that QEMU offers. With two CPUs, Linux 6.1 does not boot so.
X86_STEADY = ["qemu-system-x86_64", "-cpu", "Nehalem", "-smp", "1", "-m", "2048",
              "-icount", "shift=0,sleep=off"]
# With -icount the PMU counts instructions exactly, and each takes 2 ns: two cycles at 1 GHz.
ARM64 = ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a76", "-smp", "1", "-m", "1024",
         "-icount", "shift=1,sleep=off"]

# An oops on a breakpoint, where the kernel's dump of its code has none before the <next byte>. Or,
# if the patching is not over yet, one CPU hits it for ever, and the patching one waits for that.
STALE_BREAKPOINT = (rb"(?s)int3: 0000 \[#1\].*?Code:[ 0-9a-f]* (?!cc)[0-9a-f]{2} <"
                    rb"|soft lockup.*smp_call_function_many_cond.*text_poke_bp_batch")


class EmulatorFault(AssertionError):
    """
    With two CPUs, QEMU 7.2 now and then runs a breakpoint that the guest's kernel has already
    patched away, as it does whenever a tracepoint is switched. One host thread for both CPUs has no
    such race, but makes the guest's clock jump.
    """


def again_after_emulator_fault(function):
    """Boots the function's `guest` anew and calls it once more. Any other crash stands."""
    @functools.wraps(function)
    def call(guest, **others):
        try:
            return function(guest=guest, **others)
        except EmulatorFault:
            warnings.warn(f"QEMU ran a stale breakpoint, so {function.__name__} runs again")
            guest.reboot()
            return function(guest=guest, **others)

    return call


class Guest:
    def __init__(self, machine, kernel, image, *boot_options, setup=()):
        """`setup` has lines for its shell, after each boot."""
        self._setup = setup
        console = "ttyS0" if machine[0] == X86[0] else "ttyAMA0"
        self._command = [
            *machine, "-accel", "tcg", "-nic", "none", "-nodefaults", "-display", "none",
            "-serial", "stdio", "-no-reboot", "-kernel", kernel, "-initrd", image, "-append",
            " ".join([f"console={console}", "quiet", "panic=-1", "cryptomgr.notests",
                      *boot_options])]
        self._start()

    def _start(self):
        self._qemu = subprocess.Popen(self._command, stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                                      stderr=subprocess.STDOUT, bufsize=0)
        self._console = b""

    def reboot(self):
        self.__exit__()
        self._start()
        self.__enter__()

    def _check_emulator(self):
        if re.search(STALE_BREAKPOINT, self._console):
            raise EmulatorFault(self._console.decode(errors="replace"))

    def __enter__(self):
        try:
            self._expect(rb"@ready\r?\n")
            for line in self._setup:
                self.shell(line)
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *exception):
        self._qemu.kill()
        self._qemu.communicate()

    def _expect(self, pattern):
        deadline = time.monotonic() + TIMEOUT
        while not (self._console.endswith(b"\n") and (match := re.search(pattern, self._console))):
            left = max(0, deadline - time.monotonic())
            ready = select.select([self._qemu.stdout], [], [], left)[0]
            chunk = self._qemu.stdout.read(1 << 16) if ready else b""
            if not chunk:
                self._check_emulator()
            assert chunk, f"the guest {'ended' if ready else 'hangs'}:\n" \
                f"{self._console.decode(errors='replace')}"
            self._console += chunk
        self._console = self._console[match.end():]
        return match

    def shell(self, line, status=0):
        """Runs a line in the guest's one shell. Checks the exit status unless that is None."""
        self._check_emulator()
        self._qemu.stdin.write(line.encode() + b"\n")
        code, *streams = self._expect(rb"@reply,(\d+),(\S*),(\S*)\r?\n").groups()
        done = subprocess.CompletedProcess(line, int(code), *(
            gzip.decompress(base64.b64decode(text)).decode(errors="replace") for text in streams))
        assert status in (None, done.returncode), \
            f"`{line}` exited with {done.returncode}:\n{done.stdout}{done.stderr}"
        return done

    def run(self, *words, status=0):
        return self.shell(shlex.join(map(str, words)), status)

    def kernel_faults(self):
        return re.findall(r".*(?:WARNING: CPU|BUG:|Oops).*", self.run("dmesg").stdout)


class Session:
    """A perfd in a guest, and one workload that speaks the line protocol of harness/workload.py."""

    def __init__(self, guest, program, environment=""):
        self.guest = guest
        self._program = program
        self._environment = environment

    def __enter__(self):
        self.guest.shell(
            f"{self._environment} perfd >/run/perfd.log 2>&1 & perfd=$!; "
            "until perfctl status >/dev/null 2>&1; do kill -0 $perfd || break; sleep 0.5; done; "
            "cat /run/perfd.log; kill -0 $perfd")
        self.pid = int(self.guest.shell(
            f"rm -f /run/in /run/out; mkfifo /run/in /run/out; {self._program} </run/in >/run/out &"
            " workload=$!; exec 7>/run/in 8</run/out; read -r _ <&8; echo $workload").stdout)
        return self

    def __exit__(self, *exception):
        self.guest.shell("exec 7>&- 8<&-; wait $workload; workload=$?; kill $perfd; wait $perfd; "
                         "perfd=$?; cat /run/perfd.log; [ $workload$perfd = 00 ]")

    def ask(self, *words):
        line = shlex.quote(" ".join(map(str, words)))
        return json.loads(self.guest.shell(
            f'echo {line} >&7; read -r answer <&8; echo "$answer"').stdout)

    def perfctl(self, command, *arguments, status=0):
        """An emulated guest's probes are slow, and the tests need every marker."""
        exact = ["--max-overhead", "off"] if command in ("attach", "profile") else []
        return self.guest.run("perfctl", command, "--pid", self.pid, *exact, *arguments,
                              status=status)

    def windows(self):
        return Report(json.loads(self.perfctl("windows", "--json").stdout))
