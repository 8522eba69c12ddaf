"""--func, in programs that were never prepared for it."""

import json
import platform
import subprocess

import pytest
from pytest import approx

from harness import PERFD, TIMEOUT, wait_until
from harness.build import WORKLOADS, build_c
from harness.daemon import either_kind_of_uprobe
from harness.host import files_with_changed_code
from harness.report import NO_ANOMALIES, Report

LEFT = " (left by a tail call)"
SHAPES = ["recurse", "tail_near", "tail_far", "tail_pointer", "choose", "interpret", "unlikely",
          "loops", "tail_if"]


def funcs(*names):
    return [word for name in names for word in ("--func", name)]


def calls(*flags, **options):
    return build_c("calls.c", *flags, **options)


def plugin():
    return calls("-shared", "-fPIC", name="libcalls.so")


def run(perfctl, directory, arguments, *command, status=0):
    """The report of `perfctl run`, after checking that the command behaves as it does untraced."""
    alone = subprocess.run(list(map(str, command)), text=True, capture_output=True, timeout=TIMEOUT)
    done = perfctl("run", "--json", "-o", directory / "report", *arguments, "--", *command,
                   status=status)
    assert (alone.returncode, alone.stdout) == (status, done.stdout)
    return Report(json.loads((directory / "report").read_text()))


@pytest.mark.core
def test_each_call_is_a_window(perfctl, launch):
    workload = launch(calls())
    expected = workload.ask("shapes", 8)
    perfctl.attach(workload.pid, *funcs("recurse", "tail_near", "loops", "tail_if"))
    assert workload.ask("shapes", 8) == expected
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"recurse": 40, "tail_near": 8, "loops": 8, "tail_if": 8}
    assert (report["anomalies"], report["tags"], report.points()) == (NO_ANOMALIES, [], {})
    assert any("inlined" in note for note in report["notes"])
    perfctl.detach(workload.pid)
    assert not files_with_changed_code(workload.pid)
    workload.finish()


@pytest.mark.parametrize("flags",
                         ["-O0", "-O2", "-Os -fno-pie -no-pie", "-fcf-protection -fno-plt"])
def test_every_shape_of_function_is_counted_exactly(perfctl, tmp_path, flags):
    report = run(perfctl, tmp_path, funcs(*SHAPES, "cloned", "leaf"),
                 calls(*flags.split()), "shapes 24", "exit 7", status=7)
    # leaf: 24 by pointer, 3 from choose, 2 from each of 16 calls of unlikely, 12 from tail_if.
    assert report.counts() == {**dict.fromkeys(SHAPES, 24), "recurse": 120, "cloned": 24,
                               "leaf": 71}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])
    left = {} if flags == "-O0" else {"tail_far" + LEFT: 24, "tail_pointer" + LEFT: 24}
    assert report.points() == left
    assert any("lacks the time after" in note for note in report["notes"]) == bool(left)


def test_a_stripped_program_is_traced_by_its_exports(perfctl, tmp_path):
    report = run(perfctl, tmp_path, funcs(*SHAPES), calls("-rdynamic", strip=True), "shapes 24")
    assert report.counts() == {**dict.fromkeys(SHAPES, 24), "recurse": 120}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


@pytest.mark.accuracy
def test_a_window_includes_its_tail_call(perfctl, traced):
    workload = traced(calls(), attach=funcs("tail_near"))
    own = workload.ask("timed", 10, 10000)
    row = perfctl.windows(workload.pid).row("tail_near")
    assert row["count"] == 10
    assert row.total("cpu_ns") == approx(own["cpu_ns"], rel=0.02)


@pytest.mark.accuracy
@pytest.mark.skipif(platform.machine() != "x86_64", reason="only x86-64 steps through a return")
def test_branches_that_stand_in_for_returns_keep_counts_and_times(perfd, perfctl, launch):
    workload = launch(calls())
    expected = workload.ask("branching", 20, 0)["sum"]
    perfctl.attach(workload.pid, *funcs("branches"))
    assert workload.ask("branching", 20, 0)["sum"] == expected
    perfctl("reset", "--pid", workload.pid)
    own = workload.ask("branching", 20, 10000)
    report = perfctl.windows(workload.pid)
    assert perfd.traced(workload.pid)["stepped_probes"] == 0
    assert report.counts() == {"branches": 20}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])
    assert report.row("branches").total("cpu_ns") == approx(own["cpu_ns"], rel=0.02)


def test_aliases_make_one_window(perfctl, tmp_path):
    assert run(perfctl, tmp_path, funcs("other_name", "calls:wor?"), calls(),
               "shapes 3").counts() == {"work": 3}


