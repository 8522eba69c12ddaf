#include "causal/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "render/table.h"
#include "render/units.h"
#include "report/report.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

#define JSON_SCHEMA 1
/* The viewer reads whole numbers, and shows only ratios. */
#define COZ_DIFFERENCE_SCALE 1000000

static double rounded(double share)
{
    return round(share * 1e4) / 1e4 + 0.0;
}

static json_t *describe_curve(const struct gain *gains)
{
    json_t *curve = json_array();

    for (int level = 0; level < LEVELS; level++) {
        const struct gain *gain = &gains[level];

        if (gain->trials)
            json_array_append_new(
                curve,
                json_pack("{s:f,s:f,s:f,s:f,s:i}", "speedup", level_speedup(level), "gain",
                          rounded(gain->mean), "low", rounded(gain->mean - gain->margin), "high",
                          rounded(gain->mean + gain->margin), "experiments", gain->trials));
    }
    return curve;
}

static double by_score(const json_t *candidate, const void *context)
{
    (void)context;
    return field_number(candidate, "mean_gain");
}

static int by_name(const json_t *left, const json_t *right)
{
    return strcmp(field_text(left, "name"), field_text(right, "name"));
}

static void add_candidates(json_t *ranking, const struct candidates *candidates,
                           const struct estimate *estimate)
{
    json_t *ranked = field_array(ranking, "candidates");
    json_t *unavailable = field_object(ranking, "unavailable");

    for (int i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->list[i];
        const char *refusal = candidate->refusal;

        if (refusal || !estimate_has_curve(estimate, i)) {
            json_object_set_new(unavailable, candidate->name,
                                json_string(refusal ? refusal : "too little data"));
            continue;
        }
        json_array_append_new(
            ranked, json_pack("{s:s,s:f,s:f,s:f,s:o}", "name", candidate->name, "cpu_share",
                              rounded((double)candidate->ticks / (double)candidates->ticks),
                              "mean_gain", rounded(estimate_score(estimate, i)), "mean_gain_margin",
                              rounded(estimate_score_margin(estimate, i)), "curve",
                              describe_curve(estimate->gains[i])));
    }
    json_object_update(unavailable, candidates->left_out);
    field_sort(ranked, (struct field_order){by_score, by_name, NULL});
}

static void judge(json_t *ranking, const struct study *study)
{
    const json_t *ranked = json_object_get(ranking, "candidates");
    const json_t *first = json_array_get(ranked, 0), *second = json_array_get(ranked, 1);
    double gain = field_number(first, "mean_gain");
    double margin = field_number(first, "mean_gain_margin");

    if (!first && candidates_eligible(&study->candidates))
        report_note(ranking, "too little data for a ranking: give a longer --duration, or a tag "
                             "that comes more often");
    else if (first && gain <= margin)
        report_note(ranking, "no candidate shows a gain beyond the noise");
    else if (second && gain - field_number(second, "mean_gain") <=
                           hypot(margin, field_number(second, "mean_gain_margin")))
        report_note(ranking, "too little data to tell the first two apart");
}

json_t *ranking_make(const struct study *study)
{
    struct estimate estimate;
    json_t *ranking, *notes = json_object_get(study->remarks, "notes");

    estimate_gains(&estimate, study->trials, study->trial_count);
    ranking = memory_checked(json_pack(
        "{s:i,s:i,s:s,s:s,s:s,s:o?,s:I,s:I,s:I,s:I}", "schema", JSON_SCHEMA, "pid", study->pid,
        "subject", study->subject, "measure", study->latency ? "latency" : "progress", "tag",
        study->tag, "baseline_ns",
        estimate.baselines ? json_integer(llround(estimate.baseline_cost)) : NULL, "start_unix_ns",
        (json_int_t)study->start_unix_ns, "duration_ns", (json_int_t)study->duration_ns, "delay_ns",
        (json_int_t)study->delay_ns, "experiments", (json_int_t)study->trial_count));
    json_object_set_new(ranking, "lines", json_boolean(study->lines));
    add_candidates(ranking, &study->candidates, &estimate);
    json_array_extend(field_array(ranking, "notes"), notes);
    judge(ranking, study);
    return ranking;
}

static void print_gain(struct table *table, const json_t *candidate, int level)
{
    const json_t *point;
    size_t i;

    json_array_foreach(json_object_get(candidate, "curve"), i, point) {
        double gain = field_number(point, "gain");

        if (lround(field_number(point, "speedup") * LEVELS) == level + 1) {
            table_cell(table, "%.1f%% +-%4.1f", round(1000 * gain) / 10 + 0.0,
                       100 * (field_number(point, "high") - gain));
            return;
        }
    }
    table_text(table, UNITS_MISSING);
}

static const char *file_and_line(const json_t *candidate)
{
    const char *name = field_text(candidate, "name"), *slash = strrchr(name, '/');

    return slash ? slash + 1 : name;
}

