#include "report/census.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "report/json.h"

const struct census_type_words census_type_words[CENSUS_TYPES] = {{"constructor", "constructors"},
                                                                  {"thunk", "thunks"},
                                                                  {"function", "functions"},
                                                                  {"array", "arrays"},
                                                                  {"bytes", "byte arrays"},
                                                                  {"stack", "stacks"},
                                                                  {"pinned", "pinned"},
                                                                  {"other", "other"}};

/* clang-format off */
#define TYPE struct census_memory
#define PART(name, part) MEMBER_AT(name, bytes[part], AS_COUNT, MEMBER_REQUIRED)
static const struct shape memory_shape = SHAPE(
    REQUIRED(rss_bytes, AS_COUNT),
    PART("old_bytes", CENSUS_OLD),
    PART("young_bytes", CENSUS_YOUNG),
    PART("large_bytes", CENSUS_LARGE),
    PART("pinned_bytes", CENSUS_PINNED),
    PART("free_bytes", CENSUS_FREE),
    PART("outside_heap_bytes", CENSUS_OUTSIDE));
#undef TYPE

#define TYPE struct census_totals
static const struct shape totals_shape = SHAPE(
    MEMBER(unix_ns, AS_INTEGER),
    REQUIRED(elapsed_ns, AS_INTEGER),
    MEMBER(major_collections, AS_COUNT),
    REQUIRED(total_bytes, AS_COUNT),
    MEMBER(maybe_garbage_bytes, AS_COUNT, MEMBER_NULLABLE),
    REQUIRED(memory, AS_RECORD, &memory_shape));
#undef TYPE

#define TYPE struct census_kind
static const struct shape kind_shape = SHAPE(
    REQUIRED(name, AS_TEXT),
    MEMBER(package, AS_TEXT, MEMBER_NULLABLE),
    REQUIRED(type, AS_TEXT),
    MEMBER(count, AS_COUNT, MEMBER_NULLABLE),
    REQUIRED(bytes, AS_COUNT),
    MEMBER(growth_bytes, AS_AMOUNT),
    MEMBER(history, AS_HISTOGRAM));
#undef TYPE

#define TYPE struct census
#define LAST(name, ...) MEMBER_AT(#name, last.name, __VA_ARGS__)
static const struct shape census_shape = SHAPE(
    REQUIRED(schema, AS_COUNT),
    MEMBER(pid, AS_COUNT),
    MEMBER(comm, AS_TEXT),
    MEMBER(exe, AS_TEXT),
    MEMBER(unit, AS_TEXT, MEMBER_NULLABLE),
    MEMBER(generations, AS_COUNT),
    MEMBER(nonmoving, AS_BOOL, MEMBER_NULLABLE),
    MEMBER(after_gc, AS_BOOL, MEMBER_NULLABLE),
    LAST(unix_ns, AS_INTEGER),
    LAST(major_collections, AS_COUNT),
    LAST(total_bytes, AS_COUNT),
    LAST(maybe_garbage_bytes, AS_COUNT, MEMBER_NULLABLE),
    LAST(memory, AS_RECORD, MEMBER_REQUIRED, &memory_shape),
    REQUIRED(kinds, AS_LIST, &kind_shape),
    MEMBER(omitted_kinds, AS_COUNT),
    MEMBER(omitted_bytes, AS_COUNT),
    MEMBER(series, AS_LIST, MEMBER_OPTIONAL, &totals_shape),
    MEMBER(holders, AS_RECORD, MEMBER_OPTIONAL, &holders_shape),
    MEMBER(notes, AS_LIST, MEMBER_OPTIONAL, &string_shape));
#undef TYPE
/* clang-format on */

bool census_is_one(const json_t *json)
{
    return json_object_get(json, "kinds") && !json_object_get(json, "windows") &&
           !json_object_get(json, "threads");
}

static const char *check_totals(const struct census_totals *totals)
{
    int64_t sum = 0;

    for (int part = 0; part < CENSUS_PARTS; part++)
        sum += number_or_zero(totals->memory.bytes[part]);
    return sum == number_or_zero(totals->memory.rss_bytes)
               ? NULL
               : "memory has parts that do not sum to rss_bytes";
}

static const char *check_series(const struct census *census)
{
    struct census_totals *const *series = census->series.items;
    size_t count = census->series.count;

    if (count > CENSUS_SERIES_MAX)
        return region_format(census->region, "series has more than %d censuses", CENSUS_SERIES_MAX);
    for (size_t i = 0; i < count; i++) {
        const char *problem = check_totals(series[i]);

        if (i && number_get(series[i]->elapsed_ns) <= number_get(series[i - 1]->elapsed_ns))
            problem = "elapsed_ns is not above the one before it";
        if (i == count - 1 &&
            number_get(series[i]->total_bytes) != number_get(census->last.total_bytes))
            problem = "total_bytes is not the sum of the kinds";
        if (problem)
            return region_format(census->region, "series[%zu].%s", i, problem);
    }
    return NULL;
}

static const char *check_history(const struct census_kind *kind, size_t censuses)
{
    const struct buckets *history = &kind->history;

    if (history->count && history->items[history->count - 1].value >= censuses)
        return "reaches past the series";
    if (censuses && census_bytes_at(kind, censuses - 1) != number_get(kind->bytes))
        return "does not end with the kind's bytes";
    return NULL;
}

