/* The methods about the host and the daemon. */
#include <stdlib.h>
#include <unistd.h>

#include <perfd/version.h>

#include "api/client.h"
#include "api/describe.h"
#include "api/parameters.h"
#include "session/feed.h"
#include "session/history.h"
#include "session/survey.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

/* A reply that is too slow to work out on the event loop. */
struct inquiry {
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
    history_describe(manager->history, out);
    write_open(out, "processes", '[');
    DL_FOREACH(manager->sessions, session) {
        if ((!session->spans && session->phase != PHASE_TRACING) ||
            !access_may_read(&client->peer, session))
            continue;
        feed_catch_up(session);
        describe_process(out, NULL, session);
    }
    write_close(out, ']');
    call_reply(client->call);
}

static void run_inquiry(struct job *job)
{
    struct inquiry *inquiry = (struct inquiry *)job;

    inquiry->describe(&inquiry->text, inquiry->client);
}

static void finish_inquiry(struct job *job)
{
    struct inquiry *inquiry = (struct inquiry *)job;
    struct client *client = inquiry->client;

    write_raw(call_begin_reply(client->call), inquiry->text.text, inquiry->text.bytes);
    call_reply(client->call);
    free(inquiry->text.text);
    free(inquiry);
    manager_finish_errand(client->api->manager);
}

/* These have a thread of their own, so that no number of them keeps an attach waiting. */
static void inquire(struct client *client,
                    void (*describe)(struct writer *out, const struct client *client))
{
    struct inquiry *inquiry = memory_zeroed(1, sizeof(*inquiry));

    *inquiry = (struct inquiry){.job = {.run = run_inquiry, .done = finish_inquiry},
                                .client = client,
                                .describe = describe};
    client->api->manager->errands++;
    pool_submit(client->api->manager->inquirers, &inquiry->job);
}

static void write_events(struct writer *out, const struct client *client)
{
    (void)client;
    describe_events(out);
}

void method_events(struct client *client)
{
    inquire(client, write_events);
}

static void write_checks(struct writer *out, const struct client *client)
{
    (void)client;
    describe_checks(out);
}

void method_doctor(struct client *client)
{
    inquire(client, write_checks);
}

static void write_candidate(struct writer *out, const struct identity *identity,
                            const struct survey *survey)
{
    write_open(out, NULL, '{');
    write_count(out, "pid", identity->pid);
    write_text(out, "comm", identity->comm);
    write_text(out, "exe", identity->exe);
    write_count(out, "uid", identity->uid);
    write_optional_text(out, "unit", identity->unit);
    write_optional_text(out, "container", identity->container);
    write_text(out, "runtime", survey->haskell ? "ghc" : "native");
    write_optional_text(out, "runtime_version", survey->version);
    write_open(out, "markers", '[');
    if (survey->c_markers)
        write_text(out, NULL, "perfmark");
    if (survey->haskell_markers)
        write_text(out, NULL, "traceEvent");
    write_close(out, ']');
    write_optional_text(out, "refused", survey->refused);
    write_close(out, '}');
}

static void write_candidates(struct writer *out, const struct client *client)
{
    size_t count;
    pid_t *pids = identity_list_pids(&count);

    write_open(out, "processes", '[');
    for (size_t i = 0; i < count; i++) {
        struct identity identity;
        struct survey survey;

        if (identity_read(pids[i], &identity) || !identity.exe[0] ||
            !access_may_see(&client->peer, &identity))
            continue;
        survey_process(client->api->manager->target_cache, pids[i], &survey);
        if (survey.c_markers || survey.haskell || client->any_program)
            write_candidate(out, &identity, &survey);
    }
    write_close(out, ']');
    free(pids);
}

void method_processes(struct client *client)
{
    if (parameters_flag(client->call, "any_program", &client->any_program))
        inquire(client, write_candidates);
}
