"""The Haskell packages in client/bindings/haskell, and the examples in docs/haskell.md."""

import base64
import collections
import contextlib
import hashlib
import http.client
import os
import random
import re
import string
import subprocess
import urllib.parse
import uuid
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT, wait_until
from harness.build import Ghc
from harness.report import NO_ANOMALIES

pytestmark = pytest.mark.bindings

BINDING = ROOT / "client/bindings/haskell"
SOURCES = ["perfmark/src", "perfmark-wai/src", "servant-example"]
INCLUDES = [f"-i{(BINDING / path).relative_to(ROOT)}" for path in SOURCES]
# Only this compiler has wai, warp and servant.
DEBIAN = Ghc("debian")


def build(ghc, source, *flags, **options):
    """The -D makes the binding's sources part of the workload cache's key."""
    sources = b"".join(path.read_bytes() for path in sorted(BINDING.rglob("*.hs")))
    digest = f"-DBINDING_{hashlib.sha256(sources).hexdigest()[:12]}"
    return ghc.build(source, "-threaded", "-Wall", "-Werror", *INCLUDES, digest, *flags, **options)


def run(*command, cwd=ROOT, env=None):
    done = subprocess.run([str(word) for word in command], cwd=cwd, text=True,
                          env={**os.environ, **(env or {})}, stdin=subprocess.DEVNULL,
                          stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    assert done.returncode == 0, done.stdout
    return done.stdout


def quoted(text):
    """As a Haskell string literal of one word."""
    return '"' + "".join(f"\\{ord(character)}" for character in text) + '"'


def text_of(code_points):
    return "".join(map(chr, code_points))


def three_routes(count):
    """(method, path, tag) of requests whose paths all differ."""
    draw = random.Random(1)
    for number in range(count):
        if number % 3 == 0:
            yield "GET", f"/users/{number}", "GET /users/:id"
        elif number % 3 == 1:
            order = uuid.UUID(int=draw.getrandbits(128))
            yield "PUT", f"/v2/orders/{order}/items/{number % 50}", "PUT /v2/orders/:id/items/:id"
        else:
            digits = draw.choice([7, 8, 24, 40, 64])
            yield "GET", f"/blobs/{number:05x}/{draw.getrandbits(4 * digits):0{digits}x}.json", \
                "GET /blobs/:id/:id.json"


@pytest.fixture
def untraced(ghc, launch):
    """Stripped, and with no runtime flag that GHC 9.12's traceEventIO would need."""
    return launch(build(ghc, "binding/Marked.hs", strip=True), "+RTS", "-N2",
                  env={"LC_ALL": "C"})


@pytest.fixture
def traced(untraced, perfctl):
    perfctl.attach(untraced.pid)
    return untraced


def settled(perfctl, pid, windows):
    """The report, once windows that close after the workload's answer have been counted."""
    def complete():
        report = perfctl.windows(pid)
        return report if sum(report.counts().values()) >= windows \
            or report["anomalies"] != NO_ANOMALIES else None

    report = wait_until(complete, f"{windows} windows")
    assert report["anomalies"] == NO_ANOMALIES
    return report


@pytest.mark.matrix
def test_every_exit_closes_the_window(traced, perfctl):
    assert traced.ask("exits") == dict.fromkeys(
        ["return", "throw", "error", "exit", "tag", "timeout", "kill", "mask"], 1)
    report = perfctl.windows(traced.pid)
    assert report.counts() == {"return": 1, "outer": 1, "throw": 1, "error": 1, "exit": 1,
                               "timeout": 1, "kill": 1, "mask": 3}
    assert report["anomalies"] == NO_ANOMALIES
    assert report["tags"] == []


@pytest.mark.matrix
def test_asynchronous_exceptions_leave_no_window_open(traced, perfctl):
    kills = 300
    bodies = traced.ask("storm", kills)["bodies"]
    report = perfctl.windows(traced.pid)
    assert report["anomalies"] == NO_ANOMALIES
    assert report.tag("storm") == {}
    # A kill can land in a window before its body has counted itself.
    assert kills / 2 < bodies <= report.counts()["storm"] <= bodies + kills


@pytest.mark.matrix
def test_literal_tags_allocate_nothing_by_the_runtimes_counter(untraced):
    first = untraced.ask("empties", 10_000)
    assert (first["literal"], first["pair"]) == (0, 0)
    assert 0 < first["constant"] < 4096
    again = untraced.ask("empties", 10_000)
    assert (again["literal"], again["pair"], again["constant"]) == (0, 0, 0)
    assert again["capturing"] <= 64 * 10_000


@pytest.mark.matrix
def test_empty_windows_allocate_nothing_by_perfctl(ghc, traced, perfctl):
    traced.ask("empties", 200)
    report = perfctl.windows(traced.pid)
    for tag in ["literal", "constant", "pair", "capturing"]:
        row = report.row(tag)
        assert (row["count"], row.total("alloc_bytes")) == (200, 0), tag
    if ghc.version >= (9, 12):
        assert report.rows("plain") == []
    else:
        assert 500 < report.row("plain").stat("alloc_bytes", "mean") < 2000


@pytest.mark.matrix
def test_literal_on_a_page_that_is_not_resident_arrives(traced, perfctl):
    traced.ask("cold")
    report = perfctl.windows(traced.pid)
    assert (report.counts(), report["anomalies"]) == ({"cold": 1}, NO_ANOMALIES)


@pytest.mark.matrix
def test_forced_window_pays_for_its_result(traced, perfctl):
    truth = traced.ask("laziness", 200_000)
    report = perfctl.windows(traced.pid)
    assert truth["forced"] > 200_000 * 24
    assert report.row("forced").total("alloc_bytes") == pytest.approx(truth["forced"], abs=4096)
    assert report.row("lazy").total("alloc_bytes") <= truth["lazy"] < 4096


@pytest.mark.matrix
def test_tag_is_carried_into_forked_threads(ghc, traced, perfctl):
    truth = traced.ask("family", 200_000)
    report = perfctl.windows(traced.pid)
    parent = report.row("job", id=truth["parent"])
    allocated = sum(child["alloc_bytes"] for child in truth["children"])
    assert (parent["count"], parent.total("forks")) == (1, 2)
    assert parent.total("alloc_bytes") < 8192 and allocated > 3 * 200_000 * 24
    assert parent.total("alloc_with_forks_bytes") == pytest.approx(allocated, rel=0.01)
    # A child signals inside its window, so its last steps may outlive the parent's.
    assert all(row.total("alloc_bytes") < 8192 for row in report.rows("job"))
    labels = {thread["id"]: thread["label"] for thread in perfctl.threads(traced.pid)["threads"]}
    for child in truth["children"]:
        assert labels[child["id"]] == (None if ghc.version[:2] in [(9, 2), (9, 4)] else "job")


@pytest.mark.matrix
def test_a_worker_works_for_the_window_of_its_job_however_that_ends(traced, perfctl):
    truth = traced.ask("pool", 200_000)
    report = perfctl.windows(traced.pid)
    assert (report.counts(), report["tags"]) == ({"returns": 1, "throws": 1}, [])
    for tag, allocated in truth.items():
        row = report.row(tag)
        assert row.total("forks") == 1
        assert row.total("alloc_with_forks_bytes") == pytest.approx(allocated, rel=0.01)


def test_a_job_s_wait_for_a_worker_is_a_cause(traced, perfctl):
    traced.ask("backlog")
    window = perfctl.json("slow", "--pid", traced.pid)["slow"][0]["windows"][0]
    assert window["awaited"]["cause"] == "queued_ns"
    assert 0.19e9 < window["awaited"]["queued_ns"] < window["metrics"]["wall_ns"]
    assert re.search(r"; its job waited \S+ for a worker$", window["difference"])


AWKWARD_TAGS = {
    "a\0b": "a\\0b",
    "a\0c": "a\\0c",
    " \t padded  words \r\n": "padded  words",
    "größe 検索 🙂": "größe 検索 🙂",
    "voilà": "voilà",  # ends in 0xa0, which is a blank in Latin-1
    "404 page": "404 page",
    "END:inner": "END:inner",
    "": "(empty)",
    "\n": "(empty)",
}


@pytest.mark.matrix
def test_awkward_tags_arrive_as_named(traced, perfctl):
    for given, name in AWKWARD_TAGS.items():
        assert text_of(traced.ask("string", quoted(given))) == name
        assert text_of(traced.ask("bytes", quoted(given.encode().decode("latin-1")))) == name
    report = perfctl.windows(traced.pid)
    assert report.counts() == collections.Counter(2 * list(AWKWARD_TAGS.values()))
    assert report["anomalies"] == NO_ANOMALIES


@pytest.mark.matrix
def test_invalid_and_overlong_tags_still_pair(traced, perfctl):
    assert text_of(traced.ask("bytes", quoted("bad\xff"))) == "bad\ufffd"
    traced.ask("string", quoted("lone\ud800"))
    traced.ask("string", quoted("x" * 5000))
    report = perfctl.windows(traced.pid)
    assert sorted((tag[:3], count) for tag, count in report.counts().items()) == \
        [("bad", 1), ("lon", 1), ("xxx", 1)]
    assert (report["anomalies"], report["tags"]) == (NO_ANOMALIES, [])


@pytest.mark.matrix
def test_mark_sends_any_spelling(traced, perfctl):
    for message in ["START 7 job", "cache\0miss", "STOP 7 job"]:
        traced.ask("mark", quoted(message))
    report = perfctl.windows(traced.pid)
    assert (report.counts(), report.points()) == ({"job": 1}, {"cache\\0miss": 1})


@pytest.mark.matrix
def test_eventlog_has_the_markers_too(ghc, launch, tmp_path):
    program = build(ghc, "binding/Marked.hs", *(["-eventlog"] if ghc.version < (9, 4) else []))
    workload = launch(program, "+RTS", "-l-au", f"-ol{tmp_path}/log")
    workload.ask("string", quoted(" größe\0 "))
    workload.finish()
    # A user message is event 19, a time, a length and the text.
    log = (tmp_path / "log").read_bytes()
    messages = [log[match.end():match.end() + match[1][0]].decode()
                for match in re.finditer(rb"\x00\x13.{8}\x00(.)(?=START|END)", log, re.DOTALL)]
    assert messages == ["START:größe\\0", "END:größe\\0"]


def route_names(workload, paths):
    return [text_of(name) for name in workload.ask("names", *(f"GET:{path}" for path in paths))]


@pytest.mark.matrix
def test_identifiers_collapse_and_names_stay(untraced):
    """perfd's own routes are tested on the same file."""
    cases = dict(line.split("\t") for line in (ROOT / "tests/routes.tsv").read_text().splitlines())
    assert route_names(untraced, cases) == [f"GET {route}" for route in cases.values()]


@pytest.mark.parametrize("kind", ["base32", "base36", "base62", "base64"])
@pytest.mark.matrix
def test_random_tokens_collapse(untraced, kind):
    draw = random.Random(2)
    token = {
        "base32": lambda: "01" + "".join(draw.choices("0123456789ABCDEFGHJKMNPQRSTVWXYZ", k=24)),
        "base36": lambda: "".join(draw.choices(string.digits + string.ascii_lowercase, k=25)),
        "base62": lambda: "".join(draw.choices(string.digits + string.ascii_letters, k=27)),
        "base64": lambda: base64.urlsafe_b64encode(draw.randbytes(16)).decode(),
    }[kind]
    names = route_names(untraced, [f"/{token()}" for _ in range(5000)])
    # A random token can spell a plausible name.
    assert names.count("GET /:id") >= 0.999 * len(names)


@pytest.mark.matrix
def test_100000_paths_make_three_rows(traced, perfctl):
    requests = list(three_routes(100_000))
    for first in range(0, len(requests), 1000):
        traced.ask("requests", *(f"{m}:{path}" for m, path, _ in requests[first:first + 1000]))
    report = perfctl.windows(traced.pid)
    assert report["anomalies"] == NO_ANOMALIES
    assert report.counts() == collections.Counter(tag for _, _, tag in requests)
    assert [row.total("alloc_bytes") for row in report.rows()] == [0, 0, 0]


@contextlib.contextmanager
def client(port):
    """Gives fetch(method, path), which returns the status and the body."""
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port, timeout=TIMEOUT)) as peer:
        def fetch(method, path):
            peer.request(method, path)
            response = peer.getresponse()
            return response.status, response.read()

        yield fetch


