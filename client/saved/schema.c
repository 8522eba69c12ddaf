#include "saved/schema.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/version.h>

#include "support/field.h"
#include "support/memory.h"

/* Up to here a double counts exactly, and no sum of counts overflows. */
#define MAX_COUNT 0x1p53

enum kind {
    TEXT,
    FLAG,
    COUNT,
    INTEGER,
    AMOUNT,
    SHARE,
    OBJECT,
    LIST,
    MAP
};

static const char *const kind_names[] = {
    [TEXT] = "text without a NUL",
    [FLAG] = "true or false",
    [COUNT] = "a count",
    [INTEGER] = "a whole number, 0 or more",
    [AMOUNT] = "a number, 0 or more",
    [SHARE] = "a number from 0 to 1",
    [OBJECT] = "an object",
    [LIST] = "a list",
    [MAP] = "an object",
};

/* A field that is not `required` may be absent or null. */
struct rule {
    const char *name;
    enum kind kind;
    const struct rule *inner; /* an object's fields, up to a NULL name; or each element's rule */
    bool required;
};

/* clang-format off */
#define FIELD(name, kind) {name, kind, NULL, false}
#define NEEDED(name, kind) {name, kind, NULL, true}
#define NESTED(name, kind, inner) {name, kind, inner, false}
/* clang-format on */
#define EACH(kind, inner) (&(const struct rule){NULL, kind, inner, true})

static const struct rule thread_fields[] = {
    FIELD("kind", TEXT),
    FIELD("id", INTEGER),
    FIELD("label", TEXT),
    {0},
};

static const struct rule stats_fields[] = {
    FIELD("count", COUNT),
    NEEDED("total", AMOUNT),
    FIELD("mean", AMOUNT),
    FIELD("min", AMOUNT),
    FIELD("max", AMOUNT),
    FIELD("stddev", AMOUNT),
    FIELD("p50", AMOUNT),
    FIELD("p90", AMOUNT),
    FIELD("p99", AMOUNT),
    FIELD("p999", AMOUNT),
    FIELD("counted_share", SHARE),
    FIELD("estimated", FLAG),
    NESTED("histogram", LIST, EACH(LIST, EACH(AMOUNT, NULL))),
    FIELD("uneven", FLAG),
    FIELD("outliers", COUNT),
    FIELD("mean_without_outliers", AMOUNT),
    {0},
};

static const struct rule other_fields[] = {
    NESTED("thread", OBJECT, thread_fields),
    FIELD("pid", COUNT),
    FIELD("cpu_ns", AMOUNT),
    FIELD("alloc_bytes", AMOUNT),
    {0},
};

static const struct rule self_fields[] = {
    FIELD("wall_ns", AMOUNT),
    FIELD("cpu_ns", AMOUNT),
    {0},
};

static const struct rule row_fields[] = {
    NEEDED("tag", TEXT),
    NEEDED("count", COUNT),
    FIELD("pid", COUNT),
    NESTED("thread", OBJECT, thread_fields),
    {"metrics", MAP, EACH(OBJECT, stats_fields), true},
    NESTED("corrected", MAP, EACH(OBJECT, stats_fields)),
    NESTED("self", OBJECT, self_fields),
    NESTED("ratios", MAP, EACH(AMOUNT, NULL)),
    NESTED("others", LIST, EACH(OBJECT, other_fields)),
    FIELD("others_complete", FLAG),
    {0},
};

static const struct rule usage_fields[] = {
    FIELD("pid", COUNT),          FIELD("kind", TEXT),
    FIELD("id", INTEGER),         FIELD("label", TEXT),
    FIELD("slices", COUNT),       FIELD("cpu_ns", AMOUNT),
    FIELD("alloc_bytes", AMOUNT), {0},
};

static const struct rule point_fields[] = {
    NEEDED("tag", TEXT),
    NEEDED("count", COUNT),
    {0},
};

static const struct rule tag_fields[] = {
    NEEDED("tag", TEXT),
    FIELD("unmatched_end", COUNT),
    FIELD("unclosed", COUNT),
    FIELD("cut", COUNT),
    FIELD("crossed", COUNT),
    FIELD("open", COUNT),
    {0},
};

static const struct rule anomaly_fields[] = {
    FIELD("lost", COUNT),
    FIELD("unmatched_end", COUNT),
    FIELD("unclosed", COUNT),
    FIELD("cut", COUNT),
    {0},
};

static const struct rule whole_fields[] = {
    FIELD("cpu_ns", AMOUNT),
    FIELD("cpu_in_windows_ns", AMOUNT),
    FIELD("alloc_bytes", AMOUNT),
    FIELD("alloc_in_windows_bytes", AMOUNT),
    {0},
};

