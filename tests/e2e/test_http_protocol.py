"""What `--http` makes of each turn that a connection can take. The script is the truth."""

import contextlib
import json
import random
import socket
import ssl
import time

import pytest

from harness import MS, wait_until
from harness.build import build_c
from harness.puppet import Puppet
from harness.report import NO_ANOMALIES

CHUNKED = "Transfer-Encoding: chunked"
PREFACE = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
PAUSE_NS = 30 * MS

long = pytest.mark.long
tcp_and_unix = pytest.mark.parametrize("family", ["inet", "unix"])


def head(*lines):
    return "".join(f"{line}\r\n" for line in (*lines, "")).encode()


def request(line, *fields):
    return head(f"{line} HTTP/1.1", "Host: test", *fields)


def response(status, *fields):
    return head(f"HTTP/1.1 {status} Reason", *fields)


def sized(body):
    return f"Content-Length: {len(body)}"


def chunk(data):
    return b"%x\r\n%s\r\n" % (len(data), data)


def bytewise(data):
    return [bytes([byte]) for byte in data]


OK = response(200, sized(b"ok")) + b"ok"
FALSE_REQUEST = request("GET /false")
FALSE_RESPONSE = response(500, sized(b""))


@pytest.fixture
def family():
    return "inet"


@pytest.fixture
def start_puppet(launch, stage, family):
    if family == "inet6":
        try:
            socket.create_server(("::1", 0), family=socket.AF_INET6).close()
        except OSError as error:
            pytest.skip(f"loopback has no IPv6: {error}")
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(
            Puppet(launch(stage.put("app", build_c("puppet_server.c"))), stage.directory, family))


@pytest.fixture
def puppet(perfctl, start_puppet):
    """It is attached to."""
    started = start_puppet()
    perfctl.attach(started.pid, "--http")
    return started


def check(perfctl, puppet, expected, hung_up=0, troubles=0):
    """`expected` has the statuses of each route. Nothing else may be in the report."""
    def settled():
        report = perfctl.windows(puppet.pid, "--by", "tag")
        return not any(tag["open"] for tag in report["tags"]) and report

    report = wait_until(settled, "the last window to close")
    assert {row["tag"]: row["statuses"] for row in report.rows()} == {
        tag: {str(status): count for status, count in statuses.items()}
        for tag, statuses in expected.items()}
    assert report.counts() == {tag: sum(statuses.values()) for tag, statuses in expected.items()}
    assert report["anomalies"] == {
        **NO_ANOMALIES, **({"unclosed": hung_up, "hung_up": hung_up} if hung_up else {})}
    assert sum("missing" in note for note in report["notes"]) == troubles, report["notes"]
    return report


@pytest.mark.core
@pytest.mark.accuracy
@pytest.mark.parametrize("family", ["inet", pytest.param("inet6", marks=long), "unix"])
def test_a_conversation(perfctl, start_puppet):
    puppet = start_puppet()
    older = puppet.accepts().reads(request("GET /before")).writes(OK)
    perfctl.attach(puppet.pid, "--http")

    older.reads(b"GET /spl", request("it?query")).writes(OK, call="writev")
    line = puppet.accepts()
    line.reads(request("POST /upload", sized(FALSE_REQUEST)), FALSE_REQUEST, call="read")
    line.writes(response(201, sized(FALSE_RESPONSE))).writes(FALSE_RESPONSE, call="sendfile")
    line.reads(request("HEAD /file") + request("GET /file"))
    line.writes(response(200, sized(b"ok")) + response(304))
    line.reads(request("GET /to-the-close")).writes(response(200), b"text").closes()
    puppet.accepts().reads(request("GET /slow")).hang_up().closes()
    puppet.connects().writes(request("GET /outgoing")).reads(OK).closes()

    check(perfctl, puppet, {"GET /split": {200: 1}, "POST /upload": {201: 1},
                            "HEAD /file": {200: 1}, "GET /file": {304: 1},
                            "GET /to-the-close": {200: 1}}, hung_up=1)


