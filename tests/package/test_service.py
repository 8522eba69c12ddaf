"""
The package's life on one host, from installation to purge. The tests share one boot and run in
order: each takes the host as the one before left it.
"""

import json
import os
import re
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, ROOT, wait_until
from harness.build import Ghc, build_c
from harness.report import NO_ANOMALIES, Report
from host import Host, Service, samples
from image import USERS, Debian, build_image, dependencies

# CAP_DAC_READ_SEARCH, CAP_SYS_PTRACE and CAP_SYS_ADMIN
CAPABILITIES = 1 << 2 | 1 << 19 | 1 << 21
RULES = "/etc/perfd/conf.d/test.conf"
# Emulation makes probes dear, and bursts would drop windows.
RULE = ["[rule workloads]", "unit = workload@ruled-*", "user = shop", "max-overhead = off",
        "events = page-faults, minor-faults"]
# The compilers for which perfd reads, and writes, a process's memory.
LABEL_TABLE_GHC, EVENTS_FLAG_GHC = Ghc("9.2.8"), Ghc("9.12.1")
LIST_FILES = "find / -xdev ! -path '/var/log/*' ! -path '/var/tmp/*' ! -path '/tmp/*'"


@pytest.fixture(scope="module")
def deb():
    deb, = BUILD.glob("deb/perfd_*.deb")
    return deb


@pytest.fixture(scope="module")
def lintian(deb):
    """It runs while the guest is made."""
    with subprocess.Popen(["lintian", "--fail-on", "error,warning", "--tag-display-limit", "0",
                           *deb.parent.glob("*.changes")], text=True, stdout=subprocess.PIPE,
                          stderr=subprocess.STDOUT) as process:
        yield process


def build_varlink_client():
    client = BUILD / "varlink-client"
    subprocess.run(["go", "build", "-o", client, "-ldflags=-s"], check=True,
                   cwd=Path(__file__).with_name("varlink"),
                   env={**os.environ, "GO111MODULE": "off", "GOPATH": "/usr/share/gocode",
                        "CGO_ENABLED": "0", "GOCACHE": str(BUILD / "go-cache")})
    return client


def build_programs():
    basic = build_c("basic.c", strip=True)
    compilers = {"ruled-haskell": Ghc("debian"), "labels": LABEL_TABLE_GHC, "flag": EVENTS_FLAG_GHC}
    return {"/usr/local/bin/varlink-client": build_varlink_client(),
            "/srv/ruled-c/program": basic, "/srv/other/program": basic,
            "/srv/cart/program": build_c("throws.cpp", "-O2", "-static-libstdc++",
                                         "-static-libgcc"),
            "/srv/ruled-faults/program": build_c(ROOT / "tests/vm/workloads/events.c"),
            **{f"/srv/{name}/program": ghc.build("Basic.hs", "-threaded", strip=True)
               for name, ghc in compilers.items() if shutil.which(ghc.command)}}


@pytest.fixture(scope="module")
def booted(deb, lintian):
    debian = Debian("amd64")
    with ThreadPoolExecutor() as pool:
        programs = pool.submit(build_programs)
        kernel = debian.kernel("linux-image-cloud-amd64")
        image = build_image(debian, [*dependencies(deb), "usr-is-merged", "libffi8", "libgmp10"],
                            {"/root/perfd.deb": deb, **programs.result()})
    with Host(kernel, image) as host:
        image.unlink()
        assert host.run("cat", "/proc/1/comm").stdout == "systemd\n"
        host.systemctl("is-system-running", "--wait")
        host.files_before = set(host.shell(LIST_FILES).stdout.splitlines())
        yield host
        print(host.run("journalctl", "--output=short-monotonic").stdout)
        assert host.kernel_faults() == []


@pytest.fixture(scope="module")
def host(booted):
    booted.run("dpkg", "--install", "/root/perfd.deb")
    booted.run("usermod", "--append", "--groups", "perfd", "member")
    return booted


@pytest.fixture(scope="module")
def other(host):
    """No rule matches it."""
    return Service(host, "other")