def test_single_steps_are_counted_and_corrected_for(perfd, traced):
    workload = traced(calls(), attach=funcs("recurse"))
    workload.ask("shapes", 50)
    report, entry = perfd.report(workload.pid), perfd.traced(workload.pid)
    assert entry["functions"] == ["recurse"] and entry["stepped_probes"] >= 1
    assert entry["markers"] == 2 * 250 and entry["overhead"] > 0
    # The outermost of five calls holds nine hits, of which four are single-stepped.
    row = report.row("recurse")
    taken_ns = row.total("wall_ns") - row["corrected"]["wall_ns"]["total"]
    assert taken_ns > 50 * (9 + 7 + 5 + 3 + 1) * report["marker_cost_ns"]


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_a_call_left_by_longjmp_never_pairs_with_a_later_return(perfctl, traced, flags):
    workload = traced(calls(flags), attach=funcs("tail_jumper"))
    assert workload.ask("escapes", 10) == {"sum": 20}
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"tail_jumper": 10}
    assert report.tag("tail_jumper") == {"unclosed": 10}


@either_kind_of_uprobe
def test_threads_and_signal_handlers_keep_their_own_calls(perfctl, traced):
    workload = traced(calls(), attach=funcs("recurse", "signalled"))
    workload.ask("threads", 4, 25)
    assert [row["count"] for row in perfctl.windows(workload.pid).rows("recurse")] == [75] * 4
    perfctl("reset", "--pid", workload.pid)
    workload.ask("signals", 5)
    report = perfctl.windows(workload.pid)
    assert report.counts() == {"signalled": 10, "recurse": 20}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def test_a_call_under_way_at_the_attach_is_unmatched(perfctl, launch):
    workload = launch(calls())
    perfctl.attach(workload.pid, *funcs("main"))
    workload.finish()
    report = perfctl.windows(workload.pid)
    assert (report.counts(), report.tag("main")) == ({}, {"unmatched_end": 1})


@pytest.mark.parametrize("flags", ["-O0", "-O2"])
def test_exceptions_pass_and_their_calls_are_unclosed(perfctl, tmp_path, flags):
    report = run(perfctl, tmp_path,
                 funcs("shop::Cart::add", "throws:*::checkout(long)", "_ZN4shop5twice*"),
                 build_c("throws.cpp", flags), "buy 20")
    assert report.counts() == {"shop::Cart::add(long)": 15, "shop::Cart::add(double)": 20,
                               "shop::Cart::checkout(long)": 20, "shop::twice<long>(long)": 20}
    assert report["anomalies"] == {**NO_ANOMALIES, "unclosed": 5}
    assert report.tag("shop::Cart::add(long)") == {"unclosed": 5}


def test_a_library_is_traced_from_when_it_is_loaded(perfd, perfctl, launch):
    workload = launch(calls())
    assert "no file of that name" in perfctl.attach(workload.pid, "--func", "libcalls:leaf").stderr
    workload.ask("library", plugin(), 0)
    wait_until(lambda: perfd.traced(workload.pid)["probes"] > 0, "the library's probes")
    workload.ask("library", plugin(), 6)
    workload.ask("shapes", 2)
    assert perfctl.windows(workload.pid).counts() == {"leaf": 6}


def test_run_misses_no_call_in_libraries_or_descendants(perfctl, tmp_path):
    report = run(perfctl, tmp_path, funcs("libcalls.so:leaf", "libc:dlsym"),
                 "sh", "-c", f"{calls()} 'library {plugin()} 6'; true")
    assert report.counts() == {"leaf": 6, "dlsym": 1}


def test_a_debug_file_names_the_functions_of_a_stripped_program(perfctl, launch, tmp_path):
    program, symbols = tmp_path / "app", tmp_path / "app.debug"
    subprocess.run(["objcopy", "--only-keep-debug", calls(), symbols], check=True)
    subprocess.run(["objcopy", "-S", f"--add-gnu-debuglink={symbols}", calls(), program],
                   check=True)
    hidden = symbols.rename(tmp_path / "hidden")
    workload = launch(program)
    assert "app is stripped" in perfctl("attach", "--pid", workload.pid, "--func", "recurse",
                                        status=1).stderr
    hidden.rename(symbols)
    perfctl.attach(workload.pid, "--func", "recurse")
    workload.ask("shapes", 2)
    assert perfctl.windows(workload.pid).counts() == {"recurse": 10}


def said(done):
    return " ".join(done.stderr.split())


def test_what_cannot_be_traced_is_refused_with_the_reason(perfd, perfctl, launch):
    workload = launch(calls())
    for name, reason in [("inlined", "may have been inlined"), ("table", "may hold data"),
                         ("quit", "never returns"), ("libc:strlen", "IFUNC"),
                         ("libc:", "expected SYMBOL or LIBRARY:SYMBOL"), ("*", "limit is 128")]:
        done = perfctl("attach", "--pid", workload.pid, *funcs("leaf", name), status=1)
        assert reason in said(done)
        assert not files_with_changed_code(workload.pid)
    assert int(said(done).partition("matches ")[2].split()[0]) > 1000
    assert "1 of 6 functions cannot be traced; for one, table" in said(
        perfctl.attach(workload.pid, "--func", "calls:ta[bi]*"))


x86_only = pytest.mark.skipif(platform.machine() != "x86_64", reason="it patches x86-64 code")


