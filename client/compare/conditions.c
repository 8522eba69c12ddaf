#include "compare/conditions.h"

#include <string.h>

#include "render/parts.h"
#include "report/forks.h"
#include "report/gaps.h"
#include "support/text.h"

/* Coverages further apart than this differ. */
#define COVERAGE_TOLERANCE 0.02
/* Spans that follow each other can seem to overlap by this share, as clocks drift. */
#define OVERLAP_TOLERANCE 0.001

#define WARN(result, ...) comparison_add(result, &(result)->warnings, __VA_ARGS__)

bool conditions_times_agree(const struct side *old, const struct side *new)
{
    const char *found[2] = {NULL, NULL};

    list_each(file, &old->files)
        found[file->head->corrected.value] = file->name;
    list_each(file, &new->files)
        found[file->head->corrected.value] = file->name;
    if (found[true] && found[false])
        text_say("nothing is comparable: %s was saved with --corrected, and %s was not; give "
                 "--corrected here too",
                 found[true], found[false]);
    return !found[true] || !found[false];
}

static void find_ages(const struct side *side, bool found[2])
{
    list_each(file, &side->files)
        if (list_find(&file->head->units, "blocked_mvar_ns"))
            found[list_find(&file->head->units, "blocked_forks_ns") ||
                  list_find(&file->head->unavailable, "blocked_forks_ns")] = true;
}

bool conditions_causes_differ(const struct side *old, const struct side *new)
{
    bool found[2] = {false, false};

    find_ages(old, found);
    find_ages(new, found);
    return found[false] && found[true];
}

static bool gates(const struct comparison *result, const char *tag, const char *metric)
{
    return list_any(finding, &result->changes,
                    finding->gated && !finding->outside && strcmp(finding->metric, metric) == 0 &&
                        (!tag || strcmp(finding->tag, tag) == 0));
}

/* Of the first tag that has forks, and whose gate does not see them. */
static void warn_of_own_figures(struct comparison *result)
{
    list_each(finding, &result->changes) {
        const char *leader = finding->outside ? NULL : forks_leader(finding->metric);

        if (leader && finding->gated &&
            (side_tag_forked(list_find(&result->old->tags, finding->tag)) ||
             side_tag_forked(list_find(&result->new->tags, finding->tag))) &&
            !gates(result, finding->tag, leader)) {
            WARN(result, "'%s' has forks, whose work is in %s and not in %s, so it is not gated",
                 finding->tag, metrics_title(leader), metrics_title(finding->metric));
            return;
        }
    }
}

static void warn_of_forks(struct comparison *result, const struct side_files *files)
{
    list_each(file, files)
        if (!file->knows_forks && !file->head->reduced.count &&
            list_find(&file->head->units, "cpu_ns") &&
            (!result->gate.metrics || list_find(&file->head->units, "forks"))) {
            const char *reason = report_text(&file->head->unavailable, "forks");

            if (list_find(&file->head->units, "forks"))
                WARN(result, "%s lacks figures with forks for some windows; they cover the rest",
                     file->name);
            else
                WARN(result,
                     "%s lacks figures with forks%s%s, so only those of each window's own thread "
                     "are compared",
                     file->name, reason ? ": " : "", reason ?: "");
            break;
        }
    if (result->unlike_causes)
        WARN(result,
             "an earlier perfd measured some of these reports. It counted timers and I/O as MVar "
             "or STM, so the causes of waits are %s. It also counted each use of carryWindow as a "
             "window, so a tag that uses it needs a new baseline",
             result->gate.metrics ? "not alike" : "not compared");
    if (list_any(each, files, each->head->corrected.value) &&
        gates(result, NULL, "cpu_with_forks_ns"))
        WARN(result, "cpu_with_forks is not corrected for the cost of the probes");
    warn_of_own_figures(result);
}

static void warn_of_host(struct comparison *result, const struct side_files *files, bool cpu)
{
    list_each(file, files) {
        const struct side_file *first = files->items[0];
        const char *expected = cpu ? first->head->cpu_model : first->head->governor;
        const char *found = cpu ? file->head->cpu_model : file->head->governor;

        if (strcmp(found ?: "", expected ?: "") != 0) {
            WARN(result, "the hardware differs: the %s is %s in %s, and %s in %s",
                 cpu ? "CPU" : "governor", expected ?: "unknown", first->name, found ?: "unknown",
                 file->name);
            return;
        }
    }
}

static double coverage(const struct side_file *file)
{
    return number_get(file->head->coverage);
}

static void warn_of_coverage(struct comparison *result, const struct side_files *files)
{
    const struct side_file *least = NULL, *most = NULL;

    list_each(file, files) {
        if (!least || isnan(coverage(least)) || coverage(file) < coverage(least))
            least = file;
        if (!most || isnan(coverage(most)) || coverage(file) > coverage(most))
            most = file;
    }
    if (most && coverage(most) - coverage(least) > COVERAGE_TOLERANCE)
        WARN(result, "the coverage differs: it is %s in %s, and %s in %s",
             units_share(coverage(most)).text, most->name, units_share(coverage(least)).text,
             least->name);
}

