#include <stdlib.h>
#include <string.h>

#include "census/holders.h"
#include "census/words.h"
#include "render/units.h"
#include "support/text.h"

static const char *words_of(struct region *region, const struct holders_chain *chain,
                            const struct holders_kind *kind)
{
    static const struct {
        const char *type, *noun, *link;
    } rows[] = {
        {"top_level", "top-level value", " "},
        {"unknown", "not known: a stable pointer, a running thread, or nothing if it is garbage",
         " "},
        {"frame", "stack frame", " of "},
        {"thunk", "thunk", " of "},
        {"function", "function", " "},
        {"omitted", "(further steps)", " "},
    };

    if (strcmp(kind->type, "thread") == 0) {
        const char *label = kind->name ? region_format(region, " \"%s\"", kind->name) : "";

        return number_known(chain->thread_id)
                   ? region_format(region, "thread %s%s", units_id(chain->thread_id, "").text,
                                   label)
                   : region_format(region, "several threads%s", label);
    }
    for (size_t i = 0; i < sizeof(rows) / sizeof(*rows); i++) {
        if (strcmp(kind->type, rows[i].type) == 0)
            return kind->name ? region_format(region, "%s%s%s", rows[i].noun,
                                              *kind->name == '[' ? " " : rows[i].link, kind->name)
                              : rows[i].noun;
    }
    return kind->name ?: kind->type;
}

static void print_chain(FILE *out, struct region *region, const struct holders_chain *chain)
{
    const char *lead = "    ";

    list_each(step, &chain->steps) {
        const char *text = NULL;

        list_each(kind, &step->kinds)
            text = region_format(region, "%s%s%s", text ?: "", text ? ", " : "",
                                 words_of(region, chain, kind));
        text_paragraph(out, lead, "%s%s", text ?: "",
                       step->kinds.count > 1 ? " (in turns)"
                       : step->repeats       ? " (one or more)"
                                             : "");
        lead = "    -> ";
    }
}

static void print_share(FILE *out, const struct holders *holders, double bytes)
{
    fprintf(out, "\n%s, %s", units_share(bytes / number_get(holders->total_bytes)).text,
            units_bytes(bytes).text);
}

void census_print_holders(FILE *out, const struct census *census, size_t limit)
{
    const struct holders *holders = &census->holders;
    int64_t omitted = number_or_zero(holders->omitted_chains);
    double omitted_bytes = number_get(holders->omitted_bytes);
    size_t shown = 0;

    text_paragraph(out, "", "Who holds the %s of %s, each object by its shortest chain:",
                   units_bytes(number_get(holders->total_bytes)).text, holders->name);
    list_each(chain, &holders->chains) {
        if (shown++ >= limit) {
            omitted++;
            omitted_bytes += number_get(chain->bytes);
            continue;
        }
        print_share(out, holders, number_get(chain->bytes));
        fprintf(out, " in %s object%s:\n", units_number(chain->count).text,
                text_plural(number_or_zero(chain->count)));
        print_chain(out, census->region, chain);
    }
    if (omitted) {
        print_share(out, holders, omitted_bytes);
        fprintf(out, ": %s more chain%s, which -n shows\n", units_exact(omitted).text,
                text_plural(omitted));
    }
    if (!number_or_zero(holders->untraced_bytes))
        return;
    print_share(out, holders, number_get(holders->untraced_bytes));
    fputs(": not traced to a root\n", out);
    text_paragraph(out, "    ",
                   "%s, or is held by a stable pointer or a running thread's registers.",
                   strcmp(holders->name, "[pinned blocks]") == 0
                       ? "That is dead space between live arrays, which no collection frees"
                       : "That is garbage, which --after-gc leaves out");
}

void census_print_holders_text(FILE *out, const struct census *census, size_t limit)
{
    text_paragraph(out, "", "%s", census_heading(census));
    fputc('\n', out);
    census_print_holders(out, census, limit);
    if (census->notes.count)
        fputc('\n', out);
    list_each(note, &census->notes)
        text_paragraph(out, "note: ", "%s", note->text);
}
