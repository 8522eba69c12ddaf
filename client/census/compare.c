#include "census/compare.h"

#include <stdlib.h>
#include <string.h>

#include "census/printers.h"
#include "census/words.h"
#include "render/json.h"
#include "report/notes.h"
#include "support/moment.h"
#include "support/text.h"

enum {
    OLD,
    NEW,
    SIDES
};

static void add_side(struct census *both, const struct census *from, int side)
{
    list_add(both->region, &both->series,
             region_copy(both->region, &from->last, sizeof(from->last)));
    list_each(part, &from->kinds) {
        struct census_kind *kind = census_obtain_kind(both, part->name, part->package, part->type);
        struct number *count = side == OLD ? &kind->old_count : &kind->count;

        if (!kind->history.items)
            kind->history = (struct buckets){
                region_copy(both->region,
                            (struct histogram_bucket[]){{.value = OLD}, {.value = NEW}},
                            SIDES * sizeof(struct histogram_bucket)),
                SIDES};
        kind->history.items[side].count += number_or_zero(part->bytes);
        kind->bytes = number_whole(kind->history.items[NEW].count);
        if (number_known(part->count))
            number_add(count, part->count);
        else
            *count = part->count;
    }
}

/* As a series of two. */
static struct census *join(const struct census *old, const struct census *new)
{
    struct region *region = new->region;
    struct census *both = REGION_NEW(region, struct census, .region = region, .last = new->last,
                                     .after_gc = old->after_gc && new->after_gc,
                                     .nonmoving = old->nonmoving || new->nonmoving);

    if (number_get(old->generations) == number_get(new->generations))
        both->generations = new->generations;
    add_side(both, old, OLD);
    add_side(both, new, NEW);
    census_settle(both);
    if (old->comm && new->comm && strcmp(old->comm, new->comm) != 0)
        notes_add(region, &both->notes, "these are different programs");
    if (number_get(old->pid) != number_get(new->pid))
        notes_add(region, &both->notes,
                  "these are different processes; in another build, the same thunk or function "
                  "can have another name");
    else if (number_get(old->last.unix_ns) > number_get(new->last.unix_ns))
        notes_add(region, &both->notes, "the old census was taken after the new one");
    return both;
}

static void write_number(struct writer *out, const char *key, struct number number)
{
    if (number_known(number))
        write_count(out, key, number_or_zero(number));
    else
        write_text(out, key, NULL);
}

static void write_growth(struct writer *out, double bytes)
{
    json_t *value = json_integer((json_int_t)bytes);

    codec_write_json(out, "growth_bytes", value);
    json_decref(value);
}

static void print_json(FILE *file, const struct census *both, const struct census *const *sides)
{
    struct writer writer = {.drain = render_json_piece, .context = file}, *out = &writer;
    struct census_kinds kinds = census_ranked(both, NULL);
    struct strings remarks = census_remarks(both);

    write_open(out, NULL, '{');
    write_count(out, "schema", CENSUS_SCHEMA);
    for (int side = OLD; side < SIDES; side++)
        census_write_head(out, side == OLD ? "old" : "new", sides[side]);
    write_growth(out, number_get(sides[NEW]->last.total_bytes) -
                          number_get(sides[OLD]->last.total_bytes));
    write_open(out, "changes", '[');
    list_each(kind, &kinds) {
        write_open(out, NULL, '{');
        write_text(out, "name", kind->name);
        write_text(out, "package", kind->package);
        write_text(out, "type", kind->type);
        write_number(out, "old_count", kind->old_count);
        write_number(out, "new_count", kind->count);
        write_count(out, "old_bytes", kind->history.items[OLD].count);
        write_number(out, "new_bytes", kind->bytes);
        write_growth(out, number_get(kind->growth_bytes));
        write_close(out, '}');
    }
    write_close(out, ']');
    write_open(out, "notes", '[');
    list_each(remark, &remarks)
        write_text(out, NULL, remark->text);
    write_close(out, ']');
    write_close(out, '}');
    write_raw(out, "\n", 1);
    render_json_piece(file, writer.text, writer.bytes);
    free(writer.text);
}

void census_compare(FILE *out, const struct census *old, const struct census *new, bool json)
{
    const struct census *const sides[SIDES] = {old, new}, *both = join(old, new);

    if (json) {
        print_json(out, both, sides);
        return;
    }
    for (int side = OLD; side < SIDES; side++) {
        struct number when = sides[side]->last.unix_ns;

        text_paragraph(out, side == OLD ? "old: " : "new: ", "%s%s%s", census_heading(sides[side]),
                       number_known(when) ? ", at " : "",
                       number_known(when) ? moment_text(number_or_zero(when)).text : "");
    }
    census_print_tables(out, both, CENSUS_KINDS_SHOWN, false);
}
