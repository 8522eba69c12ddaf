#include "causal/ranking.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "render/table.h"
#include "render/units.h"
#include "report/notes.h"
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

static double by_score(const void *ranked, const void *context)
{
    (void)context;
    return ((const struct ranked *)ranked)->mean_gain;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct ranked *)left)->name, ((const struct ranked *)right)->name);
}

static void add_candidates(struct region *region, struct ranking *ranking,
                           const struct candidates *candidates)
{
    const struct estimate *estimate = &ranking->estimate;

    for (int i = 0; i < candidates->count; i++) {
        const struct candidate *candidate = &candidates->list[i];
        struct score score = estimate_score(estimate, i);

        if (candidate->refusal || !estimate_has_curve(estimate, i))
            LIST_ADD_NEW(region, &ranking->unranked, candidate->name,
                         candidate->refusal ?: "too little data");
        else
            LIST_ADD_NEW(region, &ranking->ranked, candidate->name,
                         rounded((double)candidate->ticks / (double)candidates->ticks),
                         rounded(score.mean), rounded(score.margin), estimate->gains[i]);
    }
    list_each(window, &candidates->left_out)
        list_add(region, &ranking->unranked, window);
    list_sort(&ranking->ranked, by_score, by_name, NULL);
}

/* NULL if there is none. */
static const char *find_doubt(const struct ranking *ranking)
{
    struct ranked *const *best = ranking->ranked.items;

    if (ranking->ranked.count == 0)
        return candidates_eligible(&ranking->result->candidates)
                   ? "too little data for a ranking: give a longer --duration, or a tag that comes "
                     "more often"
                   : NULL;
    if (best[0]->mean_gain <= best[0]->mean_gain_margin)
        return "no candidate shows a gain beyond the noise";
    if (ranking->ranked.count > 1 &&
        best[0]->mean_gain - best[1]->mean_gain <=
            hypot(best[0]->mean_gain_margin, best[1]->mean_gain_margin))
        return "too little data to tell the first two apart";
    return NULL;
}

const struct ranking *ranking_make(struct causal_result *result)
{
    struct ranking *ranking = REGION_NEW(&result->region, struct ranking, .result = result);

    estimate_gains(&ranking->estimate, result->trials, result->trial_count);
    add_candidates(&result->region, ranking, &result->candidates);
    if (find_doubt(ranking))
        notes_add(&result->region, &result->notes, "%s", find_doubt(ranking));
    return ranking;
}

json_t *ranking_encode(const struct ranking *ranking)
{
    json_t *ranked = json_array(), *unranked = json_object(), *notes = json_array();
    const struct estimate *estimate = &ranking->estimate;
    const struct causal_result *result = ranking->result;

    list_each(each, &ranking->ranked)
        json_array_append_new(
            ranked, json_pack("{s:s,s:f,s:f,s:f,s:o}", "name", each->name, "cpu_share",
                              each->cpu_share, "mean_gain", each->mean_gain, "mean_gain_margin",
                              each->mean_gain_margin, "curve", describe_curve(each->gains)));
    list_each(each, &ranking->unranked)
        json_object_set_new(unranked, each->name, json_string(each->text));
    list_each(note, &result->notes)
        json_array_append_new(notes, json_string(note->text));
    return memory_checked(
        json_pack("{s:i,s:i,s:s,s:s,s:s,s:o?,s:I,s:I,s:I,s:I,s:b,s:o,s:o,s:o}", "schema",
                  JSON_SCHEMA, "pid", result->pid, "subject", result->subject, "measure",
                  result->latency ? "latency" : "progress", "tag", result->tag, "baseline_ns",
                  estimate->baselines ? json_integer(llround(estimate->baseline_cost)) : NULL,
                  "start_unix_ns", (json_int_t)result->start_unix_ns, "duration_ns",
                  (json_int_t)result->duration_ns, "delay_ns", (json_int_t)result->delay_ns,
                  "experiments", (json_int_t)result->trial_count, "lines", result->lines,
                  "candidates", ranked, "unavailable", unranked, "notes", notes));
}

static void print_gain(struct table *table, const struct gain *gain)
{
    double mean = rounded(gain->mean);

    if (gain->trials)
        table_cell(table, "%.1f%% +-%4.1f", round(1000 * mean) / 10 + 0.0,
                   100 * (rounded(gain->mean + gain->margin) - mean));
    else
        table_text(table, UNITS_MISSING);
}

