#include "api/client.h"
#include "api/method_figures.h"
#include "api/parameters.h"
#include "api/report_history.h"
#include "session/history.h"
#include "support/memory.h"

struct request {
    struct history_query query;
    struct client *client;
    char unit[sizeof(((struct identity *)0)->unit)];
    char comm[sizeof(((struct identity *)0)->comm)];
    char build_id[sizeof(((struct store_build *)0)->id)];
    struct writer reply;
};

static void on_read(struct history_query *query, const struct store_reading *reading,
                    const char *stopped)
{
    report_history(&((struct request *)query)->reply, &query->filter, reading, stopped);
}

static void on_done(struct history_query *query, const struct failure *failure)
{
    struct request *request = (struct request *)query;
    struct call *call = request->client->call;

    if (failure) {
        call_fail(call, failure);
    } else {
        write_raw(call_begin_reply(call), request->reply.text, request->reply.bytes);
        call_reply(call);
    }
    free(request->reply.text);
    free(request);
}

/* Copies as much of a text as fits, and points `*text` at that unless it is absent. */
static bool read_text(struct call *call, const char *name, char *copy, size_t size,
                      const char **text)
{
    json_t *value = json_object_get(call->parameters, name);

    if (!value || json_is_null(value))
        return true;
    if (!json_string_length(value)) {
        call_invalid(call, name);
        return false;
    }
    snprintf(copy, size, "%s", json_string_value(value));
    *text = copy;
    return true;
}

static bool read_filter(struct call *call, struct request *request)
{
    struct store_filter *filter = &request->query.filter;
    json_t *slow = json_object_get(call->parameters, "slow");

    if (!read_text(call, "unit", request->unit, sizeof(request->unit), &filter->unit) ||
        !read_text(call, "comm", request->comm, sizeof(request->comm), &filter->comm) ||
        !read_text(call, "build_id", request->build_id, sizeof(request->build_id),
                   &filter->build_id) ||
        !parameters_id(call, "since_unix_ns", false, INT64_MAX, &filter->since_unix_ns) ||
        !parameters_id(call, "until_unix_ns", false, INT64_MAX, &filter->until_unix_ns))
        return false;
    filter->slowest = json_is_true(slow);
    if (!filter->unit == !filter->comm)
        call_invalid(call, "unit");
    else if (slow && !json_is_null(slow) && !json_is_boolean(slow))
        call_invalid(call, "slow");
    else
        return true;
    return false;
}

void method_history(struct client *client)
{
    struct request *request = memory_zeroed(1, sizeof(*request));

    request->query = (struct history_query){.read = on_read, .done = on_done};
    request->client = client;
    if (read_filter(client->call, request) && figures_allow_all(client, "the history"))
        history_ask(client->api->manager->history, &request->query);
    else
        free(request);
}
