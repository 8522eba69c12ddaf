#include "unit.h"

#include "conversation.h"

#define GET "GET /a HTTP/1.1\r\nHost: h\r\n\r\n"
#define OK "HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"
#define OK_HEAD "HTTP/1.1 200 OK\r\n"
#define POST "POST /p HTTP/1.1\r\n"
#define CHUNKED "Transfer-Encoding: chunked\r\n\r\n"
#define SWITCH "HTTP/1.1 101 Switching Protocols\r\n\r\n"
#define PREFACE "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"

static struct conversation talk;

static void feed(enum http_motion motion, const char *text)
{
    conversation_feed(&talk, motion, text, strlen(text), false);
}

/* Each step is a system call: "<" reads the rest, ">" writes it, and "*" writes as many bytes
 * from a file. It is run with whole buffers, and with one for each byte. */
static void check(const char *expected, const char *const *steps)
{
    for (int bytewise = 0; bytewise < 2; bytewise++) {
        conversation_start(&talk);
        for (const char *const *step = steps; *step; step++) {
            char kind = **step;
            size_t count = strlen(*step + 1);
            size_t size = bytewise ? 1 : count;

            for (size_t at = 0; at < count; at += size)
                conversation_feed(&talk, kind == '<' ? HTTP_READ : HTTP_WRITTEN,
                                  kind == '*' ? NULL : *step + 1 + at, size, at);
        }
        assert_string_equal(talk.told, expected);
        assert_false(talk.disordered);
    }
}

// NOLINTBEGIN(bugprone-suspicious-missing-comma): the steps are joined from literals
#define CHECK(expected, ...) check(expected, (const char *const[]){__VA_ARGS__, NULL})

static void only_the_path_is_kept(void **state)
{
    (void)state;
    CHECK("GET /a/b|", "<GET /a/b?key=secret/x HTTP/1.1\r\n");
    CHECK("GET /a|", "<GET /a#secret HTTP/1.0\n");
    CHECK("GET /a|", "<GET http://user:secret@host:80/a?secret HTTP/1.1\r\n");
    CHECK("GET /|", "<GET HTTPS://user:secret@host?a=/secret HTTP/1.1\r\n");
    CHECK("GET /|", "<GET http://host HTTP/1.1\r\n");
    CHECK("OPTIONS *|", "<OPTIONS * HTTP/1.1\r\n");
    CHECK("CONNECT|", "<CONNECT secret:443 HTTP/1.1\r\n");
    CHECK("M-SEARCH /\"é!|", "<\r\nM-SEARCH  /\"é!  HTTP/1.1\r\n");
    CHECK("GET /a|200|", "<PROXY TCP4 127.0.0.1 127.0.0.1 1 2\r\n" GET, ">" OK);
}

static void a_binary_proxy_header_is_skipped(void **state)
{
    static const char bytes[] =
        "\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x0c\x7f\0\0\1\x7f\0\0\1\0\1\0\2" GET;

    (void)state;
    conversation_start(&talk);
    conversation_feed(&talk, HTTP_READ, bytes, sizeof(bytes) - 1, false);
    assert_string_equal(talk.told, "GET /a|");
}

static void a_long_path_is_cut(void **state)
{
    char line[2048], expected[HTTP_TEXT_MAX + 8];

    (void)state;
    for (int digits = HTTP_TEXT_MAX - 20; digits < HTTP_TEXT_MAX + 20; digits++) {
        sprintf(line, "<GET /%0*d?%01000d HTTP/1.1\r\n", digits, 1, 2);
        sprintf(expected, "%.*s%s|", digits + 5 < HTTP_TEXT_MAX ? digits + 5 : HTTP_TEXT_MAX,
                line + 1, digits + 5 > HTTP_TEXT_MAX ? "..." : "");
        CHECK(expected, line);
    }
}

static void a_split_line_is_announced_once(void **state)
{
    (void)state;
    conversation_start(&talk);
    feed(HTTP_READ, GET "GE");
    feed(HTTP_READ, "T /b HT");
    feed(HTTP_READ, "TP/1.1\r\n\r\n" GET);
    assert_string_equal(talk.told, "GET /a|GET /b|GET /a|");
    assert_int_equal(talk.beginnings, 1);
    assert_int_equal(talk.splits, 1);
}

