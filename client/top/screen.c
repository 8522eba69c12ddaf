#include "top/screen.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "support/colour.h"
#include "support/text.h"
#include "top/lines.h"
#include "top/terminal.h"

#define REVERSE "\x1b[7m"
#define CURSOR_COLUMNS 2
#define CONTROL(letter) ((letter)&0x1f)

static const struct activity_row *row_at_cursor(const struct screen *screen)
{
    return screen->cursor < screen->listed.rows.count ? screen->listed.rows.items[screen->cursor]
                                                      : NULL;
}

/* Puts the cursor on the row of that pid and tag, or else on one of that pid, if there is one. */
static void relist(struct screen *screen, int64_t pid, const char *tag)
{
    const struct activity_rows *rows = &screen->listed.rows;
    bool found = false;

    listing_choose(&screen->listing, screen->activity, true, &screen->listed);
    for (size_t i = 0; i < rows->count; i++) {
        if (rows->items[i]->process->status->pid == pid &&
            (!found || strcmp(rows->items[i]->tag ?: "", tag ?: "") == 0)) {
            screen->cursor = i;
            found = true;
        }
    }
    screen->cursor = MIN(screen->cursor, MAX(rows->count, 1) - 1);
}

static void relist_from_top(struct screen *screen)
{
    screen->cursor = 0;
    screen->following = false;
    relist(screen, 0, NULL);
}

void screen_update(struct screen *screen, struct activity *activity, const char *message)
{
    const struct activity_row *kept = screen->following ? row_at_cursor(screen) : NULL;
    struct activity *old = screen->activity;

    screen->activity = activity;
    snprintf(screen->message, sizeof(screen->message), "%s", message);
    relist(screen, kept ? kept->process->status->pid : 0, kept ? kept->tag : NULL);
    activity_free(old);
}

static void type(struct screen *screen, int key)
{
    char *filter = screen->listing.filter;
    size_t length = strlen(filter);

    if (key == KEY_ESCAPE || key == CONTROL('U')) {
        length = 0;
    } else if (key == KEY_BACKSPACE) {
        while (length > 0 && (filter[--length] & 0xc0) == 0x80)
            ;
    } else if (key >= ' ' && key <= 0xff && length + 1 < LISTING_FILTER_BYTES) {
        filter[length++] = (char)key;
    }
    filter[length] = '\0';
    screen->typing = key != KEY_ENTER && key != KEY_ESCAPE;
    relist_from_top(screen);
}

static void move(struct screen *screen, long by)
{
    long last = (long)screen->listed.rows.count - 1;

    screen->cursor = MAX(MIN((long)screen->cursor + by, last), 0);
    screen->following = true;
}

static void step_in(struct screen *screen)
{
    const struct activity_row *row = row_at_cursor(screen);

    if (!row || screen->listing.pid)
        return;
    screen->entered_tag = memory_copy_text(row->tag ?: "");
    screen->listing.pid = row->process->status->pid;
    relist_from_top(screen);
}

static void step_back(struct screen *screen)
{
    int64_t pid = screen->listing.pid;

    if (!pid) {
        type(screen, KEY_ESCAPE);
        return;
    }
    screen->listing.pid = 0;
    screen->following = true;
    relist(screen, pid, screen->entered_tag);
    free(screen->entered_tag);
    screen->entered_tag = NULL;
}

static void sort_by_next(struct screen *screen, int step)
{
    screen->listing.sort = (screen->listing.sort + SORT_COUNT + step) % SORT_COUNT;
    relist_from_top(screen);
}

bool screen_press(struct screen *screen, int key)
{
    long all = (long)screen->listed.rows.count, page = (long)MAX(screen->page, 1);

    if (screen->typing)
        type(screen, key);
    else if (key == 'q')
        return false;
    else if (key == '/')
        screen->typing = true;
    else if (key == 's' || key == '>')
        sort_by_next(screen, 1);
    else if (key == 'S' || key == '<')
        sort_by_next(screen, -1);
    else if (key == KEY_ENTER || key == KEY_RIGHT)
        step_in(screen);
    else if (key == KEY_ESCAPE || key == KEY_LEFT || key == KEY_BACKSPACE)
        step_back(screen);
    else if (key == KEY_UP || key == 'k' || key == KEY_DOWN || key == 'j')
        move(screen, key == KEY_UP || key == 'k' ? -1 : 1);
    else if (key == KEY_PAGE_UP || key == KEY_PAGE_DOWN)
        move(screen, key == KEY_PAGE_UP ? -page : page);
    else if (key == KEY_HOME || key == KEY_END)
        move(screen, key == KEY_HOME ? -all : all);
    return true;
}

struct canvas {
    FILE *out;
    bool colour;
    int columns;
    int line; /* the next, from 0 */
    int end;  /* nothing is drawn from this line on */
};

