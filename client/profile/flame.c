/* The flame graph: an SVG file that is complete as a picture, and that flame.js brings to life. */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "profile/boxes.h"
#include "profile/caption.h"
#include "profile/writers.h"
#include "support/embed.h"
#include "support/text.h"

/* In pixels. flame.js reads those that it needs from the root element. */
#define WIDTH 1200
#define MARGIN 16
#define LINE 18
#define PADDING 4
#define GLYPH 7.25 /* the width of a character of flame.css's monospace font */
#define BAR_HEIGHT 58

/* In characters. */
#define NAME_COLUMNS 400
#define TITLE_COLUMNS 90
#define LABEL_MIN_COLUMNS 5

#define SHADES 4

EMBED(flame_style, "client/profile/flame.css");
EMBED(flame_script, "client/profile/flame.js");

static const char *const legends[] = {
    [FRAME_NATIVE] = "native",       [FRAME_HASKELL] = "Haskell", [FRAME_JIT] = "JIT",
    [FRAME_RUNTIME] = "GHC runtime", [FRAME_GC] = "GC",           [FRAME_KERNEL] = "kernel",
    [FRAME_BLOCKED] = "blocked",     [FRAME_UNKNOWN] = "unknown",
};

struct graph {
    FILE *out;
    const struct profile *profile;
    const struct profile_info *info;
    struct boxes boxes;
};

/* Takes text that text_escape has been over, and cuts it to `columns`. */
static void put_text(FILE *out, const char *escaped, int columns)
{
    char *fitted = text_fit(escaped, columns);

    for (const char *at = fitted; *at; at++) {
        if (*at == '<' || *at == '>' || *at == '&')
            fputs(*at == '<' ? "&lt;" : *at == '>' ? "&gt;" : "&amp;", out);
        else
            fputc(*at, out);
    }
    free(fitted);
}

static void put_line(FILE *out, const char *class, int y, const char *escaped, int columns)
{
    fprintf(out, "<text class=\"%s\" x=\"%d\" y=\"%d\">", class, MARGIN, y);
    put_text(out, escaped, columns);
    fputs("</text>\n", out);
}

/* The remarks as wrapped lines, each ending in a newline. The caller frees. */
static char *wrap_notes(const struct graph *graph, const struct strings *remarks)
{
    char *text = NULL;
    size_t size;
    FILE *out = memory_checked(open_memstream(&text, &size));

    list_each(remark, remarks)
        text_paragraph(out, "", "%s", remark->text);
    if (graph->boxes.left_out)
        text_paragraph(
            out, "",
            "The %s narrowest or deepest boxes are left out, with a self share of %s. "
            "Their callers keep their full width, and the other formats have every stack.",
            units_exact((long long)graph->boxes.left_out).text,
            units_share(share_of(graph->profile, graph->boxes.left_out_weight)).text);
    fclose(out);
    return memory_checked(text);
}

/* Names only the kinds that occur. */
static void put_legend(const struct graph *graph, int y)
{
    unsigned kinds = 0;
    int x = MARGIN;

    for (size_t i = 1; i < graph->boxes.count; i++) {
        const struct box *box = &graph->boxes.all[graph->boxes.shown[i]];

        kinds |= 1U << function_at(graph->profile, box->function)->kind;
    }
    fputs("<g id=\"legend\">\n", graph->out);
    for (unsigned kind = 0; kind < ARRAY_LENGTH(legends); kind++) {
        if (!(kinds & 1U << kind))
            continue;
        fprintf(graph->out,
                "<g class=\"%s\"><rect x=\"%d\" y=\"%d\" width=\"12\" height=\"12\" rx=\"2\"/>"
                "<text x=\"%d\" y=\"%d\">%s</text></g>\n",
                caption_kind(kind), x, y - 10, x + 17, y, legends[kind]);
        x += 34 + (int)(GLYPH * strlen(legends[kind]));
    }
    fputs("</g>\n", graph->out);
}

static void put_amount(const struct graph *graph, const char *title, struct amount amount)
{
    /* A share can be "<0.1%". */
    fprintf(graph->out, "\n%s ", title);
    put_text(graph->out, units_share(share_of(graph->profile, amount.weight)).text, NAME_COLUMNS);
    if (amount_any(amount))
        fprintf(graph->out, ", %s, %s sample%s", caption_weight(graph->info, amount.weight).text,
                units_exact((long long)amount.samples).text,
                text_plural((long long)amount.samples));
}

