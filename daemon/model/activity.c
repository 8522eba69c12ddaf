#include "model/activity.h"

#include <string.h>

#include "lib/memory.h"

/* A thread's totals go back by less, when an estimate is corrected. */
#define TOTAL_SLACK_NS 50000000
/* What a thread has run for before it is found to be the runtime's is the runtime's, up to this. */
#define UNOWNED_NS_MAX 1000000
#define TICKER_NAME "ghc_ticker"

struct os_activity {
    uint64_t tid;
    bool running;
    bool in_slice;
    enum thread_owner owner;
    bool is_ticker; /* which runs on through a collection, and takes no part in it */
    uint64_t runtime_thread;
    uint64_t known_ns; /* when its total was last known to be known_cpu_ns */
    uint64_t known_cpu_ns;
    uint64_t credited_cpu_ns;
    bool ticks_known;
    uint64_t user_ns;
    uint64_t system_ns;
    struct os_activity *prev, *next; /* among those running */
    UT_hash_handle hh;
};

struct activity {
    struct os_activity *threads;
    struct os_activity *running;
    bool runtime_threads;
    bool collecting;
    struct process_usage usage;
    uint64_t log_end;
    uint64_t log_sealed; /* entries before this belong to a reading, and stay as they are */
    struct activity_entry log[ACTIVITY_LOG_MAX];
};

struct activity *activity_new(void)
{
    return memory_zeroed(1, sizeof(struct activity));
}

void activity_free(struct activity *activity)
{
    if (activity)
        HASH_RELEASE(activity->threads, free);
    free(activity);
}

void activity_set_runtime_threads(struct activity *activity, bool runtime_threads)
{
    activity->runtime_threads = runtime_threads;
    activity->collecting = false;
    for (struct os_activity *thread = activity->threads; thread; thread = thread->hh.next) {
        thread->in_slice = false;
        thread->owner = OWNER_UNKNOWN;
    }
}

void activity_forget_slices(struct activity *activity)
{
    activity->collecting = false;
    for (struct os_activity *thread = activity->threads; thread; thread = thread->hh.next)
        thread->in_slice = false;
}

static void log_add(struct activity *activity, struct activity_entry entry)
{
    struct activity_entry *last = &activity->log[(activity->log_end - 1) % ACTIVITY_LOG_MAX];

    if (activity->log_end > activity->log_sealed && last->thread.id == entry.thread.id &&
        last->thread.kind == entry.thread.kind) {
        last->cpu_ns += entry.cpu_ns;
        last->alloc_bytes += entry.alloc_bytes;
    } else {
        activity->log[activity->log_end++ % ACTIVITY_LOG_MAX] = entry;
    }
}

/* Bills the thread's present work for its CPU time up to a total of `cpu_ns`. */
static void credit(struct activity *activity, struct os_activity *thread, uint64_t cpu_ns)
{
    uint64_t gain_ns = metric_gain(thread->credited_cpu_ns, cpu_ns);

    if (!gain_ns)
        return;
    thread->credited_cpu_ns = cpu_ns;
    activity->usage.cpu_ns += gain_ns;
    if (!activity->runtime_threads ||
        !(thread->in_slice || thread->owner == OWNER_RUNTIME || thread->is_ticker))
        log_add(activity, (struct activity_entry){{thread->tid, THREAD_OS}, gain_ns, 0});
    else if (thread->in_slice)
        log_add(activity,
                (struct activity_entry){{thread->runtime_thread, THREAD_HASKELL}, gain_ns, 0});
    else if (activity->collecting && !thread->is_ticker)
        activity->usage.gc_cpu_ns += gain_ns;
    else
        activity->usage.rts_cpu_ns += gain_ns;
}

static void credit_running(struct activity *activity, uint64_t now_ns)
{
    struct os_activity *thread;

    DL_FOREACH(activity->running, thread)
        credit(activity, thread, thread->known_cpu_ns + metric_gain(thread->known_ns, now_ns));
}

static void set_running(struct activity *activity, struct os_activity *thread, bool running)
{
    if (running && !thread->running)
        DL_APPEND(activity->running, thread);
    else if (!running && thread->running)
        DL_DELETE(activity->running, thread);
    thread->running = running;
}

static struct os_activity *thread_entry(struct activity *activity, uint64_t tid, uint64_t cpu_ns)
{
    struct os_activity *thread;

