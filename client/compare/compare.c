#include "compare/compare.h"

#include <math.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "report/view.h"
#include "support/field.h"
#include "support/text.h"

#define SCHEMA 1

struct comparison {
    const struct side *old, *new;
    const struct gate *gate;
    json_t *result;
    double alphas[2]; /* of one interval, by whether it is gated */
};

void compare_say(json_t *result, const char *key, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    json_array_append_new(field_array(result, key), json_vsprintf(format, arguments));
    va_end(arguments);
}

static const char *missing_list(const struct gate *gate)
{
    return gate->allow_missing ? "warnings" : "failures";
}

static bool is_listed(const char *list, const char *metric)
{
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed))
        if (metrics_match(typed, metric))
            return true;
    return false;
}

/* The others say more about the machine's load than about the program, or are parts of these. */
static bool is_gated(const struct gate *gate, const char *metric)
{
    return is_listed(gate->metrics ? gate->metrics : "wall,cpu,alloc,instructions,instructions:u",
                     metric);
}

static bool is_all_zero(const json_t *runs)
{
    const json_t *run;
    size_t i;

    json_array_foreach(runs, i, run)
        if (field_number(run, "total") > 0)
            return false;
    return true;
}

static json_t *runs_of(const struct side *side, const char *tag, const char *metric)
{
    return json_object_get(json_object_get(side->tags, tag), metric);
}

static void add_gone_metric(const struct comparison *comparison, const char *tag,
                            const char *metric)
{
    const char *reason = field_text(comparison->new->unavailable, metric);

    json_array_append_new(json_object_get(comparison->result, "gone_metrics"),
                          json_pack("{s:s,s:s,s:b,s:s?}", "tag", tag, "metric", metric, "gated",
                                    is_gated(comparison->gate, metric), "reason",
                                    *reason ? reason : NULL));
}

/* Starts an entry of `changes` for each metric that both sides have. */
static void pair_metrics(const struct comparison *comparison, const char *tag)
{
    const struct gate *gate = comparison->gate;
    const char *metric;
    json_t *unit;

    json_object_foreach(comparison->old->units, metric, unit) {
        if (!runs_of(comparison->old, tag, metric) || (gate->metrics && !is_gated(gate, metric)))
            continue;
        if (!runs_of(comparison->new, tag, metric) ||
            !json_equal(unit, json_object_get(comparison->new->units, metric)))
            add_gone_metric(comparison, tag, metric);
        else
            json_array_append_new(json_object_get(comparison->result, "changes"),
                                  json_pack("{s:s,s:s,s:O,s:b}", "tag", tag, "metric", metric,
                                            "unit", unit, "gated", is_gated(gate, metric)));
    }
}

static void list_lone_tags(json_t *list, const struct side *side, const struct side *other)
{
    const char *tag;
    json_t *count;

    json_object_foreach(side->counts, tag, count)
        if (!json_object_get(other->tags, tag))
            json_array_append_new(list, json_pack("{s:s,s:I}", "tag", tag, "count",
                                                  (json_int_t)json_number_value(count)));
}

/* Bonferroni's correction. What is zero throughout can raise no alarm, and takes no share. */
static void share_out_alpha(struct comparison *comparison)
{
    const json_t *entry;
    double tests[2] = {0, 0}, gated_alpha;
    size_t i;

    json_array_foreach(json_object_get(comparison->result, "changes"), i, entry) {
        const char *tag = field_text(entry, "tag"), *metric = field_text(entry, "metric");

        tests[field_true(entry, "gated")] += !is_all_zero(runs_of(comparison->old, tag, metric)) ||
                                             !is_all_zero(runs_of(comparison->new, tag, metric));
    }
    gated_alpha = COMPARE_GATED_ALPHA + (tests[false] > 0 ? 0 : COMPARE_OTHER_ALPHA);
    comparison->alphas[true] = gated_alpha / fmax(tests[true], 1);
    comparison->alphas[false] = COMPARE_OTHER_ALPHA / fmax(tests[false], 1);
}

static const char *judge(const struct change *change, double threshold)
{
    /* A change of just the threshold is not above it, however the division rounds. */
    double ratio = change_ratio(change), limit = (1 + threshold) * (1 + 1e-12);

    if (change->state != CHANGE_KNOWN)
        return change->state == CHANGE_TOO_FEW ? "too_few" : "unknown";
    if (ratio > limit && change->low > 1)
        return "worse";
    if (ratio < 1 / limit && change->high < 1)
        return "better";
    return change->high > limit ? "unclear" : "ok";
}