@pytest.fixture
def warp(launch, perfctl):
    server = launch(build(DEBIAN, "binding/Server.hs"))
    perfctl.attach(server.pid)
    return server


def test_middleware_makes_three_rows_of_100000_urls(warp, perfctl):
    requests = list(three_routes(100_000))
    assert len({path for _, path, _ in requests}) == 100_000
    with client(warp.ask("port")) as fetch:
        for number, (method, path, _) in enumerate(requests):
            assert fetch(method, f"{path}?page={number}") == (200, b"ok")
    assert settled(perfctl, warp.pid, 100_000).counts() == \
        collections.Counter(tag for _, _, tag in requests)
    assert len(perfctl.windows(warp.pid, "--by", "tag")["windows"]) == 3


def test_middleware_covers_failures_lazy_bodies_and_odd_paths(warp, perfctl):
    port = warp.ask("port")
    with client(port) as fetch:
        assert fetch("GET", "/caf%C3%A9/a%00b")[0] == 200
        _, body = fetch("GET", "/lazy")
        assert fetch("GET", "/fail")[0] == 500
    report = settled(perfctl, warp.pid, 3)
    assert report.counts() == {"GET /café/a\\0b": 1, "GET /lazy": 1, "GET /fail": 1}
    assert report.row("GET /lazy").total("alloc_bytes") > len(body) > 500_000


