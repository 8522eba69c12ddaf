#include "profile/words.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "support/memory.h"
#include "support/text.h"

/* Takes over `raw`. */
static char *escaped(char *raw)
{
    char *text = text_escape(raw);

    free(raw);
    return text;
}

char *words_sampling(const struct profile *profile, const struct profile_info *info)
{
    long long samples = (long long)profile->amount.samples;
    const char *measure = strcmp(info->measure, "cpu") == 0    ? "CPU time"
                          : strcmp(info->measure, "wall") == 0 ? "wall time"
                                                               : info->measure;
    char interval[64] = "";

    if (info->interval_ns > 0)
        snprintf(interval, sizeof(interval), ", interval %s", units_time(info->interval_ns).text);
    return escaped(memory_format("%s sample%s in %s%s, %s %s", units_exact(samples).text,
                                 text_plural(samples), units_time(info->duration_ns).text, interval,
                                 measure, words_weight(info, profile->amount.weight).text));
}

char *words_heading(const struct profile *profile, const struct profile_info *info)
{
    char *sampling = words_sampling(profile, info);
    char *heading = escaped(memory_format("%s: %s", info->subject, sampling));

    free(sampling);
    return heading;
}

static char **append(char **remarks, char *raw)
{
    size_t count = 0;

    while (remarks[count])
        count++;
    remarks = memory_resize(remarks, count + 2, sizeof(*remarks));
    remarks[count] = escaped(raw);
    remarks[count + 1] = NULL;
    return remarks;
}

static char *limit_reached(long long limit, const char *things, const char *placeholder)
{
    return memory_format("The limit of %s %s was reached; the rest count as %s.",
                         units_exact(limit).text, things, placeholder);
}

char **words_remarks(const struct profile *profile, const struct profile_info *info)
{
    char **remarks = memory_zeroed(1, sizeof(*remarks));

    if (info->lost)
        remarks = append(remarks, memory_format("%s sample%s lost; the figures cover the rest.",
                                                units_exact((long long)info->lost).text,
                                                info->lost == 1 ? " was" : "s were"));
    if (info->filtered)
        remarks = append(remarks, memory_format("%s sample%s left out by the filters.",
                                                units_exact((long long)info->filtered).text,
                                                info->filtered == 1 ? " is" : "s are"));
    if (info->coverage < 1)
        remarks = append(remarks, memory_format("Samples were taken for %s of the time; the "
                                                "figures cover that part.",
                                                units_share(info->coverage).text));
    if (profile->frames_full)
        remarks = append(
            remarks, limit_reached(PROFILE_FRAMES_MAX, "different frames", "[too many frames]"));
    if (profile->stacks_full)
        remarks = append(remarks, memory_format("The limit on different stacks was reached; the "
                                                "rest count as [too many stacks]."));
    if (amount_any(thread_at(profile, OTHER_THREADS)->amount))
        remarks = append(remarks, limit_reached(PROFILE_THREADS_MAX, "threads", "[other threads]"));
    for (const char *const *note = info->notes; note && *note; note++)
        remarks = append(remarks, memory_format("Note: %s", *note));
    return remarks;
}

void words_free(char **remarks)
{
    for (char **remark = remarks; *remark; remark++)
        free(*remark);
    free(remarks);
}

char *words_thread(const struct profile *profile, uint32_t index)
{
    const struct thread *thread = thread_at(profile, index);
    const char *kind = thread->haskell ? "Haskell thread" : "thread";

    if (index == OTHER_THREADS)
        return memory_format("%s", thread->label);
    if (!thread->label)
        return memory_format("%s %" PRIu64 ", pid %d", kind, thread->id, thread->pid);
    return memory_format("%s (%s %" PRIu64 ", pid %d)", thread->label, kind, thread->id,
                         thread->pid);
}

const char *words_kind(enum frame_kind kind)
{
    static const char *const names[] = {
        [FRAME_NATIVE] = "native",   [FRAME_HASKELL] = "haskell", [FRAME_JIT] = "jit",
        [FRAME_RUNTIME] = "runtime", [FRAME_GC] = "gc",           [FRAME_KERNEL] = "kernel",
        [FRAME_BLOCKED] = "blocked", [FRAME_UNKNOWN] = "unknown",
    };

    return names[kind];
}

struct figure words_weight(const struct profile_info *info, uint64_t weight)
{
    return info->in_nanoseconds ? units_time((double)weight) : units_count((double)weight);
}
