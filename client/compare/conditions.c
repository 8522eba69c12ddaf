/* What, beside the program, may have made the sides differ. */
#include <math.h>
#include <string.h>

#include "compare/compare.h"
#include "render/units.h"
#include "support/field.h"
#include "support/text.h"

/* Coverages further apart than this differ. */
#define COVERAGE_TOLERANCE 0.02
/* Spans that follow each other can seem to overlap by this share, as clocks drift. */
#define OVERLAP_TOLERANCE 0.001

static json_t *all_files(const struct side *old, const struct side *new)
{
    json_t *files = json_copy(old->files);

    json_array_extend(files, new->files);
    return files;
}

bool compare_times_agree(const struct side *old, const struct side *new)
{
    json_t *files = all_files(old, new);
    const json_t *found[2] = {NULL, NULL}, *file;
    size_t i;

    json_array_foreach(files, i, file)
        found[field_true(file, "corrected")] = file;
    if (found[true] && found[false])
        text_say("nothing is comparable: %s was saved with --corrected, and %s was not; give "
                 "--corrected here too",
                 field_text(found[true], "file"), field_text(found[false], "file"));
    json_decref(files);
    return !found[true] || !found[false];
}

static void warn_of_host(json_t *result, const json_t *files, const char *key, const char *what)
{
    const json_t *first = json_array_get(files, 0), *file;
    size_t i;

    json_array_foreach(files, i, file)
        if (strcmp(field_text(file, key), field_text(first, key)) != 0) {
            compare_say(result, "warnings",
                        "the hardware differs: the %s is %s in %s, and %s in %s", what,
                        field_present(first, key) ? field_text(first, key) : "unknown",
                        field_text(first, "file"),
                        field_present(file, key) ? field_text(file, key) : "unknown",
                        field_text(file, "file"));
            return;
        }
}

static void warn_of_coverage(json_t *result, const json_t *files)
{
    const json_t *least = NULL, *most = NULL, *file;
    size_t i;

    json_array_foreach(files, i, file) {
        if (!field_present(file, "coverage"))
            continue;
        if (!least || field_number(file, "coverage") < field_number(least, "coverage"))
            least = file;
        if (!most || field_number(file, "coverage") > field_number(most, "coverage"))
            most = file;
    }
    if (field_number(most, "coverage") - field_number(least, "coverage") > COVERAGE_TOLERANCE)
        compare_say(result, "warnings", "the coverage differs: it is %s in %s, and %s in %s",
                    units_share(field_number(most, "coverage")).text, field_text(most, "file"),
                    units_share(field_number(least, "coverage")).text, field_text(least, "file"));
}

static void warn_of_gaps(json_t *result, const json_t *file)
{
    json_int_t lost = field_integer(json_object_get(file, "anomalies"), "lost");
    const char *name = field_text(file, "file");

    if (field_true(file, "biased"))
        compare_say(result, "warnings",
                    "%s is biased: --max-overhead paused the probes, which drops long windows",
                    name);
    if (lost)
        compare_say(result, "warnings", "%s lost %s marker%s", name, units_exact(lost).text,
                    text_plural(lost));
    if (json_is_false(json_object_get(file, "complete")))
        compare_say(result, "warnings", "%s is not complete; 'perfctl report' says what it lacks",
                    name);
    if (field_true(file, "mixed_builds"))
        compare_say(result, "warnings",
                    "%s mixes several builds; in the history, --build picks one", name);
    if (field_integer(file, "omitted_rows"))
        compare_say(result, "warnings", "%s was saved with -n, so it lacks some rows", name);
}

static double start_ns(const json_t *file)
{
    return field_number(json_object_get(file, "span"), "start_unix_ns");
}

static double duration_ns(const json_t *file)
{
    return field_number(json_object_get(file, "span"), "duration_ns");
}

static bool have_same(const json_t *one, const json_t *other, const char *key)
{
    return field_present(one, key) &&
           json_equal(json_object_get(one, key), json_object_get(other, key));
}