static const struct rule span_fields[] = {
    FIELD("start_unix_ns", INTEGER),
    FIELD("duration_ns", INTEGER),
    {0},
};

static const struct rule gc_fields[] = {
    FIELD("count", COUNT),
    FIELD("wall_ns", AMOUNT),
    {0},
};

static const struct rule process_fields[] = {
    NEEDED("pid", COUNT),
    FIELD("comm", TEXT),
    FIELD("runtime", TEXT),
    {0},
};

static const struct rule report_fields[] = {
    FIELD("pid", COUNT),
    FIELD("comm", TEXT),
    FIELD("exe", TEXT),
    FIELD("build_id", TEXT),
    FIELD("runtime", TEXT),
    FIELD("runtime_version", TEXT),
    FIELD("unit", TEXT),
    FIELD("cpu_model", TEXT),
    FIELD("governor", TEXT),
    FIELD("ended", FLAG),
    FIELD("biased", FLAG),
    FIELD("complete", FLAG),
    FIELD("corrected", FLAG),
    FIELD("coverage", SHARE),
    FIELD("overhead", AMOUNT),
    FIELD("markers", COUNT),
    FIELD("marker_cost_ns", AMOUNT),
    FIELD("omitted_rows", COUNT),
    NESTED("span", OBJECT, span_fields),
    NESTED("units", MAP, EACH(TEXT, NULL)),
    NESTED("unavailable", MAP, EACH(TEXT, NULL)),
    NESTED("notes", LIST, EACH(TEXT, NULL)),
    NESTED("windows", LIST, EACH(OBJECT, row_fields)),
    NESTED("points", LIST, EACH(OBJECT, point_fields)),
    NESTED("tags", LIST, EACH(OBJECT, tag_fields)),
    NESTED("anomalies", OBJECT, anomaly_fields),
    NESTED("process", OBJECT, whole_fields),
    NESTED("processes", LIST, EACH(OBJECT, process_fields)),
    NESTED("threads", LIST, EACH(OBJECT, usage_fields)),
    NESTED("total", OBJECT, usage_fields),
    NESTED("gc", OBJECT, gc_fields),
    {0},
};

/* A problem starts with the path of its field, which grows as the checks return. */
static char *under_name(const char *name, char *problem)
{
    char *longer = problem ? memory_format(".%s%s", name, problem) : NULL;

    free(problem);
    return longer;
}

static char *under_index(size_t index, char *problem)
{
    char *longer = problem ? memory_format("[%zu]%s", index, problem) : NULL;

    free(problem);
    return longer;
}

static bool has_kind(const json_t *value, enum kind kind)
{
    double number = json_number_value(value);
    bool amount = json_is_number(value) && number >= 0 && number <= 0x1p64;

    switch (kind) {
    case TEXT:
        return json_is_string(value) &&
               strlen(json_string_value(value)) == json_string_length(value);
    case FLAG:
        return json_is_boolean(value);
    case COUNT:
        return amount && number == floor(number) && number <= MAX_COUNT;
    case INTEGER:
        return amount && number == floor(number) && number < 0x1p63;
    case AMOUNT:
        return amount;
    case SHARE:
        return amount && number <= 1;
    case LIST:
        return json_is_array(value);
    default:
        return json_is_object(value);
    }
}

static char *check_value(json_t *value, const struct rule *rule);

static char *check_fields(json_t *object, const struct rule *rule)
{
    char *problem = NULL;

    for (; !problem && rule->name; rule++) {
        json_t *value = json_object_get(object, rule->name);

        if (!value && rule->required)
            problem = memory_format(".%s is missing", rule->name);
        else if (rule->required || (value && !json_is_null(value)))
            problem = under_name(rule->name, check_value(value, rule));
        if (!problem && json_is_real(value) && (rule->kind == COUNT || rule->kind == INTEGER))
            json_object_set_new(object, rule->name,
                                json_integer((json_int_t)json_real_value(value)));
    }
    return problem;
}

static char *check_value(json_t *value, const struct rule *rule)
{
    const char *name;
    json_t *element;
    char *problem;
    size_t i;

    if (!has_kind(value, rule->kind))
        return memory_format(" is not %s", kind_names[rule->kind]);
    if (rule->kind == OBJECT)
        return check_fields(value, rule->inner);
    if (json_object_size(value) > SAVED_MAX_METRICS)
        return memory_format(" has more than %d metrics", SAVED_MAX_METRICS);
    json_array_foreach(value, i, element)
        if ((problem = check_value(element, rule->inner)))
            return under_index(i, problem);
    json_object_foreach(value, name, element)
        if ((problem = check_value(element, rule->inner)))
            return under_name(name, problem);
    return NULL;
}

