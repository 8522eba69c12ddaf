"""The jar of client/bindings/jvm, from Java and from Clojure."""

import shutil
from pathlib import Path

import pytest
from pytest import approx

from harness import BUILD, bindings
from harness.build import WORKLOADS
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.bindings

JAR = bindings.BINDINGS / "perfmark.jar"
# With no performance data, a killed JVM leaves nothing in /tmp.
JAVA = ["java", "-XX:-UsePerfData", "-XX:+UseSerialGC"]


@pytest.fixture(scope="module")
def java(tmp_path_factory):
    """The arguments that run the workload, with the JVM checking each use of JNI."""
    bindings.make_binding("jvm")
    classes = tmp_path_factory.mktemp("classes")
    bindings.run("javac", "-Xlint:all", "-Werror", "-cp", JAR, "-d", classes,
                 WORKLOADS / "jvm/Marked.java")
    return ["-Xcheck:jni", "-cp", f"{JAR}:{classes}", "Marked"]


@pytest.fixture(scope="module")
def clojure():
    bindings.make_binding("jvm")
    return ["-cp", f"/usr/share/java/clojure.jar:{JAR}:{WORKLOADS / 'jvm'}", "clojure.main", "-m",
            "marked"]


@pytest.fixture
def marked(java, traced):
    return traced(*JAVA, *java, env=bindings.WITH_LIBRARY)


@pytest.mark.parametrize("language", ["java", "clojure"])
def test_counts_and_cpu_time(request, launch, perfctl, language):
    workload = launch(*JAVA, f"-Djava.library.path={BUILD}", *request.getfixturevalue(language))
    bindings.check_counts_and_cpu(workload, perfctl)


def test_exceptions_and_second_closes_end_each_window_once(marked, perfctl):
    assert marked.ask("exits") == "thrown"
    report = perfctl.windows(marked.pid)
    assert report.counts() == {"lone?": 1, "twice": 2, "throw": 1}
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


def test_awkward_tags(marked, perfctl):
    bindings.check_awkward_tags(marked, perfctl)


def test_tags_past_those_that_are_kept_arrive_too(java, launch, perfctl):
    workload = launch(*JAVA, *java, env=bindings.WITH_LIBRARY)
    workload.ask("many", 5000)
    perfctl.attach(workload.pid)
    bindings.check_awkward_tags(workload, perfctl)


def test_end_on_another_thread_is_unmatched_and_closes_no_window_there(marked, perfctl):
    marked.ask("cross", 0)
    perfctl("reset", "--pid", marked.pid)
    own_ns = marked.ask("cross", 100_000)
    report = perfctl.windows(marked.pid)
    assert report.counts() == {"crossing": 1}
    assert report.row("crossing").total("cpu_ns") == approx(own_ns, rel=0.05)
    assert report["anomalies"] == {**NO_ANOMALIES, "unmatched_end": 1}
    assert report.tag("crossing (wrong thread)") == {"unmatched_end": 1}


def test_threads_that_share_a_carrier_do_not_close_each_others_windows(marked, perfctl):
    marked.ask("interleave")
    report = perfctl.windows(marked.pid)
    assert report.counts() == {"undisturbed": 1}
    assert report.tag("shared (wrong thread)") == {"unmatched_end": 2}


@pytest.mark.parametrize("missing", ["libperfmark.so", "perfmark_jni"])
def test_program_runs_without_a_library(java, launch, tmp_path, missing):
    if missing == "libperfmark.so":
        shutil.copy(BUILD / "libperfmark_jni.so", tmp_path)
    workload = launch(*JAVA, f"-Djava.library.path={tmp_path}", *java,
                      env=bindings.without_library(tmp_path))
    bindings.check_runs_without(workload, missing)


def test_clojure_macro_with_exceptions_any_tag_and_lazy_results(clojure, traced, perfctl):
    workload = traced(*JAVA, *clojure, env=bindings.WITH_LIBRARY)
    assert workload.ask("exits") == "thrown"
    lazy_ns = workload.ask("lazy", 100_000)
    report = perfctl.windows(workload.pid)
    tags = dict.fromkeys(["db/query", "symbol", "42", "(unprintable)"], 1)
    assert report.counts() == {**tags, "outer": 1, "throw": 1, "lazy": 1}
    assert report.points() == tags
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])
    assert report.row("lazy").total("cpu_ns") < lazy_ns / 2


def test_profile_names_clojure_functions(clojure, launch, perfctl, request, tmp_path):
    # An inlined function would go by its caller's name, and the map has only what is compiled.
    workload = launch(*JAVA, "-XX:+PreserveFramePointer", "-XX:CompileCommand=quiet",
                      "-XX:CompileCommand=dontinline,marked$*::*",
                      "-XX:CompileCommand=BackgroundCompilation,marked$*::*,false", *clojure,
                      env=bindings.WITH_LIBRARY)
    request.addfinalizer(lambda: Path(f"/tmp/perf-{workload.pid}.map").unlink(missing_ok=True))
    workload.ask("turns", 25)
    bindings.run("jcmd", workload.pid, "Compiler.perfmap")

    def shares(*arguments):
        """Of the samples, those whose stack holds each of the two functions."""
        profile = perfctl.start("profile", "--pid", workload.pid, "--duration", "1.5s",
                                "--interval", "2ms", "--format", "folded",
                                "-o", tmp_path / "folded", *arguments)
        while profile.poll() is None:
            workload.ask("turns", 1)
        assert profile.returncode == 0, profile.stderr.read()
        stacks = [line.rsplit(" ", 1) for line in (tmp_path / "folded").read_text().splitlines()]
        total = sum(int(samples) for _, samples in stacks)
        return [sum(int(samples) for stack, samples in stacks if name in stack) / total
                for name in ["marked$collatz_steps", "marked$sum_of_squares"]]

    # They take turns of equal CPU time, beside which the JVM's compilers run.
    first, second = shares()
    assert first + second > 0.5 and first / (first + second) == approx(0.5, abs=0.15)
    inside, outside = shares("--window", "collatz")
    assert inside > 0.8 and outside == 0
    workload.finish()
