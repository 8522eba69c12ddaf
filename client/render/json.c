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

/* Has Jansson spell characters that are not ASCII. Returns how many bytes they are. */
static size_t print_escaped(FILE *out, const char *text)
{
    size_t bytes = 0;
    json_t *string;
    char *quoted;

    while (text[bytes] & 0x80)
        bytes++;
    string = json_stringn(text, bytes);
    quoted = memory_checked(json_dumps(string, CODEC_DUMP_FLAGS));
    fwrite(quoted + 1, 1, strlen(quoted) - 2, out);
    free(quoted);
    json_decref(string);
    return bytes;
}

static void print_report(FILE *out, const struct report *report)
{
    struct writer writer = {0};

    report_write(&writer, report);
    write_raw(&writer, "\n", sizeof("\n"));
    for (const char *at = writer.text; *at;) {
        size_t plain = 0;

        while ((signed char)at[plain] > 0)
            plain++;
        fwrite(at, 1, plain, out);
        at += plain ?: print_escaped(out, at);
    }
    free(writer.text);
}

static void print_windows(FILE *out, const struct report *report, const struct view *view)
{
    (void)view;
    print_report(out, report);
}

const struct report_format format_json = {print_windows, print_report, .holds_remarks = true};
