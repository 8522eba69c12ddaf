#include "session/totals.h"

#include <stdlib.h>
#include <unistd.h>

#include "kernel/table.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/proc.h"

struct reading_of_threads {
    const struct tracee *tracee;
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
    struct model *model = reading->tracee->model;
    uint64_t cpu_ns = 0;

    /* Had it ended, its pid could be another's by now. */
    if (proc_threads(reading->tracee->pid, &reading->os, &reading->os_count) ||
        tracee_exited(reading->tracee))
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

void totals_begin(struct totals *totals)
{
    struct reading_of_threads reading = {.tracee = totals->tracee};
    uint64_t threads_ns =
        read_os_threads(&reading, true, true) + totals->tracee->state->exited_cpu_ns;
    uint64_t process_ns;

    free(reading.os);
    if (proc_cpu_ns(totals->tracee->pid, &process_ns) == 0)
        totals->unthreaded_cpu_ns = metric_gain(threads_ns, process_ns);
}

void totals_restart(struct totals *totals)
{
    struct reading_of_threads reading = {.tracee = totals->tracee};

    if (totals->tracee->model->activity)
        read_os_threads(&reading, false, true);
    free(reading.os);
}

/* A thread in a slice, which a foreign call can make long, has used what its OS thread has. */
static void take_runtime_thread(void *context, const struct runtime_thread *thread)
{
    const struct reading_of_threads *reading = context;
    struct thread_usage usage = thread->usage;
    const struct proc_thread *worker = NULL;

    if (thread->worker_tid && reading->os_count)
        worker = bsearch(&(struct proc_thread){.tid = thread->worker_tid}, reading->os,
                         reading->os_count, sizeof(*reading->os), compare_tids);
    if (worker)
        usage.cpu_ns += metric_gain(thread->worker_cpu_ns, worker->cpu_ns);
    model_thread_usage(reading->tracee->model, thread->key, &usage, false);
}

void totals_update(struct totals *totals)
{
    struct reading_of_threads reading = {.tracee = totals->tracee};

    read_os_threads(&reading, false, false);
    if (totals->threads.ops)
        totals->threads.ops->read_threads(totals->threads.fd, take_runtime_thread, &reading);
    free(reading.os);
}

static void take_if_finished(void *context, const struct runtime_thread *thread)
{
    struct reading_of_threads *reading = context;

    if (thread->finished && reading->finished_count < THREAD_TABLE_MAX) {
        take_runtime_thread(context, thread);
        reading->finished[reading->finished_count++] = thread->key.id;
    }
}

bool totals_begin_reaping(struct totals *totals, bool now)
{
    uint64_t lost = __atomic_load_n(&totals->tracee->state->lost_thread_ends, __ATOMIC_ACQUIRE);
    struct reading_of_threads reading = {.tracee = totals->tracee};

    /* While the ring is being replaced, their other records may be out of reach. */
    if (lost == totals->reaped_ends || totals->reaping || !totals->threads.ops ||
        totals->tracee->life.job == JOB_GROW ||
        (!now && clock_now_ns() - totals->reaped_ns < NS_PER_S))
        return false;
    reading.finished = memory_zeroed(THREAD_TABLE_MAX, sizeof(*reading.finished));
    totals->threads.ops->read_threads(totals->threads.fd, take_if_finished, &reading);
    totals->reaping = reading.finished;
    totals->reaping_count = reading.finished_count;
    totals->reaped_ends = lost;
    totals->reaped_ns = clock_now_ns();
    return true;
}

void totals_finish_reaping(struct totals *totals)
{
    for (size_t i = 0; i < totals->reaping_count; i++) {
        model_thread_ended(
            totals->tracee->model,
            (struct thread_key){totals->reaping[i], totals->threads.ops->thread_kind});
        table_delete(totals->threads.fd, totals->reaping[i]);
    }
    free(totals->reaping);
    totals->reaping = NULL;
    totals->reaping_count = 0;
}

uint64_t totals_cpu_ns(const struct totals *totals)
{
    uint64_t cpu_ns;

    if (!tracee_is_traced(totals->tracee))
        return totals->final_cpu_ns;
    if (proc_cpu_ns(totals->tracee->pid, &cpu_ns) == 0)
        return cpu_ns;
    return totals->unthreaded_cpu_ns + totals->tracee->state->exited_cpu_ns;
}

struct spending totals_spending(const struct totals *totals)
{
    const struct tracee *tracee = totals->tracee;

    return tracee_is_traced(tracee) ? kernel_spending(tracee->manager->kernel, tracee->slot)
                                    : totals->final_spending;
}

void totals_stop(struct totals *totals)
{
    totals->final_spending = totals_spending(totals);
    totals->final_cpu_ns = totals_cpu_ns(totals);
}

void totals_drop_threads(struct totals *totals)
{
    totals_finish_reaping(totals);
    if (totals->threads.ops)
        close(totals->threads.fd);
    totals->threads.ops = NULL;
}