/* By the name, so that a function looks the same everywhere. */
static unsigned shade(const char *name)
{
    unsigned hash = 0;

    while (*name)
        hash = hash * 31 + (unsigned char)*name++;
    return hash % SHADES;
}

static void put_box(const struct graph *graph, const struct box *box, int top)
{
    const struct function *function =
        box->depth ? function_at(graph->profile, box->function) : &(struct function){.name = "all"};
    double x = MARGIN + (WIDTH - 2 * MARGIN) * share_of(graph->profile, box->start);
    double width = (WIDTH - 2 * MARGIN) * share_of(graph->profile, box->total.weight);
    int y = top + (int)box->depth * LINE, columns = (int)((width - 2 * PADDING) / GLYPH);
    FILE *out = graph->out;

    fprintf(out,
            "<g class=\"%s s%u%s\" data-depth=\"%" PRIu32 "\" data-start=\"%" PRIu64
            "\" data-weight=\"%" PRIu64 "\"><title>",
            box->depth ? caption_kind(function->kind) : "root", shade(function->name),
            box->callees_left_out ? " pruned" : "", box->depth, box->start, box->total.weight);
    put_text(out, function->name, NAME_COLUMNS);
    put_amount(graph, "total", box->total);
    if (box->depth)
        put_amount(graph, "self", box->self);
    if (function->object) {
        fputc('\n', out);
        put_text(out, function->object, NAME_COLUMNS);
    }
    fprintf(out,
            "</title><rect x=\"%.2f\" y=\"%d\" width=\"%.2f\" height=\"%d\" rx=\"2\"/>"
            "<text x=\"%.2f\" y=\"%d\">",
            x, y, width > 5 ? width - 1 : width * 0.8, LINE - 1, x + PADDING, y + LINE - 5);
    if (columns >= LABEL_MIN_COLUMNS)
        put_text(out, function->name, columns);
    fputs("</text></g>\n", out);
}

static int count_lines(const char *text)
{
    int lines = 0;

    for (; *text; text++)
        lines += *text == '\n';
    return lines;
}

void flame_write(FILE *out, const struct profile *profile, const struct profile_info *info)
{
    struct graph graph = {out, profile, info, boxes_lay_out(profile)};
    struct caption caption = caption_make(profile, info);
    char *notes = wrap_notes(&graph, &caption.remarks), *rest = notes;
    int y = 52, bar = y + count_lines(notes) * LINE + 10, top = bar + BAR_HEIGHT;

    fprintf(out,
            "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
            "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%d\" "
            "data-margin=\"%d\" data-padding=\"%d\" data-glyph=\"%.2f\" data-bar=\"%d\">\n<title>",
            WIDTH, top + (int)(graph.boxes.depth + 1) * LINE + MARGIN, MARGIN, PADDING, GLYPH, bar);
    put_text(out, caption.subject, TITLE_COLUMNS);
    fprintf(out, "</title>\n<style><![CDATA[\n%s]]></style>\n", flame_style);
    fputs("<rect class=\"paper\" width=\"100%\" height=\"100%\"/>\n", out);
    put_line(out, "subject", 30, caption.subject, TITLE_COLUMNS);
    put_line(out, "sampling", y, caption.sampling, NAME_COLUMNS);
    while (*rest)
        put_line(out, "note", y += LINE, strsep(&rest, "\n"), TEXT_COLUMNS);
    if (profile->amount.weight) {
        fputs("<g id=\"boxes\">\n", out);
        for (size_t i = 0; i < graph.boxes.count; i++)
            put_box(&graph, &graph.boxes.all[graph.boxes.shown[i]], top);
        fprintf(out,
                "</g>\n<g id=\"bar\"><rect class=\"paper\" y=\"%d\" width=\"100%%\" "
                "height=\"%d\"/>\n",
                bar, BAR_HEIGHT);
        put_legend(&graph, bar + 22);
        put_line(out, "details", bar + 48,
                 "Each box is a function, below its caller and as wide as its share.",
                 NAME_COLUMNS);
        fprintf(out, "</g>\n<script><![CDATA[\n%s]]></script>\n", flame_script);
    } else {
        put_line(out, "empty", bar + 22, "No samples.", NAME_COLUMNS);
    }
    fputs("</svg>\n", out);
    free(notes);
    region_free(&caption.region);
    boxes_free(&graph.boxes);
}