/* The time for which two reports hold the same windows. A process keeps its pid through an exec. */
static double shared_ns(const json_t *one, const json_t *other)
{
    bool builds_differ = field_present(one, "build_id") && field_present(other, "build_id") &&
                         !have_same(one, other, "build_id");
    bool from_history = field_present(one, "service") && field_present(other, "service");

    if (!start_ns(one) || !start_ns(other) || (from_history && builds_differ) ||
        !have_same(one, other, from_history ? "service" : "pid"))
        return 0;
    return fmin(start_ns(one) + duration_ns(one), start_ns(other) + duration_ns(other)) -
           fmax(start_ns(one), start_ns(other));
}

/* On one side, shared windows pass for runs with no noise. On both, they dilute a change. */
static void warn_of_overlap(json_t *result, const json_t *files)
{
    const json_t *file;
    size_t i;

    json_array_foreach(files, i, file)
        for (size_t j = 0; j < i; j++) {
            const json_t *earlier = json_array_get(files, j);
            double shared = shared_ns(earlier, file);

            if (shared <= OVERLAP_TOLERANCE * fmin(duration_ns(earlier), duration_ns(file)))
                continue;
            compare_say(result, "warnings",
                        "%s and %s hold the same windows for %s, so they are not separate runs and "
                        "can hide a change; %s",
                        field_text(earlier, "file"), field_text(file, "file"),
                        units_time(shared).text,
                        field_present(earlier, "service") || field_present(file, "service")
                            ? "the history rounds a range out to whole hours"
                            : "measure with --duration, or reset in between");
            return;
        }
}

/* NAN if it is unknown for some file, or already subtracted. */
static double marker_cost_ns(const struct side *side)
{
    const json_t *file;
    double sum_ns = 0;
    size_t i;

    json_array_foreach(side->files, i, file)
        sum_ns += field_present(file, "marker_cost_ns") && !field_true(file, "corrected")
                      ? field_number(file, "marker_cost_ns")
                      : NAN;
    return sum_ns / (double)json_array_size(side->files);
}

/* A window includes the cost of one marker, which matters if it alone could pass the threshold. */
static void warn_of_markers(json_t *result, const struct side *old, const struct side *new)
{
    double old_ns = marker_cost_ns(old), new_ns = marker_cost_ns(new);
    const json_t *entry;
    size_t i;

    json_array_foreach(json_object_get(result, "changes"), i, entry)
        if (strcmp(field_text(entry, "metric"), "wall_ns") == 0 &&
            field_present(json_object_get(entry, "old"), "value") &&
            fabs(new_ns - old_ns) > fmax(field_number(result, "threshold"), 0.01) *
                                        field_number(json_object_get(entry, "old"), "value")) {
            compare_say(result, "warnings",
                        "a marker cost %s before and %s after, which matters for windows as short "
                        "as '%s'; --corrected subtracts it",
                        units_time(old_ns).text, units_time(new_ns).text, field_text(entry, "tag"));
            return;
        }
}

static void warn_of_runs(json_t *result, size_t old_files, size_t new_files)
{
    const json_t *entry;
    size_t i;

    if (old_files + new_files == 2) {
        compare_say(result, "warnings",
                    "with one file per side the noise between runs is unknown, and the intervals "
                    "leave it out; give three or more runs of each");
        return;
    }
    json_array_foreach(json_object_get(result, "changes"), i, entry) {
        json_int_t runs = field_integer(json_object_get(entry, "old"), "runs") +
                          field_integer(json_object_get(entry, "new"), "runs");

        if (field_true(entry, "gated") && (size_t)runs < old_files + new_files) {
            compare_say(result, "warnings",
                        "some figures are not in every file: '%s' is in %lld of %zu",
                        field_text(entry, "tag"), runs, old_files + new_files);
            return;
        }
    }
}

void compare_conditions(json_t *result, const struct side *old, const struct side *new)
{
    json_t *files = all_files(old, new), *file;
    size_t i;

    warn_of_host(result, files, "cpu_model", "CPU");
    warn_of_host(result, files, "governor", "governor");
    warn_of_coverage(result, files);
    json_array_foreach(files, i, file)
        warn_of_gaps(result, file);
    warn_of_overlap(result, files);
    warn_of_markers(result, old, new);
    warn_of_runs(result, json_array_size(old->files), json_array_size(new->files));
    json_decref(files);
}
