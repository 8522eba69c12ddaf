/* Generated conversations give the events that their generator meant, however they are split. */
#include "unit.h"

#include "conversation.h"

#define SEEDS 400
#define ROUNDS 6
#define BATCH_MAX 4
#define PICK(...)                                                                                  \
    ((const char *[]){__VA_ARGS__})[below(sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

struct text {
    size_t count;
    char bytes[1 << 15];
    bool is_body[1 << 15];
};

static uint64_t seed;
static struct conversation talk;
static struct text requests, responses, expected;

static size_t below(size_t limit)
{
    return unit_random(&seed) % limit;
}

__attribute__((format(printf, 2, 3))) static void add(struct text *text, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    int count = vsprintf(text->bytes + text->count, format, arguments);
    va_end(arguments);
    memset(text->is_body + text->count, false, count);
    text->count += count;
}

static void add_data(struct text *text, size_t count)
{
    const char *pattern = PICK("GET /no HTTP/1.1\r\n\r\n", "HTTP/1.1 500 No\r\n\r\n", "0\r\n\r\n");

    for (size_t i = 0; i < count; i++) {
        text->is_body[text->count] = true;
        text->bytes[text->count++] = pattern[i % strlen(pattern)];
    }
}

static void add_fields(struct text *text)
{
    for (size_t left = below(5); left; left--)
        add(text, "%s:%.*d%s",
            PICK("A", "T", "Cookie", "Content-Type", "Content-Lengths", "X-Content-Length",
                 "Transfer", "Content-Location", "TE"),
            (int)below(below(4) ? 20 : 600), 7, PICK("\r\n", "\n"));
}

/* Ends the head. The body is announced in any case, and sent if `sent`. */
static void add_body(struct text *text, bool sent)
{
    size_t count = below(below(3) ? 30 : 1500);
    bool chunked = below(2);

    add_fields(text);
    if (!chunked || !below(8))
        add(text, "%s%zu%s", PICK("Content-Length: ", "content-length:", "CONTENT-LENGTH: \t00"),
            count, PICK("\r\n", " \r\n", "\n"));
    if (chunked)
        add(text, "%s\r\n", PICK("Transfer-Encoding: chunked", "transfer-encoding:gzip, Chunked "));
    add_fields(text);
    add(text, "%s", PICK("\r\n", "\n"));
    if (!sent)
        return;
    if (!chunked) {
        add_data(text, count);
        return;
    }
    while (count) {
        size_t size = 1 + below(count);

        add(text, below(2) ? "%zx%s\r\n" : "%04zX%s\r\n", size, PICK("", "", ";a=\"1\"", " "));
        add_data(text, size);
        add(text, "\r\n");
        count -= size;
    }
    add(text, "0\r\n%s\r\n", PICK("", "Content-Length: 5\r\n", "Sum: 1\r\nT: 2\r\n"));
}

/* Returns the status. */
static const char *add_exchange(void)
{
    const char *method = PICK("GET", "HEAD", "POST", "HEADS", "PROPFIND");
    const char *status = PICK("200", "200", "204", "304", "404", "503");
    char path[128];

    sprintf(path, "/%.*zu%s", (int)below(100), below(1000), PICK("", "/", "/!é\"", "/%20;a"));
    add(&expected, "%s %s|", method, path);
    add(&requests, "%s%s %s%s%s HTTP/1.%zu\r\n", PICK("", "", "\r\n"), method,
        PICK("", "", "http://a:b@c"), path, PICK("", "?", "?a=/secret&b=!?#c", "#secret"),
        below(2));
    if (below(2)) {
        add_body(&requests, true);
    } else {
        add_fields(&requests);
        add(&requests, "\r\n");
    }
    add(&responses, "%sHTTP/1.%zu %s%s\r\n",
        PICK("", "", "HTTP/1.1 100 Continue\r\n\r\n", "HTTP/1.1 103 Hints\r\nLink: <a>\r\n\r\n"),
        below(2), status, PICK("", " ", " Some Reason"));
    add_body(&responses, strcmp(method, "HEAD") != 0 && strcmp(status, "204") != 0 &&
                             strcmp(status, "304") != 0);
    return status;
}

/* Some pieces that are all body are hidden, as sendfile hides them. */
static void feed(enum http_motion motion, const struct text *text, size_t from, size_t to)
{
    size_t most = (size_t[]){1, 12, 100, 4000}[below(4)];

    for (size_t at = from, count; at < to; at += count) {
        count = 1 + below(most);
        count = count < to - at ? count : to - at;

        bool hidden = !memchr(text->is_body + at, false, count) && below(2);

        conversation_feed(&talk, motion, hidden ? NULL : text->bytes + at, count,
                          at > from && below(2));
    }
}

static void converse(void)
{
    size_t batch = 1 + below(BATCH_MAX);
    const char *statuses[BATCH_MAX];
    size_t ends[BATCH_MAX + 1] = {0};

    requests.count = responses.count = 0;
    for (size_t i = 0; i < batch; i++) {
        statuses[i] = add_exchange();
        ends[i + 1] = responses.count;
    }
    feed(HTTP_READ, &requests, 0, requests.count);
    bool together = below(2);

    if (together)
        feed(HTTP_WRITTEN, &responses, 0, responses.count);
    for (size_t i = 0; i < batch; i++) {
        if (!together) { /* A response ends with its very last byte. */
            feed(HTTP_WRITTEN, &responses, ends[i], ends[i + 1] - 1);
            assert_string_equal(talk.told, expected.bytes);
            feed(HTTP_WRITTEN, &responses, ends[i + 1] - 1, ends[i + 1]);
        }
        add(&expected, "%s|", statuses[i]);
    }
    assert_string_equal(talk.told, expected.bytes);
    assert_false(talk.disordered);
}

static void any_split_gives_the_same_events(void **state)
{
    (void)state;
    for (uint64_t first = 0; first < SEEDS; first++) {
        seed = first << 32;
        expected.count = 0;
        conversation_start(&talk);
        for (int round = 0; round < ROUNDS; round++)
            converse();
    }
}

static void the_clients_side_gives_none(void **state)
{
    (void)state;
    for (uint64_t first = 0; first < SEEDS; first++) {
        seed = first << 32;
        conversation_start(&talk);
        for (int round = 0; round < ROUNDS; round++) {
            requests.count = responses.count = expected.count = 0;
            add_exchange();
            feed(HTTP_WRITTEN, &requests, 0, requests.count);
            feed(HTTP_READ, &responses, 0, responses.count);
        }
        assert_string_equal(talk.told, "");
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_split_gives_the_same_events),
        cmocka_unit_test(the_clients_side_gives_none),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
