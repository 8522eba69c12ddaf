#include "top/sampler.h"

#include <string.h>

#include "support/clock.h"
#include "support/field.h"
#include "top/change.h"

struct reading {
    const struct sampler *sampler;
    struct connection *connection;
    json_t *totals;
    json_t *processes;
    json_t *rows;
};

static void describe(struct reading *reading, const json_t *status, const json_t *before,
                     const json_t *after)
{
    static const char *const copied[] = {"pid", "comm", "unit", "runtime", "state", "notes"};
    int64_t passed_ns = clock_read_ns(CLOCK_MONOTONIC) - reading->sampler->began_ns;
    bool continues =
        field_integer(before, "start_unix_ns") == field_integer(after, "start_unix_ns");
    /* Figures that are new to us can be old, as when one measurement takes over from another. */
    bool began = !continues && field_integer(after, "traced_ns") <= passed_ns &&
                 field_integer(after, "start_unix_ns") >= reading->sampler->began_unix_ns;
    json_t *process = json_object();

    for (size_t i = 0; i < sizeof(copied) / sizeof(*copied); i++)
        field_copy(process, status, copied[i]);
    json_object_set_new(process, "measured", json_boolean(continues || began));
    json_object_set_new(process, "partial", json_boolean(began));
    if (continues || began)
        change_describe(continues ? before : NULL, after, process, reading->rows);
    json_array_append_new(reading->processes, process);
}

static int read_process(struct reading *reading, const json_t *status, const char *key)
{
    json_t *before = json_object_get(reading->sampler->totals, key), *after = NULL;
    bool ended = strcmp(field_text(status, "state"), "ended") == 0;
    int error;

    /* perfd keeps an ended process for minutes, and it is shown once. */
    if (ended && (!reading->sampler->totals ||
                  (field_true(before, "ended") &&
                   field_integer(before, "traced_ns") == field_integer(status, "traced_ns")))) {
        json_object_set_new(
            reading->totals, key,
            json_pack("{s:b,s:I}", "ended", true, "traced_ns", field_integer(status, "traced_ns")));
        return 0;
    }
    error = connection_call(reading->connection, "Totals",
                            json_pack("{s:I}", "pid", field_integer(status, "pid")), &after);
    /* It may have gone, or changed its user, since Status listed it. One that is refused twice in
     * a row is refused for a reason that the user must hear. */
    if (error && connection_refused(reading->connection, "NotPermitted") &&
        !field_true(before, "refused")) {
        json_object_set_new(reading->totals, key, json_pack("{s:b}", "refused", true));
        return 0;
    }
    if (error)
        return connection_refused(reading->connection, "NotAttached") ? 0 : error;
    if (reading->sampler->totals)
        describe(reading, status, before, after);
    json_object_set_new(after, "ended", json_boolean(ended));
    json_object_set_new(reading->totals, key, after);
    return 0;
}

static bool is_wanted(const struct sampler *sampler, const json_t *status)
{
    if (sampler->selector.unit || sampler->selector.comm)
        return selection_fits(&sampler->selector, status);
    return !sampler->pid || field_integer(status, "pid") == sampler->pid;
}

static int read_processes(struct reading *reading, const json_t *processes)
{
    json_t *newest = json_object(), *status;
    const char *key;
    int error = 0;
    size_t i;

    /* Of two with one pid, the earlier has ended and cannot be asked for. */
    json_array_foreach(processes, i, status) {
        char pid[24];

        snprintf(pid, sizeof(pid), "%lld", field_integer(status, "pid"));
        json_object_set(newest, pid, status);
    }
    json_object_foreach(newest, key, status)
        if (!error && is_wanted(reading->sampler, status))
            error = read_process(reading, status, key);
    json_decref(newest);
    return error;
}

int sampler_read(struct sampler *sampler, struct connection *connection, json_t **interval)
{
    struct reading reading = {sampler, connection, json_object(), json_array(), json_array()};
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC), unix_ns = clock_read_ns(CLOCK_REALTIME);
    json_t *status = NULL;
    int error;

    /* As values, the histograms of hundreds of processes would take hundreds of megabytes. */
    connection->unwanted = reader_histograms;
    error = connection_call(connection, "Status", NULL, &status);
    if (!error)
        error = read_processes(&reading, json_object_get(status, "processes"));
    *interval =
        error || !sampler->totals
            ? NULL
            : json_pack("{s:i,s:I,s:I,s:O,s:O}", "schema", 1, "end_unix_ns", (json_int_t)unix_ns,
                        "duration_ns", (json_int_t)(began_ns - sampler->began_ns), "processes",
                        reading.processes, "windows", reading.rows);
    sampler_clear(sampler);
    sampler->totals = error ? NULL : json_incref(reading.totals);
    sampler->began_ns = began_ns;
    sampler->began_unix_ns = unix_ns;
    json_decref(status);
    json_decref(reading.totals);
    json_decref(reading.processes);
    json_decref(reading.rows);
    return error;
}

void sampler_clear(struct sampler *sampler)
{
    json_decref(sampler->totals);
    sampler->totals = NULL;
}
