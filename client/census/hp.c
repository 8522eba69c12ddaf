/* The text that +RTS -hT writes, and hp2ps and eventlog2html read. */
#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "census/printers.h"
#include "census/words.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "support/moment.h"
#include "support/text.h"

/* hp2ps has a buffer of 5,000. */
#define NAME_COLUMNS 400

/* One word, which is neither a number, a string nor a keyword. Spaces become underscores. */
static char *spell(struct region *region, const char *text)
{
    char *escaped = text_escape_in(region, text), *fitted = text_fit(escaped, NAME_COLUMNS);
    char *word = region_format(region, "%s", fitted);

    free(fitted);
    for (char *letter = word; *letter; letter++)
        if (*letter == ' ' || *letter == '"')
            *letter = *letter == ' ' ? '_' : '\'';
    return word;
}

static bool needs_prefix(const char *word)
{
    static const char *const keywords[] = {"JOB",  "DATE",         "SAMPLE_UNIT", "VALUE_UNIT",
                                           "MARK", "BEGIN_SAMPLE", "END_SAMPLE"};

    for (size_t i = 0; i < ARRAY_LENGTH(keywords); i++)
        if (strncmp(word, keywords[i], strlen(keywords[i])) == 0)
            return true;
    return !*word || isdigit((unsigned char)*word);
}

/* No two are the same, since the readers would take them for one. */
static const char **name_bands(struct region *region, const struct census_kinds *kinds)
{
    const char **names = region_allocate(region, (kinds->count + 1) * sizeof(*names));
    struct named_numbers used = {0};

    for (size_t i = 0; i < kinds->count; i++) {
        const struct census_kind *kind = kinds->items[i];
        const char *name = spell(region, kind->name);

        if (kind->package)
            name = region_format(region, "%s:%s", spell(region, kind->package), name);
        if (!strcmp(kind->type, "thunk") || !strcmp(kind->type, "function"))
            name = region_format(region, "%s(%s)", name, kind->type);
        if (needs_prefix(name))
            name = region_format(region, "_%s", name);
        while (list_find(&used, name))
            name = region_format(region, "%s#%zu", name, i);
        names[i] = list_obtain(region, &used, name)->name;
    }
    return names;
}

void census_print_hp(FILE *out, const struct census *census, size_t limit)
{
    struct census_kinds kinds = census_ranked(census, census_by_peak);
    const struct census_totals *first =
        census->series.count ? census->series.items[0] : &census->last;
    const char **names;

    kinds.count = MIN(kinds.count, limit);
    names = name_bands(census->region, &kinds);
    fprintf(out,
            "JOB \"%s (pid %s)\"\nDATE \"%s\"\nSAMPLE_UNIT \"seconds\"\nVALUE_UNIT \"bytes\"\n",
            spell(census->region, census->comm ?: "?"), units_id(census->pid, "?").text,
            number_known(first->unix_ns) ? moment_text(number_or_zero(first->unix_ns)).text : "");
    for (size_t at = 0; at < MAX(census->series.count, 1); at++) {
        const struct census_totals *totals = at ? census->series.items[at] : first;
        double seconds = (double)number_or_zero(totals->elapsed_ns) / NS_PER_S;
        double rest = number_get(totals->total_bytes);

        fprintf(out, "BEGIN_SAMPLE %.6f\n", seconds);
        for (size_t i = 0; i < kinds.count; i++) {
            double bytes = census->series.count ? census_bytes_at(kinds.items[i], at)
                                                : number_get(kinds.items[i]->bytes);

            if (bytes > 0)
                fprintf(out, "%s\t%.0f\n", names[i], bytes);
            rest -= bytes;
        }
        if (rest > 0)
            fprintf(out, "[other_kinds]\t%.0f\n", rest);
        fprintf(out, "END_SAMPLE %.6f\n", seconds);
    }
}
