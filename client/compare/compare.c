#include "compare/compare.h"

#include <string.h>

#include "compare/conditions.h"
#include "compare/outside.h"
#include "compare/responses.h"
#include "report/forks.h"
#include "report/gaps.h"
#include "report/report.h"
#include "report/view.h"
#include "support/text.h"

#define PROBES_SHARE_MAX 0.9

static struct strings *missing_list(struct comparison *result)
{
    return result->gate.allow_missing ? &result->warnings : &result->failures;
}

/* Whether the tag has the metric in every run in which it has the one that it leads for. */
static bool has_leader(const struct side_tag *tag, const char *leader, const char *own)
{
    const struct stats_group *with = list_find(&tag->metrics, leader);
    const struct stats_group *without = list_find(&tag->metrics, own);

    return with && (!without || with->parts.count >= without->parts.count);
}

static bool is_inexact(const struct side_tag *old, const struct side_tag *new, const char *name)
{
    return list_find(&old->inexact, name) || list_find(&new->inexact, name);
}

/* Whether the figure with forks is compared in place of `own`. With no forks they are the same. */
static bool is_led(const struct side_tag *old, const struct side_tag *new, const char *own)
{
    const char *leader = forks_leader(own);

    /* Dropped probes never make the thread's own figure pass for it. */
    if (leader && is_inexact(old, new, leader))
        return is_inexact(old, new, "forks") || side_tag_forked(old) || side_tag_forked(new);
    return leader && has_leader(old, leader, own) && has_leader(new, leader, own) &&
           (side_tag_forked(old) || side_tag_forked(new) || !list_find(&old->metrics, own) ||
            !list_find(&new->metrics, own));
}

/* The others say more about the machine's load than about the program, or are parts of these. */
static bool is_steady(const struct side_tag *old, const struct side_tag *new, const char *name)
{
    enum metric metric = metric_named(name);

    if (metric != METRIC_NONE && metric_table[metric].leads_for)
        return is_led(old, new, metric_table[metric].leads_for);
    return view_names("wall,cpu,alloc,instructions,instructions:u", name) &&
           !is_led(old, new, name);
}

/* Whether a metric that is not gated is compared all the same. */
static bool is_telling(const struct comparison *result, const struct side_tag *old,
                       const struct side_tag *new, const char *name)
{
    enum metric metric = metric_named(name);

    /* probe_ns is a figure of the tracing, not of the program. */
    if (result->gate.metrics || metric == METRIC_PROBE)
        return false;
    if (forks_is_metric(name) && !is_led(old, new, "cpu_ns"))
        return false;
    return metric == METRIC_NONE || metric_table[metric].part_of != METRIC_BLOCKED ||
           !result->unlike_causes;
}

/* Starts an entry of `changes` or `gone_metrics` for each metric that the old side has. */
static void pair_metrics(struct comparison *result, const struct side_tag *old,
                         const struct side_tag *new)
{
    struct named_texts unfit = {0};

    list_each(unit, &result->old->units) {
        const struct stats_group *before = list_find(&old->metrics, unit->name);
        const struct stats_group *after = list_find(&new->metrics, unit->name);
        bool gated = result->gate.metrics ? view_names(result->gate.metrics, unit->name)
                                          : is_steady(old, new, unit->name);

        if (is_inexact(old, new, unit->name)) {
            if (gated)
                list_add(result->region, &unfit, unit);
            continue;
        }
        if (!before || (!gated && !is_telling(result, old, new, unit->name)))
            continue;
        if (after && strcmp(unit->text, report_text(&result->new->units, unit->name) ?: "") == 0)
            LIST_ADD_NEW(result->region, &result->changes, old->tag, unit->name, unit->text, gated,
                         &before->parts, .new_runs = &after->parts);
        else
            LIST_ADD_NEW(result->region, &result->gone_metrics, old->tag, unit->name,
                         .gated = gated);
    }
    responses_pair(result, old, new);
    if (unfit.count)
        comparison_add(result, missing_list(result),
                       "'%s' cannot be compared in %s: probes were dropped, so that is estimated "
                       "or incomplete; measure both sides with --max-overhead off",
                       old->tag, metrics_titles(result->region, &unfit));
}

