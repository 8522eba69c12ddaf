/* What, beside the program, may have made the sides differ. */
#include <math.h>
#include <string.h>

#include "compare/compare.h"
#include "render/units.h"
#include "support/field.h"
#include "support/text.h"

/* Coverages further apart than this differ. */
#define COVERAGE_TOLERANCE 0.02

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
    if (field_integer(file, "omitted_rows"))
        compare_say(result, "warnings", "%s was saved with -n, so it lacks some rows", name);
}

/* A copy of a run would pass for a run with no noise. */
static void warn_of_copies(json_t *result, const json_t *files)
{
    const json_t *file;
    size_t i;

    json_array_foreach(files, i, file)
        for (size_t j = 0; j < i; j++) {
            const json_t *earlier = json_array_get(files, j);

            if (field_integer(file, "pid") != field_integer(earlier, "pid") ||
                !field_integer(json_object_get(file, "span"), "start_unix_ns") ||
                field_integer(json_object_get(file, "span"), "start_unix_ns") !=
                    field_integer(json_object_get(earlier, "span"), "start_unix_ns"))
                continue;
            compare_say(result, "warnings",
                        "%s and %s start at the same moment in the same process, so they are not "
                        "separate runs",
                        field_text(earlier, "file"), field_text(file, "file"));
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
    warn_of_copies(result, old->files);
    warn_of_copies(result, new->files);
    warn_of_markers(result, old, new);
    warn_of_runs(result, json_array_size(old->files), json_array_size(new->files));
    json_decref(files);
}
