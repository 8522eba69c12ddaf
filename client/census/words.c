#include "census/words.h"

#include <string.h>

#include "report/notes.h"
#include "support/text.h"

/* Every program has some of everything, so less than this is not pointed out. */
#define NOTABLE_BYTES (16 << 20)
#define NOTABLE_GROWTH_BYTES (1 << 20)
#define NOTABLE_SHARE 0.25
/* The code of a large program alone can take half of this. */
#define NOTABLE_OUTSIDE_BYTES (128 << 20)
#define NEGLIGIBLE_SHARE 0.01

const struct census_part_words census_part_words[CENSUS_PARTS] = {
    [CENSUS_OLD] = {"old data", "small objects that outlived collections"},
    [CENSUS_YOUNG] = {"nurseries", "new objects, and room for more"},
    [CENSUS_LARGE] = {"large objects", "arrays and stacks of over 3 KiB"},
    [CENSUS_PINNED] = {"pinned blocks", "ByteStrings and other pinned arrays"},
    [CENSUS_FREE] = {"free blocks", "empty, but kept by the runtime"},
    [CENSUS_OUTSIDE] = {"outside the heap", "malloc, code and mapped files"},
};

struct type_sum {
    double bytes, count;
    const struct census_kind *largest;
};

static struct type_sum sum_type(const struct census *census, const char *type)
{
    struct type_sum sum = {0};

    list_each(kind, &census->kinds) {
        if (strcmp(kind->type, type) != 0)
            continue;
        sum.bytes += number_get(kind->bytes);
        sum.count += (double)number_or_zero(kind->count);
        sum.largest = sum.largest ?: kind;
    }
    return sum;
}

struct figure census_growth(double bytes)
{
    return units_marked(bytes > 0 ? "+" : bytes < 0 ? "-" : "", units_bytes(fabs(bytes)));
}

double census_span_ns(const struct census *census)
{
    return number_get(census->series.items[census->series.count - 1]->elapsed_ns) -
           number_get(census->series.items[0]->elapsed_ns);
}

double census_part_growth(const struct census *census, enum census_part part)
{
    return number_get(census->last.memory.bytes[part]) -
           number_get(census->series.items[0]->memory.bytes[part]);
}

double census_by_peak(const void *item, const void *unused)
{
    const struct census_kind *kind = item;
    double peak = number_get(kind->bytes);

    (void)unused;
    for (size_t i = 0; i < kind->history.count; i++)
        peak = fmax(peak, (double)kind->history.items[i].count);
    return peak;
}

const char *census_heading(const struct census *census)
{
    const char *when = census->after_gc ? ", just after a major collection" : "";

    if (census_is_series(census))
        when = region_format(census->region, ", in the last of %zu censuses over %s%s",
                             census->series.count, units_time(census_span_ns(census)).text,
                             census->after_gc ? ", each just after a major collection" : "");
    return region_format(census->region, "%s (pid %s): %s resident, %s of data%s",
                         census->comm ?: "?", units_id(census->pid, "?").text,
                         units_bytes(number_get(census->last.memory.rss_bytes)).text,
                         units_bytes(number_get(census->last.total_bytes)).text, when);
}

const char *census_types(const struct census *census)
{
    const char *text = NULL;

    for (size_t i = 0; i < CENSUS_TYPES && !number_or_zero(census->omitted_kinds); i++) {
        double share = sum_type(census, census_type_words[i].type).bytes /
                       number_get(census->last.total_bytes);

        if (share >= NEGLIGIBLE_SHARE)
            text = region_format(census->region, "%s %s %s,", text ?: "The data is",
                                 units_share(share).text, census_type_words[i].plural);
    }
    return text ? region_format(census->region, "%.*s.", (int)strlen(text) - 1, text) : NULL;
}

static bool is_notable(double bytes, struct number whole)
{
    return bytes >= NOTABLE_BYTES && bytes >= NOTABLE_SHARE * number_get(whole);
}

static void find_growth(const struct census *census, struct strings *found)
{
    struct census_kinds kinds = census_ranked(census, NULL);
    double data =
        number_get(census->last.total_bytes) - number_get(census->series.items[0]->total_bytes);
    double outside = census_part_growth(census, CENSUS_OUTSIDE);
    double most = kinds.count ? number_get(kinds.items[0]->growth_bytes) : 0;

    if (data >= NOTABLE_GROWTH_BYTES && most > 0)
        notes_add(census->region, found,
                  "The data grew by %s, and %s grew most, by %s. 'perfctl heap --holders NAME' "
                  "shows what keeps a kind alive.",
                  units_bytes(data).text, kinds.items[0]->name, units_bytes(most).text);
    if (outside >= NOTABLE_BYTES && outside > NOTABLE_SHARE * data)
        notes_add(census->region, found,
                  "Memory outside the Haskell heap grew by %s. If that goes on, look for a leak "
                  "in C code, or for foreign memory that is never freed.",
                  units_bytes(outside).text);
}

