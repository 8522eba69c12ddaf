#include "report/metrics.h"

#include <ctype.h>
#include <string.h>

/* clang-format off */
#define RATIO(name, above, below) \
    {name, above, below}, {name ":u", above ":u", below ":u"}, {name ":k", above ":k", below ":k"}
/* clang-format on */

static const struct {
    const char *name, *above, *below;
} ratios[] = {
    RATIO("ipc", "instructions", "cycles"),
    RATIO("cache_miss_rate", "cache-misses", "cache-references"),
    RATIO("branch_miss_rate", "branch-misses", "branch-instructions"),
};

/* What --events takes for a counter, and the name under which perfd reports it. */
static const char *const aliases[][2] = {
    {"cpu-cycles", "cycles"},
    {"branches", "branch-instructions"},
    {"idle-cycles-frontend", "stalled-cycles-frontend"},
    {"idle-cycles-backend", "stalled-cycles-backend"},
    {"faults", "page-faults"},
    {"cs", "context-switches"},
    {"migrations", "cpu-migrations"},
};

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

/* What follows `prefix` in `text`, or NULL if it does not start so. */
static const char *after(const char *text, const char *prefix)
{
    for (; *prefix; prefix++, text++)
        if (fold(*text) != fold(*prefix))
            return NULL;
    return text;
}

bool metrics_match(const char *typed, const char *name)
{
    const char *rest = after(name, typed);

    if (rest && (!*rest || strcmp(rest, "_ns") == 0 || strcmp(rest, "_bytes") == 0))
        return true;
    for (size_t i = 0; i < sizeof(aliases) / sizeof(*aliases); i++) {
        const char *mode = after(typed, aliases[i][0]);

        rest = mode ? after(name, aliases[i][1]) : NULL;
        if (rest && strcasecmp(rest, mode) == 0)
            return true;
    }
    return false;
}

void *metrics_find_untyped(const struct list *list, const char *typed)
{
    list_each(item, list)
        if (metrics_match(typed, *(const char **)item))
            return item;
    return NULL;
}

const struct metric_info *metrics_find_builtin(const char *typed)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++)
        if (metrics_match(typed, metric_table[metric].name))
            return &metric_table[metric];
    return NULL;
}

const char *metrics_title(const char *name)
{
    const struct metric_info *metric = metrics_find_builtin(name);

    return metric ? metric->title : name;
}

const char *metrics_titles(struct region *region, const struct named_texts *metrics)
{
    size_t size = 1;
    char *text, *end;

    list_each(metric, metrics)
        size += strlen(", ") + strlen(metrics_title(metric->name));
    end = text = region_allocate(region, size);
    list_each(metric, metrics)
        end = stpcpy(stpcpy(end, end > text ? ", " : ""), metrics_title(metric->name));
    return text;
}

const struct metric_info *metrics_next_part(enum metric whole, const struct metric_info *previous)
{
    for (size_t i = previous ? previous - metric_table + 1 : 0; i < METRIC_NAMED_COUNT; i++)
        if (metric_table[i].part_of == whole)
            return &metric_table[i];
    return NULL;
}

void metrics_add_ratios(struct region *region, struct row *row)
{
    row->ratios = (struct named_numbers){0};
    for (size_t i = 0; i < sizeof(ratios) / sizeof(*ratios); i++) {
        const struct stats *above = row_stats(row, ratios[i].above);
        const struct stats *below = above ? row_stats(row, ratios[i].below) : NULL;

        /* Totals over different windows make no ratio. */
        if (stats_get(below, STAT_TOTAL) > 0 &&
            stats_get(above, STAT_COUNT) == stats_get(below, STAT_COUNT))
            LIST_ADD_NEW(region, &row->ratios, ratios[i].name,
                         number_real(stats_get(above, STAT_TOTAL) / stats_get(below, STAT_TOTAL)));
    }
}