static json_t *finite_or_null(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

static json_t *describe_side(double value, double count, const json_t *runs)
{
    return json_pack("{s:o,s:I,s:I}", "value", finite_or_null(value), "count", (json_int_t)count,
                     "runs", (json_int_t)json_array_size(runs));
}

static void fill_entry(const struct comparison *comparison, json_t *entry)
{
    const char *tag = field_text(entry, "tag"), *metric = field_text(entry, "metric");
    const json_t *old = runs_of(comparison->old, tag, metric);
    const json_t *new = runs_of(comparison->new, tag, metric);
    struct change change = change_estimate(old, new, comparison->gate->stat,
                                           comparison->alphas[field_true(entry, "gated")]);
    bool known = change.state == CHANGE_KNOWN;

    json_object_set_new(entry, "old", describe_side(change.old, change.old_count, old));
    json_object_set_new(entry, "new", describe_side(change.new, change.new_count, new));
    json_object_set_new(entry, "change", finite_or_null(change_ratio(&change) - 1));
    json_object_set_new(entry, "low", finite_or_null(known ? change.low - 1 : NAN));
    json_object_set_new(entry, "high", finite_or_null(known ? change.high - 1 : NAN));
    json_object_set_new(entry, "between_runs", json_boolean(change.between_runs));
    json_object_set_new(entry, "verdict", json_string(judge(&change, comparison->gate->threshold)));
    if (change.state == CHANGE_TOO_FEW)
        json_object_set_new(entry, "needed_count", json_integer((json_int_t)change.needed_count));
}

/* Returns how many gated comparisons could be made. */
static size_t say_undecided(const struct comparison *comparison)
{
    const char *list = missing_list(comparison->gate), *said = NULL;
    const char *stat = change_stat_names[comparison->gate->stat];
    const json_t *entry;
    size_t i, decided = 0;

    json_array_foreach(json_object_get(comparison->result, "changes"), i, entry) {
        const char *tag = field_text(entry, "tag"), *verdict = field_text(entry, "verdict");

        if (!field_true(entry, "gated"))
            continue;
        if (strcmp(verdict, "unknown") == 0) {
            compare_say(comparison->result, list, "the reports hold no %s for %s of '%s'",
                        comparison->gate->stat == CHANGE_MEAN ? "standard deviation" : "histogram",
                        metrics_title(field_text(entry, "metric")), tag);
        } else if (strcmp(verdict, "too_few") != 0) {
            decided++;
        } else if (!said || strcmp(said, tag) != 0) {
            said = tag;
            compare_say(comparison->result, list,
                        "'%s' has too few windows: %lld old and %lld new, where the %s needs %lld "
                        "on each side",
                        tag, field_integer(json_object_get(entry, "old"), "count"),
                        field_integer(json_object_get(entry, "new"), "count"), stat,
                        field_integer(entry, "needed_count"));
        }
    }
    return decided;
}

static void say_gone(const struct comparison *comparison)
{
    json_t *result = comparison->result, *said = json_object();
    const char *list = missing_list(comparison->gate);
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(result, "gone_tags"), i, entry)
        compare_say(result, list, "the tag '%s' has gone", field_text(entry, "tag"));
    json_array_foreach(json_object_get(result, "gone_metrics"), i, entry) {
        const char *metric = field_text(entry, "metric"), *reason = field_text(entry, "reason");
        const char *key = field_true(entry, "gated") ? list : "warnings";

        if (json_object_get(comparison->new->units, metric))
            compare_say(result, key, "the metric %s has gone from '%s'", metrics_title(metric),
                        field_text(entry, "tag"));
        else if (!json_object_get(said, metric))
            compare_say(result, key, "the metric %s has gone%s%s", metrics_title(metric),
                        *reason ? ": " : "", reason);
        json_object_set_new(said, metric, json_true());
    }
    json_decref(said);
}

/* A gate that was asked for must not pass for want of figures. */
static void say_unmeasured(const struct comparison *comparison)
{
    const char *list = comparison->gate->metrics;
    char typed[METRICS_NAME_BYTES];

    while (view_next_name(&list, typed)) {
        json_t *reasons = comparison->old->unavailable;
        const char *name = metrics_find(reasons, typed), *tag;
        bool measured = false;
        json_t *metrics;

        json_object_foreach(comparison->old->tags, tag, metrics)
            measured |= metrics_find(metrics, typed) != NULL;
        if (!measured && json_object_size(comparison->old->tags) > 0) {
            char *escaped = text_escape(typed);

            compare_say(comparison->result, missing_list(comparison->gate),
                        "the old side did not measure %s%s%s", escaped, name ? ": " : "",
                        name ? field_text(reasons, name) : "");
            free(escaped);
        }
    }
}

static const char *why_nothing(const struct comparison *comparison)
{
    if (json_object_size(comparison->old->tags) + json_object_size(comparison->new->tags) == 0)
        return comparison->old->glob ? "no window has a tag that matches --tag"
                                     : "the reports have no windows";
    if (json_array_size(json_object_get(comparison->result, "gone_tags")) ==
        json_object_size(comparison->old->tags))
        return "the sides have no tag in common";
    return "no gated metric has enough figures on both sides";
}

static bool has_regression(const json_t *result)
{
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(result, "changes"), i, entry)
        if (field_true(entry, "gated") && strcmp(field_text(entry, "verdict"), "worse") == 0)
            return true;
    return false;
}

json_t *compare_sides(const struct side *old, const struct side *new, const struct gate *gate)
{
    json_t *result =
        json_pack("{s:i,s:n,s:s,s:f,s:f,s:O,s:O,s:[],s:[],s:[],s:[],s:[],s:[]}", "schema", SCHEMA,
                  "result", "stat", change_stat_names[gate->stat], "threshold", gate->threshold,
                  "confidence", COMPARE_CONFIDENCE, "old", old->files, "new", new->files, "changes",
                  "new_tags", "gone_tags", "gone_metrics", "warnings", "failures");
    struct comparison comparison = {.old = old, .new = new, .gate = gate, .result = result};
    const char *tag;
    json_t *value;
    size_t i;

    json_object_foreach(old->tags, tag, value)
        if (json_object_get(new->tags, tag))
            pair_metrics(&comparison, tag);
    list_lone_tags(json_object_get(result, "gone_tags"), old, new);
    list_lone_tags(json_object_get(result, "new_tags"), new, old);
    share_out_alpha(&comparison);
    json_array_foreach(json_object_get(result, "changes"), i, value)
        fill_entry(&comparison, value);
    compare_conditions(result, old, new);
    say_gone(&comparison);
    say_unmeasured(&comparison);
    if (say_undecided(&comparison) == 0)
        compare_say(result, "failures", "nothing is comparable: %s", why_nothing(&comparison));
    json_object_set_new(result, "result",
                        json_string(has_regression(result) ? "regression"
                                    : json_array_size(json_object_get(result, "failures")) > 0
                                        ? "undecided"
                                        : "pass"));
    return result;
}
