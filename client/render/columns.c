#include <stdlib.h>
#include <string.h>

#include "render/parts.h"
#include "support/field.h"
#include "support/memory.h"

char *columns_thread_name(const json_t *thread, const char *if_null)
{
    const char *label = field_text(thread, "label");

    if (!json_is_object(thread))
        return memory_format("%s", if_null);
    if (field_present(thread, "id"))
        return memory_format("%lld%s%s", field_integer(thread, "id"), *label ? " " : "", label);
    return memory_format("%s%s", *label ? label : "(no label)",
                         field_present(thread, "kind") ? " (folded)" : "");
}

char *columns_row_name(const json_t *report, const json_t *row)
{
    char *thread = columns_thread_name(json_object_get(row, "thread"), ""), *name;
    const char *tag = field_text(row, "tag");
    char pid[32] = "";

    if (json_array_size(json_object_get(report, "processes")) > 1 && field_present(row, "pid"))
        snprintf(pid, sizeof(pid), " of pid %lld", field_integer(row, "pid"));
    name = memory_format("%s%s%s%s", *tag ? tag : "(empty)", *thread ? " on " : "", thread, pid);
    free(thread);
    return name;
}

struct figure columns_runtime(const json_t *process)
{
    const char *runtime = field_text(process, "runtime");
    const char *version = field_text(process, "runtime_version");
    struct figure figure;

    snprintf(figure.text, sizeof(figure.text), "%s%s%s",
             strcmp(runtime, "ghc") == 0 ? "GHC" : runtime, *version ? " " : "", version);
    return figure;
}

struct figure columns_share(const json_t *owner, const char *key)
{
    return field_present(owner, key) ? units_share(field_number(owner, key))
                                     : (struct figure){UNITS_MISSING};
}

void columns_processes(struct table *table, const json_t *processes)
{
    const json_t *process;
    size_t i;

    table_column(table, TABLE_KEY, NULL, "pid");
    json_array_foreach(processes, i, process)
        table_cell(table, "%lld", field_integer(process, "pid"));
    table_column(table, TABLE_KEY, NULL, "command");
    json_array_foreach(processes, i, process)
        table_text(table, field_text(process, "comm"));
    table_column(table, TABLE_TEXT, NULL, "runtime");
    json_array_foreach(processes, i, process)
        table_text(table, columns_runtime(process).text);
}

void columns_pid(struct table *table, const json_t *report, const json_t *rows)
{
    const json_t *row;
    size_t i;

    if (json_array_size(json_object_get(report, "processes")) < 2 || !rows_any_has(rows, "pid"))
        return;
    table_column(table, TABLE_KEY, NULL, "pid");
    json_array_foreach(rows, i, row)
        if (field_present(row, "pid"))
            table_cell(table, "%lld", field_integer(row, "pid"));
        else
            table_text(table, "");
}

void columns_keys(struct table *table, const json_t *report, const json_t *rows)
{
    const json_t *row;
    size_t i;

    table_column(table, TABLE_KEY, NULL, "tag");
    json_array_foreach(rows, i, row)
        table_text(table, *field_text(row, "tag") ? field_text(row, "tag") : "(empty)");
    columns_pid(table, report, rows);
    if (!rows_any_has(rows, "thread"))
        return;
    table_column(table, TABLE_KEY, NULL, "thread");
    json_array_foreach(rows, i, row) {
        char *name = columns_thread_name(json_object_get(row, "thread"), "");

        table_text(table, name);
        free(name);
    }
}

struct figure columns_figure(const json_t *report, const json_t *row, const char *metric,
                             const char *stat)
{
    const json_t *stats = rows_stats(row, metric), *value = json_object_get(stats, stat);
    struct figure figure = units_value(value, field_text(json_object_get(report, "units"), metric));
    struct figure marked;

    if (!value || !(field_present(stats, "counted_share") || field_true(stats, "estimated")))
        return figure;
    snprintf(marked.text, sizeof(marked.text), "~%s", figure.text);
    return marked;
}

void columns_stat(struct table *table, const json_t *report, const json_t *rows, const char *group,
                  const char *title, const char *metric, const char *stat)
{
    char *marked =
        memory_format("%s%s", title, field_true(report, "biased") && stat[0] == 'p' ? "*" : "");
    const json_t *row;
    size_t i;

    table_column(table, TABLE_NUMBER, group, marked);
    free(marked);
    json_array_foreach(rows, i, row)
        table_text(table, columns_figure(report, row, metric, stat).text);
}

void columns_self(struct table *table, const json_t *rows, const char *group, const char *metric)
{
    const json_t *row;
    bool nested = false;
    size_t i;

    json_array_foreach(rows, i, row) {
        const json_t *self = json_object_get(row, "self");

        nested |= field_present(self, metric) &&
                  field_number(self, metric) != field_number(rows_stats(row, metric), "total");
    }
    if (!nested)
        return;
    table_column(table, TABLE_NUMBER, group, "self");
    json_array_foreach(rows, i, row)
        table_text(table,
                   units_value(json_object_get(json_object_get(row, "self"), metric), "ns").text);
}

bool columns_measured(const json_t *rows, const char *metric)
{
    const json_t *row;
    size_t i;

    json_array_foreach(rows, i, row)
        if (rows_stats(row, metric))
            return true;
    return false;
}
