#include "sampling/allocation.h"

#include <math.h>

#include "render/units.h"
#include "report/notes.h"
#include "sampling/filter.h"

#define SHARE_NOTED 0.02

/* In bytes, with those of pauses shared out in proportion. */
struct sums {
    double all, billed, timed, sampled;
};

static struct sums sums_of(const struct allocating_process *process)
{
    const struct allocation_counts *counts = &process->counts;
    double all = (double)(counts->watched_bytes + counts->unwatched_bytes);
    double factor =
        process->sampled_bytes && counts->watched_bytes ? all / (double)counts->watched_bytes : 0;

    return (struct sums){all, factor * (double)counts->billed_bytes,
                         factor * (double)counts->timed_bytes, (double)process->sampled_bytes};
}

static void add_unsampled(struct profile *profile, pid_t pid, double bytes)
{
    static const struct frame frame = {"[not sampled]", .kind = FRAME_UNKNOWN};
    struct profile_thread thread = {.pid = pid, .haskell = true, .label = frame.name};

    if (bytes >= 1)
        profile_add(profile, profile_thread(profile, &thread), profile_stack(profile, &frame, 1), 0,
                    (uint64_t)llround(bytes));
}

static void add_notes(struct collected *collected, struct sums total)
{
    if (total.all - total.billed > SHARE_NOTED * total.all)
        notes_add(&collected->region, &collected->info.notes,
                  "%s of the %s allocated came after the last sample, and is %s. A sample is taken "
                  "when a nursery is full, so profile for longer",
                  units_share(1 - total.billed / total.all).text, units_bytes(total.all).text,
                  collected->options->given & FILTER_OPTIONS ? "left out"
                                                             : "shown as [not sampled]");
    if (total.timed > SHARE_NOTED * total.all)
        notes_add(&collected->region, &collected->info.notes,
                  "%s of all bytes came from nurseries that were collected before they were full. "
                  "They are billed to the code that was running, which favours slow code where it "
                  "alternates quickly with other code",
                  units_share(total.timed / total.all).text);
    if (collected->info.coverage < 1)
        notes_add(&collected->region, &collected->info.notes,
                  "the bytes are scaled up to the runtime's count for the whole time");
}

void allocation_settle(struct collected *collected, const struct allocating_process *processes,
                       size_t count)
{
    struct sums total = {0};

    for (size_t i = 0; i < count; i++) {
        struct sums sums = sums_of(&processes[i]);

        if (sums.sampled)
            profile_scale(collected->profile, processes[i].pid, sums.billed / sums.sampled);
        total = (struct sums){total.all + sums.all, total.billed + sums.billed,
                              total.timed + sums.timed, total.sampled + sums.sampled};
    }
    if (total.sampled)
        profile_scale(collected->profile, OTHER_THREADS_PID, total.billed / total.sampled);
    for (size_t i = 0; i < count && !(collected->options->given & FILTER_OPTIONS); i++) {
        struct sums sums = sums_of(&processes[i]);

        add_unsampled(collected->profile, processes[i].pid, sums.all - sums.billed);
    }
    add_notes(collected, total);
}
