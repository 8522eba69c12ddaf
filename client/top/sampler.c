#include "top/sampler.h"

#include "lib/clock.h"
#include "lib/memory.h"

struct reading {
    int64_t pid;
    const struct totals *totals; /* NULL if it was refused, or has been shown to its end */
    bool refused;
    int64_t ended_after_ns; /* its traced time; -1 while it runs */
};

static const struct reading *find_reading(const struct sampler *sampler, int64_t pid)
{
    static const struct reading none = {.ended_after_ns = -1};

    list_each(reading, &sampler->readings)
        if (reading->pid == pid)
            return reading;
    return &none;
}

static void add_change(struct activity *activity, const struct sampler *last,
                       const struct process *status, const struct totals *before,
                       const struct totals *after)
{
    bool continues = before && before->start_unix_ns == after->start_unix_ns;
    /* Figures that are new to us can be old, as when one measurement takes over from another. */
    bool began = after->traced_ns <= clock_read_ns(CLOCK_MONOTONIC) - last->began_ns &&
                 after->start_unix_ns >= last->began_unix_ns;

    activity_add(activity, status, continues ? before : NULL, continues || began ? after : NULL);
}

static int read_process(const struct sampler *last, struct sampler *next,
                        struct connection *connection, const struct process *status,
                        struct activity *activity)
{
    const struct reading *before = find_reading(last, status->pid);
    struct reading *reading =
        REGION_NEW(&next->region, struct reading, status->pid, .ended_after_ns = -1);
    bool ended = process_has_ended(status);
    struct totals *after;

    list_add(&next->region, &next->readings, reading);
    /* perfd keeps an ended process for minutes, and it is shown once. */
    if (ended && (!last->began_ns || before->ended_after_ns == status->traced_ns)) {
        reading->ended_after_ns = status->traced_ns;
        return 0;
    }
    after = connection_read(connection, "Totals",
                            json_pack("{s:I}", "pid", (json_int_t)status->pid), &totals_shape);
    if (!after) {
        /* It may have gone, or changed its user, since Status listed it. One that is refused twice
         * in a row is refused for a reason that the user must hear. */
        reading->refused = connection_refused(connection, "NotPermitted");
        return (reading->refused && !before->refused) ||
                       connection_refused(connection, "NotAttached")
                   ? 0
                   : connection->failure;
    }
    if (last->began_ns)
        add_change(activity, last, status, before->totals, after);
    reading->totals = totals_copy(&next->region, after);
    reading->ended_after_ns = ended ? after->traced_ns : -1;
    reply_free(after);
    return 0;
}

static bool is_wanted(const struct sampler *sampler, const struct process *status)
{
    if (sampler->selector.unit || sampler->selector.comm)
        return selection_fits(&sampler->selector, status);
    return !sampler->pid || status->pid == sampler->pid;
}

int sampler_read(struct sampler *sampler, struct connection *connection, struct activity **result)
{
    struct sampler next = {sampler->pid, sampler->selector,
                           .began_ns = clock_read_ns(CLOCK_MONOTONIC),
                           .began_unix_ns = clock_read_ns(CLOCK_REALTIME)};
    struct status *status = connection_read(connection, "Status", NULL, &status_shape);
    struct activity *activity = memory_allocate(sizeof(*activity));
    int error = connection->failure;

    *activity = (struct activity){.status = status,
                                  .end_unix_ns = next.began_unix_ns,
                                  .duration_ns = next.began_ns - sampler->began_ns};
    for (size_t i = 0; !error && i < status->processes.count; i++) {
        const struct process *process = status->processes.items[i];

        if (is_wanted(sampler, process) && !selection_is_superseded(status, process))
            error = read_process(sampler, &next, connection, process, activity);
    }
    *result = error || !sampler->began_ns ? NULL : activity;
    if (!*result)
        activity_free(activity);
    sampler_clear(sampler);
    *sampler = next;
    if (error)
        sampler_clear(sampler);
    return error;
}

void sampler_clear(struct sampler *sampler)
{
    region_free(&sampler->region);
    *sampler = (struct sampler){.pid = sampler->pid, .selector = sampler->selector};
}