    HASH_FIND(hh, activity->threads, &tid, sizeof(tid), thread);
    if (!thread && HASH_COUNT(activity->threads) < ACTIVITY_THREADS_MAX) {
        thread = memory_zeroed(1, sizeof(*thread));
        thread->tid = tid;
        thread->credited_cpu_ns = cpu_ns;
        HASH_ADD(hh, activity->threads, tid, sizeof(tid), thread);
    }
    return thread;
}

void activity_seed(struct activity *activity, uint64_t tid, bool running, uint64_t cpu_ns,
                   uint64_t now_ns)
{
    struct os_activity *thread = thread_entry(activity, tid, cpu_ns);

    if (!thread)
        return;
    thread->known_ns = now_ns;
    thread->known_cpu_ns = thread->credited_cpu_ns = cpu_ns;
    set_running(activity, thread, running);
}

static void credit_ticks(struct activity *activity, struct os_activity *thread,
                         const uint64_t usage[USAGE_MAX])
{
    if (thread->ticks_known) {
        activity->usage.user_ticked_ns += metric_gain(thread->user_ns, usage[USAGE_USER]);
        activity->usage.system_ticked_ns += metric_gain(thread->system_ns, usage[USAGE_SYSTEM]);
    }
    thread->ticks_known = true;
    thread->user_ns = usage[USAGE_USER];
    thread->system_ns = usage[USAGE_SYSTEM];
}

void activity_record(struct activity *activity, enum record_kind kind, uint64_t tid,
                     const uint64_t usage[USAGE_MAX])
{
    struct os_activity *thread = thread_entry(activity, tid, usage[USAGE_CPU]);
    enum thread_owner owner = kind == RECORD_THREAD_END ? OWNER_UNKNOWN : usage[USAGE_OWNER];

    if (!thread)
        return;
    /* A thread whose end was lost has left its id to another. */
    if (usage[USAGE_CPU] + TOTAL_SLACK_NS < thread->known_cpu_ns)
        thread->credited_cpu_ns = usage[USAGE_CPU];
    if (kind == RECORD_CPU_OUT)
        thread->is_ticker = memcmp(&usage[USAGE_NAME], TICKER_NAME, sizeof(*usage)) == 0;
    if (owner == OWNER_RUNTIME && thread->owner == OWNER_UNKNOWN &&
        (kind == RECORD_CPU_OUT ||
         metric_gain(thread->credited_cpu_ns, usage[USAGE_CPU]) < UNOWNED_NS_MAX))
        thread->owner = owner;
    credit(activity, thread, usage[USAGE_CPU]);
    if (owner != OWNER_UNKNOWN)
        thread->owner = owner;
    credit_ticks(activity, thread, usage);
    thread->known_ns = usage[USAGE_TIME];
    thread->known_cpu_ns = usage[USAGE_CPU];
    set_running(activity, thread, kind != RECORD_CPU_OUT && kind != RECORD_THREAD_END);

    switch (kind) {
    case RECORD_GHC_IN:
    case RECORD_GHC_OUT:
        thread->in_slice = kind == RECORD_GHC_IN;
        thread->runtime_thread = usage[USAGE_GHC_THREAD];
        if (usage[USAGE_ALLOC])
            log_add(activity, (struct activity_entry){
                                  {thread->runtime_thread, THREAD_HASKELL}, 0, usage[USAGE_ALLOC]});
        break;
    case RECORD_GC_IN:
    case RECORD_GC_OUT:
        credit_running(activity, usage[USAGE_TIME]);
        activity->collecting = kind == RECORD_GC_IN;
        break;
    case RECORD_THREAD_END:
        HASH_DELETE(hh, activity->threads, thread);
        free(thread);
        break;
    default:
        break;
    }
}

uint64_t activity_read(struct activity *activity, uint64_t now_ns, struct process_usage *usage)
{
    credit_running(activity, now_ns);
    *usage = activity->usage;
    return activity->log_sealed = activity->log_end;
}

const struct activity_entry *activity_log(const struct activity *activity, uint64_t position)
{
    if (position >= activity->log_end || activity->log_end - position > ACTIVITY_LOG_MAX)
        return NULL;
    return &activity->log[position % ACTIVITY_LOG_MAX];
}
