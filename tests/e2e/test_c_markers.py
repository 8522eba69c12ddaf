"""Every place that a C marker can be in."""

import mmap
import re
import shutil
import subprocess

import pytest

from harness import BUILD, TIMEOUT, wait_until
from harness.build import build_c
from harness.daemon import either_kind_of_uprobe
from harness.host import files_with_changed_code
from harness.report import NO_ANOMALIES

KINDS = {"start", "end", "point", "label"}


def plugin(**options):
    return build_c("plugin.c", "-shared", "-fPIC", name="libplugin.so", **options)


def host_linked_to(library):
    return build_c("host.c", "-DPERFMARK_DISABLE", "-Wl,--no-as-needed", library,
                   f"-Wl,-rpath,{library.parent}")


def output_of(*command):
    if not shutil.which(command[0]):
        pytest.skip(f"{command[0]} is not installed")
    return subprocess.run(command, check=True, capture_output=True, text=True,
                          timeout=TIMEOUT).stdout


@pytest.mark.core
def test_points_labels_and_open_windows(perfctl, traced):
    workload = traced(build_c("basic.c"))
    for marker in ("point miss", "point hit", "point miss", "end early", "start late"):
        workload.ask(marker)
    workload.ask("spin", "whole", 2, 0)
    report = perfctl.windows(workload.pid)

    assert report.points() == {"miss": 2, "hit": 1}
    assert report.row("whole")["thread"] == {"kind": "os", "id": workload.pid, "label": "basic"}
    assert report.tag("early") == {"unmatched_end": 1}
    assert report.tag("late") == {"open": 1}
    assert report["anomalies"] == {**NO_ANOMALIES, "unmatched_end": 1}
    assert report["markers"] == 9

    workload.ask("label", "renamed")
    assert perfctl.windows(workload.pid).row("whole")["thread"]["label"] == "renamed"


@pytest.mark.parametrize("flags", ["-O0", "-O3 -flto", "-no-pie", "-static"])
def test_markers_survive_every_kind_of_build(perfctl, traced, flags):
    workload = traced(build_c("basic.c", *flags.split(), strip=True))
    workload.ask("spin", "built", 100, 0)
    assert perfctl.windows(workload.pid).counts() == {"built": 100}


def test_cplusplus_with_inlining_templates_and_exceptions(perfctl, traced):
    workload = traced(build_c("scoped.cpp", strip=True))
    assert workload.ask("rounds", 50) == {"caught": 50}
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"inlined": 150, "template-1": 50, "template-2": 50, "unwound": 50}
    assert report["anomalies"] == NO_ANOMALIES


def test_markers_only_in_a_shared_library(perfctl, traced):
    workload = traced(host_linked_to(plugin(strip=True)))
    workload.ask("call", "plugin_window", "shared", 30)
    assert perfctl.windows(workload.pid).counts() == {"shared": 30}


def test_libperfmark_exports_all_four_markers(perfctl, traced):
    workload = traced(host_linked_to(BUILD / "libperfmark.so"))
    for function, text, count in (("label", "foreign", 1), ("start", "call", 3), ("point", "p", 2),
                                  ("end", "call", 3)):
        workload.ask("call", f"perfmark_{function}", text, count)
    report = perfctl.windows(workload.pid)

    assert report.row("call", label="foreign")["count"] == 3
    assert report.points() == {"p": 2}


@either_kind_of_uprobe
def test_a_library_opened_after_the_attach(perfctl, traced):
    library = plugin()
    workload = traced(build_c("host.c"))
    workload.ask("dlopen", library)

    # perfd does not hold an attached process while it probes a new library.
    def seen():
        workload.ask("call", "plugin_window", "early", 1)
        return perfctl.windows(workload.pid).rows("early")

    wait_until(seen, "the library's probes")
    workload.ask("call", "plugin_window", "opened", 40)
    assert perfctl.windows(workload.pid).row("opened")["count"] == 40

    perfctl.detach(workload.pid)
    assert not files_with_changed_code(workload.pid)


@pytest.mark.core
@pytest.mark.parametrize("offset", [0, mmap.PAGESIZE - 4], ids=["within", "straddling"])
def test_a_tag_on_an_untouched_page(perfctl, traced, tmp_path, offset):
    file = tmp_path / "tags"
    file.write_bytes((bytes(offset) + b"never touched").ljust(2 * mmap.PAGESIZE, b"\0"))
    workload = traced(build_c("host.c"))
    workload.ask("untouched", file, offset)
    report = perfctl.windows(workload.pid)

    assert report.counts() == {"never touched": 1}
    assert report["anomalies"] == NO_ANOMALIES


def test_readelf_lists_the_markers_of_a_stripped_program():
    notes = output_of("readelf", "--notes", build_c("basic.c", strip=True))
    assert set(re.findall(r"Provider: perfmark\s+Name: (\w+)", notes)) == KINDS


def test_bpftrace_lists_the_markers_of_a_stripped_program():
    probes = output_of("bpftrace", "-l", f"usdt:{build_c('basic.c', strip=True)}:*")
    assert set(re.findall(r":perfmark:(\w+)$", probes, re.MULTILINE)) == KINDS


def test_perf_lists_the_markers_of_a_stripped_program(tmp_path):
    perf = ["perf", "--buildid-dir", tmp_path]
    output_of(*perf, "buildid-cache", "--add", build_c("basic.c", strip=True))
    assert set(re.findall(r"sdt_perfmark:(\w+)", output_of(*perf, "list", "sdt"))) == KINDS


def test_tags_of_each_length_arrive_whole(perfctl, traced):
    """BPF reads short texts in another way than long ones."""
    workload = traced(build_c("basic.c"))
    tags = [("abcdefghij" * 8)[:length] for length in range(80, 0, -1)]
    for tag in tags:
        workload.ask("spin", tag, 1, 0)

    assert perfctl.windows(workload.pid).counts() == dict.fromkeys(tags, 1)
