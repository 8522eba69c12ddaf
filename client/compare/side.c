#include "compare/side.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "lib/memory.h"
#include "report/forks.h"
#include "report/json.h"
#include "report/probes.h"
#include "report/reduced.h"
#include "report/view.h"
#include "saved/file.h"
#include "support/text.h"

/* The processes of `run` can be different programs, so only those of one name count. */
static bool mixes_builds(const struct report *report)
{
    struct named_texts builds = {0};
    bool mixes = report->history.builds.count > 1;

    list_each(process, &report->processes) {
        struct named_text *seen = list_obtain(report->region, &builds, process->comm ?: "");

        mixes |= seen->text && strcmp(seen->text, process->build_id ?: "") != 0;
        seen->text = process->build_id ?: "";
    }
    return mixes;
}

static void add_missing(struct region *region, struct named_texts *to,
                        const struct named_texts *from)
{
    list_each(entry, from)
        if (!list_find(to, entry->name))
            list_obtain(region, to, entry->name)->text = entry->text;
}

static void add_row(struct side *side, const struct report *head, const struct row *row)
{
    struct region *region = &side->region;
    struct side_tag *tag = list_obtain(region, &side->tags, region_format(region, "%s", row->tag));

    number_add(&tag->count, row->count);
    tag->reduced |= reduced_row(row);
    list_each(unit, &head->units)
        if (reduced_lacks(row, unit->name) || reduced_sampled(row_stats(row, unit->name)))
            list_obtain(region, &tag->inexact, unit->name);
    /* Also where a report names only what it has. */
    if (number_get(row->reduced.forks) > 0)
        list_obtain(region, &tag->inexact, "forks");
    list_each(stats, &row->metrics) {
        struct stats *copy = region_copy(region, stats, sizeof(*stats));

        copy->measured = (struct measured){0};
        copy->metric = region_format(region, "%s", stats->metric);
        if (stats->histogram.items)
            copy->histogram.items =
                region_copy(region, stats->histogram.items,
                            stats->histogram.count * sizeof(*stats->histogram.items));
        list_add(region, &list_obtain(region, &tag->metrics, copy->metric)->parts, copy);
    }
    if (probes_notable(&row->probes) && (!side->probed_tag || row->probes.rough.value)) {
        side->probed_tag = tag->tag;
        side->probed = row->probes;
    }
}

static void add_answers(struct side *side, const struct report *report, const struct row *row)
{
    const struct counts *counts = list_find(&report->tags, row->tag);
    struct side_tag *tag = list_find(&side->tags, row->tag);
    struct side_answers *answers = region_allocate(&side->region, sizeof(*answers));

    answers->requests = answers->of_class[0] =
        counts ? (double)number_or_zero(counts->of[COUNT_HUNG_UP]) : 0;
    for (int digit = 1; digit < RESPONSES_CLASSES; digit++) {
        answers->of_class[digit] = (double)responses_count(&row->statuses, digit);
        answers->requests += answers->of_class[digit];
    }
    if (answers->requests > 0)
        list_add(&side->region, &tag->answers, answers);
    number_add(&tag->shared, row->shared);
}

static void count_windows(struct side_file *file, const struct report *report)
{
    static const enum count_id unmeasured[] = {COUNT_UNMATCHED_END, COUNT_UNCLOSED, COUNT_CUT,
                                               COUNT_BROKEN,        COUNT_EVICTED,  COUNT_CROSSED,
                                               COUNT_OPEN};

    list_each(row, &report->windows)
        file->windows += number_get(row->count);
    list_each(tag, &report->tags)
        for (size_t i = 0; i < ARRAY_LENGTH(unmeasured); i++)
            file->unmeasured += (double)number_or_zero(tag->of[unmeasured[i]]);
    file->forked = forks_any(&report->windows);
    file->knows_forks = list_any(unit, &report->units, forks_is_metric(unit->name)) &&
                        (double)forks_missing(&report->windows, "cpu_with_forks_ns") <=
                            SIDE_FORKS_MISSING_MAX * file->windows;
}