def test_servant_example_tags_by_route_template(launch, perfctl):
    server = launch(build(DEBIAN, BINDING / "servant-example/Main.hs"))
    port = urllib.parse.urlsplit(server.read_line()).port
    perfctl.attach(server.pid)
    for name in ["red", "green", "blue"]:
        with client(port) as fetch:
            assert fetch("GET", f"/users/{name}?greeting=hi") == (200, f"hi, {name}".encode())
            assert fetch("DELETE", f"/users/{name}/posts/about-{name}")[0] == 204
            assert fetch("GET", f"/files/{name}/a/b") == (200, f"{name}/a/b".encode())
            assert fetch("GET", f"/{name}")[0] == 404
            # Last, because warp then closes the connection.
            assert fetch("HEAD", f"/users/{name}/")[0] == 200
    assert settled(perfctl, server.pid, 15).counts() == {
        "GET /users/:name": 6, "DELETE /users/:name/posts/:slug": 3, "GET /files/*path": 3,
        "unmatched": 3}


def test_cabal_builds_and_checks_the_packages(tmp_path):
    (tmp_path / "config").touch()
    env = {"CABAL_DIR": str(tmp_path), "CABAL_CONFIG": str(tmp_path / "config")}
    before = sorted(BINDING.rglob("*"))
    output = run("cabal", "build", "--offline", f"--builddir={tmp_path}/dist", "all",
                 cwd=BINDING, env=env)
    assert [line for line in output.splitlines()
            if "warning" in line.lower() and "No remote package servers" not in line] == []
    assert sorted(BINDING.rglob("*")) == before
    packages = sorted(BINDING.glob("*/*.cabal"))
    assert len(packages) == 3
    for package in packages:
        assert "No errors or warnings" in run("cabal", "check", cwd=package.parent, env=env)


