"""perfd.conf, through the daemon that reads it."""

import subprocess

import pytest

from harness import PERFD, TIMEOUT
from harness.build import build_c

AS_SAVED_ON_WINDOWS = (
    '\ufeff# Our services\r\n[Daemon]\r\n  Events = "Minor_Faults, cs"  ; not cycles\r\n\r\n'
    '[MARKERS]\r\nstart = ">> "\r\nstart = begin/\r\nend = \'<< \' # closes both')


def run_perfd(*arguments):
    return subprocess.run([PERFD, *arguments], text=True, capture_output=True, timeout=TIMEOUT)


def counters_of(perfctl, workload, *options):
    perfctl.attach(workload.pid, *options)
    workload.ask("spin", "work", 1, 0)
    report = perfctl.windows(workload.pid)
    perfctl.detach(workload.pid)
    return {name for name in [*report.row("work")["metrics"], *report["unavailable"]]
            if not name.endswith(("_ns", "_bytes")) and name != "forks"}


def test_the_nearest_choice_of_events_wins(start_perfd, launch):
    workload = launch(build_c("basic.c"))
    assert counters_of(start_perfd().perfctl, workload) == {
        "page-faults", "context-switches", "cycles", "instructions"}
    perfctl = start_perfd(config=AS_SAVED_ON_WINDOWS).perfctl
    assert counters_of(perfctl, workload) == {"minor-faults", "context-switches"}
    perfctl = start_perfd("--events", "major-faults", config=AS_SAVED_ON_WINDOWS).perfctl
    assert counters_of(perfctl, workload) == {"major-faults"}
    assert counters_of(perfctl, workload, "--events", "cpu-clock") == {"cpu-clock"}


def test_prefixes_add_to_the_built_in_spellings(start_perfd, launch, ghc):
    perfctl = start_perfd(config=AS_SAVED_ON_WINDOWS).perfctl
    workload = launch(ghc.build("Basic.hs"), *ghc.event_flags)
    perfctl.attach(workload.pid)
    for text in (">> a", "<< a", "begin/b", "<< b", "START:c", "END:c", ">>d", "BEGIN/e"):
        workload.ask("event", f'"{text}"')
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"a": 1, "b": 1, "c": 1}
    assert report.points() == {">>d": 1, "BEGIN/e": 1}


def test_a_good_file_passes_the_check(tmp_path):
    path = tmp_path / "perfd.conf"
    path.write_bytes(AS_SAVED_ON_WINDOWS.encode())
    assert run_perfd("--check-config", "--config", path).returncode == 0


@pytest.mark.parametrize("text, line, words", [
    (b"[daemon]\n\nevnts = cycles\n", 3, 'unknown key "evnts"'),
    (b"# one\r\n[marker]\r\n", 2, "unknown section [marker]"),
    (b"[daemon]\nevents = cycles, instrutions\n", 2, '"instructions"'),
    (b"[daemon]\nevents = " + b"cycles," * 1000, 2, "longer than"),
    ("[daemon]\n".encode("utf-16"), 1, "UTF-8"),
], ids=["key", "section", "event", "long", "utf-16"])
def test_a_bad_file_is_named_with_line_and_cause(tmp_path, text, line, words):
    path, socket = tmp_path / "perfd.conf", tmp_path / "s"
    path.write_bytes(text)
    for mode in (["--check-config"], ["--socket", socket]):
        done = run_perfd(*mode, "--config", path)
        assert done.returncode == 1
        assert f"{path}:{line}: " in done.stderr and words in done.stderr
    assert not socket.exists()


def test_a_named_file_must_exist(tmp_path):
    done = run_perfd("--check-config", "--config", tmp_path / "absent.conf")
    assert done.returncode == 1
    assert f"{tmp_path}/absent.conf: No such file" in done.stderr