@long
@tcp_and_unix
def test_every_call_and_every_split(perfctl, puppet):
    line = puppet.accepts()
    for reading in "read", "recv", "readv", "recvmsg", "peek":
        for writing in "write", "send", "writev", "sendmsg":
            line.reads(request("GET /calls"), call=reading).writes(OK, call=writing)
    line.reads(*bytewise(request("PUT /bytes", CHUNKED) + chunk(b"ab") + chunk(b"")))
    line.writes(*bytewise(OK))
    line.reads(head("GET http://host/old HTTP/1.0")).writes(head("HTTP/1.0 200 OK"), b"text")
    line.call("shutdown")
    check(perfctl, puppet, {"GET /calls": {200: 20}, "PUT /bytes": {200: 1}, "GET /old": {200: 1}})


@long
@tcp_and_unix
def test_bodies_that_look_like_messages(perfctl, puppet):
    upload, download = FALSE_REQUEST * 100_000, FALSE_RESPONSE * 100_000
    line = puppet.accepts()
    for call in "send", "writev", "sendfile":
        line.reads(request("POST /large", sized(upload)), upload)
        line.writes(response(200, sized(download))).writes(download, call=call)
    line.reads(request("POST /chunks", CHUNKED) + chunk(FALSE_REQUEST) * 1000,
               b"%x;name=value\r\n" % len(FALSE_REQUEST), FALSE_REQUEST, b"\r\n0\r\nSum: 1\r\n\r\n")
    line.writes(response(200, CHUNKED) + chunk(FALSE_RESPONSE) * 1000, b"%x\r\n" % len(download))
    line.writes(download, call="sendfile").writes(b"\r\n" + chunk(b""))
    line.reads(request("PUT /asks", "Expect: 100-continue", sized(FALSE_REQUEST)))
    line.writes(response(100)).reads(FALSE_REQUEST).writes(response(103), response(204))
    line.reads(request("PUT /refused", sized(FALSE_REQUEST))).writes(response(413, sized(b"")))
    line.reads(FALSE_REQUEST, request("GET /cookies", "Cookie: " + "c" * 60_000)).writes(OK)
    check(perfctl, puppet, {"POST /large": {200: 3}, "POST /chunks": {200: 1},
                            "PUT /asks": {204: 1}, "PUT /refused": {413: 1},
                            "GET /cookies": {200: 1}})


@long
@tcp_and_unix
@pytest.mark.parametrize("at_once", [False, True], ids=["one by one", "at once"])
def test_pipelined_requests_get_their_own_statuses(perfctl, puppet, at_once):
    requests = request("GET /a") + request("HEAD /b") + request("GET /c") + request("DELETE /d")
    responses = [OK, response(503, CHUNKED), response(304, sized(b"ok")), response(204)] * 16
    line = puppet.accepts()
    for _ in range(3):
        line.reads(requests * 16).writes(*([b"".join(responses)] if at_once else responses))
    check(perfctl, puppet, {"GET /a": {200: 48}, "HEAD /b": {503: 48}, "GET /c": {304: 48},
                            "DELETE /d": {204: 48}})


@long
@tcp_and_unix
def test_a_window_lasts_from_the_first_byte_to_the_last(perfctl, puppet):
    """`None` is a pause. Those before and after an exchange are not in its window."""
    scripts = {
        "GET /line": ([b"GE", None, request("T /line")], [OK]),
        "PUT /body": ([request("PUT /body", sized(b"ab")), b"a", None, b"b"], [OK]),
        "PUT /hints": ([request("PUT /hints")], [response(100), None, OK]),
        "GET /sized": ([request("GET /sized")], [OK[:-1], None, OK[-1:]]),
        "GET /stream": ([request("GET /stream")],
                        [response(200, CHUNKED), b"0\r\n", None, b"\r\n"]),
        "GET /socket": ([request("GET /socket")], [None, response(101)])}
    line, bounds_ns = puppet.accepts(), {}
    for tag, (reads, writes) in scripts.items():
        time.sleep(PAUSE_NS / 1e9)
        start_ns = time.monotonic_ns()
        for act, pieces in (line.reads, reads), (line.writes, writes):
            for piece in pieces:
                act(piece) if piece else time.sleep(PAUSE_NS / 1e9)
        bounds_ns[tag] = time.monotonic_ns() - start_ns
    line.closes()

    report = check(perfctl, puppet, {tag: {101 if tag == "GET /socket" else 200: 1}
                                     for tag in scripts})
    for tag, bound_ns in bounds_ns.items():
        assert PAUSE_NS <= report.row(tag).total("wall_ns") <= bound_ns, tag


