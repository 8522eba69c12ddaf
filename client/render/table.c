#include "render/table.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "support/text.h"

#define GAP 2
#define MAX_TEXT_WIDTH 40
/* The key columns together: as wide as they get in a table of several blocks, and as narrow as
 * each gets to keep a table in one. */
#define SPLIT_KEYS_WIDTH 46
#define NARROW_KEY_WIDTH 16

struct column {
    enum table_kind kind;
    char *group;                /* empty if there is none */
    struct LIST_OF(char) cells; /* the title first */
    int width;
};

struct table {
    struct column *columns;
    size_t size, keys, lines;
    struct region region; /* for the texts */
};

/* Blanks are written only when text follows, so that no line ends in them. */
struct line {
    FILE *out;
    int blanks;
};

struct table *table_new(void)
{
    return memory_zeroed(1, sizeof(struct table));
}

void table_column(struct table *table, enum table_kind kind, const char *group, const char *title)
{
    table->columns = memory_resize(table->columns, table->size + 1, sizeof(*table->columns));
    table->columns[table->size++] =
        (struct column){.kind = kind, .group = text_escape_in(&table->region, group ?: "")};
    table->keys += kind == TABLE_KEY;
    table_text(table, title);
}

void table_cell(struct table *table, const char *format, ...)
{
    va_list arguments;

    va_start(arguments, format);
    table_text(table, region_vformat(&table->region, format, arguments));
    va_end(arguments);
}

void table_text(struct table *table, const char *text)
{
    table_text_back(table, 0, text);
}

void table_text_back(struct table *table, size_t back, const char *text)
{
    struct column *column = &table->columns[table->size - 1 - back];
    char *cell = text_escape_in(&table->region, text);
    int width = text_width(cell);

    list_add(&table->region, &column->cells, cell);
    if (column->kind != TABLE_KEY)
        width = MIN(width, MAX_TEXT_WIDTH);
    column->width = MAX(column->width, width);
    table->lines = MAX(table->lines, column->cells.count);
}

/* With the gap after each column. */
static int span_width(const struct table *table, size_t from, size_t to)
{
    int width = 0;

    while (from < to)
        width += table->columns[from++].width + GAP;
    return width;
}

static size_t group_end(const struct table *table, size_t from)
{
    const char *group = table->columns[from].group;
    size_t to = from + 1;

    while (*group && to < table->size && strcmp(table->columns[to].group, group) == 0)
        to++;
    return to;
}

static void widen_for_groups(struct table *table)
{
    for (size_t from = table->keys, to; from < table->size; from = to) {
        int wanted = MIN(text_width(table->columns[from].group), MAX_TEXT_WIDTH) + GAP;

        to = group_end(table, from);
        table->columns[from].width += MAX(0, wanted - span_width(table, from, to));
    }
}

static void narrow_keys(struct table *table)
{
    int room = TEXT_COLUMNS + GAP - span_width(table, table->keys, table->size), narrowest = 0;

    for (size_t i = 0; i < table->keys; i++)
        narrowest += MIN(table->columns[i].width, NARROW_KEY_WIDTH) + GAP;
    if (room < narrowest)
        room = SPLIT_KEYS_WIDTH;
    while (span_width(table, 0, table->keys) > room) {
        struct column *widest = table->columns;

        for (size_t i = 1; i < table->keys; i++)
            if (table->columns[i].width >= widest->width)
                widest = &table->columns[i];
        widest->width--;
    }
}

static void put(struct line *line, const char *text, int width, bool right)
{
    int padding = width - text_width(text);
    char *fitted = padding < 0 ? text_fit(text, width) : NULL;

    if (fitted) {
        text = fitted;
        padding = width - text_width(fitted);
    }
    if (right)
        line->blanks += padding;
    if (*text) {
        for (; line->blanks > 0; line->blanks--)
            putc_unlocked(' ', line->out);
        fputs_unlocked(text, line->out);
    }
    line->blanks += (right ? 0 : padding) + GAP;
    free(fitted);
}

/* Centres a heading over several columns between dashes. */
static void put_group(struct line *line, const char *group, int width, bool ruled)
{
    char rule[TEXT_COLUMNS], *text;
    int dashes = width - text_width(group) - 2;

    if (!ruled || dashes < 2) {
        put(line, group, width, true);
        return;
    }
    memset(rule, '-', sizeof(rule));
    text = memory_format("%.*s %s %.*s", dashes / 2, rule, group, dashes - dashes / 2, rule);
    put(line, text, width, true);
    free(text);
}

static void print_block(const struct table *table, size_t from, size_t to, FILE *out)
{
    struct line line = {out, span_width(table, 0, table->keys)};
    bool grouped = false;

    for (size_t i = from, end; i < to; i = end) {
        end = MIN(group_end(table, i), to);
        put_group(&line, table->columns[i].group, span_width(table, i, end) - GAP, end - i > 1);
        grouped |= table->columns[i].group[0] != '\0';
    }
    if (grouped)
        fputc('\n', out);
    for (size_t row = 0; row < table->lines; row++) {
        line.blanks = 0;
        for (size_t i = 0; i < to; i++) {
            const struct column *column = &table->columns[i];

            if (i < table->keys || i >= from)
                put(&line, row < column->cells.count ? column->cells.items[row] : "", column->width,
                    column->kind == TABLE_NUMBER);
        }
        fputc('\n', out);
    }
}

/* Takes whole groups while they fit, and parts of one only if it does not fit alone. */
static size_t block_end(const struct table *table, size_t from)
{
    int room = TEXT_COLUMNS + GAP - span_width(table, 0, table->keys);
    size_t to = from;

    while (to < table->size && span_width(table, from, group_end(table, to)) <= room)
        to = group_end(table, to);
    if (to == from)
        while (to < table->size && (to == from || span_width(table, from, to + 1) <= room))
            to++;
    return to;
}

void table_finish(struct table *table, FILE *out)
{
    size_t from = table->keys;

    widen_for_groups(table);
    narrow_keys(table);
    do {
        size_t to = block_end(table, from);

        if (from > table->keys)
            fputc('\n', out);
        print_block(table, from, to, out);
        from = to;
    } while (from < table->size);
    region_free(&table->region);
    free(table->columns);
    free(table);
}