/* Frees `text`. The line is erased first: after a full one, that would take its last character. */
static void put_line(struct canvas *canvas, const char *style, char *text)
{
    char *fitted = text_fit(text, canvas->columns);
    bool styled = canvas->colour && *style;

    if (canvas->line < canvas->end)
        fprintf(canvas->out, "\x1b[%d;1H\x1b[K%s%s%s", ++canvas->line, styled ? style : "", fitted,
                styled ? COLOUR_RESET : "");
    free(fitted);
    free(text);
}

static void put_paragraph(struct canvas *canvas, const char *style, const char *raw)
{
    char *text = text_escape(raw), *rest = text;

    while (*rest) {
        size_t length = strnlen(rest, canvas->columns + 1);
        const char *blank = length > (size_t)canvas->columns ? memrchr(rest, ' ', length) : NULL;

        if (length > (size_t)canvas->columns)
            length = blank && blank > rest ? (size_t)(blank - rest) : strcspn(rest + 1, " ") + 1;
        put_line(canvas, style, memory_format("%.*s", (int)length, rest));
        rest += length + strspn(rest + length, " ");
    }
    free(text);
}

static void put_indented(struct canvas *canvas, const char *style, const char *mark, char *text)
{
    put_line(canvas, style, memory_format("%-*s%s", CURSOR_COLUMNS, mark, text));
    free(text);
}

static void draw_table(struct screen *screen, struct canvas *canvas)
{
    size_t count = screen->listed.rows.count;
    struct layout layout;

    lines_lay_out(&layout, &screen->listing, screen->activity, &screen->listed.rows,
                  canvas->columns - CURSOR_COLUMNS);
    if (canvas->end - canvas->line > 1)
        put_indented(canvas, COLOUR_BOLD, "", lines_row(&layout, NULL));
    screen->page = MAX(canvas->end - canvas->line, 1);
    screen->first = MIN(MIN(screen->first, screen->cursor), count - MIN(count, screen->page));
    if (screen->cursor >= screen->first + screen->page)
        screen->first = screen->cursor + 1 - screen->page;
    for (size_t i = screen->first; i < MIN(count, screen->first + screen->page); i++) {
        const struct activity_row *row = screen->listed.rows.items[i];
        const char *style = i == screen->cursor             ? REVERSE
                            : lines_qualified(&layout, row) ? COLOUR_YELLOW
                            : row->tag                      ? ""
                                                            : COLOUR_DIM;

        put_indented(canvas, style, i == screen->cursor ? ">" : "", lines_row(&layout, row));
    }
}

static const char *why_empty(const struct screen *screen, const struct activity_process *process)
{
    if (screen->listing.pid && !process)
        return "This process is no longer traced.";
    if (screen->activity->processes.count == 0)
        return "No process that you may see is traced. 'perfctl attach' traces one.";
    return screen->listing.tag || *screen->listing.filter
               ? "No window matches."
               : "No window was measured in this interval.";
}

static void draw_figures(struct screen *screen, struct canvas *canvas)
{
    const struct activity_process *process = activity_find(screen->activity, screen->listing.pid);
    char *health = process && canvas->end > 5 ? lines_health(process) : NULL;

    if (canvas->end > 2)
        put_line(canvas, COLOUR_CYAN,
                 lines_title(&screen->listing, screen->activity, screen->listed.omitted));
    if (process && canvas->end > 1)
        put_line(canvas, COLOUR_BOLD, lines_process(process));
    if (health)
        put_line(canvas, "", health);
    if (screen->listed.rows.count > 0)
        draw_table(screen, canvas);
    else
        put_paragraph(canvas, "", why_empty(screen, process));
    if (!process)
        return;
    list_each(note, &process->status->notes) {
        put_line(canvas, "", text_escape(""));
        put_paragraph(canvas, COLOUR_YELLOW, note->text);
    }
}

static char *help_line(const struct screen *screen)
{
    size_t count = screen->listed.rows.count;
    char *filter = text_escape(screen->listing.filter), *line, place[64] = "";

    if (count > screen->page)
        snprintf(place, sizeof(place), "  row %zu of %zu", screen->cursor + 1, count);
    if (screen->typing)
        line = memory_format("filter: %s_  Enter keeps, Esc clears", filter);
    else
        line = memory_format("q quit  s sort  / filter  Up/Down move  %s%s",
                             screen->listing.pid ? "Esc back" : "Enter step in", place);
    free(filter);
    return line;
}

void screen_draw(struct screen *screen, FILE *out, int lines, int columns)
{
    bool has_help = lines > 3 || screen->typing;
    struct canvas canvas = {out, screen->colour, columns, 0, lines - has_help};

    if (screen->activity)
        draw_figures(screen, &canvas);
    else
        put_paragraph(&canvas, "", screen->message);
    if (canvas.line < lines)
        fprintf(out, "\x1b[%d;1H\x1b[J", canvas.line + 1);
    canvas.line = canvas.end;
    canvas.end = lines;
    put_line(&canvas, screen->typing ? COLOUR_BOLD : COLOUR_DIM, help_line(screen));
}

void screen_clear(struct screen *screen)
{
    activity_free(screen->activity);
    region_free(&screen->listed.region);
    free(screen->entered_tag);
}
