#include "compare/responses.h"

#include "render/units.h"

/* Answers have changed if the share of some class has moved by this much, and beyond noise. */
#define MOVED_SHARE 0.05
#define MOVED_ALPHA 0.001
/* CPU time is of only the requests that had their thread to themselves. */
#define NOTABLE_SHARED 0.1

/* Each request counts as 1 if its answer is of that class, and else as 0. */
static struct stats_list *shares_of(struct region *region, const struct side_tag *tag, int digit)
{
    struct stats_list *runs = region_allocate(region, sizeof(*runs));

    list_each(run, &tag->answers) {
        double share = run->of_class[digit] / run->requests;

        LIST_ADD_NEW(region, runs, responses_class_name(digit),
                     .of = {[STAT_COUNT] = number_real(run->requests),
                            [STAT_TOTAL] = number_real(run->of_class[digit]),
                            [STAT_MEAN] = number_real(share),
                            [STAT_STDDEV] = number_real(sqrt(share * (1 - share)))});
    }
    return runs;
}

/* The same as one run, since even one run of failures among several lowers the mean time. */
static struct stats_list *pooled(struct region *region, const struct side_tag *tag, int digit)
{
    struct stats_list *one = region_allocate(region, sizeof(*one));

    list_add(region, one, stats_merge(region, shares_of(region, tag, digit)));
    return one;
}

static double shared_share(const struct side_tag *tag)
{
    return (double)number_or_zero(tag->shared) / number_get(tag->count);
}

void responses_pair(struct comparison *result, const struct side_tag *old,
                    const struct side_tag *new)
{
    if (!old->answers.count || !new->answers.count)
        return;
    for (int digit = RESPONSES_SERVER_ERROR; digit >= RESPONSES_CLIENT_ERROR; digit--)
        if (list_any(run, &old->answers, run->of_class[digit] > 0) ||
            list_any(run, &new->answers, run->of_class[digit] > 0))
            LIST_ADD_NEW(result->region, &result->changes, old->tag, responses_class_name(digit),
                         "share", digit == RESPONSES_SERVER_ERROR,
                         shares_of(result->region, old, digit),
                         shares_of(result->region, new, digit), .of_responses = true);
    if (fmax(shared_share(old), shared_share(new)) > NOTABLE_SHARED &&
        list_find(&old->metrics, "cpu_ns") && list_find(&new->metrics, "cpu_ns"))
        comparison_add(result, &result->warnings,
                       "of the requests of '%s', %s old and %s new ones shared their thread; only "
                       "the wall time covers those",
                       old->tag, units_share(shared_share(old)).text,
                       units_share(shared_share(new)).text);
}

/* "2xx from 100% to 0%, 5xx from 0% to 100%", or "". */
static const char *what_moved(struct region *region, const struct side_tag *old,
                              const struct side_tag *new)
{
    const char *list = "";

    for (int digit = 0; digit < RESPONSES_CLASSES; digit++) {
        struct change change = change_estimate(pooled(region, old, digit),
                                               pooled(region, new, digit), STAT_MEAN, MOVED_ALPHA);

        if (fabs(change.new - change.old) > MOVED_SHARE && (change.low > 1 || change.high < 1))
            list = region_format(region, "%s%s%s from %s to %s", list, *list ? ", " : "",
                                 digit ? responses_class_name(digit) : "no response",
                                 units_share(change.old).text, units_share(change.new).text);
    }
    return list;
}

void responses_qualify(struct comparison *result, struct strings *sentences)
{
    struct strings unlike = {0};

    list_each(old, &result->old->tags) {
        const struct side_tag *new = list_find(&result->new->tags, old->tag);
        const char *moved = new && old->answers.count &&new->answers.count
                                ? what_moved(result->region, old, new)
                                : "";

        if (!*moved)
            continue;
        list_obtain(result->region, &unlike, old->tag);
        comparison_add(result, sentences,
                       "'%s' answers differently, so its figures are of other work: %s", old->tag,
                       moved);
    }
    list_each(finding, &result->changes)
        if (finding->of_responses && finding->gated && finding->verdict == VERDICT_WORSE)
            list_obtain(result->region, &unlike, finding->tag);
    list_each(finding, &result->changes)
        if (finding->verdict == VERDICT_BETTER && !finding->of_responses && !finding->outside &&
            list_find(&unlike, finding->tag))
            finding->verdict = VERDICT_UNLIKE;
}
