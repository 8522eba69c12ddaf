#include "session/debuggers.h"

#include <stdlib.h>
#include <unistd.h>

#include <utlist.h>

#include "lib/log.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "lib/timer.h"

struct kept {
    struct job job;
    struct debuggers *debuggers;
    pid_t pid;
    struct probes *probes; /* the job's while `closing`; null once they are closed */
    bool closing;
    struct kept *prev, *next;
};

struct debuggers {
    struct pool *closers;
    sd_event_source *timer;
    struct kept *kept;
};

static void run_closing(struct job *job)
{
    struct kept *kept = (struct kept *)job;

    if (probes_close_unless_debugged(kept->probes))
        kept->probes = NULL;
}

static void finish_closing(struct job *job)
{
    struct kept *kept = (struct kept *)job;
    struct debuggers *debuggers = kept->debuggers;

    kept->closing = false;
    if (!kept->probes) {
        DL_DELETE(debuggers->kept, kept);
        free(kept);
    }
}

static int on_poll(sd_event_source *source, uint64_t due_us, void *context)
{
    struct debuggers *debuggers = context;
    struct kept *kept;

    (void)source, (void)due_us;
    DL_FOREACH(debuggers->kept, kept) {
        timer_ensure(debuggers->timer, DEBUGGER_POLL_US);
        if (kept->closing || (proc_debugger(kept->pid) && !probes_are_redundant(kept->probes)))
            continue;
        kept->closing = true;
        pool_submit(debuggers->closers, &kept->job);
    }
    return 0;
}

int debuggers_new(sd_event *loop, struct pool *closers, struct debuggers **result)
{
    *result = memory_zeroed(1, sizeof(**result));
    (*result)->closers = closers;
    return timer_new(loop, DEBUGGER_POLL_US / 10, on_poll, *result, &(*result)->timer);
}

void debuggers_keep(struct debuggers *debuggers, struct probes *probes)
{
    struct kept *kept;

    if (!debuggers_keeps(debuggers, probes_pid(probes)))
        log_info("process %d keeps silent probes until its debugger leaves", probes_pid(probes));
    /* One set keeps a breakpoint in place, however often the process is attached. */
    DL_FOREACH(debuggers->kept, kept) {
        if (!kept->closing && !probes_are_redundant(kept->probes))
            probes_yield_to(probes, kept->probes);
    }
    kept = memory_zeroed(1, sizeof(*kept));
    *kept = (struct kept){.job = {.run = run_closing, .done = finish_closing},
                          .debuggers = debuggers,
                          .pid = probes_pid(probes),
                          .probes = probes};
    DL_APPEND(debuggers->kept, kept);
    timer_ensure(debuggers->timer, DEBUGGER_POLL_US);
}

bool debuggers_keeps(const struct debuggers *debuggers, pid_t pid)
{
    const struct kept *kept;

    DL_SEARCH_SCALAR(debuggers->kept, kept, pid, pid);
    return kept != NULL;
}

void debuggers_free(struct debuggers *debuggers)
{
    struct kept *kept, *next;

    sd_event_source_disable_unref(debuggers->timer);
    if (debuggers->kept && daemon(true, false) < 0)
        log_error("cannot fork, so perfd itself waits for the debuggers to leave");
    while (debuggers->kept) {
        usleep(DEBUGGER_POLL_US);
        DL_FOREACH_SAFE(debuggers->kept, kept, next) {
            if (probes_close_unless_debugged(kept->probes)) {
                DL_DELETE(debuggers->kept, kept); // NOLINT(clang-analyzer-unix.Malloc)
                free(kept);
            }
        }
    }
    free(debuggers);
}
