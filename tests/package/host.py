"""The guest as its operator uses it."""

import json
import re
import shlex

from harness import wait_until
from harness.report import Report
from machines.guest import Guest

# Their clock is the real one, as systemd's timeouts and the watchdog assume.
MACHINES = {
    "amd64": ["qemu-system-x86_64", "-cpu", "Nehalem", "-smp", "2", "-m", "2048"],
    "arm64": ["qemu-system-aarch64", "-M", "virt", "-cpu", "cortex-a72", "-smp", "2", "-m", "2048"],
}
# The emulator can then keep its page tables, and its translations from one process to the next.
FAST = ["mitigations=off", "init_on_alloc=0", "norandmaps"]


class Host(Guest):
    def __init__(self, kernel, image, architecture="amd64"):
        super().__init__(MACHINES[architecture], kernel, image, "systemd.show_status=0", *FAST)

    def systemctl(self, *words, status=0):
        return self.run("systemctl", *words, status=status).stdout.strip()

    def show(self, unit, name):
        return self.systemctl("show", "--value", "--property", name, unit)

    def write(self, path, *lines):
        self.shell(f"mkdir -p {path.rpartition('/')[0]} && "
                   f"printf '%s\\n' {shlex.join(lines)} >{path}")

    def drop_in(self, unit, *lines):
        """As `systemctl edit --runtime` does."""
        self.write(f"/run/systemd/system/{unit}.d/override.conf", *lines)
        self.systemctl("daemon-reload")

    def journal(self, unit):
        return self.run("journalctl", "--output=cat", "--unit", unit).stdout

    def status_of(self, unit):
        """The fields of /proc/PID/status of the unit's main process."""
        text = self.run("cat", f"/proc/{self.show(unit, 'MainPID')}/status").stdout
        return {name: value.split() for name, value in re.findall(r"(\w+):(.*)", text)}

    def perfctl(self, *words, user=None, status=0):
        """An emulated guest's probes are slow, and the tests need every marker."""
        if words[0] in ("attach", "profile"):
            words += "--max-overhead", "off"
        become = ["setpriv", "--reuid", user, "--regid", user, "--init-groups"] if user else []
        return self.run(*become, "perfctl", *words, status=status)

    def windows(self, *words, user=None):
        return Report(json.loads(self.perfctl("windows", "--json", *words, user=user).stdout))

    def traced(self):
        """By pid, the processes whose probes are live."""
        processes = json.loads(self.perfctl("status", "--json").stdout)["processes"]
        return {process["pid"]: process for process in processes if process["state"] == "tracing"}

    def scrape(self, port, status=0):
        return self.run("busybox", "wget", "-qO-", f"http://127.0.0.1:{port}/metrics",
                        status=status)


class Service:
    """A workload that runs as the user shop, and speaks the protocol of harness/workload.py."""

    def __init__(self, host, name):
        self.host = host
        self.unit = f"workload@{name}.service"
        self._pipes = f"/run/{name}"
        # A process that holds both ends lets either side come and go.
        host.shell(f"mkfifo {self._pipes}.in {self._pipes}.out; "
                   f"sleep infinity 3<>{self._pipes}.in 4<>{self._pipes}.out & :")
        self.restart()

    def restart(self):
        self.host.systemctl("restart", self.unit)
        assert self._read_line() == "ready"
        self.pid = int(self.host.show(self.unit, "MainPID"))

    def _read_line(self, first=":"):
        return self.host.shell(f"{first}; timeout 300 head -n 1 {self._pipes}.out").stdout.strip()

    def ask(self, *words):
        line = shlex.quote(" ".join(map(str, words)))
        return json.loads(self._read_line(f"echo {line} >{self._pipes}.in"))

    def wait_until_traced(self):
        return wait_until(lambda: self.host.traced().get(self.pid), f"an attach to {self.unit}")

    def windows(self, user=None):
        return self.host.windows("--pid", self.pid, user=user)


def samples(page):
    """The values of a Prometheus page, by name with labels."""
    return {name: float(value) for name, _, value in
            (line.rpartition(" ") for line in page.splitlines() if line and line[0] != "#")}