/* A line goes without its directory, unless that tells it from another. */
static const char *line_name(const struct ranking *ranking, const struct ranked *line)
{
    list_each(other, &ranking->ranked)
        if (other != line && strcmp(basename(other->name), basename(line->name)) == 0)
            return line->name;
    return basename(line->name);
}

static void print_table(FILE *out, const struct ranking *ranking)
{
    struct table *table = table_new();
    char titles[LEVELS][8];

    table_column(table, TABLE_KEY, NULL, "candidate");
    list_each(each, &ranking->ranked)
        table_text(table, ranking->result->lines ? line_name(ranking, each) : each->name);
    table_column(table, TABLE_NUMBER, NULL, "cpu");
    list_each(each, &ranking->ranked)
        table_text(table, units_share(each->cpu_share).text);
    for (int level = 0; level < LEVELS; level++) {
        snprintf(titles[level], sizeof(*titles), "%.0f%%", 100 * level_speedup(level));
        table_column(table, TABLE_NUMBER, "gain if its CPU time shrank by", titles[level]);
        list_each(each, &ranking->ranked)
            print_gain(table, &each->gains[level]);
    }
    table_finish(table, out);
}

void ranking_print(FILE *out, const struct ranking *ranking)
{
    const struct causal_result *result = ranking->result;

    text_paragraph(out, "", "%s: %zu experiment%s in %s, with %s of delay", result->subject,
                   result->trial_count, text_plural((long long)result->trial_count),
                   units_time((double)result->duration_ns).text,
                   units_time((double)result->delay_ns).text);
    if (ranking->ranked.count) {
        text_paragraph(out, "",
                       "A gain is the share by which the %s '%s', now %s, would shrink; "
                       "+- is its 95%% interval.",
                       result->latency ? "mean latency of" : "time per", result->tag,
                       units_time(round(ranking->estimate.baseline_cost)).text);
        fputc('\n', out);
        print_table(out, ranking);
    }
    if (ranking->unranked.count || result->notes.count)
        fputc('\n', out);
    list_each(each, &ranking->unranked)
        text_paragraph(out, "Not ranked: ", "'%s': %s", each->name, each->text);
    list_each(note, &result->notes)
        text_paragraph(out, "Note: ", "%s", note->text);
}

/* Its readers take every location for a file and a line. */
static void write_location(FILE *out, const struct causal_result *result,
                           const struct candidate *candidate)
{
    char *name = text_escape(candidate->name);

    fprintf(out, "%s%s", name, result->lines ? "" : ":0");
    free(name);
}

static void write_trial(FILE *out, const struct causal_result *result,
                        const struct candidate *candidate, const struct trial *trial)
{
    char *tag = text_escape(result->tag);
    long long progress = trial->progress;

    fputs("experiment\tselected=", out);
    write_location(out, result, candidate);
    fprintf(out, "\tspeedup=%.2f\tduration=%lld\tselected-samples=%lld\n",
            trial->candidate == BASELINE ? 0 : level_speedup(trial->level),
            (long long)trial->virtual_ns, (long long)trial->chosen_ticks);
    if (result->latency)
        fprintf(out, "latency-point\tname=%s\tarrivals=%lld\tdepartures=%lld\tdifference=%.0f\n",
                tag, progress, progress,
                COZ_DIFFERENCE_SCALE * trial->cost * (double)progress /
                    fmax(1, (double)trial->virtual_ns));
    else
        fprintf(out, "throughput-point\tname=%s\tdelta=%lld\n", tag, progress);
    free(tag);
}

void ranking_write_coz(FILE *out, const struct causal_result *result)
{
    const struct candidates *candidates = &result->candidates;
    uint32_t eligible = candidates_eligible(candidates);

    fprintf(out, "startup\ttime=%lld\n", (long long)result->start_unix_ns);
    /* The viewer wants baselines of each candidate, and ours are of all. */
    for (const struct trial *trial = result->trials; trial < result->trials + result->trial_count;
         trial++) {
        for (int i = 0; i < candidates->count; i++) {
            if (eligible >> i & 1 && (trial->candidate == BASELINE || trial->candidate == i))
                write_trial(out, result, &candidates->list[i], trial);
        }
    }
    fprintf(out, "runtime\ttime=%lld\n", (long long)result->duration_ns);
    for (int i = 0; i < candidates->count; i++) {
        fputs("samples\tlocation=", out);
        write_location(out, result, &candidates->list[i]);
        fprintf(out, "\tcount=%lld\n", (long long)candidates->list[i].ticks);
    }
}