@pytest.mark.matrix
def test_core_package_builds_with_the_compilers_own_cabal(ghc, tmp_path):
    (tmp_path / "Setup.hs").write_text("import Distribution.Simple\nmain = defaultMain\n")
    run(ghc.command, "-o", tmp_path / "setup", tmp_path / "Setup.hs")
    # The command may be a wrapper, beside which Cabal would find no ghc-pkg.
    libraries = Path(subprocess.check_output([ghc.command, "--print-libdir"], text=True).strip())
    ghc_pkg = next(tool for top in libraries.parents if (tool := top / "bin/ghc-pkg").exists())
    configure = ["configure", f"--with-compiler={ghc.command}", f"--with-hc-pkg={ghc_pkg}",
                 "--ghc-option=-Werror"]
    for step in [configure, ["build"]]:
        run(tmp_path / "setup", *step, f"--builddir={tmp_path}/dist", cwd=BINDING / "perfmark")
    interface = run(ghc.command, "--show-iface", tmp_path / "dist/build/Perfmark.hi")
    assert "withWindow" in interface


def compile_examples(ghc, directory, web):
    blocks = re.findall(r"^```haskell\n(.*?)^```$", (ROOT / "docs/haskell.md").read_text(),
                        re.DOTALL | re.MULTILINE)
    chosen = [block for block in blocks if ("import Perfmark.Wai" in block) == web]
    assert chosen
    for number, block in enumerate(chosen):
        source = block.replace("import ", f"module Example{number} where\nimport ", 1)
        (directory / f"Example{number}.hs").write_text(source)
    run(ghc.command, "-Wall", "-Werror", *INCLUDES, "-outputdir", directory,
        *directory.glob("*.hs"))


@pytest.mark.matrix
def test_documented_examples_compile(ghc, tmp_path):
    compile_examples(ghc, tmp_path, web=False)


def test_documented_web_examples_compile(tmp_path):
    compile_examples(DEBIAN, tmp_path, web=True)
