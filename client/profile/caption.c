#include "profile/caption.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "report/notes.h"
#include "support/text.h"

static const char *escaped(struct region *region, const char *raw)
{
    char *text = text_escape(raw);

    region_adopt(region, text, free);
    return text;
}

static void add_remarks(struct region *region, struct strings *remarks,
                        const struct profile *profile, const struct profile_info *info)
{
    /* Bytes are scaled to the runtime's own count. */
    const char *partial = info->unit == PROFILE_BYTES ? "shares" : "figures";

    if (info->lost)
        notes_add(region, remarks, "%s sample%s lost; the %s cover the rest.",
                  units_exact((long long)info->lost).text, info->lost == 1 ? " was" : "s were",
                  partial);
    if (info->filtered)
        notes_add(region, remarks, "%s sample%s left out %s.",
                  units_exact((long long)info->filtered).text,
                  info->filtered == 1 ? " is" : "s are", caption_why_filtered(info));
    if (info->coverage < 1)
        notes_add(region, remarks, "Samples were taken for %s of the time; the %s cover that part.",
                  units_share(info->coverage).text, partial);
    if (profile->frames_full)
        notes_add(
            region, remarks,
            "The limit of %s different frames was reached; the rest count as [too many frames].",
            units_exact(PROFILE_FRAMES_MAX).text);
    if (profile->stacks_full)
        notes_add(
            region, remarks,
            "The limit on different stacks was reached; the rest count as [too many stacks].");
    if (amount_any(thread_at(profile, OTHER_THREADS)->amount))
        notes_add(region, remarks,
                  "The limit of %s threads was reached; the rest count as [other threads].",
                  units_exact(PROFILE_THREADS_MAX).text);
    list_each(note, &info->notes)
        notes_add(region, remarks, "Note: %s", escaped(region, note->text));
}

struct caption caption_make(const struct profile *profile, const struct profile_info *info)
{
    long long samples = (long long)profile->amount.samples;
    struct caption caption = {0};
    struct region *region = &caption.region;
    char interval[64] = "";

    if (info->interval_ns > 0)
        snprintf(interval, sizeof(interval), ", interval %s", units_time(info->interval_ns).text);
    caption.subject = escaped(region, info->subject);
    caption.measure = escaped(region, info->measure);
    caption.sampling =
        region_format(region, "%s sample%s in %s%s, %s %s", units_exact(samples).text,
                      text_plural(samples), units_time(info->duration_ns).text, interval,
                      strcmp(info->measure, "cpu") == 0    ? "CPU time"
                      : strcmp(info->measure, "wall") == 0 ? "wall time"
                      : info->unit == PROFILE_BYTES        ? "allocated"
                                                           : caption.measure,
                      caption_weight(info, profile->amount.weight).text);
    caption.heading = region_format(region, "%s: %s", caption.subject, caption.sampling);
    add_remarks(region, &caption.remarks, profile, info);
    return caption;
}

char *caption_thread(const struct profile *profile, uint32_t index)
{
    const struct thread *thread = thread_at(profile, index);
    const char *kind = thread->haskell ? "Haskell thread" : "thread";

    if (index == OTHER_THREADS)
        return memory_copy_text(thread->label);
    if (!thread->label)
        return memory_format("%s %" PRIu64 ", pid %d", kind, thread->id, thread->pid);
    return memory_format("%s (%s %" PRIu64 ", pid %d)", thread->label, kind, thread->id,
                         thread->pid);
}

const char *caption_kind(enum frame_kind kind)
{
    static const char *const names[] = {
        [FRAME_NATIVE] = "native",   [FRAME_HASKELL] = "haskell", [FRAME_JIT] = "jit",
        [FRAME_RUNTIME] = "runtime", [FRAME_GC] = "gc",           [FRAME_KERNEL] = "kernel",
        [FRAME_BLOCKED] = "blocked", [FRAME_UNKNOWN] = "unknown",
    };

    return names[kind];
}

struct figure caption_weight(const struct profile_info *info, uint64_t weight)
{
    return caption_unit(info)->figure((double)weight);
}

const struct unit_names *caption_unit(const struct profile_info *info)
{
    static const struct unit_names units[] = {
        [PROFILE_COUNT] = {"count", "count", "count", "none", units_count},
        [PROFILE_NANOSECONDS] = {"time", "ns", "nanoseconds", "nanoseconds", units_time},
        [PROFILE_BYTES] = {"bytes", "bytes", "bytes", "bytes", units_bytes},
    };

    return &units[info->unit];
}
