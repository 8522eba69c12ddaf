"""Tags and labels that are not UTF-8."""

from harness.build import build_c


def test_bytes_and_the_text_that_spells_them_stay_apart(perfctl, traced):
    spelt = {b"\xff\xfe": r"\xff\xfe", rb"\xff\xfe": r"\x5cxff\x5cxfe",
             rb"\x5cxff\x5cxfe": r"\x5cx5cxff\x5cx5cxfe", b"\\\xff": r"\\xff",
             rb"\\xff": r"\\x5cxff", rb"C:\x2d\xf": r"C:\x2d\xf"}
    workload = traced(build_c("service.c"))
    for text, expected in spelt.items():
        workload.ask("bytes", 0, text.hex())
        assert [thread["label"] for thread in perfctl.threads(workload.pid)["threads"]] \
            == [expected]

    once = dict.fromkeys(spelt.values(), 1)
    report = perfctl.windows(workload.pid, "--by", "tag")
    assert report.counts() == report.points() == once
    assert {entry["tag"]: entry["count"]
            for entry in perfctl.json("slow", "--pid", workload.pid)["slow"]} == once