/* A line goes without its directory, unless that tells it from another. */
static const char *line_name(const json_t *ranked, const json_t *candidate)
{
    const json_t *other;
    size_t i;

    json_array_foreach(ranked, i, other) {
        if (other != candidate && strcmp(file_and_line(other), file_and_line(candidate)) == 0)
            return field_text(candidate, "name");
    }
    return file_and_line(candidate);
}

static void print_table(FILE *out, const json_t *ranked, bool lines)
{
    struct table *table = table_new();
    char titles[LEVELS][8];
    const json_t *candidate;
    size_t i;

    table_column(table, TABLE_KEY, NULL, "candidate");
    json_array_foreach(ranked, i, candidate)
        table_text(table, lines ? line_name(ranked, candidate) : field_text(candidate, "name"));
    table_column(table, TABLE_NUMBER, NULL, "cpu");
    json_array_foreach(ranked, i, candidate)
        table_text(table, units_share(field_number(candidate, "cpu_share")).text);
    for (int level = 0; level < LEVELS; level++) {
        snprintf(titles[level], sizeof(*titles), "%.0f%%", 100 * level_speedup(level));
        table_column(table, TABLE_NUMBER, "gain if its CPU time shrank by", titles[level]);
        json_array_foreach(ranked, i, candidate)
            print_gain(table, candidate, level);
    }
    table_finish(table, out);
}

void ranking_print(FILE *out, const json_t *ranking)
{
    const json_t *ranked = json_object_get(ranking, "candidates"), *note;
    json_int_t experiments = field_integer(ranking, "experiments");
    const char *name;
    size_t i;

    text_paragraph(out, "", "%s: %lld experiment%s in %s, with %s of delay",
                   field_text(ranking, "subject"), experiments, text_plural(experiments),
                   units_time(field_number(ranking, "duration_ns")).text,
                   units_time(field_number(ranking, "delay_ns")).text);
    if (json_array_size(ranked)) {
        text_paragraph(
            out, "",
            "A gain is the share by which the %s '%s', now %s, would shrink; "
            "+- is its 95%% interval.",
            strcmp(field_text(ranking, "measure"), "latency") == 0 ? "mean latency of" : "time per",
            field_text(ranking, "tag"), units_time(field_number(ranking, "baseline_ns")).text);
        fputc('\n', out);
        print_table(out, ranked, field_true(ranking, "lines"));
    }
    if (json_object_size(json_object_get(ranking, "unavailable")) ||
        json_array_size(json_object_get(ranking, "notes")))
        fputc('\n', out);
    json_object_foreach(json_object_get(ranking, "unavailable"), name, note)
        text_paragraph(out, "Not ranked: ", "'%s': %s", name, json_string_value(note));
    json_array_foreach(json_object_get(ranking, "notes"), i, note)
        text_paragraph(out, "Note: ", "%s", json_string_value(note));
}

/* Its readers take every location for a file and a line. */
static void write_location(FILE *out, const struct study *study, const struct candidate *candidate)
{
    char *name = text_escape(candidate->name);

    fprintf(out, "%s%s", name, study->lines ? "" : ":0");
    free(name);
}

static void write_trial(FILE *out, const struct study *study, const struct candidate *candidate,
                        const struct trial *trial)
{
    char *tag = text_escape(study->tag);
    long long progress = trial->progress;

    fputs("experiment\tselected=", out);
    write_location(out, study, candidate);
    fprintf(out, "\tspeedup=%.2f\tduration=%lld\tselected-samples=%lld\n",
            trial->candidate == BASELINE ? 0 : level_speedup(trial->level),
            (long long)trial->virtual_ns, (long long)trial->chosen_ticks);
    if (study->latency)
        fprintf(out, "latency-point\tname=%s\tarrivals=%lld\tdepartures=%lld\tdifference=%.0f\n",
                tag, progress, progress,
                COZ_DIFFERENCE_SCALE * trial->cost * (double)progress /
                    fmax(1, (double)trial->virtual_ns));
    else
        fprintf(out, "throughput-point\tname=%s\tdelta=%lld\n", tag, progress);
    free(tag);
}

void ranking_write_coz(FILE *out, const struct study *study)
{
    const struct candidates *candidates = &study->candidates;
    uint32_t eligible = candidates_eligible(candidates);

    fprintf(out, "startup\ttime=%lld\n", (long long)study->start_unix_ns);
    /* The viewer wants baselines of each candidate, and ours are of all. */
    for (const struct trial *trial = study->trials; trial < study->trials + study->trial_count;
         trial++) {
        for (int i = 0; i < candidates->count; i++) {
            if (eligible >> i & 1 && (trial->candidate == BASELINE || trial->candidate == i))
                write_trial(out, study, &candidates->list[i], trial);
        }
    }
    fprintf(out, "runtime\ttime=%lld\n", (long long)study->duration_ns);
    for (int i = 0; i < candidates->count; i++) {
        fputs("samples\tlocation=", out);
        write_location(out, study, &candidates->list[i]);
        fprintf(out, "\tcount=%lld\n", candidates->list[i].ticks);
    }
}
