#include "session/totals.h"

#include <stdlib.h>

#include "kernel/ghc_map.h"
#include "session/feed.h"
#include "support/clock.h"
#include "support/memory.h"
#include "target/proc.h"

struct reading_of_threads {
    struct session *session;
    struct proc_thread *os; /* by tid */
    size_t os_count;
    uint64_t *finished;
    size_t finished_count;
};

static int compare_tids(const void *a, const void *b)
{
    return ((const struct proc_thread *)a)->tid - ((const struct proc_thread *)b)->tid;
}

/* The caller frees `reading->os`. Returns the threads' CPU time. */
static uint64_t read_os_threads(struct reading_of_threads *reading, bool baseline, bool seed)
{
    struct model *model = reading->session->model;
    uint64_t cpu_ns = 0;

    /* Had it ended, its pid could be another's by now. */
    if (proc_threads(reading->session->pid, &reading->os, &reading->os_count) ||
        session_exited(reading->session))
        reading->os_count = 0;
    for (size_t i = 0; i < reading->os_count; i++) {
        const struct proc_thread *thread = &reading->os[i];
        struct thread_key key = {thread->tid, THREAD_OS};

        cpu_ns += thread->cpu_ns;
        model_thread_label(model, key, thread->comm, true);
        model_thread_usage(model, key, &(struct thread_usage){thread->slices, thread->cpu_ns, 0},
                           baseline);
        if (seed && model->activity)
            activity_seed(model->activity, thread->tid, thread->running, thread->cpu_ns,
                          clock_now_ns());
    }
    if (reading->os_count)
        qsort(reading->os, reading->os_count, sizeof(*reading->os), compare_tids);
    return cpu_ns;
}

void totals_begin(struct session *session)
{
    struct reading_of_threads reading = {.session = session};
    uint64_t threads_ns = read_os_threads(&reading, true, true) + session->state->exited_cpu_ns;
    uint64_t process_ns;
    struct span *span;

    free(reading.os);
    if (proc_cpu_ns(session->pid, &process_ns) == 0)
        session->unthreaded_cpu_ns = metric_gain(threads_ns, process_ns);
    /* A span that waited for a program with markers starts with it. */
    DL_FOREACH(session->spans, span)
        span_mark_start(span);
}

void totals_restart(struct session *session)
{
    struct reading_of_threads reading = {.session = session};

    if (session->model->activity)
        read_os_threads(&reading, false, true);
    free(reading.os);
}

/* A thread in a slice, which a foreign call can make long, has used what its OS thread has. */
static void take_ghc_thread(void *context, uint64_t id, const struct ghc_thread *thread)
{
    const struct reading_of_threads *reading = context;
    struct thread_usage usage = {thread->slices, thread->meters[METER_CPU],
                                 thread->meters[METER_ALLOC]};
    const struct proc_thread *worker = NULL;

    if (!thread->left_ns && reading->os_count)
        worker = bsearch(&(struct proc_thread){.tid = thread->worker_tid}, reading->os,
                         reading->os_count, sizeof(*reading->os), compare_tids);
    if (worker)
        usage.cpu_ns += metric_gain(thread->worker_cpu_ns, worker->cpu_ns);
    model_thread_usage(reading->session->model, (struct thread_key){id, THREAD_HASKELL}, &usage,
                       false);
}

void totals_update(struct session *session)
{
    struct reading_of_threads reading = {.session = session};

    if (!session->traceable || session->phase != PHASE_TRACING)
        return;
    totals_reap(session, true);
    read_os_threads(&reading, false, false);
    if (session->ghc_map_fd >= 0)
        ghc_map_read(session->ghc_map_fd, take_ghc_thread, &reading);
    free(reading.os);
}

static void take_if_finished(void *context, uint64_t id, const struct ghc_thread *thread)
{
    struct reading_of_threads *reading = context;

    if (thread->finished && reading->finished_count < GHC_THREADS_MAX) {
        take_ghc_thread(context, id, thread);
        reading->finished[reading->finished_count++] = id;
    }
}

void totals_reap(struct session *session, bool now)
{
    uint64_t lost = __atomic_load_n(&session->state->lost_ghc_ends, __ATOMIC_ACQUIRE);
    struct reading_of_threads reading = {.session = session};

    /* While the ring is being replaced, their other records may be out of reach. */
    if (lost == session->reaped_ends || session->ghc_map_fd < 0 || session->task == TASK_GROW ||
        (!now && clock_now_ns() - session->reaped_ns < NS_PER_S))
        return;
    reading.finished = memory_zeroed(GHC_THREADS_MAX, sizeof(*reading.finished));
    ghc_map_read(session->ghc_map_fd, take_if_finished, &reading);
    feed_drain_all(session);
    for (size_t i = 0; i < reading.finished_count; i++) {
        model_thread_ended(session->model,
                           (struct thread_key){reading.finished[i], THREAD_HASKELL});
        ghc_map_delete(session->ghc_map_fd, reading.finished[i]);
    }
    free(reading.finished);
    session->reaped_ends = lost;
    session->reaped_ns = clock_now_ns();
}

uint64_t totals_process_cpu_ns(const struct session *session)
{
    uint64_t cpu_ns;

    if (session->phase != PHASE_TRACING)
        return session->final_cpu_ns;
    if (proc_cpu_ns(session->pid, &cpu_ns) == 0)
        return cpu_ns;
    return session->unthreaded_cpu_ns + session->state->exited_cpu_ns;
}