static void pair_tags(struct comparison *result)
{
    list_each(old, &result->old->tags) {
        const struct side_tag *new = list_find(&result->new->tags, old->tag);

        if (new)
            pair_metrics(result, old, new);
        else
            LIST_ADD_NEW(result->region, &result->gone_tags, old->tag, .of[COUNT_ALL] = old->count);
    }
    list_each(new, &result->new->tags)
        if (!list_find(&result->old->tags, new->tag))
            LIST_ADD_NEW(result->region, &result->new_tags, new->tag, .of[COUNT_ALL] = new->count);
}

static enum verdict judge(const struct change *change, double threshold)
{
    /* A change of just the threshold is not above it, however the division rounds. */
    double ratio = change_ratio(change), limit = (1 + threshold) * (1 + 1e-12);

    if (change->state != CHANGE_KNOWN)
        return change->state == CHANGE_TOO_FEW ? VERDICT_TOO_FEW : VERDICT_UNKNOWN;
    if (ratio > limit && change->low > 1)
        return VERDICT_WORSE;
    if (ratio < 1 / limit && change->high < 1)
        return VERDICT_BETTER;
    return change->high > limit ? VERDICT_UNCLEAR : VERDICT_OK;
}

static bool is_all_zero(const struct stats_list *runs)
{
    return !list_any(run, runs, stats_get(run, STAT_TOTAL) > 0);
}

/* The most that the probes can be of a tag's time, as a share. */
static double probes_share(const struct side *side, const struct finding *finding, double value_ns)
{
    const struct side_tag *tag = list_find(&side->tags, finding->tag);
    const struct stats_group *probes = list_find(&tag->metrics, "probe_ns");
    double share = 0;

    list_each(file, &side->files)
        share = fmax(share, number_get(file->head->overhead));
    if (probes && !tag->reduced)
        list_each(run, &probes->parts)
            share = fmax(share, stats_get(run, STAT_MEAN) / value_ns);
    return fmin(share, PROBES_SHARE_MAX);
}

/* Dropped probes cost nothing, so a time may differ by what the probes cost on either side. */
static void allow_for_probes(const struct comparison *result, struct finding *finding)
{
    struct change *change = &finding->change;

    if (finding->outside || strcmp(finding->unit, "ns") != 0 ||
        !(list_find(&result->old->tags, finding->tag)->reduced ||
          list_find(&result->new->tags, finding->tag)->reduced))
        return;
    change->low *= 1 - probes_share(result->new, finding, change->new);
    change->high /= 1 - probes_share(result->old, finding, change->old);
}

/* With Bonferroni's correction. What is zero throughout can raise no alarm, and takes no share. */
static void estimate_changes(struct comparison *result)
{
    double tests[2] = {0, 0}, alphas[2]; /* by whether they are gated */

    list_each(finding, &result->changes)
        tests[finding->gated] += !is_all_zero(finding->old_runs) || !is_all_zero(finding->new_runs);
    alphas[true] = COMPARE_GATED_ALPHA + (tests[false] > 0 ? 0 : COMPARE_OTHER_ALPHA);
    alphas[false] = COMPARE_OTHER_ALPHA;
    list_each(finding, &result->changes) {
        double alpha = alphas[finding->gated] / fmax(tests[finding->gated], 1);
        enum stat_id stat = finding->of_responses ? STAT_MEAN : result->gate.stat;

        finding->change = finding->outside
                              ? outside_estimate(result, finding, alpha)
                              : change_estimate(finding->old_runs, finding->new_runs, stat, alpha);
        allow_for_probes(result, finding);
        finding->verdict = judge(&finding->change, result->gate.threshold);
    }
}