@pytest.fixture(scope="module")
def shop(host):
    """It runs before its rule is written."""
    service = Service(host, "ruled-c")
    host.write(RULES, *RULE)
    host.systemctl("reload", "perfd")
    service.wait_until_traced()
    return service


def haskell_service(host, name, ghc):
    if not shutil.which(ghc.command):
        pytest.skip(f"{ghc} is not installed; `make test-ghc` installs it")
    return Service(host, name)


def test_the_service_runs_and_starts_at_boot(host):
    units = ["perfd.service", "perfd.socket", "perfd-metrics.service"]
    assert host.systemctl("is-active", *units).split() == ["active", "active", "inactive"]
    assert host.systemctl("is-enabled", *units).split() == ["enabled", "enabled", "disabled"]
    assert "perfd.service" in host.show("multi-user.target", "Wants").split()
    assert host.run("systemd-analyze", "verify", "--man=no", *units).stderr == ""
    assert host.traced() == {}


def test_perfd_is_not_root_and_has_three_capabilities(host):
    status = host.status_of("perfd")
    assert set(status["Uid"]) == {host.run("id", "-u", "perfd").stdout.strip()} != {"0"}
    for name in ("CapPrm", "CapEff", "CapBnd"):
        assert int(status[name][0], 16) == CAPABILITIES
    assert (status["NoNewPrivs"], status["Seccomp"]) == (["1"], ["2"])
    limit = host.run("cat", "/sys/fs/cgroup/system.slice/perfd.service/memory.max").stdout
    assert int(limit) == 1 << 30
    checks = json.loads(host.perfctl("doctor", "--json").stdout)["checks"]
    assert checks and [check for check in checks if check["state"] == "failed"] == []


@pytest.mark.parametrize("unit", ["perfd.service", "perfd-metrics.service"])
def test_exposure(host, unit):
    table = host.run("systemd-analyze", "security", unit).stdout
    exposure = float(re.search(r"Overall exposure level for \S+: ([\d.]+)", table)[1])
    print(unit, exposure)
    assert exposure <= 2.5, table


def test_a_rule_takes_a_running_c_service(host, shop, other):
    own = shop.ask("spin", "order", 5, 40_000)
    report = host.windows("--unit", shop.unit)
    assert report.counts() == {"order": 5} and report["anomalies"] == NO_ANOMALIES
    assert report.row("order").total("cpu_ns") == approx(own["cpu_ns"], rel=0.1)
    assert host.windows("--unit", shop.unit, "--since", "1h").counts() == {"order": 5}
    traced = host.traced()
    assert list(traced) == [shop.pid]
    assert (traced[shop.pid]["uid"], traced[shop.pid]["rule"]) == (USERS["shop"], "workloads")
    assert shop.unit in host.perfctl("ps", "--json").stdout


def test_a_rule_takes_a_new_haskell_service(host, shop):
    service = Service(host, "ruled-haskell")
    assert service.wait_until_traced()["runtime"] == "ghc"
    thread = service.ask("spin", "query", 4, 1000)
    row = service.windows().row("query", kind="haskell", id=thread["id"])
    assert row["count"] == 4 and row.total("alloc_bytes") > 0
    host.systemctl("stop", service.unit)


def test_an_independent_client_reads_the_same_figures(host, shop):
    result = json.loads(host.run("varlink-client", shop.pid).stdout)
    declared = re.findall(r"^method (\w+)", (ROOT / "include/perfd/io.perfd.varlink").read_text(),
                          re.MULTILINE)
    assert [name for name in result["methods"] if name.startswith("io.perfd.")] == [
        f"io.perfd.{name}" for name in declared]
    theirs, ours = Report(result["report"]).row("order"), shop.windows().row("order")
    assert theirs["count"] == ours["count"] == 5
    for metric in ("wall_ns", "cpu_ns", "page-faults"):
        for name in ("total", "min", "max"):
            assert theirs.stat(metric, name) == ours.stat(metric, name)


def test_a_member_reads_and_a_stranger_cannot(host, shop):
    assert shop.windows(user="member").counts() == {"order": 5}
    for user, command in (("member", "detach"), ("stranger", "windows")):
        refusal = host.perfctl(command, "--pid", shop.pid, user=user, status=1)
        assert "not permitted" in refusal.stderr and refusal.stdout == ""
    assert "perfd.sock" in host.perfctl("status", user="stranger", status=1).stderr


