#include "compare/outside.h"

#include <string.h>

#include "report/gaps.h"
#include "report/view.h"

/* Steady work may differ by this factor from one run to the next. */
#define DRIFT 1.1

/* It is a difference of totals, so it is uncertain by `share` of the larger, and by `least`. */
static const struct figure_kind {
    const char *metric, *unit;
    double share, least;
} cpu = {"cpu_ns", "ns", 0.03, 10e6}, alloc = {"alloc_bytes", "bytes", 0.01, 256 * 1024};

/* Of one run, or the mean of a side's runs. */
struct amount {
    double total, doubt, windows, duration_ns;
};

static struct amount amount_of_file(const struct side_file *file, const struct figure_kind *kind)
{
    const struct process_usage *process = &file->head->process;
    double whole = number_get(kind == &cpu ? process->cpu_ns : process->alloc_bytes);
    double inside =
        number_get(kind == &cpu ? process->cpu_in_windows_ns : process->alloc_in_windows_bytes);

    return (struct amount){inside > whole ? 0 : whole - inside,
                           kind->least + kind->share * whole +
                               inside / file->windows * file->unmeasured,
                           file->windows, number_get(file->head->span.duration_ns)};
}

static struct amount amount_of_side(const struct side *side, const struct figure_kind *kind)
{
    double runs = (double)side->files.count;
    struct amount mean = {0};

    list_each(file, &side->files) {
        struct amount run = amount_of_file(file, kind);

        mean.total += run.total / runs;
        mean.doubt += run.doubt / runs;
        mean.windows += run.windows / runs;
        mean.duration_ns += run.duration_ns / runs;
    }
    return mean;
}

/* NULL unless every run has the figure, and windows enough to divide it by. */
static const struct stats_list *runs_of(struct region *region, const struct side *side,
                                        const struct figure_kind *kind)
{
    struct stats_list *runs = region_allocate(region, sizeof(*runs));

    list_each(file, &side->files) {
        struct amount run = amount_of_file(file, kind);

        if (isnan(run.total) || run.windows < CHANGE_MIN_WINDOWS)
            return NULL;
        LIST_ADD_NEW(region, runs, kind->metric,
                     .of = {[STAT_COUNT] = number_real(run.windows),
                            [STAT_TOTAL] = number_real(run.total),
                            [STAT_MEAN] = number_real(run.total / run.windows),
                            [STAT_STDDEV] = number_whole(0)});
    }
    return runs;
}

#define any_file(file, result, condition)                                                          \
    (list_any(file, &(result)->old->files, condition) ||                                           \
     list_any(file, &(result)->new->files, condition))

static const char *why_unlike(const struct comparison *result)
{
    if (any_file(file, result, gaps_hide_windows(file->head)))
        return "in some report it includes windows that perfd missed";
    if (any_file(file, result,
                 file->head->process.estimated || list_find(&file->head->reduced, "forks")))
        return "in some report, probes that it needs were dropped";
    if (any_file(file, result, file->forked) && any_file(file, result, !file->knows_forks))
        return "in a report that lacks figures with forks, it includes the forked work";
    return NULL;
}

void outside_pair(struct comparison *result)
{
    const char *names = result->gate.metrics, *why = why_unlike(result);

    if (!view_wants_tag(&(struct view){.tag = result->old->glob}, OUTSIDE_TAG) ||
        (names && !view_names(names, alloc.metric) && !view_names(names, "alloc_with_forks_bytes")))
        return;
    for (int gated = names != NULL; gated <= 1; gated++) {
        const struct figure_kind *kind = gated ? &alloc : &cpu;
        const struct stats_list *old = runs_of(result->region, result->old, kind);
        const struct stats_list *new = runs_of(result->region, result->new, kind);

        if (old && new && !why)
            LIST_ADD_NEW(result->region, &result->changes, OUTSIDE_TAG, kind->metric, kind->unit,
                         gated, old, new, .outside = true);
        else if (gated && why &&
                 any_file(file, result, number_known(file->head->process.alloc_bytes)))
            comparison_add(result, &result->warnings,
                           "the work outside every window is not compared: %s", why);
    }
}

/*
 * The least that the work per window may have grown by from one side to the other. Some of it comes
 * with each window, some with time, and some once, so a growth counts only as far as the total has
 * outgrown all three. The time that the added work itself took is no excuse for it.
 */
static double least_growth(const struct side *from, const struct side *to,
                           const struct figure_kind *kind)
{
    struct amount a = amount_of_side(from, kind), b = amount_of_side(to, kind);
    double added_ns = fmax(amount_of_side(to, &cpu).total - amount_of_side(from, &cpu).total, 0);
    double longer = a.duration_ns > 0 ? (b.duration_ns - added_ns) / a.duration_ns : 1;
    double total = fmax(b.total - b.doubt, 0) / (a.total + a.doubt), more = b.windows / a.windows;

    return fmin(total / more, fmax(1, total / (DRIFT * fmax(1, fmax(more, longer)))));
}

struct change outside_estimate(const struct comparison *result, const struct finding *finding,
                               double alpha)
{
    const struct figure_kind *kind = strcmp(finding->metric, cpu.metric) == 0 ? &cpu : &alloc;
    struct change change = change_estimate(finding->old_runs, finding->new_runs, STAT_MEAN, alpha);

    change.low = fmin(change.low, least_growth(result->old, result->new, kind));
    change.high = fmax(change.high, 1 / least_growth(result->new, result->old, kind));
    return change;
}