static void warn_of_gaps(struct comparison *result, const struct side_file *file)
{
    const struct report *head = file->head;
    int64_t lost = gaps_lost_markers(head);
    int64_t evicted = number_or_zero(head->anomalies.of[COUNT_EVICTED]);

    if (head->biased)
        WARN(result, "%s is biased: --max-overhead paused the probes, which drops long windows",
             file->name);
    if (head->reduced.count)
        WARN(result, "%s lacks detail: probes were dropped, which --max-overhead off prevents",
             file->name);
    if (lost)
        WARN(result, "%s lost %s marker%s", file->name, units_exact(lost).text, text_plural(lost));
    if (evicted)
        WARN(result, "%s lacks %s of its longest windows: too many were open at once", file->name,
             units_exact(evicted).text);
    if (flag_is_false(head->complete))
        WARN(result, "%s is not complete; 'perfctl report' says what it lacks", file->name);
    if (file->mixed_builds)
        WARN(result, "%s mixes several builds; in the history, --build picks one", file->name);
    if (number_or_zero(head->omitted_rows))
        WARN(result, "%s was saved with -n, so it lacks some rows", file->name);
}

/* A process keeps its pid through an exec. */
static bool same_subject(const struct report *one, const struct report *other)
{
    if (!one->history.service || !other->history.service)
        return number_get(one->pid) == number_get(other->pid);
    return strcmp(one->history.service, other->history.service) == 0 &&
           (!one->build_id || !other->build_id || strcmp(one->build_id, other->build_id) == 0);
}

/* The time for which two spans overlap, or 0 if that is negligible or not known. */
static double shared_ns(const struct report_span *one, const struct report_span *other)
{
    double start = number_get(one->start_unix_ns), length = number_get(one->duration_ns);
    double other_start = number_get(other->start_unix_ns);
    double other_length = number_get(other->duration_ns);
    double shared = fmin(start + length, other_start + other_length) - fmax(start, other_start);

    if (!start || !other_start || isnan(start + length + other_start + other_length))
        return 0;
    return shared > OVERLAP_TOLERANCE * fmin(length, other_length) ? shared : 0;
}

/* On one side, shared windows pass for runs with no noise. On both, they dilute a change. */
static void warn_of_overlap(struct comparison *result, const struct side_files *files)
{
    list_each(file, files)
        for (struct side_file **earlier = files->items; earlier < file_at; earlier++) {
            const struct report *one = (*earlier)->head, *other = file->head;
            double shared = shared_ns(&one->span, &other->span);

            if (shared == 0 || !same_subject(one, other))
                continue;
            WARN(result,
                 "%s and %s hold the same windows for %s, so they are not separate runs and can "
                 "hide a change; %s",
                 (*earlier)->name, file->name, units_time(shared).text,
                 one->history.service || other->history.service
                     ? "the history rounds a range out to whole hours"
                     : "measure with --duration, or reset in between");
            return;
        }
}

/* NAN if it is unknown for some file, or already subtracted. */
static double marker_cost_ns(const struct side *side)
{
    double sum_ns = 0;

    list_each(file, &side->files)
        sum_ns += file->head->corrected.value ? NAN : number_get(file->head->marker_cost_ns);
    return sum_ns / (double)side->files.count;
}

/* A window includes the cost of one marker, which matters if it alone could pass the threshold. */
static void warn_of_markers(struct comparison *result)
{
    double old_ns = marker_cost_ns(result->old), new_ns = marker_cost_ns(result->new);

    list_each(finding, &result->changes)
        if (strcmp(finding->metric, "wall_ns") == 0 &&
            fabs(new_ns - old_ns) > fmax(result->gate.threshold, 0.01) * finding->change.old) {
            WARN(result,
                 "a marker cost %s before and %s after, which matters for windows as short as "
                 "'%s'; --corrected subtracts it",
                 units_time(old_ns).text, units_time(new_ns).text, finding->tag);
            return;
        }
}

static void warn_of_probes(struct comparison *result)
{
    const struct side *side = result->new->probed_tag ? result->new : result->old;

    if (result->old->markers_only != result->new->markers_only)
        WARN(result,
             "an earlier perfd measured the %s side, and corrected it only for markers; measure it "
             "again",
             result->old->markers_only ? "old" : "new");
    if (side->probed_tag && (!side->probed.subtracted || side->probed.rough.value))
        WARN(result, "the probes' share of '%s' is %s, %s", side->probed_tag,
             columns_probe_share(&side->probed).text,
             side->probed.rough.value ? "too much for its correction to be trusted"
                                      : "which hides a part of any change");
}

static void warn_of_runs(struct comparison *result, size_t files)
{
    if (files == 2) {
        WARN(result, "with one file per side the noise between runs is unknown, and the intervals "
                     "leave it out; give three or more runs of each");
        return;
    }
    list_each(finding, &result->changes) {
        size_t runs = finding->old_runs->count + finding->new_runs->count;

        if (finding->gated && runs < files) {
            WARN(result, "some figures are not in every file: '%s' is in %zu of %zu", finding->tag,
                 runs, files);
            return;
        }
    }
}

void conditions_warn(struct comparison *result)
{
    struct side_files files = {0};

    list_each(file, &result->old->files)
        list_add(result->region, &files, file);
    list_each(file, &result->new->files)
        list_add(result->region, &files, file);
    warn_of_host(result, &files, true);
    warn_of_host(result, &files, false);
    warn_of_coverage(result, &files);
    list_each(file, &files)
        warn_of_gaps(result, file);
    warn_of_overlap(result, &files);
    warn_of_forks(result, &files);
    warn_of_markers(result);
    warn_of_probes(result);
    warn_of_runs(result, files.count);
}
