#include "top/listing.h"

#include <errno.h>
#include <fnmatch.h>
#include <string.h>

#include "support/field.h"

const char *const listing_sort_names[SORT_COUNT] = {
    [SORT_PID] = "pid", [SORT_TAG] = "tag", [SORT_RATE] = "rate",  [SORT_P50] = "p50",
    [SORT_P99] = "p99", [SORT_CPU] = "cpu", [SORT_ALLOC] = "alloc"};

int listing_parse_sort(struct listing *listing, const char *text)
{
    /* As `windows` spells them. */
    static const char *const aliases[SORT_COUNT] = {[SORT_RATE] = "count",
                                                    [SORT_P50] = "wall:p50",
                                                    [SORT_P99] = "wall:p99",
                                                    [SORT_CPU] = "cpu:total",
                                                    [SORT_ALLOC] = "alloc:total"};

    for (enum listing_sort sort = 0; sort < SORT_COUNT; sort++) {
        if (strcasecmp(text, listing_sort_names[sort]) == 0 ||
            (aliases[sort] && strcasecmp(text, aliases[sort]) == 0)) {
            listing->sort = sort;
            return 0;
        }
    }
    return -EINVAL;
}

static double rank(const json_t *row, const void *context)
{
    static const char *const keys[SORT_COUNT] = {[SORT_RATE] = "rate",
                                                 [SORT_P50] = "p50_ns",
                                                 [SORT_P99] = "p99_ns",
                                                 [SORT_CPU] = "cpu_share",
                                                 [SORT_ALLOC] = "alloc_rate"};
    const struct listing *listing = context;
    const char *key = keys[listing->sort];

    if (listing->sort == SORT_PID)
        return -field_number(row, "pid");
    if (!field_present(row, "tag"))
        return -2;
    return key && field_present(row, key) ? field_number(row, key) : -1;
}

static int break_tie(const json_t *left, const json_t *right)
{
    int order = strcmp(field_text(left, "tag"), field_text(right, "tag"));

    return order ? order : (int)(field_integer(left, "pid") - field_integer(right, "pid"));
}

static bool is_shown(const struct listing *listing, const json_t *row)
{
    const char *tag = field_text(row, "tag");
    char pid[24];

    if (listing->pid && field_integer(row, "pid") != listing->pid)
        return false;
    if (listing->tag && field_present(row, "tag") && fnmatch(listing->tag, tag, 0) != 0 &&
        strcmp(listing->tag, tag) != 0)
        return false;
    snprintf(pid, sizeof(pid), "%lld", field_integer(row, "pid"));
    return strcasestr(tag, listing->filter) ||
           strcasestr(field_text(row, "comm"), listing->filter) ||
           strcmp(pid, listing->filter) == 0;
}

static void add_quiet(const struct listing *listing, const json_t *interval, json_t *rows)
{
    const json_t *windows = json_object_get(interval, "windows");
    json_t *process;
    size_t i, next = 0;

    /* The rows come in the order of their processes. */
    json_array_foreach(json_object_get(interval, "processes"), i, process) {
        json_t *row = json_pack("{s:I,s:s}", "pid", field_integer(process, "pid"), "comm",
                                field_text(process, "comm"));
        size_t first = next;

        while (field_integer(json_array_get(windows, next), "pid") == field_integer(row, "pid") &&
               next < json_array_size(windows))
            next++;
        if (next == first && is_shown(listing, row))
            json_array_append(rows, row);
        json_decref(row);
    }
}

json_t *listing_rows(const struct listing *listing, const json_t *interval, bool quiet_too,
                     size_t *omitted)
{
    json_t *rows = json_array(), *row;
    size_t i;

    json_array_foreach(json_object_get(interval, "windows"), i, row)
        if (is_shown(listing, row))
            json_array_append(rows, row);
    if (quiet_too && !listing->pid)
        add_quiet(listing, interval, rows);
    field_sort(rows, (struct field_order){rank, break_tie, listing});
    for (*omitted = 0; listing->limit && json_array_size(rows) > listing->limit; ++*omitted)
        json_array_remove(rows, json_array_size(rows) - 1);
    return rows;
}

const json_t *listing_process(const json_t *interval, json_int_t pid)
{
    const json_t *process;
    size_t i;

    json_array_foreach(json_object_get(interval, "processes"), i, process)
        if (field_integer(process, "pid") == pid)
            return process;
    return NULL;
}
