#include "compare/side.h"

#include <dirent.h>
#include <errno.h>
#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "report/view.h"
#include "saved/file.h"
#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

void side_init(struct side *side, const char *glob, bool corrected)
{
    *side = (struct side){.files = json_array(),
                          .tags = json_object(),
                          .counts = json_object(),
                          .units = json_object(),
                          .unavailable = json_object(),
                          .glob = glob,
                          .corrected = corrected};
}

void side_free(struct side *side)
{
    json_decref(side->files);
    json_decref(side->tags);
    json_decref(side->counts);
    json_decref(side->units);
    json_decref(side->unavailable);
}

/* The processes of `run` can be different programs, so only those of one name count. */
static bool mixes_builds(const json_t *report)
{
    json_t *builds = json_object(), *process;
    bool mixes = json_array_size(json_object_get(json_object_get(report, "history"), "builds")) > 1;
    size_t i;

    json_array_foreach(json_object_get(report, "processes"), i, process) {
        const char *comm = field_text(process, "comm"), *build = field_text(process, "build_id");

        mixes |= field_present(builds, comm) && strcmp(field_text(builds, comm), build) != 0;
        json_object_set_new(builds, comm, json_string(build));
    }
    json_decref(builds);
    return mixes;
}

static json_t *describe(const char *name, const json_t *report)
{
    static const char *const kept[] = {
        "pid",    "comm",     "build_id",  "span",      "cpu_model",      "governor",    "coverage",
        "biased", "complete", "corrected", "anomalies", "marker_cost_ns", "omitted_rows"};
    char *escaped = text_escape(name);
    json_t *file = json_pack("{s:s,s:b}", "file", escaped, "mixed_builds", mixes_builds(report));

    for (size_t i = 0; i < sizeof(kept) / sizeof(*kept); i++)
        field_copy(file, report, kept[i]);
    field_copy(file, json_object_get(report, "history"), "service");
    free(escaped);
    return file;
}

static void add_row(struct side *side, json_t *row)
{
    const char *tag = field_text(row, "tag"), *metric;
    json_t *metrics = field_object(side->tags, tag), *stats;

    json_object_set_new(side->counts, tag,
                        json_real(field_number(side->counts, tag) + field_number(row, "count")));
    json_object_foreach(json_object_get(row, "metrics"), metric, stats)
        json_array_append(field_array(metrics, metric), stats);
}

static void drop_histograms(json_t *report)
{
    json_t *row, *stats;
    const char *metric;
    size_t i;

    json_array_foreach(json_object_get(report, "windows"), i, row)
        json_object_foreach(json_object_get(row, "metrics"), metric, stats)
            json_object_del(stats, "histogram");
}

int side_add(struct side *side, const char *name, json_t *report)
{
    const struct view view = {.by = ROWS_BY_TAG,
                              .tag = side->glob,
                              .corrected = side->corrected && !field_true(report, "corrected")};
    json_t *row;
    size_t i;

    if (!field_present(report, "windows")) {
        text_say("nothing is comparable: %s holds totals per thread, and no windows", name);
        return -EINVAL;
    }
    if (side->means_only)
        drop_histograms(report);
    view_windows(&view, report);
    if (side->corrected && !field_true(report, "corrected")) {
        text_say("%s does not allow --corrected: the cost of a marker is unknown", name);
        return -EINVAL;
    }
    json_array_append_new(side->files, describe(name, report));
    json_object_update_missing(side->units, json_object_get(report, "units"));
    json_object_update_missing(side->unavailable, json_object_get(report, "unavailable"));
    json_array_foreach(json_object_get(report, "windows"), i, row)
        add_row(side, row);
    return 0;
}

static int read_file(struct side *side, const char *path)
{
    json_t *report;
    int error;

    if (json_array_size(side->files) == SIDE_MAX_FILES) {
        text_say("a side has at most %d files, and %s is one more", SIDE_MAX_FILES, path);
        return -EINVAL;
    }
    report = saved_load(path);
    error = report ? side_add(side, saved_name(path), report) : -EINVAL;
    json_decref(report);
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