static void a_response_may_come_before_the_body(void **state)
{
    (void)state;
    CHECK("POST /p|200|GET /a|200|", "<" POST "Content-Length: 28\r\n\r\n", ">" OK, "<" GET,
          "<" GET, ">" OK);
    /* The client never sends the refused body. The next response shows that. */
    CHECK("POST /p|417|missed|GET /a|200|",
          "<" POST "Expect: 100-continue\r\nContent-Length: 999\r\n\r\n",
          ">HTTP/1.1 417 No\r\nContent-Length: 0\r\n\r\n", "<" GET, ">" OK, "<" GET, ">" OK);
}

static void check_at_close(bool ends, unsigned status)
{
    assert_int_equal(http_framing_ends_by_close(&talk.framing), ends);
    assert_int_equal(http_framing_status(&talk.framing), status);
}

static void a_close_finds_what_is_unanswered(void **state)
{
    (void)state;
    CHECK("GET /a|", "<" GET, ">" OK_HEAD "\r\n" OK, "*file");
    check_at_close(true, 200);
    CHECK("GET /a|", "<" GET, ">" OK_HEAD "Transfer-Encoding: chunked, gzip\r\n\r\nx");
    check_at_close(true, 200);
    CHECK("GET /a|", "<" GET, ">" OK_HEAD CHUNKED);
    check_at_close(false, 200);
    CHECK("GET /a|", "<" GET, ">HTTP/1.1 100 Cont");
    check_at_close(false, 0);
}

static void tunnels_end_the_framing(void **state)
{
    (void)state;
    CHECK("GET /a|101|", "<" GET, ">" SWITCH OK, "<" GET, ">" OK);
    CHECK("CONNECT|200|", "<CONNECT h:1 HTTP/1.1\r\n\r\n" GET, ">" OK_HEAD "\r\n", "<" GET, ">" OK);
    assert_true(http_framing_done(&talk.framing));
    CHECK("CONNECT|407|GET /a|200|", "<CONNECT h:1 HTTP/1.1\r\n\r\n",
          ">HTTP/1.1 407 No\r\nContent-Length: 0\r\n\r\n", "<" GET, ">" OK);
}

static void a_bad_request_gets_its_answer(void **state)
{
    (void)state;
    CHECK("POST /p|200|GET /a|", "<" POST "Content-Length: 1x\r\n\r\n" GET, ">" OK, "<" GET);
    CHECK("POST /p|", "<" POST "Content-Length: 18446744073709551616\r\n\r\n" GET);
    CHECK("POST /p|", "<" POST CHUNKED "10000000000000000\r\n\r\n" GET);
    CHECK("POST /p|", "<" POST "Transfer-Encoding: notchunked\r\n\r\n0\r\n\r\n" GET);
}

static void a_bad_response_drops_what_is_open(void **state)
{
    (void)state;
    CHECK("GET /a|GET /a|dropped 0|dropped 0|GET /a|200|", "<" GET GET, ">oops", "<" GET, ">" OK);
    CHECK("GET /a|200|", "<" GET, ">" OK, ">HTTP/1.1 408 Timeout\r\n\r\n");
    CHECK("GET /a|200|GET /a|dropped 0|", "<" GET, ">" OK, "<" GET, ">oops", ">" OK);
    CHECK("GET /a|dropped 0|", "<" GET, "*" OK);
    CHECK("GET /a|dropped 0|", "<" GET, ">" OK_HEAD CHUNKED "1\r\nab\r\n");
}

static void joining_invents_no_request(void **state)
{
    (void)state;
    CHECK("GET /a|200|", "<rest of a body\r\n" GET, "<" GET, ">" OK, "<" GET, ">" OK);
    CHECK("GET /a|200|", "<Host: h\r\n\r\n", ">HTTP/1.1 100 Continue\r\n\r\n", "<" GET, ">" OK,
          "<" GET, ">" OK);
    CHECK("GET /a|200|", ">" GET, ">" OK, "*file", ">0\r\n\r\n", "<" GET, ">" OK);
}

static void clients_and_other_protocols_are_silent(void **state)
{
    (void)state;
    CHECK("", ">" GET, "<" OK_HEAD "Content-Length: 28\r\n\r\n", "<" GET, ">" GET, "<" OK);
    CHECK("", "<GET key\r\n", ">$-1\r\n", "<" GET);
    CHECK("", "<OPTIONS * RTSP/1.0\r\n\r\n", ">RTSP/1.0 200 OK\r\n\r\n");
    CHECK("", ">220 mail\r\n", "<HELO host\r\n", ">250 ok\r\n");
    CHECK("", "<GET /\r\n", "><html>");
}

// NOLINTEND(bugprone-suspicious-missing-comma)