static void find_in_kinds(const struct census *census, struct strings *found)
{
    struct type_sum thunks = sum_type(census, "thunk"), stacks = sum_type(census, "stack");
    struct number total = census->last.total_bytes;

    if (thunks.largest && is_notable(thunks.bytes, total))
        notes_add(census->region, found,
                  "%s of the data is thunks, most of all %s. So many unevaluated values are "
                  "usually a chain, from a lazy update or fold whose result nothing forces.",
                  units_share(thunks.bytes / number_get(total)).text, thunks.largest->name);
    if (is_notable(stacks.bytes, total))
        notes_add(census->region, found,
                  "%s of the data is stacks: threads pile up, or one recurses deeply. 'perfctl "
                  "dump' shows them.",
                  units_share(stacks.bytes / number_get(total)).text);
}

static void find_in_memory(const struct census *census, struct strings *found)
{
    const struct census_memory *memory = &census->last.memory;
    double rss = number_get(memory->rss_bytes), pinned = number_get(memory->bytes[CENSUS_PINNED]);
    double unused = number_get(memory->bytes[CENSUS_FREE]);
    double outside = number_get(memory->bytes[CENSUS_OUTSIDE]);

    if (is_notable(pinned, memory->rss_bytes))
        notes_add(census->region, found,
                  "%s of the memory is pinned blocks. One small live ByteString keeps a whole "
                  "block of 4 KiB, so this can be fragmentation; ShortByteString is not pinned.",
                  units_share(pinned / rss).text);
    /* A copying collection leaves as much free as it copied. */
    if (is_notable(unused, memory->rss_bytes) && unused > 2 * number_get(census->last.total_bytes))
        notes_add(census->region, found,
                  "%s of the memory is free blocks, which hold no data. The runtime keeps them "
                  "after a peak, or fragmentation stops it from giving them back.",
                  units_share(unused / rss).text);
    if (outside >= NOTABLE_OUTSIDE_BYTES && outside > rss / 2)
        notes_add(census->region, found,
                  "%s of the memory is outside the Haskell heap, so no space leak explains it. "
                  "Look at C libraries, foreign memory and mapped files.",
                  units_share(outside / rss).text);
}

struct strings census_findings(const struct census *census)
{
    struct strings found = {0};

    if (census_is_series(census))
        find_growth(census, &found);
    find_in_kinds(census, &found);
    find_in_memory(census, &found);
    return found;
}

/* NULL if it is negligible. */
static const char *possible_garbage(struct region *region, const struct census_totals *totals)
{
    double bytes = number_get(totals->maybe_garbage_bytes), total = number_get(totals->total_bytes);

    if (isnan(bytes))
        return "an unknown part";
    if (bytes <= NEGLIGIBLE_SHARE * total)
        return NULL;
    return region_format(region, "up to %s (%s)", units_bytes(bytes).text,
                         units_share(bytes / total).text);
}

static void remark_on_garbage(const struct census *census, struct strings *remarks)
{
    struct region *region = census->region;
    const char *last = possible_garbage(region, &census->last), *which = NULL;
    const char *first =
        census_is_series(census) ? possible_garbage(region, census->series.items[0]) : NULL;

    if (first && last)
        which = region_format(region, "%s of the first census and %s of the last", first, last);
    else if (first)
        which = region_format(region, "%s of the first census", first);
    else if (last)
        which = region_format(region, "%s of the %s", last,
                              census_is_series(census) ? "last census" : "data");
    if (which && number_or_zero(census->generations) == 1)
        notes_add(region, remarks, "with +RTS -G1 it is not known how much of the data is garbage");
    else if (which)
        notes_add(region, remarks,
                  "%s came after the latest major collection, and may be garbage%s", which,
                  census->after_gc ? "" : "; --after-gc waits for the next one");
    if (census->nonmoving)
        notes_add(region, remarks,
                  "the non-moving collector leaves dead objects in partly filled segments, so some "
                  "are counted even after a collection%s",
                  number_known(census->last.maybe_garbage_bytes)
                      ? ""
                      : "; while it is at work, it is not known how much may be garbage");
}

struct strings census_remarks(const struct census *census)
{
    struct region *region = census->region;
    double young = number_get(census->last.memory.bytes[CENSUS_YOUNG]);
    struct strings remarks = {0};

    remark_on_garbage(census, &remarks);
    if (is_notable(young, census->last.total_bytes))
        notes_add(region, &remarks,
                  "young objects are not in the data or its kinds, and can take up to the %s of "
                  "the nurseries",
                  units_bytes(young).text);
    list_each(note, &census->notes)
        list_add(region, &remarks, note);
    return remarks;
}
