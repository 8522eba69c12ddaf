"""Libraries that come and go while a program is traced."""

import pytest

from harness import wait_until
from harness.build import build_c
from harness.report import Report


def plugin():
    return build_c("plugin.c", "-shared", "-fPIC", name="libplugin.so")


def run(perfctl, *arguments):
    return Report(perfctl.json("run", *arguments))


def static_host(**options):
    return build_c("unload.c", "-static", "-Wl,--no-warnings", **options)


def test_run_counts_every_window_of_a_static_programs_plugin(perfctl):
    report = run(perfctl, "--", static_host(), f"load {plugin()}", "call 100")
    assert (report.counts(), report["coverage"]) == ({"plugin": 100}, 1)


def test_run_says_what_it_may_have_missed_of_a_stripped_static_programs_plugin(perfctl):
    report = run(perfctl, "--", static_host(strip=True), f"load {plugin()}", "call 100")
    assert report.counts() == {"plugin": 100} or report["coverage"] < 1 and report["notes"]


@pytest.mark.parametrize("host", [lambda: build_c("unload.c"), lambda: static_host(strip=True)],
                         ids=["dynamic", "static"])
def test_an_attach_follows_a_plugin_and_admits_the_time_that_took(perfd, perfctl, traced, host):
    workload = traced(host())
    probes = perfd.traced(workload.pid)["probes"]
    workload.ask("load", plugin())
    wait_until(lambda: perfd.traced(workload.pid)["probes"] > probes, "the plugin's probes")
    workload.ask("call", 40)
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"plugin": 40}
    assert report["coverage"] < 1 and "a new library" in report["notes"][0]


def test_a_function_of_an_unloaded_library_is_not_said_to_be_missing(perfctl):
    report = run(perfctl, "--func", "libplugin:plugin_window", "--", build_c("unload.c"),
                 f"load {plugin()}", "call 100", "unload")

    assert report.counts() == {"plugin": 100, "plugin_window": 100}
    assert not [note for note in report["notes"] if "--func" in note]
