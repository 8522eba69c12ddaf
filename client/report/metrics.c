#include "report/metrics.h"

#include <ctype.h>
#include <string.h>

#include "support/field.h"

#define HASKELL "only Haskell threads have it"
#define WHOLE "it needs --whole-process"
#define WHOLE_HASKELL "it needs --whole-process and a Haskell program"

const struct metric metrics_builtin[] = {
    {"wall_ns", "wall", NULL},
    {"cpu_ns", "cpu", NULL},
    {"runqueue_ns", "runqueue", NULL},
    {"blocked_ns", "blocked", NULL},
    {"gc_ns", "gc", HASKELL},
    {"blocked_mvar_ns", "blocked_mvar", HASKELL},
    {"blocked_stm_ns", "blocked_stm", HASKELL},
    {"blocked_io_ns", "blocked_io", HASKELL},
    {"blocked_delay_ns", "blocked_delay", HASKELL},
    {"blocked_foreign_ns", "blocked_foreign", HASKELL},
    {"blocked_other_ns", "blocked_other", HASKELL},
    {"alloc_bytes", "alloc", HASKELL},
    {"process_cpu_ns", "process_cpu", WHOLE},
    {"gc_cpu_ns", "gc_cpu", WHOLE_HASKELL},
    {"rts_cpu_ns", "rts_cpu", WHOLE_HASKELL},
    {"process_user_ns", "process_user", WHOLE},
    {"process_system_ns", "process_system", WHOLE},
    {NULL, NULL, NULL},
};

static const struct {
    const char *name, *numerator, *denominator;
} ratios[] = {
    {"ipc", "instructions", "cycles"},
    {"cache_miss_rate", "cache-misses", "cache-references"},
    {"branch_miss_rate", "branch-misses", "branch-instructions"},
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

const char *metrics_find(json_t *by_name, const char *typed)
{
    const char *name;
    json_t *value;

    json_object_foreach(by_name, name, value)
        if (metrics_match(typed, name))
            return name;
    return NULL;
}

const struct metric *metrics_find_builtin(const char *typed)
{
    for (const struct metric *metric = metrics_builtin; metric->name; metric++)
        if (metrics_match(typed, metric->name))
            return metric;
    return NULL;
}

const char *metrics_title(const char *name)
{
    const struct metric *metric = metrics_find_builtin(name);

    return metric ? metric->title : name;
}

static const json_t *find_counter(const json_t *row, const char *name, const char *mode)
{
    char key[METRICS_NAME_BYTES];

    snprintf(key, sizeof(key), "%s%s", name, mode);
    return json_object_get(json_object_get(row, "metrics"), key);
}

bool metrics_allow_ratios(json_t *units)
{
    const char *name;
    json_t *unit;

    json_object_foreach(units, name, unit)
        for (size_t i = 0; i < sizeof(ratios) / sizeof(*ratios); i++)
            if (after(name, ratios[i].numerator))
                return true;
    return false;
}

void metrics_add_ratios(json_t *row)
{
    static const char *const modes[] = {"", ":u", ":k"};

    json_object_del(row, "ratios");
    for (size_t i = 0; i < sizeof(ratios) / sizeof(*ratios); i++)
        for (size_t m = 0; m < sizeof(modes) / sizeof(*modes); m++) {
            const json_t *above = find_counter(row, ratios[i].numerator, modes[m]);
            const json_t *below = find_counter(row, ratios[i].denominator, modes[m]);
            char name[METRICS_NAME_BYTES];

            /* Totals over different windows make no ratio. */
            if (!above || field_number(below, "total") <= 0 ||
                field_number(above, "count") != field_number(below, "count"))
                continue;
            snprintf(name, sizeof(name), "%s%s", ratios[i].name, modes[m]);
            json_object_set_new(
                field_object(row, "ratios"), name,
                json_real(field_number(above, "total") / field_number(below, "total")));
        }
}