def test_metrics_stay_monotonic_when_a_service_restarts(host, shop):
    def windows(page):
        count, = [value for name, value in page.items()
                  if name.startswith("perfd_window_wall_seconds_count{") and '"order"' in name]
        return count

    host.systemctl("enable", "--now", "perfd-metrics")
    wait_until(lambda: host.scrape(9737, status=None).returncode == 0, "the metrics unit")
    before = samples(host.scrape(9737).stdout)
    shop.restart()
    shop.wait_until_traced()
    shop.ask("spin", "order", 3, 1000)
    assert shop.windows().counts() == {"order": 3}
    after = samples(host.scrape(9737).stdout)
    assert (windows(before), windows(after)) == (5, 8)
    assert [name for name, value in before.items() if after[name] < value
            and re.match(r"\w+_(total|count|sum|bucket)\{", name)] == []


def test_the_metrics_unit_is_unprivileged_and_on_loopback(host):
    def listening():
        table = host.run("busybox", "netstat", "-ltn").stdout
        return re.findall(r"^tcp\S*\s+\d+\s+\d+\s+(\S+)", table, re.MULTILINE)

    status = host.status_of("perfd-metrics")
    assert not {"0", *host.status_of("perfd")["Uid"]} & set(status["Uid"])
    assert int(status["CapBnd"][0], 16) == 0
    assert listening() == ["127.0.0.1:9737"]

    host.drop_in("perfd-metrics.service", "[Service]",
                 "Environment=PERFD_METRICS_LISTEN=127.0.0.1:9800")
    host.systemctl("restart", "perfd-metrics")
    assert wait_until(listening, "the new address") == ["127.0.0.1:9800"]
    assert 'tag="order"' in host.scrape(9800).stdout


def test_a_reload_keeps_figures_and_refuses_a_bad_file(host, shop):
    pid = host.show("perfd", "MainPID")
    host.write(RULES, *RULE, "colour = red")
    host.systemctl("reload", "perfd", status=1)
    wait_until(lambda: f"{RULES}:{len(RULE) + 1}:" in host.journal("perfd"), "the mistake's line")

    host.write(RULES, *RULE, "[rule second]", "comm = absent")
    host.systemctl("reload", "perfd")
    wait_until(lambda: "configuration: 2 rules" in host.journal("perfd"), "the reload")
    assert host.show("perfd", "MainPID") == pid
    assert shop.windows().counts() == {"order": 3}


def test_a_cpu_that_returns_is_counted_again(host, shop):
    """The kernel's notice must reach perfd's own network namespace."""
    def counted(tag):
        service.ask("touch", tag, 500)
        faults = service.windows().row(tag)["metrics"].get("minor-faults", {})
        return faults.get("total", 0) >= 500 and "counted_share" not in faults

    service = Service(host, "ruled-faults")
    service.wait_until_traced()
    host.shell("for on in 0 1; do echo $on >/sys/devices/system/cpu/cpu1/online; done")
    service.ask("pin", 1)
    tags = (f"try{attempt}" for attempt in range(1000))
    wait_until(lambda: counted(next(tags)), "the counters of CPU 1")
    host.systemctl("stop", service.unit)


def test_earlier_labels_are_read_with_three_capabilities(host):
    service = haskell_service(host, "labels", LABEL_TABLE_GHC)
    service.ask("label", '"early"')
    host.perfctl("attach", "--pid", service.pid)
    service.ask("spin", "w", 2, 0)
    assert service.windows().row("w", label="early")["count"] == 2
    host.systemctl("stop", service.unit)


def test_enable_ghc_events_works_with_three_capabilities(host):
    service = haskell_service(host, "flag", EVENTS_FLAG_GHC)
    try:
        host.perfctl("attach", "--pid", service.pid, "--enable-ghc-events")
        service.ask("spin", "w", 2, 0)
        assert service.windows().counts() == {"w": 2}
        host.perfctl("detach", "--pid", service.pid)
        assert service.ask("events-flag") == 0
    finally:
        host.systemctl("stop", service.unit)


