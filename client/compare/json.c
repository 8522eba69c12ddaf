/* The JSON of `diff`, which docs/compare.md describes. */
#include "render/json.h"
#include "compare/print.h"
#include "report/json.h"
#include "report/report.h"

#define SCHEMA 1

/* An array of `value` for each `item`. */
#define ARRAY_OF(item, list, value)                                                                \
    ({                                                                                             \
        json_t *array = json_array();                                                              \
        list_each(item, list)                                                                      \
            json_array_append_new(array, value);                                                   \
        array;                                                                                     \
    })

static json_t *encode_file(const struct side_file *file)
{
    static const char *const kept[] = {
        "pid",    "comm",     "build_id",  "span",      "cpu_model",      "governor",    "coverage",
        "biased", "complete", "corrected", "anomalies", "marker_cost_ns", "omitted_rows"};
    json_t *json = json_pack("{s:s,s:b}", "file", file->name, "mixed_builds", file->mixed_builds);
    json_t *head = report_encode(file->head);

    /* Setting NULL sets nothing. */
    for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++)
        json_object_set(json, kept[i], json_object_get(head, kept[i]));
    json_object_set_new(json, "service", json_string(file->head->history.service));
    json_decref(head);
    return json;
}

static json_t *encode_side(double value, double count, const struct stats_list *runs)
{
    return json_pack("{s:o?,s:I,s:I}", "value", json_real(value), "count", (json_int_t)count,
                     "runs", (json_int_t)runs->count);
}

/* What is not finite becomes null. */
static json_t *encode_change(const struct finding *finding)
{
    const struct change *change = &finding->change;
    bool too_few = finding->verdict == VERDICT_TOO_FEW;

    return json_pack("{s:s,s:s,s:s,s:b,s:o,s:o,s:o?,s:o?,s:o?,s:b,s:s,s:o*,s:o*}", "tag",
                     finding->tag, "metric", finding->metric, "unit", finding->unit, "gated",
                     finding->gated, "old",
                     encode_side(change->old, change->old_count, finding->old_runs), "new",
                     encode_side(change->new, change->new_count, finding->new_runs), "change",
                     json_real(change_ratio(change) - 1), "low", json_real(change->low - 1), "high",
                     json_real(change->high - 1), "between_runs", change->between_runs, "verdict",
                     comparison_verdict_names[finding->verdict], "needed_count",
                     too_few ? json_integer((json_int_t)change->needed_count) : NULL, "outside",
                     finding->outside ? json_true() : NULL);
}

static json_t *encode_tags(const struct counts_list *tags)
{
    return ARRAY_OF(tag, tags,
                    json_pack("{s:s,s:I}", "tag", tag->tag, "count",
                              (json_int_t)number_or_zero(tag->of[COUNT_ALL])));
}

static json_t *encode_gone(const struct comparison *result, const struct finding *gone)
{
    return json_pack("{s:s,s:s,s:b,s:s?}", "tag", gone->tag, "metric", gone->metric, "gated",
                     gone->gated, "reason", report_text(&result->new->unavailable, gone->metric));
}

void comparison_print_json(FILE *out, const struct comparison *result)
{
    static const char *const outcomes[] = {[OUTCOME_PASS] = "pass",
                                           [OUTCOME_UNDECIDED] = "undecided",
                                           [OUTCOME_REGRESSION] = "regression"};
    /* clang-format off */
    json_t *json = json_pack("{s:i,s:s,s:s,s:f,s:f,s:o,s:o,s:o,s:o,s:o,s:o,s:o,s:o}",
        "schema", SCHEMA,
        "result", outcomes[result->outcome],
        "stat", stats_names[result->gate.stat],
        "threshold", result->gate.threshold,
        "confidence", COMPARE_CONFIDENCE,
        "old", ARRAY_OF(file, &result->old->files, encode_file(file)),
        "new", ARRAY_OF(file, &result->new->files, encode_file(file)),
        "changes", ARRAY_OF(finding, &result->changes, encode_change(finding)),
        "new_tags", encode_tags(&result->new_tags),
        "gone_tags", encode_tags(&result->gone_tags),
        "gone_metrics", ARRAY_OF(gone, &result->gone_metrics, encode_gone(result, gone)),
        "warnings", ARRAY_OF(line, &result->warnings, json_string(line->text)),
        "failures", ARRAY_OF(line, &result->failures, json_string(line->text)));
    /* clang-format on */

    render_json(out, json);
    json_decref(json);
}