static char *check_histogram(json_t *histogram, double count)
{
    double last = -1, sum = 0;
    json_t *pair;
    size_t i;

    json_array_foreach(histogram, i, pair) {
        double value = json_number_value(json_array_get(pair, 0));
        const json_t *times = json_array_get(pair, 1);

        if (!has_kind(times, COUNT))
            return memory_format(".histogram[%zu] is not a value and a count", i);
        if (value <= last)
            return memory_format(".histogram[%zu] is not above the value before it", i);
        last = value;
        sum += json_number_value(times);
        if (json_is_real(times))
            json_array_set_new(pair, 1, json_integer((json_int_t)json_real_value(times)));
    }
    if (sum != count)
        return memory_format(".histogram holds %.0f windows, but the count is %.0f", sum, count);
    return NULL;
}

static char *check_stats(json_t *stats, const json_t *row)
{
    static const char *const needed[] = {"mean", "min", "max", "stddev"};
    double count, mean = field_number(stats, "mean");

    for (size_t i = 0; i < (field_true(stats, "estimated") ? 1 : 4); i++)
        if (!field_present(stats, needed[i]))
            return memory_format(".%s is missing", needed[i]);
    if (!field_present(stats, "count"))
        field_copy(stats, row, "count");
    count = field_number(stats, "count");
    if (count < 1 || count > field_number(row, "count"))
        return memory_format(".count is not from 1 to the row's count");
    /* Loose enough for a program that rounded the figures as it passed them on. */
    if (fabs(field_number(stats, "total") / count - mean) > 0.001 * mean + 1)
        return memory_format(".mean is not the total over the count");
    if (field_number(stats, "min") > field_number(stats, "max"))
        return memory_format(".min is above the max");
    if (!field_present(stats, "histogram"))
        return NULL;
    return check_histogram(json_object_get(stats, "histogram"), count);
}

static bool ends_with(const char *text, const char *ending)
{
    return strlen(text) >= strlen(ending) &&
           strcmp(text + strlen(text) - strlen(ending), ending) == 0;
}

static char *check_metrics(json_t *row, const char *key, json_t *units)
{
    const char *name;
    json_t *stats;

    json_object_foreach(json_object_get(row, key), name, stats) {
        char *problem = check_stats(stats, row);

        if (problem)
            return under_name(key, under_name(name, problem));
        if (!json_object_get(units, name))
            json_object_set_new(units, name,
                                json_string(ends_with(name, "_ns")      ? "ns"
                                            : ends_with(name, "_bytes") ? "bytes"
                                                                        : "count"));
    }
    return NULL;
}

static char *check_rows(json_t *report)
{
    json_t *units = field_object(report, "units"), *row;
    double windows = 0;
    size_t i;

    json_array_foreach(json_object_get(report, "windows"), i, row) {
        char *problem = check_metrics(row, "metrics", units);

        if (!problem)
            problem = check_metrics(row, "corrected", units);
        if (!problem && (windows += field_number(row, "count")) > MAX_COUNT)
            problem = memory_format(".count makes more windows than can be counted");
        if (!problem && json_object_size(units) > SAVED_MAX_METRICS)
            problem = memory_format(" makes more than %d metrics", SAVED_MAX_METRICS);
        if (problem)
            return under_name("windows", under_index(i, problem));
    }
    return NULL;
}

char *saved_check(json_t *report)
{
    const json_t *schema = json_object_get(report, "schema");
    char *problem, *sentence;

    if (!has_kind(schema, COUNT) || json_number_value(schema) < 1)
        return memory_format("it is not a perfctl report: it has no schema number");
    if (json_number_value(schema) > PERFD_REPORT_SCHEMA)
        return memory_format("it has schema %.0f, and this perfctl reads up to %d; use a newer "
                             "perfctl",
                             json_number_value(schema), PERFD_REPORT_SCHEMA);
    if (!field_present(report, "windows") && !field_present(report, "threads"))
        return memory_format("it is not a report of windows, threads or run: it has neither "
                             "windows nor threads");
    problem = check_fields(report, report_fields);
    if (!problem && field_present(report, "windows"))
        problem = check_rows(report);
    if (!problem)
        return NULL;
    sentence = memory_format("the report is damaged: %s", problem + 1);
    free(problem);
    return sentence;
}
