#include "render/json.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "render/format.h"
#include "report/json.h"

void render_json(FILE *out, const json_t *value)
{
    json_dumpf(value, out, CODEC_DUMP_FLAGS);
    fputc('\n', out);
}

/* Has Jansson spell characters that are not ASCII. */
static void print_escaped(FILE *out, const char *text, size_t bytes)
{
    json_t *string = json_stringn(text, bytes);
    char *quoted = memory_checked(json_dumps(string, CODEC_DUMP_FLAGS));

    fwrite(quoted + 1, 1, strlen(quoted) - 2, out);
    free(quoted);
    json_decref(string);
}

static size_t count_ascii(const char *text, size_t bytes)
{
    size_t count = 0;

    for (uint64_t word; count + sizeof(word) <= bytes; count += sizeof(word)) {
        memcpy(&word, text + count, sizeof(word));
        if (word & 0x8080808080808080)
            break;
    }
    while (count < bytes && !(text[count] & 0x80))
        count++;
    return count;
}

void render_json_piece(void *out, const char *text, size_t bytes)
{
    for (size_t at = 0, end; at < bytes; at = end) {
        size_t plain = count_ascii(text + at, bytes - at);

        fwrite(text + at, 1, plain, out);
        for (end = at += plain; end < bytes && text[end] & 0x80;)
            end++;
        if (end > at)
            print_escaped(out, text + at, end - at);
    }
}

static void print_report(FILE *out, const struct report *report)
{
    struct writer writer = {.drain = render_json_piece, .context = out};

    report_write(&writer, report);
    write_raw(&writer, "\n", 1);
    render_json_piece(out, writer.text, writer.bytes);
    free(writer.text);
}

static void print_windows(FILE *out, const struct report *report, const struct view *view)
{
    (void)view;
    print_report(out, report);
}

const struct report_format format_json = {print_windows, print_report, .holds_remarks = true};
