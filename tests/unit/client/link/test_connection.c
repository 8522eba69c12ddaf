#include <errno.h>
#include <sys/socket.h>
#include <unistd.h>

#include "client/sample.h"

#include "link/connection.h"
#include "timeline/reply.h"

struct pair {
    struct connection connection;
    int peer;
};

#define SEND(pair, text) assert_int_equal(write((pair)->peer, text, sizeof(text)), sizeof(text))

static int setup(void **state)
{
    static struct pair pair;
    int fds[2];

    assert_int_equal(socketpair(AF_UNIX, SOCK_STREAM, 0, fds), 0);
    pair = (struct pair){{.fd = fds[0]}, fds[1]};
    *state = &pair;
    return 0;
}

static int teardown(void **state)
{
    struct pair *pair = *state;

    connection_close(&pair->connection);
    return close(pair->peer);
}

static void a_late_reply_is_not_taken_for_the_next(void **state)
{
    struct pair *pair = *state;
    json_t *reply = NULL;

    assert_int_equal(write(pair->peer, "{\"parameters\": ", 15), 15);
    assert_int_equal(connection_call(&pair->connection, "First", NULL, &reply), -ETIMEDOUT);
    SEND(pair, "{\"n\": 1}}\0{\"parameters\": {\"n\": 2}}");
    assert_int_equal(connection_call(&pair->connection, "Second", NULL, &reply), 0);
    assert_json(reply, "{'n': 2}");
    json_decref(reply);
}

static void a_refusal_keeps_its_name_and_message(void **state)
{
    struct pair *pair = *state;

    SEND(pair, "{\"error\": \"io.perfd.LimitReached\", \"parameters\": {\"message\": \"full\"}}");
    shutdown(pair->peer, SHUT_RDWR);
    assert_int_equal(connection_call(&pair->connection, "Status", NULL, NULL), -EREMOTEIO);
    assert_true(connection_refused(&pair->connection, "LimitReached"));
    assert_string_equal(pair->connection.message, "full");
    assert_int_equal(connection_call(&pair->connection, "Status", NULL, NULL), -ECONNRESET);
    assert_false(connection_refused(&pair->connection, "LimitReached"));
}

static void a_foreign_reply_is_an_error(void **state)
{
    struct pair *pair = *state;

    SEND(pair, "220 ready");
    assert_int_equal(connection_call(&pair->connection, "Status", NULL, NULL), -EBADMSG);
}

static void a_missing_or_mistyped_key_is_a_mismatch_and_not_zero(void **state)
{
    struct pair *pair = *state;
    struct record_reply *reply;

    SEND(pair, "{\"parameters\": {\"start_ns\": 5}}");
    assert_null(connection_read(&pair->connection, "Record", NULL, &record_reply_shape));
    assert_int_equal(pair->connection.failure, -EPROTO);
    assert_non_null(strstr(pair->connection.message, "start_unix_ns is missing; do the versions"));
    SEND(pair, "{\"parameters\": {\"start_ns\": null, \"start_unix_ns\": 7}}");
    assert_null(connection_read(&pair->connection, "Record", NULL, &record_reply_shape));
    SEND(pair, "{\"parameters\": {\"start_ns\": 5, \"new\": [], \"start_unix_ns\": 7}}");
    reply = connection_read(&pair->connection, "Record", NULL, &record_reply_shape);
    assert_int_equal(pair->connection.failure, 0);
    assert_true(reply->start_ns == 5 && reply->start_unix_ns == 7);
    reply_free(reply);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup_teardown(a_late_reply_is_not_taken_for_the_next, setup, teardown),
        cmocka_unit_test_setup_teardown(a_refusal_keeps_its_name_and_message, setup, teardown),
        cmocka_unit_test_setup_teardown(a_missing_or_mistyped_key_is_a_mismatch_and_not_zero, setup,
                                        teardown),
        cmocka_unit_test_setup_teardown(a_foreign_reply_is_an_error, setup, teardown),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
