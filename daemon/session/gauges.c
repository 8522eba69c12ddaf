#include "session/gauges.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/timer.h"

#define PERIOD_US 750000
#define SLACK_US 250000
#define REST_PER_WORK 100 /* so a process with many threads takes 1% of a CPU at most */
/* For so long, a reading stands in for newer ones that a passing cause has spoilt. */
#define STANDS_IN_NS (60 * NS_PER_S)

/* It outlives its session if that ends during a reading. */
struct gauges_job {
    struct job job;
    struct manager *manager;
    struct gauges *owner; /* null once that has stopped */
    pid_t pid;
    struct runtime *runtime; /* a copy, without what it points to */
    bool is_out;
    struct runtime_gauges found;
    uint64_t begun_ns, cpu_ns;
};

static void job_free(struct gauges_job *job)
{
    free(job->runtime);
    free(job);
}

static void run_job(struct job *base)
{
    static const struct runtime_gauge closed = {.why_not =
                                                    "perfd cannot read the process's memory"};
    struct gauges_job *job = (struct gauges_job *)base;
    uint64_t before_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID);
    int memory_fd = proc_open_memory(job->pid, false);

    job->begun_ns = clock_now_ns();
    job->found = (struct runtime_gauges){.heap = closed, .threads = closed};
    if (memory_fd >= 0) {
        job->runtime->ops->read_gauges(job->runtime, memory_fd, &job->found);
        close(memory_fd);
    }
    job->cpu_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) - before_ns;
}

static void take(struct runtime_gauge *last, uint64_t *last_ns, struct runtime_gauge found,
                 uint64_t now_ns)
{
    if (found.is_passing && *last_ns && now_ns - *last_ns < STANDS_IN_NS)
        return;
    *last = found;
    *last_ns = now_ns;
}

static void finish_job(struct job *base)
{
    struct gauges_job *job = (struct gauges_job *)base;
    struct gauges *gauges = job->owner;

    job->is_out = false;
    if (!gauges) {
        job_free(job);
        return;
    }
    take(&gauges->last.heap, &gauges->heap_ns, job->found.heap, job->begun_ns);
    take(&gauges->last.threads, &gauges->threads_ns, job->found.threads, job->begun_ns);
    gauges->last.no_live_bytes = job->found.no_live_bytes;
    timer_start(gauges->timer, MAX(PERIOD_US, job->cpu_ns / 1000 * REST_PER_WORK));
}

static void send_job(struct gauges_job *job)
{
    job->is_out = true;
    pool_submit(job->manager->readers, &job->job);
}

static int on_timer(sd_event_source *source, uint64_t due_us, void *gauges)
{
    (void)source, (void)due_us;
    send_job(((struct gauges *)gauges)->job);
    return 0;
}

void gauges_start(struct gauges *gauges, const struct tracee *tracee, const struct runtime *runtime)
{
    gauges_stop(gauges);
    if (!runtime->ops->read_gauges ||
        timer_new(tracee->manager->loop, SLACK_US, on_timer, gauges, &gauges->timer) < 0)
        return;
    gauges->job = memory_zeroed(1, sizeof(*gauges->job));
    *gauges->job = (struct gauges_job){
        .job = {.run = run_job, .done = finish_job},
        .manager = tracee->manager,
        .owner = gauges,
        .pid = tracee->pid,
        .runtime = memcpy(memory_allocate(runtime->ops->bytes), runtime, runtime->ops->bytes)};
    send_job(gauges->job);
}

void gauges_stop(struct gauges *gauges)
{
    if (gauges->job && gauges->job->is_out)
        gauges->job->owner = NULL;
    else if (gauges->job)
        job_free(gauges->job);
    sd_event_source_disable_unref(gauges->timer);
    *gauges = (struct gauges){0};
}
