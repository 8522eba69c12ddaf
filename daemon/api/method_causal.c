/* The methods of a causal profile. */
#include <stdlib.h>

#include "api/client.h"
#include "api/parameters.h"
#include "lib/memory.h"
#include "observe/experiment.h"

/* The right is checked at each call, since a process can change hands. */
static struct span *permitted_span(struct client *client, bool started)
{
    struct span *span = client_own_span(client);

    if (!span)
        return NULL;
    if (started ? !experiments_are_on(span) : span->observer != NULL) {
        call_invalid(client->call, "span");
        return NULL;
    }
    if (access_check_memory(&client->peer, span->session, "delay"))
        return span;
    span_observe(span, NULL);
    return NULL;
}

static void on_started(struct causal_request *request, const struct failure *failure)
{
    struct call *call = request->context;

    if (failure)
        call_fail(call, failure);
    else
        call_reply(call);
    free(request);
}

void method_causal(struct client *client)
{
    struct call *call = client->call;
    const char *progress = json_string_value(json_object_get(call->parameters, "progress"));
    struct causal_request *request;
    struct span *span;
    bool lines;

    if (!progress || !*progress || strlen(progress) >= DELAY_TEXT_MAX) {
        call_invalid(call, "progress");
        return;
    }
    if (!parameters_flag(call, "lines", &lines) || !(span = permitted_span(client, false)))
        return;
    /* Pauses would spoil the experiments, which slow the process on purpose anyway. */
    if (span->hold.max_overhead_percent == OVERHEAD_DEFAULT)
        span->hold.max_overhead_percent = OVERHEAD_UNLIMITED;
    session_review_limit(span->session);
    request = memory_zeroed(1, sizeof(*request));
    request->context = call;
    request->span = span;
    request->by_address = lines;
    request->by_root = client->peer.uid == 0;
    request->done = on_started;
    memcpy(request->progress, progress, strlen(progress) + 1);
    experiments_start(client->api->manager, request);
}

/* They are only compared with those of samples, and never probed or read. */
static bool read_addresses(struct call *call, struct experiment *experiment)
{
    const json_t *list = json_object_get(call->parameters, "addresses");
    bool valid = (!list || json_is_null(list) || json_is_array(list)) &&
                 json_array_size(list) <= EXPERIMENT_ADDRESSES_MAX;

    for (size_t i = 0; valid && i < json_array_size(list); i++) {
        valid = json_is_integer(json_array_get(list, i));
        experiment->addresses[experiment->address_count++] =
            json_integer_value(json_array_get(list, i));
    }
    return valid || call_invalid(call, "addresses");
}

void method_experiment(struct client *client)
{
    struct call *call = client->call;
    struct experiment experiment = {0};
    struct span *span;

    if (!parameters_id(call, "tag", false, DELAY_TAGS_MAX - 1, &experiment.tag) ||
        !parameters_id(call, "percent", false, 100, &experiment.percent) ||
        !parameters_id(call, "settling_ns", false, EXPERIMENT_NS_MAX, &experiment.settling_ns) ||
        !parameters_id(call, "length_ns", true, EXPERIMENT_NS_MAX, &experiment.length_ns) ||
        !read_addresses(call, &experiment) || !(span = permitted_span(client, true)))
        return;
    experiment_begin(span, &experiment);
    call_reply(call);
}

static void answer(struct client *client, void (*write)(struct writer *out, struct span *span))
{
    struct span *span = permitted_span(client, true);

    if (!span)
        return;
    write(call_begin_reply(client->call), span);
    call_reply(client->call);
}

void method_outcome(struct client *client)
{
    answer(client, experiment_write_outcome);
}

void method_candidates(struct client *client)
{
    answer(client, experiments_write_candidates);
}
