#include "support/text.h"

#include <locale.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>
#include <wchar.h>

#include "lib/memory.h"

#define ELLIPSIS "..."

struct glyph {
    wchar_t code;
    size_t bytes;
    int width; /* negative if it does not print */
    bool valid;
};

static bool wrapping = true;

void text_set_wrapping(bool on)
{
    wrapping = on;
}

void text_setup(void)
{
    setlocale(LC_CTYPE, "C.UTF-8");
}

static struct glyph glyph_at(const char *text)
{
    unsigned char first = (unsigned char)*text;
    mbstate_t state = {0};
    wchar_t code;
    size_t bytes;

    if (first < 0x80)
        return (struct glyph){first, 1, first >= ' ' && first != 0x7f ? 1 : -1, true};
    bytes = mbrtowc(&code, text, strnlen(text, 4), &state);
    if (bytes > 4)
        return (struct glyph){first, 1, -1, false};
    return (struct glyph){code, bytes, wcwidth(code), true};
}

/* Characters with no shape of their own that reorder, break or hide the text around them. */
static bool is_format_control(wchar_t code)
{
    return code == 0x061c || code == 0x200b || code == 0x200e || code == 0x200f ||
           (code >= 0x2028 && code <= 0x202e) || (code >= 0x2060 && code <= 0x206f) ||
           code == 0xfeff || (code >= 0xfff9 && code <= 0xfffb) ||
           (code >= 0xe0000 && code <= 0xe007f);
}

char *text_escape(const char *text)
{
    char *escaped = memory_allocate(strlen(text) * 4 + 1), *end = escaped;

    while (*text) {
        struct glyph glyph = glyph_at(text);
        unsigned code = (unsigned)glyph.code;

        if (glyph.width >= 0 && !is_format_control(glyph.code))
            end = mempcpy(end, text, glyph.bytes);
        else if (code == '\n' || code == '\r' || code == '\t')
            end += sprintf(end, "\\%c", code == '\n' ? 'n' : code == '\r' ? 'r' : 't');
        else if (!glyph.valid || code < 0x80)
            end += sprintf(end, "\\x%02x", code);
        else if (code <= 0xffff)
            end += sprintf(end, "\\u%04x", code);
        else
            end += sprintf(end, "\\U%08x", code);
        text += glyph.bytes;
    }
    *end = '\0';
    return escaped;
}

static bool is_plain(const char *text)
{
    while (*text >= ' ' && *text <= '~')
        text++;
    return !*text;
}

char *text_escape_in(struct region *region, const char *text)
{
    char *escaped;

    if (is_plain(text))
        return region_copy(region, text, strlen(text) + 1);
    escaped = text_escape(text);
    region_adopt(region, escaped, free);
    return escaped;
}

int text_width(const char *escaped)
{
    int width = 0;

    if (is_plain(escaped))
        return (int)strlen(escaped);
    while (*escaped) {
        struct glyph glyph = glyph_at(escaped);

        width += abs(glyph.width);
        escaped += glyph.bytes;
    }
    return width;
}

/* The end of the longest prefix that takes at most `width` columns. */
static const char *advance(const char *text, int width)
{
    while (*text) {
        struct glyph glyph = glyph_at(text);

        width -= abs(glyph.width);
        if (width < 0)
            break;
        text += glyph.bytes;
    }
    return text;
}

char *text_fit(const char *escaped, int width)
{
    int whole = text_width(escaped), room = width - (int)strlen(ELLIPSIS);
    const char *head, *tail;

    if (whole <= width)
        return memory_copy_text(escaped);
    if (room < 2)
        return memory_format("%.*s", (int)(advance(escaped, width) - escaped), escaped);
    head = advance(escaped, room - room / 2);
    tail = advance(escaped, whole - room / 2);
    if (text_width(tail) > room / 2)
        tail += glyph_at(tail).bytes;
    return memory_format("%.*s" ELLIPSIS "%s", (int)(head - escaped), escaped, tail);
}

__attribute__((format(printf, 1, 0))) static char *format_escaped(const char *format,
                                                                  va_list arguments)
{
    char *raw = memory_vformat(format, arguments), *escaped = text_escape(raw);

    free(raw);
    return escaped;
}

void text_paragraph(FILE *out, const char *lead, const char *format, ...)
{
    int indent = text_width(lead);
    int room = indent < TEXT_COLUMNS - 2 ? TEXT_COLUMNS - indent : 2;
    va_list arguments;
    const char *line;
    char *text;

    va_start(arguments, format);
    line = text = format_escaped(format, arguments);
    va_end(arguments);
    fputs(lead, out);
    for (;;) {
        const char *end = wrapping ? advance(line, room) : strchr(line, '\0');
        const char *blank = *end ? memrchr(line, ' ', end - line + 1) : NULL;

        if (blank && blank > line)
            end = blank;
        fprintf(out, "%.*s\n", (int)(end - line), line);
        line = end + strspn(end, " ");
        if (!*line)
            break;
        fprintf(out, "%*s", indent, "");
    }
    free(text);
}

void text_say(const char *format, ...)
{
    va_list arguments;
    char *text;

    va_start(arguments, format);
    text = format_escaped(format, arguments);
    va_end(arguments);
    fprintf(stderr, "perfctl: %s\n", text);
    free(text);
}