@long
@tcp_and_unix
def test_tunnels_end_with_their_head(perfctl, puppet):
    line = puppet.accepts().reads(request("GET /socket", "Upgrade: websocket"))
    line.writes(response(101, "Upgrade: websocket") + b"\x81\x02hi")
    line.reads(FALSE_REQUEST).writes(FALSE_RESPONSE).closes()
    line = puppet.accepts().reads(request("CONNECT host:80")).writes(response(407, sized(b"")))
    line.reads(request("CONNECT host:80")).writes(response(200))
    line.reads(FALSE_REQUEST).writes(FALSE_RESPONSE).closes()
    check(perfctl, puppet, {"GET /socket": {101: 1}, "CONNECT *": {407: 1, 200: 1}})


@long
@tcp_and_unix
@pytest.mark.parametrize("reset", [False, True], ids=["close", "reset"])
def test_clients_that_hang_up(perfctl, puppet, reset):
    gone = request("GET /gone")
    puppet.accepts().hang_up(reset).closes()
    puppet.accepts().reads(b"GET /go").hang_up(reset).closes()
    puppet.accepts().reads(gone[:-4]).hang_up(reset).closes()
    puppet.accepts().reads(gone * 3).hang_up(reset).closes()
    puppet.accepts().reads(gone).writes(OK[:-1]).hang_up(reset).closes()
    line = puppet.accepts().reads(gone).writes(response(200, CHUNKED)).hang_up(reset)
    assert line.tries_to_write(chunk(bytes(8_000_000))) < 8_000_000
    line.closes()

    line = puppet.accepts().reads(request("GET /half-closed"))
    line.peer.shutdown(socket.SHUT_WR)
    assert line.call("recv", 1) == 0
    line.writes(OK).hang_up(reset).closes()
    report = check(perfctl, puppet, {"GET /half-closed": {200: 1}}, hung_up=6)
    assert report.tag("GET /gone") == {"unclosed": 6, "hung_up": 6}


@long
@tcp_and_unix
def test_an_attach_in_the_middle_invents_nothing(perfctl, start_puppet):
    puppet = start_puppet()
    body = b"text\r\n" + FALSE_REQUEST * 2
    in_head = puppet.accepts().reads(request("GET /before")[:-8])
    in_body = puppet.accepts().reads(request("PUT /before", sized(body)))
    awaiting = puppet.accepts().reads(request("GET /before"))
    in_response = puppet.accepts().reads(request("GET /before"))
    in_response.writes(response(200, sized(FALSE_RESPONSE + b"end")))
    outgoing = puppet.connects().writes(request("GET /")).reads(response(200, sized(FALSE_REQUEST)))
    perfctl.attach(puppet.pid, "--http")

    in_head.reads(request("GET /before")[-8:]).writes(OK)
    in_body.reads(b"text\r\n" + FALSE_REQUEST, FALSE_REQUEST).writes(OK)
    awaiting.writes(OK)
    in_response.writes(FALSE_RESPONSE, b"end")
    outgoing.reads(FALSE_REQUEST).writes(request("GET /")).reads(OK).closes()
    for line in in_head, in_body, awaiting, in_response:
        line.reads(request("GET /after")).writes(OK).closes()
    check(perfctl, puppet, {"GET /after": {200: 4}})


@long
def test_a_body_that_begins_with_a_request_line_at_the_attach(perfctl, start_puppet):
    puppet = start_puppet()
    first = puppet.accepts().reads(request("PUT /before", sized(FALSE_REQUEST)))
    invited = puppet.accepts().reads(request("PUT /before", sized(FALSE_REQUEST)))
    invited.writes(head("HTTP/1.1 100 Continue"))
    later = puppet.accepts().reads(request("GET /before")).writes(OK)
    later.reads(request("PUT /before", sized(FALSE_REQUEST + b"text")))
    perfctl.attach(puppet.pid, "--http")

    for line, rest in (first, b""), (invited, b""), (later, b"text"):
        line.reads(FALSE_REQUEST + rest).writes(OK).reads(request("GET /after")).writes(OK)
    report = perfctl.windows(puppet.pid, "--by", "tag")
    assert report.counts() == {"GET /after": 3}
    assert "/false" not in json.dumps(report)


