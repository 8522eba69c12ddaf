/* The methods of io.perfd. */
#include <stdlib.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/parameters.h"
#include "api/service.h"
#include "lib/memory.h"

static const struct method {
    const char *name;
    void (*handle)(struct client *client);
    const char *parameters[12];
} methods[] = {
    {PERFD_INTERFACE ".Attach", method_attach, {"pid", "options"}},
    {PERFD_INTERFACE ".Detach", method_detach, {"pid"}},
    {PERFD_INTERFACE ".Reset", method_reset, {"pid"}},
    {PERFD_INTERFACE ".Measure", method_measure, {"pid", "options", "without"}},
    {PERFD_INTERFACE ".Follow", method_follow, {"pid", "options"}},
    {PERFD_INTERFACE ".Release", method_release, {"span"}},
    {PERFD_INTERFACE ".Spans", method_spans, {NULL}},
    {PERFD_INTERFACE ".Windows",
     method_windows,
     {"pid", "span", "by", "histograms", "corrected", "packed"}},
    {PERFD_INTERFACE ".Threads", method_threads, {"pid", "span"}},
    {PERFD_INTERFACE ".Slow",
     method_slow,
     {"pid", "span", "since_unix_ns", "until_unix_ns", "packed"}},
    {PERFD_INTERFACE ".History",
     method_history,
     {"unit", "comm", "build_id", "since_unix_ns", "until_unix_ns", "slow", "packed"}},
    {PERFD_INTERFACE ".Totals", method_totals, {"pid", "packed"}},
    {PERFD_INTERFACE ".Waits", method_waits, {"pid", "labels"}},
    {PERFD_INTERFACE ".Record", method_record, {"span"}},
    {PERFD_INTERFACE ".Timeline", method_timeline, {"span", "packed"}},
    {PERFD_INTERFACE ".Profile",
     method_profile,
     {"spans", "interval_ns", "event", "wall", "alloc"}},
    {PERFD_INTERFACE ".Samples", method_samples, {"span", "stop"}},
    {PERFD_INTERFACE ".Causal", method_causal, {"span", "progress", "lines"}},
    {PERFD_INTERFACE ".Candidates", method_candidates, {"span"}},
    {PERFD_INTERFACE ".Experiment",
     method_experiment,
     {"span", "tag", "addresses", "percent", "settling_ns", "length_ns"}},
    {PERFD_INTERFACE ".Outcome", method_outcome, {"span"}},
    {PERFD_INTERFACE ".Services", method_services, {"packed"}},
    {PERFD_INTERFACE ".Processes", method_processes, {"any_program", "listening"}},
    {PERFD_INTERFACE ".Status", method_status, {NULL}},
    {PERFD_INTERFACE ".Events", method_events, {NULL}},
    {PERFD_INTERFACE ".Doctor", method_doctor, {NULL}},
};

void methods_call(void *context, struct call *call)
{
    const struct method *method = methods;
    struct client *client = call->client;

    while (method < methods + ARRAY_LENGTH(methods) && strcmp(method->name, call->method) != 0)
        method++;
    if (method == methods + ARRAY_LENGTH(methods)) {
        service_call(call);
        return;
    }
    if (!client) {
        call->client = client = memory_zeroed(1, sizeof(*client));
        client->api = context;
        client->call = call;
        access_identify(call, &client->peer);
    }
    client->packed = false;
    if (parameters_known(call, call->parameters, method->parameters) &&
        parameters_flag(call, "packed", &client->packed))
        method->handle(client);
}

void methods_hang_up(void *data)
{
    struct client *client = data;

    while (client->spans)
        client_drop_span(client, client->spans);
    free(client->attaching);
    free(client);
}
