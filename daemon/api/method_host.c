/* The methods about the host and the daemon. */
#include <stdlib.h>
#include <unistd.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "lib/clock.h"
#include "lib/listening.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "rules/rules.h"
#include "runtime/survey.h"

/* A reply that is too slow to work out on the event loop. */
struct slow_reply {
    struct job job;
    struct client *client;
    void (*describe)(struct writer *out, const struct client *client);
    struct writer text;
};

void method_status(struct client *client)
{
    struct manager *manager = client->api->manager;
    struct writer *out = call_begin_reply(client->call);
    struct session *session;
    uint64_t rss_bytes = 0;

    proc_own_rss_bytes(&rss_bytes);
    write_text(out, "version", PERFD_VERSION);
    write_count(out, "pid", getpid());
    write_count(out, "uptime_ns", clock_now_ns() - manager->started_ns);
    write_count(out, "rss_bytes", rss_bytes);
    write_count(out, "clients", server_connections(client->api->server));
    history_describe(client->api->rules->history, out);
    write_open(out, "processes", '[');
    for (session = manager->sessions; session; session = session_next(session)) {
        if ((!span_first(session) && !session_is_tracing(session)) ||
            !access_may_read(&client->peer, session))
            continue;
        session_catch_up(session);
        describe_process(out, NULL, session);
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void run_slow_reply(struct job *job)
{
    struct slow_reply *slow_reply = (struct slow_reply *)job;

    slow_reply->describe(&slow_reply->text, slow_reply->client);
}

static void finish_slow_reply(struct job *job)
{
    struct slow_reply *slow_reply = (struct slow_reply *)job;
    struct client *client = slow_reply->client;

    write_raw(call_begin_reply(client->call), slow_reply->text.text, slow_reply->text.bytes);
    call_reply(client->call);
    free(slow_reply->text.text);
    free(slow_reply);
}

/* These have a thread of their own, so that no number of them keeps an attach waiting. */
static void reply_slowly(struct client *client,
                         void (*describe)(struct writer *out, const struct client *client))
{
    struct slow_reply *slow_reply = memory_zeroed(1, sizeof(*slow_reply));

    *slow_reply = (struct slow_reply){.job = {.run = run_slow_reply, .done = finish_slow_reply},
                                      .client = client,
                                      .describe = describe};
    pool_submit(client->api->manager->queries, &slow_reply->job);
}

static void write_events(struct writer *out, const struct client *client)
{
    (void)client;
    write_open(out, "events", '[');
    for (size_t i = 0; events_known_name(i); i++) {
        char reason[COUNTER_REASON_MAX] = "";
        struct event_list list;
        struct failure failure;
        bool known = events_parse(events_known_name(i), &list, &failure) == 0;
        bool available = known && counters_probe(&list.events[0], reason);

        write_open(out, NULL, '{');
        write_text(out, "name", events_known_name(i));
        write_bool(out, "available", available);
        write_text(out, "reason", available ? NULL : known ? reason : failure.message);
        write_close(out, '}');
    }
    write_close(out, ']');
}

void method_events(struct client *client)
{
    reply_slowly(client, write_events);
}

static void write_checks(struct writer *out, const struct client *client)
{
    (void)client;
    describe_checks(out);
}

void method_doctor(struct client *client)
{
    reply_slowly(client, write_checks);
}

/* These two take a null target for a process that cannot be scanned. */
static bool has_runtime(const struct target *target)
{
    for (size_t i = 0; target && i < RUNTIME_COUNT; i++) {
        if (target->runtimes[i]->present)
            return true;
    }
    return false;
}

static void write_candidate(struct writer *out, const struct identity *identity,
                            const struct target *target, int port)
{
    const struct runtime *runtime = target_runtime(target);

    write_open(out, NULL, '{');
    write_count(out, "pid", identity->pid);
    write_text(out, "comm", identity->comm);
    write_text(out, "exe", identity->exe);
    write_count(out, "uid", identity->uid);
    write_optional_text(out, "unit", identity->unit);
    write_optional_text(out, "container", identity->container);
    write_text(out, "runtime", runtime->ops->name);
    write_optional_text(out, "runtime_version", runtime->version);
    write_open(out, "markers", '[');
    for (size_t i = 0; target && i < RUNTIME_COUNT; i++) {
        if (target->runtimes[i]->marker_use == MARKERS_USED)
            write_text(out, NULL, target->runtimes[i]->ops->marker_name);
    }
    write_close(out, ']');
    write_bool(out, "markers_unknown", runtime->marker_use == MARKERS_POSSIBLE);
    write_optional_text(out, "refused", runtime->refused);
    if (port >= 0)
        write_count(out, "listens", port);
    else
        write_text(out, "listens", NULL);
    write_close(out, '}');
}

static void write_candidates(struct writer *out, const struct client *client)
{
    static const struct wanted nothing;
    const struct target_request request = {.wanted = &nothing};
    struct listening listening = {0};
    size_t count;
    pid_t *pids = identity_list_pids(&count);

    write_open(out, "processes", '[');
    for (size_t i = 0; i < count; i++) {
        struct identity identity;
        struct failure failure;
        struct target *target;
        int port = -1;

        if (identity_read(pids[i], &identity) || !identity.exe[0] ||
            !access_may_see(&client->peer, &identity))
            continue;
        survey_process(client->api->manager->target_cache, pids[i], &request, &target, &failure);
        if (client->listening && pids[i] != getpid())
            port = listening_port(&listening, pids[i]);
        if (has_runtime(target) || client->any_program || port >= 0)
            write_candidate(out, &identity, target, port);
        target_free(target);
    }
    write_close(out, ']');
    listening_clear(&listening);
    free(pids);
}

void method_processes(struct client *client)
{
    if (parameters_flag(client->call, "any_program", &client->any_program) &&
        parameters_flag(client->call, "listening", &client->listening))
        reply_slowly(client, write_candidates);
}