def client_hello():
    outgoing = ssl.MemoryBIO()
    client = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).wrap_bio(ssl.MemoryBIO(), outgoing,
                                                              server_hostname="test")
    with pytest.raises(ssl.SSLWantReadError):
        client.do_handshake()
    return outgoing.read()


@long
@tcp_and_unix
def test_tls_and_http2_are_counted_and_the_rest_is_ignored(perfctl, start_puppet):
    hello, record = client_hello(), b"\x17\x03\x03\x00\x20" + bytes(range(128, 160))
    puppet = start_puppet()
    older = puppet.accepts().reads(hello).writes(record)
    perfctl.attach(puppet.pid, "--http")

    older.writes(record).reads(record).writes(record).reads(record)
    puppet.accepts().reads(hello[:5], hello[5:]).writes(record).reads(record).closes()
    puppet.connects().writes(hello).reads(record).closes()
    puppet.accepts().reads(PREFACE, FALSE_REQUEST).writes(OK).closes()
    puppet.accepts().writes(b"220 mail\r\n").reads(b"HELO test\r\n").writes(b"250\r\n").closes()
    puppet.accepts().reads(b"GET key\r\n").writes(b"$-1\r\n").closes()
    noise = random.Random(1)
    for _ in range(10):
        puppet.accepts().reads(noise.randbytes(3000)).writes(noise.randbytes(300)).closes()
    line = puppet.accepts().reads(b"\0garbage\r\n").writes(response(400, sized(b"")))
    line.reads(request("GET /plain")).writes(OK)

    notes = " ".join(check(perfctl, puppet, {"GET /plain": {200: 1}}, troubles=2)["notes"])
    assert "2 connections used TLS" in notes and "1 connection used HTTP/2" in notes


@long
def test_requests_that_cannot_be_followed_are_told(perfctl, puppet):
    """The client sends its next request where the body that it announced should be."""
    line = puppet.accepts().reads(request("PUT /refused", "Content-Length: 9999"))
    line.writes(response(417, sized(b""))).reads(request("GET /unseen")).writes(OK)
    line.reads(request("GET /next")).writes(OK)
    line = puppet.accepts().reads(request("HEAD /many") * 65).writes(response(200) * 65)

    report = check(perfctl, puppet, {"PUT /refused": {417: 1}, "GET /next": {200: 1},
                                     "HEAD /many": {200: 64}}, troubles=1)
    assert "lost its place" in " ".join(report["notes"])


@long
def test_secrets_reach_no_report_log_or_history(start_perfd, stage, state, start_puppet):
    perfd = start_perfd("--state-dir", state, config=stage.rule(service="shop", http="yes"))
    puppet = start_puppet()
    perfd.wait_attached(puppet.pid)
    body = request("GET /secret")
    targets = ["/login?secret", "/login#secret", "http://secret:secret@secret/login?a=/secret",
               "/login?" + "secret" * 500]
    line = puppet.accepts()
    for target in targets:
        line.reads(request(f"POST {target}", "Authorization: secret", sized(body)), body)
        line.writes(head("HTTP/1.1 200 secret", "Set-Cookie: secret", sized(body)) + body)
    line.reads(request("CONNECT secret:443")).writes(response(403, sized(b"")))
    line.reads(request("GET /gone?secret")).hang_up().closes()
    puppet.accepts().reads(b"GET /secret secret\r\n").closes()
    puppet.connects().writes(body).reads(OK).closes()

    report = check(perfd.perfctl, puppet, {"POST /login": {200: 4}, "CONNECT *": {403: 1}},
                   hung_up=1)
    shown = [perfd.perfctl(command, "--pid", puppet.pid, *arguments).stdout
             for command in ("windows", "slow") for arguments in ([], ["--json"])]
    assert all("POST /login" in text for text in shown)
    perfd.stop()
    stored = b"".join(file.read_bytes() for file in state.iterdir() if file.is_file())
    assert b"POST /login" in stored and b"secret" not in stored
    assert "secret" not in "".join([json.dumps(report), *shown, perfd.log()])
