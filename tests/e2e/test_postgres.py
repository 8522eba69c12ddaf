"""--usdt on Debian's PostgreSQL, through a rule. The cluster is the test's own, and has no TCP."""

import shutil
import signal
import subprocess
from pathlib import Path
from types import SimpleNamespace

import pytest
from pytest import approx

from harness import TIMEOUT, wait_until
from harness.isolation import as_user
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.bindings

QUERY = "postgresql:query"
CLIENTS, TRANSACTIONS = 3, 100


@pytest.fixture
def cluster(stage, start_perfd):
    """A copy of the server in the stage, so that the rule matches no other."""
    installed = max(Path("/usr/lib/postgresql").glob("*/bin/postgres")).parent
    home = stage.directory / "home"
    home.mkdir()
    shutil.chown(home, "postgres")
    options = {**as_user(home.stat().st_uid), "cwd": home, "text": True,
               "env": {"PGHOST": str(home), "PGDATA": str(home / "data"), "LC_ALL": "C"}}

    def start(tool, *arguments, **more):
        return subprocess.Popen([installed / tool, *map(str, arguments)], **options, **more)

    def run(tool, *arguments):
        return start(tool, *arguments, stdout=subprocess.DEVNULL).wait(TIMEOUT)

    assert run("initdb", "--no-sync", "--auth=trust") == 0
    # The server finds its other files by the name that it is started under.
    server = start("postgres", "-k", home, "-c", "listen_addresses=", "-c", "fsync=off",
                   "-c", "autovacuum=off", executable=stage.put("postgres", installed / "postgres"))
    try:
        wait_until(lambda: run("pg_isready") == 0, "PostgreSQL")
        perfd = start_perfd(config=stage.rule(
            exe="postgres", usdt="postgresql:query__start,postgresql:query__done"))
        perfd.wait_attached(server.pid)
        yield SimpleNamespace(perfd=perfd, start=start, run=run, home=home, pid=server.pid)
    finally:
        server.send_signal(signal.SIGQUIT)
        server.wait(TIMEOUT)


def backends(cluster, name):
    """The server's children whose titles hold `name`."""
    children = Path(f"/proc/{cluster.pid}/task/{cluster.pid}/children").read_text().split()
    found = []
    for pid in children:
        try:
            if name in Path(f"/proc/{pid}/cmdline").read_text():
                found.append(int(pid))
        except (FileNotFoundError, ProcessLookupError):
            continue
    return found


def test_windows_match_the_statements_run(cluster):
    perfd, gate, script = cluster.perfd, cluster.home / "gate", cluster.home / "script"
    assert cluster.run("psql", "-c", "create database shop") == 0
    assert cluster.run("pgbench", "--initialize", "--quiet", "--init-steps=dtGp", "shop") == 0
    wait_until(lambda: not backends(cluster, "shop"), "the first backends to end")
    # pgbench connects all of its clients, and then each waits at the gate in its first transaction.
    script.write_text(f"""
        \\if :waiting
        \\shell until test -e {gate}; do sleep 0.01; done
        \\set waiting 0
        \\endif
        \\set account random(1, 100000)
        BEGIN;
        UPDATE pgbench_accounts SET abalance = abalance + 1 WHERE aid = :account;
        SELECT abalance FROM pgbench_accounts WHERE aid = :account;
        END;
    """)
    bench = cluster.start("pgbench", "--no-vacuum", "-c", CLIENTS, "-t", TRANSACTIONS, "-f", script,
                          "-D", "waiting=1", "shop", stdout=subprocess.PIPE)
    try:
        pids = wait_until(lambda: len(found := backends(cluster, "shop [local] idle")) == CLIENTS
                          and found, "the backends")
        for pid in pids:
            perfd.wait_attached(pid)
    finally:
        gate.touch()
        output = bench.communicate(timeout=TIMEOUT)[0]
    assert f"processed: {CLIENTS * TRANSACTIONS}/" in output
    for pid in pids:
        report = perfd.report(pid)
        assert (report.counts(), report["anomalies"]) == ({QUERY: 4 * TRANSACTIONS}, NO_ANOMALIES)
        assert report["coverage"] < 1


def test_a_statement_that_fails_is_unclosed(cluster):
    psql = cluster.start("psql", "-XAtq", stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=1)

    def ask(statements):
        psql.stdin.write(statements + "\n")
        return psql.stdout.readline().strip()

    def cpu_ns():
        wait_until(lambda: "idle" in Path(f"/proc/{pid}/cmdline").read_text(), "the backend")
        return int(Path(f"/proc/{pid}/schedstat").read_text().split()[0])

    try:
        pid = int(ask("set jit = off; select pg_backend_pid();"))
        cluster.perfd.wait_attached(pid)
        ask("\\echo ready")
        cluster.perfd.perfctl("reset", "--pid", pid)
        for _ in range(3):
            ask("select 1 / (count(*) - 200000) from generate_series(1, 200000);\n\\echo failed")
        before_ns = cpu_ns()
        for _ in range(2):
            assert ask("select count(*) from generate_series(1, 500000);") == "500000"
        used_ns = cpu_ns() - before_ns
        report = cluster.perfd.report(pid)
    finally:
        psql.communicate(timeout=TIMEOUT)
    assert (report.counts(), report.tag(QUERY)) == ({QUERY: 2}, {"unclosed": 3})
    assert report.row(QUERY).total("cpu_ns") == approx(used_ns, rel=0.05)