/* Returns how many gated comparisons could be made. */
static size_t say_undecided(struct comparison *result)
{
    const char *said = NULL;
    size_t decided = 0;

    list_each(finding, &result->changes) {
        if (!finding->gated || finding->outside || finding->of_responses)
            continue;
        if (finding->verdict == VERDICT_UNKNOWN) {
            comparison_add(result, missing_list(result), "the reports hold no %s for %s of '%s'",
                           result->gate.stat == STAT_MEAN ? "standard deviation" : "histogram",
                           metrics_title(finding->metric), finding->tag);
        } else if (finding->verdict != VERDICT_TOO_FEW) {
            decided++;
        } else if (said != finding->tag) {
            said = finding->tag;
            comparison_add(result, missing_list(result),
                           "'%s' has too few windows: %.0f old and %.0f new, where the %s needs "
                           "%.0f on each side",
                           said, finding->change.old_count, finding->change.new_count,
                           stats_names[result->gate.stat], finding->change.needed_count);
        }
    }
    return decided;
}

static void say_gone(struct comparison *result)
{
    bool missed = list_any(file, &result->new->files, gaps_missed_windows(file->head));
    struct strings said = {0};

    list_each(gone, &result->gone_tags)
        comparison_add(result, missing_list(result), "the tag '%s' has gone%s", gone->tag,
                       missed ? ", or perfd missed its windows" : "");
    list_each(gone, &result->gone_metrics) {
        const char *reason = report_text(&result->new->unavailable, gone->metric) ?: "";
        struct strings *list = gone->gated ? missing_list(result) : &result->warnings;

        if (list_find(&result->new->units, gone->metric))
            comparison_add(result, list, "the metric %s has gone from '%s'",
                           metrics_title(gone->metric), gone->tag);
        else if (!list_find(&said, gone->metric))
            comparison_add(result, list, "the metric %s has gone%s%s", metrics_title(gone->metric),
                           *reason ? ": " : "", reason);
        list_obtain(result->region, &said, gone->metric);
    }
}

/* A gate that was asked for must not pass for want of figures. */
static void say_unmeasured(struct comparison *result)
{
    const struct side *old = result->old;
    const char *list = result->gate.metrics;
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed))
        if (old->tags.count &&
            !list_any(tag, &old->tags,
                      metrics_find(&tag->metrics, typed) || metrics_find(&tag->inexact, typed))) {
            const struct named_text *reason = metrics_find(&old->unavailable, typed);

            comparison_add(result, missing_list(result), "the old side did not measure %s%s%s",
                           text_escape_in(result->region, typed), reason ? ": " : "",
                           reason ? reason->text : "");
        }
}

static const char *why_nothing(const struct comparison *result)
{
    if (result->old->tags.count + result->new->tags.count == 0)
        return result->old->glob ? "no window has a tag that matches --tag"
                                 : "the reports have no windows";
    if (result->gone_tags.count == result->old->tags.count)
        return "the sides have no tag in common";
    return "no gated metric has enough figures on both sides";
}

struct comparison *compare_sides(struct region *region, const struct side *old,
                                 const struct side *new, const struct gate *gate)
{
    struct comparison *result =
        REGION_NEW(region, struct comparison, region, old, new, .gate = *gate);

    result->unlike_causes = conditions_causes_differ(old, new);
    pair_tags(result);
    if (result->changes.count)
        outside_pair(result);
    estimate_changes(result);
    responses_qualify(result, missing_list(result));
    conditions_warn(result);
    say_gone(result);
    say_unmeasured(result);
    if (say_undecided(result) == 0)
        comparison_add(result, &result->failures, "nothing is comparable: %s", why_nothing(result));
    if (list_any(finding, &result->changes, finding->gated && finding->verdict == VERDICT_WORSE))
        result->outcome = OUTCOME_REGRESSION;
    else if (result->failures.count)
        result->outcome = OUTCOME_UNDECIDED;
    return result;
}