int side_add(struct side *side, const char *name, struct report *report)
{
    const struct view view = {.by = ROWS_BY_TAG,
                              .tag = side->glob,
                              .corrected = side->corrected && !report->corrected.value};
    struct side_file *file = region_allocate(&side->region, sizeof(*file));
    const struct report *head;

    if (!report->windows.present) {
        text_say("nothing is comparable: %s holds totals per thread, and no windows", name);
        return -EINVAL;
    }
    list_each(row, &report->windows)
        list_each(stats, &row->metrics)
            if (side->means_only)
                stats->histogram = (struct buckets){0};
    count_windows(file, report);
    view_windows(&view, report);
    if (side->corrected && !report->corrected.value) {
        text_say("%s does not allow --corrected: %s", name,
                 reduced_any(&report->windows)
                     ? "probes were dropped; measure with --max-overhead off"
                     : "the cost of a marker is unknown");
        return -EINVAL;
    }
    file->head = head = report_copy_head(&side->region, report);
    file->name = text_escape_in(&side->region, name);
    file->mixed_builds = mixes_builds(report);
    list_add(&side->region, &side->files, file);
    add_missing(&side->region, &side->units, &head->units);
    add_missing(&side->region, &side->unavailable, &head->unavailable);
    list_each(row, &report->windows) {
        add_row(side, head, row);
        if (row->statuses.count)
            add_answers(side, report, row);
        side->markers_only |= report->corrected.value && !row->probes.present;
    }
    return 0;
}

bool side_tag_forked(const struct side_tag *tag)
{
    const struct stats_group *forks = list_find(&tag->metrics, "forks");

    return forks && list_any(run, &forks->parts, stats_get(run, STAT_TOTAL) > 0);
}

static void release_region(void *region)
{
    region_free(region);
}

/* Takes over the census's region. */
static int add_census(struct side *side, const char *name, struct census *census)
{
    struct region *kept;

    if (number_or_zero(census->omitted_kinds)) {
        text_say("%s cannot be compared: it was saved with -n, and lacks some kinds", name);
        return -EINVAL;
    }
    kept = region_copy(&side->region, census->region, sizeof(*kept));
    *census->region = (struct region){0};
    region_adopt(&side->region, census->region = kept, release_region);
    side->census = census;
    LIST_ADD_NEW(&side->region, &side->files, .name = region_format(kept, "%s", name));
    return 0;
}

static int read_file(struct side *side, const char *path)
{
    struct region region = {0};
    struct saved saved;
    int error = -EINVAL;

    if (side->files.count == SIDE_MAX_FILES) {
        text_say("a side has at most %d files, and %s is one more", SIDE_MAX_FILES, path);
        return -EINVAL;
    }
    saved = saved_load(&region, path);
    if ((saved.census && side->files.count) || (saved.report && side->census))
        text_say("a side with a census of a heap has no other file, and %s is one more", path);
    else if (saved.census)
        error = add_census(side, saved_name(path), saved.census);
    else if (saved.report)
        error = side_add(side, saved_name(path), saved.report);
    region_free(&region);
    return error;
}

static int is_json(const struct dirent *entry)
{
    return fnmatch("*.json", entry->d_name, FNM_PERIOD | FNM_CASEFOLD) == 0;
}

int side_read(struct side *side, const char *path)
{
    struct dirent **entries;
    struct stat file;
    int count, error = 0;

    if (strcmp(path, "-") == 0 || stat(path, &file) < 0 || !S_ISDIR(file.st_mode))
        return read_file(side, path);
    count = scandir(path, &entries, is_json, versionsort);
    if (count < 0) {
        text_say("cannot read %s: %s", path, strerror(errno));
        return -EINVAL;
    }
    if (count == 0) {
        text_say("the directory %s has no .json file", path);
        error = -EINVAL;
    }
    for (int i = 0; i < count; i++) {
        char *inner = memory_format("%s%s%s", path, path[strlen(path) - 1] == '/' ? "" : "/",
                                    entries[i]->d_name);

        if (!error)
            error = read_file(side, inner);
        free(inner);
        free(entries[i]);
    }
    free(entries);
    return error;
}
