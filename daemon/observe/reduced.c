#include "observe/reduced.h"

#define CURE ". --max-overhead, or max-overhead in a rule, raises the limit or turns it off"
#define LEFT_OUT "to limit their cost, the probes on "
#define WITHOUT_SLICES                                                                             \
    " were left out for some of the time. Windows of that time have exact wall time and "          \
    "allocation, but no waits, GC pauses, counters or "
#define SAMPLED ", and their CPU time is estimated from samples, which gives totals and means only"

static const struct {
    const char *key;
    const char *reason;
} classes[DETAIL_CLASSES] = {
    {"wakeups", "wake-ups were not probed for some of the time, so waits were not measured then"},
    {"slices", "switches of Haskell threads were not probed for some of the time, so CPU time is "
               "estimated for that time, and counters were not measured"},
    {"collections", "collections were not probed for some of the time"},
    {"forks",
     "forks were not probed for some of the time, so work with forks was not measured then"},
    {"switches", "context switches were not metered for some of the time, so the CPU time, waits "
                 "and counters of OS threads' windows were not measured then"},
};

void reduced_write_reasons(struct writer *out, unsigned missing)
{
    if (!missing)
        return;
    write_open(out, "reduced", '{');
    for (unsigned i = 0; i < DETAIL_CLASSES; i++) {
        if (missing >> i & 1)
            write_text(out, classes[i].key, classes[i].reason);
    }
    write_close(out, '}');
}

void reduced_write_counts(struct writer *out, const struct figures *figures)
{
    if (!figures->sums[TAG_REDUCED])
        return;
    write_open(out, "reduced", '{');
    write_count(out, "count", figures->sums[TAG_REDUCED]);
    for (unsigned i = 0; i < DETAIL_CLASSES; i++)
        write_count(out, classes[i].key, figures->sums[TAG_WITHOUT_CLASS + i]);
    write_close(out, '}');
}

void reduced_write_names(struct writer *out, unsigned missing)
{
    if (!missing)
        return;
    write_open(out, "reduced", '[');
    for (unsigned i = 0; i < DETAIL_CLASSES; i++) {
        if (missing >> i & 1)
            write_text(out, NULL, classes[i].key);
    }
    write_close(out, ']');
}

const char *reduced_note(unsigned missing)
{
    if (missing == DETAIL_SWITCHES)
        return "to limit the cost, context switches were not metered for some of the time. Windows "
               "of that time have exact wall time, but no CPU time, waits, counters or figures "
               "with forks" CURE;
    if (missing & DETAIL_SWITCHES)
        return LEFT_OUT "the scheduler and on context switches" WITHOUT_SLICES
                        "figures with forks. CPU time is estimated from samples for Haskell "
                        "threads, and absent for OS threads" CURE;
    if (missing & OUTAGE_SAMPLES)
        return "switches of Haskell threads were neither probed nor sampled for some of the time, "
               "because only a profile was wanted, the kernel refused a timer, or the program is "
               "for arm64 and does not load glibc. Windows of that time have only wall time and "
               "allocation";
    if (missing & DETAIL_FORKS)
        return LEFT_OUT "the scheduler and on forks" WITHOUT_SLICES
                        "figures with forks" SAMPLED CURE;
    if (missing & DETAIL_SLICES)
        return LEFT_OUT "the scheduler" WITHOUT_SLICES "allocation with forks" SAMPLED CURE;
    if (missing)
        return LEFT_OUT "wake-ups were left out for some of the time. Windows of that time have "
                        "exact wall time, CPU time and allocation, but no waits or GC pauses" CURE;
    return NULL;
}
