"""Tags, labels and names as untrusted bytes."""

import csv
import io
import re
import unicodedata

import pytest

from harness.build import build_c

pytestmark = pytest.mark.service
UNTRUSTED = [b"\x1b[31mred\x1b]0;title\x07", b'say "hi", \\ \'there\'', b"two\nlines\r\tend",
             b"=1+1", b"+1", b"-1", b"@sum", b"\x7f\xc2\x9b1m", "\u202eright".encode(), b"%s%n",
             b"bad \xff\xc0\x80 \xed\xa0\x80 \xe2\x82"]


def has_no_controls(text):
    return not [letter for letter in text if letter != "\n"
                and unicodedata.category(letter) in ("Cc", "Cf")]


def test_untrusted_tags_and_labels_stay_text(perfctl, traced):
    workload = traced(build_c("service.c"))
    for tag in UNTRUSTED:
        workload.ask("bytes", 0, tag.hex())
        for arguments in (["windows"], ["threads"]):
            assert has_no_controls(perfctl(*arguments, "--pid", workload.pid).stdout), tag
        header, *rows = csv.reader(io.StringIO(
            perfctl("threads", "--csv", "--pid", workload.pid).stdout))
        assert len(rows) == 1 and rows[0][header.index("thread_label")][0] not in "=+-@"

    report = perfctl.windows(workload.pid)
    assert report.counts() == report.points() and len(report.counts()) == len(UNTRUSTED)
    assert {tag.decode() for tag in UNTRUSTED[:-1]} < set(report.counts())
    table = perfctl("windows", "--pid", workload.pid, "--detail").stdout
    assert has_no_controls(table) and r"two\nlines" in table and r"\x1b[31mred" in table

    text = perfctl("windows", "--csv", "--pid", workload.pid).stdout
    header, *rows = csv.reader(io.StringIO(text))
    tags = {row[header.index("tag")] for row in rows}
    assert has_no_controls(text) and len(rows) == text.count("\n") - 1
    assert {len(row) for row in rows} == {len(header)}
    assert len(tags) == len(UNTRUSTED) and {"'=1+1", "'+1", "'-1", "'@sum"} < tags


def test_tags_that_differ_in_invalid_bytes_are_not_merged(perfctl, traced):
    workload = traced(build_c("service.c"))
    for tag in (b"caf\xe9", b"caf\xe8"):
        workload.ask("bytes", 0, tag.hex())
    assert list(perfctl.windows(workload.pid, "--by", "tag").counts().values()) == [1, 1]


def test_an_untrusted_process_name_stays_text(perfd, perfctl, launch):
    workload = launch(build_c("service.c"))
    workload.ask("name", "\x1b[2J)\x07(")
    done = perfctl.attach(workload.pid)
    assert perfd.traced(workload.pid)["comm"] == "\x1b[2J)\x07("
    for text in (done.stdout, done.stderr, perfctl("status").stdout, perfd.log()):
        assert has_no_controls(text)


@pytest.mark.parametrize("padding", [200, 3990])
def test_overlong_tags_are_marked_and_kept_apart(perfctl, traced, padding):
    workload = traced(build_c("service.c"))
    for ending in (b"a", b"b", b"b"):
        workload.ask("bytes", padding, ending.hex())
    workload.ask("bytes", 100_000, "63")
    workload.ask("bytes", 199, "63")
    counts = perfctl.windows(workload.pid, "--by", "tag").counts()

    assert counts.pop("x" * 199 + "c") == 1
    assert sorted(counts.values()) == [1, 1, 2]
    assert all(re.fullmatch(r"x{200}\.\.\.\[cut \w+]", tag) for tag in counts)
