/* What the probes know of each thread now, for `perfctl dump`. It opens no span. */
#include <perfd/detail.h>

#include "api/client.h"
#include "api/parameters.h"
#include "kernel/sleepers.h"
#include "lib/proc.h"
#include "model/threads.h"
#include "model/window.h"

struct listing {
    struct writer *out;
    const struct process_state *state;
    bool has_slices;
};

static void write_row(struct writer *out, uint64_t id, uint64_t left_ns, uint64_t ready_ns,
                      pid_t tid)
{
    write_open(out, NULL, '[');
    write_count(out, NULL, id);
    write_count(out, NULL, left_ns);
    write_count(out, NULL, ready_ns);
    write_count(out, NULL, tid);
    write_close(out, ']');
}

/* A thread may have run unseen since an entry of an earlier era was written. */
static void write_runtime_thread(void *context, const struct runtime_thread *thread)
{
    const struct listing *listing = context;

    if (thread->finished)
        return;
    if (listing->has_slices && thread->slice_era == listing->state->slice_era)
        write_row(listing->out, thread->key.id, thread->left_ns, thread->ready_ns,
                  thread->worker_tid);
    else
        write_row(listing->out, thread->key.id, 0, 0, 0);
}

static void write_os_threads(struct writer *out, struct session *session)
{
    struct proc_thread *threads = NULL;
    struct sleepers sleepers;
    size_t count = 0;

    if (proc_threads(session_pid(session), &threads, &count) < 0)
        count = 0;
    sleepers_open(&sleepers, session_manager(session)->kernel, session_state(session)->epoch);
    for (size_t i = 0; i < count; i++) {
        uint64_t since_ns = sleepers_since_ns(&sleepers, threads[i].tid);
        const struct thread *known =
            threads_find(session_model(session), (struct thread_key){threads[i].tid, THREAD_OS});

        if (since_ns || (known && known->paired_ns))
            write_row(out, threads[i].tid, since_ns, 0, threads[i].tid);
    }
    sleepers_close(&sleepers);
    free(threads);
}

static void write_windows(struct writer *out, const struct model *model)
{
    write_open(out, "windows", '[');
    for (const struct window *window = model->by_age; window; window = window->newer) {
        struct window_view view = window_view_of(window);

        write_open(out, NULL, '{');
        write_name(out, "tag", view.name);
        write_count(out, "start_ns", view.start_ns);
        if (window->thread) {
            write_text(out, "kind", thread_kind_name(window->thread->key.kind));
            write_count(out, "id", window->thread->key.id);
        }
        if (window_spans_loss(model, window))
            write_bool(out, "uncertain", true);
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_labels(struct writer *out, const struct model *model)
{
    write_open(out, "labels", '[');
    for (const struct thread *thread = model->threads; thread; thread = thread->hh.next) {
        if (thread->key.kind == THREAD_OS || !thread->label || thread->label_is_name)
            continue;
        write_open(out, NULL, '{');
        write_count(out, "id", thread->key.id);
        write_label(out, thread->label);
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_waits(struct writer *out, struct session *session, bool with_labels)
{
    struct session_status status = session_status(session);
    const struct span *span = span_first_of_windows(session);
    bool probed = status.probed && status.has_probes && session_state(session)->epoch;
    struct listing listing = {out, session_state(session),
                              !(session_detail(session).missing & DETAIL_SLICES)};

    write_bool(out, "probed", probed);
    write_bool(out, "slices", listing.has_slices);
    write_open(out, "haskell_threads", '[');
    if (probed && status.threads && status.threads->ops)
        status.threads->ops->read_threads(status.threads->fd, write_runtime_thread, &listing);
    write_close(out, ']');
    write_open(out, "os_threads", '[');
    if (probed)
        write_os_threads(out, session);
    write_close(out, ']');
    if (probed && span && span_sees_markers(span))
        write_windows(out, session_model(session));
    if (with_labels)
        write_labels(out, session_model(session));
    write_count(out, "now_ns", session_now_ns(session));
}

static void waits_ready(struct client *client, struct session *session)
{
    if (!session_is_tracing(session)) {
        client_fail_not_attached(client, session_pid(session));
    } else if (access_check_read(&client->peer, session) && call_take_turn(client->call)) {
        write_waits(call_begin_reply(client->call), session,
                    json_is_true(json_object_get(client->call->parameters, "labels")));
        call_reply(client->call);
    }
}

void method_waits(struct client *client)
{
    struct session *session;
    bool labels = false;
    pid_t pid;

    if (!client_pid(client, &pid) || !parameters_flag(client->call, "labels", &labels))
        return;
    session = session_find(client->api->manager, pid);
    if (!session || !span_first(session))
        client_fail_not_attached(client, pid);
    else if (access_check_read(&client->peer, session))
        client_wait(client, session, WAIT_FIGURES, waits_ready);
}
