/* The methods that take stack samples. */
#include <errno.h>
#include <stdlib.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/parameters.h"
#include "lib/memory.h"
#include "observe/profile.h"

#define INTERVAL_NS_DEFAULT 10000000
#define ALLOCATION_INTERVAL_NS_DEFAULT 2000000

static bool read_spans(struct client *client, struct profile_request *request)
{
    const json_t *ids = json_object_get(client->call->parameters, "spans");
    bool valid = json_array_size(ids) > 0 && json_array_size(ids) <= PROFILE_SPANS_MAX;

    for (size_t i = 0; valid && i < json_array_size(ids); i++) {
        struct span *span = client_find_span(client, json_integer_value(json_array_get(ids, i)));

        valid = span && !span->observer;
        for (size_t j = 0; valid && j < i; j++)
            valid = request->spans[j]->session != span->session;
        if (valid && !access_check_memory(&client->peer, span->session, "profile"))
            return false;
        request->spans[request->span_count++] = span;
    }
    return valid || call_invalid(client->call, "spans");
}

static bool read_event(struct call *call, struct profile_request *request)
{
    const json_t *given = json_object_get(call->parameters, "event");
    const char *name = given && !json_is_null(given) ? json_string_value(given) : "cpu-clock";
    struct failure failure = {0};
    struct event_list list;

    if (!name || (request->allocation && json_is_string(given)))
        return call_invalid(call, "event");
    if (events_parse(name, &list, &failure) == 0 && list.count != 1)
        failure_set(&failure, -EINVAL, "a profile samples on exactly one event");
    else if (!failure.code && request->wall && !list.events[0].in_nanoseconds)
        failure_set(&failure, -EINVAL, "blocked time cannot be added to a count of %s",
                    list.events[0].name);
    if (failure.code) {
        call_error(call, PERFD_INTERFACE ".BadEvent", "message", failure.message);
        return false;
    }
    request->event = list.events[0];
    return true;
}

static bool read_request(struct client *client, struct profile_request *request)
{
    struct call *call = client->call;

    if (!parameters_id(call, "interval_ns", false, PROFILE_INTERVAL_NS_MAX, &request->interval_ns))
        return false;
    if (!parameters_flag(call, "alloc", &request->allocation) ||
        !parameters_flag(call, "wall", &request->wall))
        return false;
    if (request->allocation && request->wall)
        return call_invalid(call, "wall");
    if (!request->interval_ns)
        request->interval_ns =
            request->allocation ? ALLOCATION_INTERVAL_NS_DEFAULT : INTERVAL_NS_DEFAULT;
    if (request->interval_ns < PROFILE_INTERVAL_NS_MIN)
        return call_invalid(call, "interval_ns");
    return read_event(call, request) && read_spans(client, request);
}

static void on_started(struct profile_request *request, const struct failure *failure)
{
    struct call *call = request->context;

    if (failure) {
        call_fail(call, failure);
    } else {
        struct writer *out = call_begin_reply(call);

        write_text(out, "event", request->allocation ? "alloc" : request->event.name);
        write_text(out, "unit",
                   request->allocation             ? "bytes"
                   : request->event.in_nanoseconds ? "ns"
                                                   : "count");
        write_count(out, "interval_ns", request->interval_ns);
        call_reply(call);
    }
    free(request);
}

void method_profile(struct client *client)
{
    struct profile_request *request = memory_zeroed(1, sizeof(*request));

    request->context = client->call;
    request->done = on_started;
    request->by_root = client->peer.uid == 0;
    if (read_request(client, request))
        profile_start(client->api->manager, request);
    else
        free(request);
}

static void samples_ready(struct client *client, struct session *session)
{
    bool stop = json_is_true(json_object_get(client->call->parameters, "stop"));
    bool permitted = access_check_memory(&client->peer, session, "profile");

    if (permitted)
        profile_take(call_begin_reply(client->call), client->span);
    if (stop || !permitted)
        span_observe(client->span, NULL);
    if (permitted)
        call_reply(client->call);
}

void method_samples(struct client *client)
{
    bool stop;

    if (!parameters_flag(client->call, "stop", &stop) || !(client->span = client_own_span(client)))
        return;
    if (!profile_is_on(client->span)) {
        call_invalid(client->call, "span");
        return;
    }
    if (stop)
        profile_stop(client->span);
    client_wait(client, client->span->session, WAIT_FIGURES, samples_ready);
}
