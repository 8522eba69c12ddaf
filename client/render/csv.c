/* CSV with fixed columns, so that a script need not know which metrics a host has. */
#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "support/field.h"
#include "support/text.h"

static const char *const stat_columns[] = {
    "count", "total", "min", "max", "mean", "stddev", "p50", "p90", "p99", "p999", "counted_share"};

/* A spreadsheet runs a cell that starts with = + - or @ as a formula, unless ' comes first. */
static void put_text(FILE *out, const char *text)
{
    char *escaped = text_escape(text);
    char first = escaped[strspn(escaped, " ")];
    bool quoted = strpbrk(escaped, ",;\"") != NULL;

    fputs(quoted ? ",\"" : ",", out);
    if (first && strchr("=+-@", first))
        fputc('\'', out);
    for (const char *letter = escaped; *letter; letter++) {
        if (*letter == '"')
            fputc('"', out);
        fputc(*letter, out);
    }
    if (quoted)
        fputc('"', out);
    free(escaped);
}

static void put_number(FILE *out, const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    fputc(',', out);
    if (json_is_integer(value))
        fprintf(out, "%lld", json_integer_value(value));
    else if (json_is_real(value))
        fprintf(out, "%.15g", json_real_value(value));
}

/* Starts a line. A row that merges several processes has no pid. */
static void put_pid(FILE *out, const json_t *report, const json_t *row)
{
    const json_t *owner = field_present(report, "processes") ? row : report;

    if (field_present(owner, "pid"))
        fprintf(out, "%lld", field_integer(owner, "pid"));
}

static void put_thread(FILE *out, const json_t *thread)
{
    put_text(out, field_text(thread, "kind"));
    put_number(out, thread, "id");
    put_text(out, field_text(thread, "label"));
}

static void put_metric(FILE *out, const json_t *report, const json_t *row, const char *metric,
                       const char *unit, const json_t *stats)
{
    put_pid(out, report, row);
    put_text(out, field_text(row, "tag"));
    put_thread(out, json_object_get(row, "thread"));
    put_number(out, row, "count");
    put_text(out, metric);
    put_text(out, unit);
    for (size_t i = 0; i < sizeof(stat_columns) / sizeof(*stat_columns); i++)
        put_number(out, stats, stat_columns[i]);
    put_number(out, json_object_get(row, "self"), metric);
    fputc('\n', out);
}

void csv_print_windows(FILE *out, const json_t *report)
{
    const json_t *units = json_object_get(report, "units"), *row;
    const char *name;
    json_t *value;
    size_t i;

    fputs("pid,tag,thread_kind,thread_id,thread_label,windows,metric,unit", out);
    for (i = 0; i < sizeof(stat_columns) / sizeof(*stat_columns); i++)
        fprintf(out, ",%s", stat_columns[i]);
    fputs(",self\n", out);
    json_array_foreach(json_object_get(report, "windows"), i, row) {
        json_object_foreach(json_object_get(row, "metrics"), name, value)
            put_metric(out, report, row, name, field_text(units, name), value);
        json_object_foreach(json_object_get(row, "ratios"), name, value) {
            json_t *stats = json_pack("{s:O}", "mean", value);

            put_metric(out, report, row, name, "ratio", stats);
            json_decref(stats);
        }
    }
}

void csv_print_threads(FILE *out, const json_t *report)
{
    const json_t *row;
    size_t i;

    fputs("pid,thread_kind,thread_id,thread_label,slices,cpu_ns,alloc_bytes\n", out);
    json_array_foreach(json_object_get(report, "threads"), i, row) {
        put_pid(out, report, row);
        put_thread(out, row);
        put_number(out, row, "slices");
        put_number(out, row, "cpu_ns");
        put_number(out, row, "alloc_bytes");
        fputc('\n', out);
    }
}