static bool is_type(const char *type)
{
    for (int i = 0; i < CENSUS_TYPES; i++)
        if (strcmp(type, census_type_words[i].type) == 0)
            return true;
    return false;
}

static const char *check(struct census *census)
{
    double sum = (double)number_or_zero(census->omitted_bytes);

    for (size_t i = 0; i < census->kinds.count; i++) {
        const struct census_kind *kind = census->kinds.items[i];
        const char *problem = json_is_string(json_object_get(kind->source, "history"))
                                  ? "is not a list"
                                  : check_history(kind, census->series.count);

        if (problem)
            return region_format(census->region, "kinds[%zu].history %s", i, problem);
        if (!is_type(kind->type))
            return region_format(census->region, "kinds[%zu].type is the unknown '%s'", i,
                                 kind->type);
        sum += number_get(kind->bytes);
    }
    if (sum >= CODEC_MAX_COUNT ||
        (double)census->kinds.count + number_get(census->omitted_kinds) >= CODEC_MAX_COUNT)
        return "kinds holds more than can be counted";
    if (!number_known(census->last.total_bytes))
        census->last.total_bytes = number_whole((int64_t)sum);
    if (sum != number_get(census->last.total_bytes))
        return "total_bytes is not the sum of the kinds";
    return check_totals(&census->last) ?: check_series(census);
}

struct census *census_decode(struct region *region, json_t *json, const char **problem)
{
    struct census *census = REGION_NEW(region, struct census, .region = region);
    /* Not strictly, since a growth may be negative. */
    const char *damage = codec_decode(region, json, &census_shape, false, census) ?: check(census);
    double schema = number_get(census->schema);

    if (!(schema >= 1))
        *problem = "it is not a perfctl census: it has no schema number";
    else if (schema > CENSUS_SCHEMA)
        *problem = region_format(
            region, "it has schema %.0f, and this perfctl reads up to %d; use a newer perfctl",
            schema, CENSUS_SCHEMA);
    else
        *problem = damage ? region_format(region, "the census is damaged: %s", damage) : NULL;
    if (*problem)
        return NULL;
    census_settle(census);
    return census;
}

void census_write(struct writer *writer, const struct census *census)
{
    write_open(writer, NULL, '{');
    codec_write_members(writer, &census_shape, census);
    write_close(writer, '}');
}

void census_write_head(struct writer *writer, const char *key, const struct census *census)
{
    struct census head = *census;

    head.source = NULL;
    head.kinds.present = head.series.present = head.holders.present = false;
    write_open(writer, key, '{');
    codec_write_members(writer, &census_shape, &head);
    write_close(writer, '}');
}

struct census_kind *census_obtain_kind(struct census *census, const char *name, const char *package,
                                       const char *type)
{
    struct region *region = census->region;
    char *key = memory_format("%zu %zu %s%s%s", strlen(type), strlen(name), type, name,
                              package ? package : "");
    struct census_kind *kind = list_find(&census->kinds, key);

    if (!kind) {
        kind = list_obtain(region, &census->kinds, region_format(region, "%s", key));
        kind->name = region_format(region, "%s", name);
        kind->package = package ? region_format(region, "%s", package) : NULL;
        kind->type = region_format(region, "%s", type);
        kind->count = kind->old_count = kind->bytes = number_whole(0);
    }
    free(key);
    return kind;
}

double census_bytes_at(const struct census_kind *kind, size_t index)
{
    size_t low = 0, high = kind->history.count;

    while (low < high) {
        size_t middle = (low + high) / 2;

        if (kind->history.items[middle].value <= index)
            low = middle + 1;
        else
            high = middle;
    }
    return low ? (double)kind->history.items[low - 1].count : 0;
}

size_t census_rises(const struct census_kind *kind)
{
    const struct histogram_bucket *changes = kind->history.items;
    size_t rises = 0;

    for (size_t i = 0; i < kind->history.count; i++)
        rises += changes[i].value > 0 && changes[i].count > (i ? changes[i - 1].count : 0);
    return rises;
}

static double by_size(const void *kind, const void *unused)
{
    (void)unused;
    return number_get(((const struct census_kind *)kind)->bytes);
}

static double by_growth(const void *kind, const void *unused)
{
    (void)unused;
    return number_get(((const struct census_kind *)kind)->growth_bytes);
}

void census_settle(struct census *census)
{
    list_each(kind, &census->kinds)
        kind->growth_bytes =
            census->series.count
                ? number_whole((int64_t)(number_get(kind->bytes) - census_bytes_at(kind, 0)))
                : (struct number){0};
    list_sort(&census->kinds, by_size, NULL, NULL);
}

struct census_kinds census_ranked(const struct census *census,
                                  double (*rank)(const void *kind, const void *unused))
{
    struct census_kinds kinds = {.present = true};

    list_each(kind, &census->kinds)
        list_add(census->region, &kinds, kind);
    if (rank || census_is_series(census))
        list_sort(&kinds, rank ?: by_growth, NULL, NULL);
    return kinds;
}

void census_limit(struct census *census, size_t limit)
{
    if (census->kinds.count <= limit)
        return;
    census->kinds = census_ranked(census, NULL);
    while (census->kinds.count > limit) {
        number_add(&census->omitted_bytes, census->kinds.items[--census->kinds.count]->bytes);
        number_add(&census->omitted_kinds, number_whole(1));
    }
    list_sort(&census->kinds, by_size, NULL, NULL);
}