@x86_only
@pytest.mark.parametrize("change, answer, reason", [("hook", -7, "has been patched in memory"),
                                                    ("unlock", 7, "is in writable memory")])
def test_code_that_the_program_has_changed_is_refused(perfctl, launch, change, answer, reason):
    workload = launch(build_c("patched.c"))
    workload.ask(change)
    done = perfctl("attach", "--pid", workload.pid, "--func", "hooked", status=None)
    assert workload.ask("call") == [answer, 1]
    assert done.returncode == 1 and f"hooked {reason}" in said(done)


@x86_only
def test_code_that_the_loader_changes_is_refused(perfctl):
    program = build_c("patched.c", "-mcmodel=large", "-fno-pic", "-pie", "-Wl,-z,notext")
    done = perfctl("run", "--func", "bump", "--", program, "call")
    assert json.loads(done.stdout) == [7, 1]
    assert "bump is in a file with text relocations" in said(done)


def test_a_demangler_that_cannot_be_confined_is_the_reason_given(start_perfd, launch):
    perfctl = start_perfd(command=[build_c("no_close_range.c"), PERFD]).perfctl
    workload = launch(build_c("throws.cpp", "-O2"))
    done = perfctl("attach", "--pid", workload.pid, "--func", "shop::Cart::add", status=1)
    assert "cannot run a confined child: Operation not permitted" in said(done)
    perfctl.attach(workload.pid, "--func", "_ZN4shop4Cart3addEd")
    workload.ask("buy", 3)
    assert perfctl.windows(workload.pid).counts() == {"_ZN4shop4Cart3addEd": 3}


def test_run_leaves_out_the_functions_of_perfctl_itself(perfctl, tmp_path):
    report = run(perfctl, tmp_path, funcs("perfctl:*", "leaf"), calls(), "shapes 1")
    assert report.counts() == {"leaf": 1} and report["complete"]


def test_run_says_why_nothing_matched(perfctl):
    done = perfctl("run", "--func", "inlined", "--", calls(), "shapes 1")
    assert "--func inlined: no function matches" in said(done)


def test_haskell_code_is_refused(perfctl, launch, ghc):
    workload = launch(ghc.build("Basic.hs", "-threaded"))
    done = perfctl("attach", "--pid", workload.pid, "--func", "Main_main_info", status=1)
    assert "is Haskell code" in said(done)


def test_other_functions_are_a_conflict_and_a_restart_keeps_them(perfd, perfctl, traced):
    workload = traced(calls(), attach=funcs("recurse", "loops"))
    done = perfctl("windows", "--pid", workload.pid, "--duration", "1ms", "--func", "leaf",
                   status=1)
    assert "already traced with other functions" in said(done)
    perfctl.attach(workload.pid, *funcs("loops", "recurse"))
    perfd.kill()
    assert not files_with_changed_code(workload.pid)
    perfd.start_again()
    perfd.wait_attached(workload.pid)
    workload.ask("shapes", 3)
    assert perfd.report(workload.pid).counts() == {"recurse": 15, "loops": 3}


@pytest.mark.service
def test_a_rule_names_functions_and_a_reload_changes_them(start_perfd, launch, stage):
    perfd = start_perfd(config=stage.rule(func="recurse") + "func = absent\n")
    workload = launch(stage.put("app", calls()))
    perfd.wait_attached(workload.pid)
    workload.ask("shapes", 2)
    assert perfd.report(workload.pid).counts() == {"recurse": 10}
    assert "has nothing for --func" in perfd.log()
    perfd.reload(stage.rule(func="loops"))
    wait_until(lambda: perfd.wait_attached(workload.pid)["functions"] == ["loops"], "the new rule")
    workload.ask("shapes", 2)
    assert perfd.report(workload.pid).counts() == {"loops": 2}


@pytest.mark.bindings
@pytest.mark.parametrize("mangling", [[], ["-Csymbol-mangling-version=v0"]], ids=["legacy", "v0"])
def test_rust_panics_pass_and_names_are_demangled(perfctl, tmp_path, mangling):
    program = tmp_path / "panics"
    subprocess.run(["/usr/bin/rustc", "-O", *mangling, "-o", program, WORKLOADS / "panics.rs"],
                   check=True)
    report = run(perfctl, tmp_path, funcs("panics::shop::*"), program, 20)
    assert report.counts() == {"panics::shop::price": 15, "panics::shop::checkout": 20}
    assert report["anomalies"] == {**NO_ANOMALIES, "unclosed": 5}


@pytest.mark.bindings
def test_go_code_is_refused(perfctl, tmp_path):
    (tmp_path / "main.go").write_text('package main\n\nfunc main() { println("ran") }\n')
    subprocess.run(["go", "build", "-o", "app", "main.go"], cwd=tmp_path, check=True)
    done = perfctl("run", "--func", "main.main", "--", tmp_path / "app")
    assert "ran" in done.stderr and "main.main is in a Go program" in said(done)