def test_demangling_and_sampling_work_under_the_hardening(host):
    service = Service(host, "cart")
    try:
        host.perfctl("attach", "--pid", service.pid, "--func", "shop::Cart::checkout")
        service.ask("buy", 3)
        assert service.windows().counts() == {"shop::Cart::checkout(long)": 3}
        stacks = host.perfctl("profile", "--pid", service.pid, "--duration", "300ms", "--wall",
                              "--format", "folded").stdout
        assert re.search(r";main;.*;\[blocked\] \d+$", stacks, re.M)
        host.perfctl("detach", "--pid", service.pid)
    finally:
        host.systemctl("stop", service.unit)


def test_the_watchdog_is_fed(host):
    assert host.show("perfd", "WatchdogUSec") == "30s"
    first = host.show("perfd", "WatchdogTimestampMonotonic")
    wait_until(lambda: host.show("perfd", "WatchdogTimestampMonotonic") != first, "a sign of life")
    assert host.show("perfd", "NRestarts") == "0"


@pytest.mark.parametrize("command", [
    "systemctl restart perfd",
    "systemctl kill --signal=KILL perfd",
    "systemctl stop perfd",
    "dpkg --install /root/perfd.deb",
], ids=["restart", "crash", "socket-activation", "upgrade"])
def test_rules_and_manual_attaches_outlive_perfd(host, shop, other, command):
    host.perfctl("attach", "--pid", other.pid)
    pid = host.show("perfd", "MainPID")
    host.shell(command)
    wait_until(lambda: host.show("perfd", "MainPID") != pid, "perfd to end")
    assert set(host.traced()) == {shop.pid, other.pid}
    for service in (shop, other):
        service.ask("spin", "again", 2, 0)
        assert service.windows().counts() == {"again": 2}
    assert 'tag="again"' in host.scrape(9800).stdout
    assert host.windows("--unit", shop.unit, "--since", "1d").counts()["order"] >= 5


def test_all_takes_a_process_that_has_markers(host, shop, other):
    host.perfctl("detach", "--pid", other.pid)
    host.drop_in("perfd.service", "[Service]", "Environment=PERFD_OPTIONS=--all")
    host.systemctl("restart", "perfd")
    assert set(host.traced()) == {shop.pid, other.pid}
    other.ask("sleep", "all", 1, 1000)
    assert other.windows().counts() == {"all": 1}


def test_an_open_socket_gives_users_only_their_own_processes(host, shop):
    host.drop_in("perfd.socket", "[Socket]", "SocketMode=0666")
    host.systemctl("restart", "perfd.socket")
    shop.wait_until_traced()
    shop.ask("spin", "own", 1, 0)
    assert shop.windows(user="shop").counts() == {"own": 1}
    refusal = host.perfctl("windows", "--pid", shop.pid, user="stranger", status=1)
    assert "could not ptrace" in refusal.stderr


def test_purge_leaves_nothing(host, shop, other):
    host.perfctl("attach", "--pid", other.pid)
    host.shell(f"rm -r {RULES} /run/systemd/system/perfd*.d")
    host.systemctl("daemon-reload")
    assert host.run("dpkg", "--purge", "perfd").stderr == ""
    left = set(host.shell(LIST_FILES).stdout.splitlines()) - host.files_before

    assert shop.ask("spin", "after", 1, 0)["count"] == 1
    assert host.shell("cat /proc/[0-9]*/comm | grep -c ^perf", status=None).stdout == "0\n"
    assert host.systemctl("list-units", "--all", "--no-legend", "perfd*") == ""
    host.run("grep", "perfd", "/etc/passwd", "/etc/group", status=1)
    assert host.shell("find /run /tmp /var/tmp -name '*perfd*'").stdout == ""
    # dpkg and userdel keep files of their own.
    assert [path for path in left if "perfd" in path
            or not re.fullmatch(r"/var/lib/dpkg/.*|/etc/\w+-", path)] == []


def test_lintian(lintian):
    findings = lintian.communicate()[0]
    assert lintian.returncode == 0 and not re.search("^[EW]:", findings, re.MULTILINE), findings