static const char *sniffed(bool wrote_first, const char *bytes, size_t count)
{
    conversation_start(&talk);
    if (wrote_first)
        conversation_feed(&talk, HTTP_WRITTEN, bytes, count, false);
    feed(HTTP_READ, "\x99 the rest of a record");
    for (int i = 0; i < 2; i++)
        conversation_feed(&talk, HTTP_READ, bytes, count, false);
    return talk.told;
}

static void tls_and_http2_are_told_once(void **state)
{
    (void)state;
    assert_string_equal(sniffed(false, "\x16\3\1\2\0", 5), "TLS|");
    assert_string_equal(sniffed(false, "\x17\3\3\0\x40", 5), "TLS|");
    assert_string_equal(sniffed(false, "\0\0\x20\1\5\0\0\0\7", 9), "HTTP/2|");
    assert_string_equal(sniffed(false, "\0\0\0\x08\4\xd2\x16\x2f\1", 9), "");
    assert_string_equal(sniffed(true, "\x16\3\1\2\0", 5), "");
    CHECK("HTTP/2|", "<" PREFACE, "<" GET, ">" OK);
    CHECK("POST /p|200|", "<" POST "Content-Length: 5\r\n\r\n", "<\x17\3\3\1\1", ">" OK);
    conversation_start(&talk);
    feed(HTTP_READ, GET);
    feed(HTTP_WRITTEN, SWITCH);
    feed(HTTP_READ, PREFACE);
    assert_string_equal(talk.told, "GET /a|101|HTTP/2|");
}

static void pipelining_has_a_limit(void **state)
{
    static const struct {
        const char *request, *response;
        unsigned limit;
    } cases[] = {
        {GET, OK, HTTP_UNANSWERED_MAX},
        {"HEAD / HTTP/1.1\r\n\r\n", OK_HEAD "Content-Length: 9\r\n\r\n", HTTP_PIPELINE_MAX}};

    (void)state;
    for (size_t i = 0; i < 2; i++) {
        conversation_start(&talk);
        for (unsigned sent = 0; sent < cases[i].limit + 2; sent++)
            feed(HTTP_READ, cases[i].request);
        assert_string_equal(talk.told + talk.told_bytes - 9, "given up|");
        for (unsigned sent = 0; sent < cases[i].limit + 2; sent++)
            feed(HTTP_WRITTEN, cases[i].response);
        assert_int_equal(talk.requests, cases[i].limit);
        assert_int_equal(talk.settled, cases[i].limit);
        assert_true(http_framing_done(&talk.framing));
    }
}

static void bodies_are_not_copied(void **state)
{
    static char message[1 << 20];
    int head = sprintf(message, POST "Content-Length: 5000000000\r\n\r\n");

    (void)state;
    conversation_start(&talk);
    conversation_feed(&talk, HTTP_READ, message, sizeof(message), false);
    conversation_feed(&talk, HTTP_READ, message, 5000000000 + head - sizeof(message), false);
    assert_int_equal(conversation_copied_bytes, HTTP_COPY_BYTES);
    feed(HTTP_READ, GET);
    assert_string_equal(talk.told, "POST /p|GET /a|");
}

static void an_endless_head_is_left_unread(void **state)
{
    static char message[4 * HTTP_STEPS_MAX];

    (void)state;
    conversation_start(&talk);
    feed(HTTP_READ, GET);
    feed(HTTP_WRITTEN, OK_HEAD);
    memset(message, '\r', sizeof(message));
    conversation_feed(&talk, HTTP_WRITTEN, message, sizeof(message), false);
    assert_string_equal(talk.told, "GET /a|dropped 0|");
    assert_in_range(conversation_copied_bytes, 0, sizeof(message) / 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_the_path_is_kept),
        cmocka_unit_test(a_binary_proxy_header_is_skipped),
        cmocka_unit_test(a_long_path_is_cut),
        cmocka_unit_test(a_split_line_is_announced_once),
        cmocka_unit_test(a_response_may_come_before_the_body),
        cmocka_unit_test(a_close_finds_what_is_unanswered),
        cmocka_unit_test(tunnels_end_the_framing),
        cmocka_unit_test(a_bad_request_gets_its_answer),
        cmocka_unit_test(a_bad_response_drops_what_is_open),
        cmocka_unit_test(joining_invents_no_request),
        cmocka_unit_test(clients_and_other_protocols_are_silent),
        cmocka_unit_test(tls_and_http2_are_told_once),
        cmocka_unit_test(pipelining_has_a_limit),
        cmocka_unit_test(bodies_are_not_copied),
        cmocka_unit_test(an_endless_head_is_left_unread),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
