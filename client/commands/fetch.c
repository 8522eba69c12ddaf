#include "commands/fetch.h"

#include <string.h>

#include "commands/range.h"
#include "report/report.h"
#include "support/field.h"
#include "support/moment.h"

struct query {
    struct daemon *daemon;
    const char *key;
    json_int_t value;
    bool corrected;
    struct unwanted unwanted[10];
};

/* Leaves out what has its default, which a perfd of any version then takes. */
static int ask(const struct query *query, enum rows_by by, bool histograms, json_t **report)
{
    struct connection *connection = &query->daemon->connection;
    json_t *reply = NULL;
    int error;

    connection->unwanted = histograms ? reader_histograms : query->unwanted;
    error = connection_call(connection, "Windows",
                            json_pack("{s:I,s:s*,s:o*,s:o*}", query->key, query->value, "by",
                                      by == ROWS_BY_THREAD ? NULL : rows_by_names[by], "histograms",
                                      histograms ? NULL : json_false(), "corrected",
                                      histograms || query->corrected ? NULL : json_false()),
                            &reply);
    connection->unwanted = NULL;
    if (!error)
        *report = json_incref(field_object(reply, "report"));
    json_decref(reply);
    return error;
}

/* Follows what render/summary.c and render/csv.c show. */
static void list_unwanted(struct query *query, const struct options *options)
{
    static const struct unwanted unshown[] = {{.name = "min"},
                                              {.name = "stddev"},
                                              {.name = "p90"},
                                              {.name = "p999"},
                                              {.name = "p50", .except_in = "wall_ns"},
                                              {.name = "p99", .except_in = "wall_ns"},
                                              {.name = "max", .except_in = "wall_ns"}};
    const struct view *view = &options->view;
    struct unwanted *next = query->unwanted;

    *next++ = (struct unwanted){.name = "others"};
    if (options->format != RENDER_TABLE)
        return;
    for (size_t i = 0; i < sizeof(unshown) / sizeof(*unshown); i++)
        if (!(view->metrics && unshown[i].except_in) &&
            !(view->sort_stat && strcmp(unshown[i].name, view->sort_stat) == 0))
            *next++ = unshown[i];
}

/* Without histograms only perfd can fold, so the rows of crowded tags come from a second report. */
static int fold(const struct query *query, const struct view *view, json_t *report)
{
    json_t *labelled = NULL;
    int error;

    view_keep_tags(view, report);
    if (!rows_crowded(json_object_get(report, "windows")))
        return 0;
    error = ask(query, ROWS_BY_LABEL, false, &labelled);
    if (!error)
        rows_fold(report, json_object_get(labelled, "windows"));
    json_decref(labelled);
    return error;
}

int fetch_windows(struct daemon *daemon, const struct options *options, const char *key,
                  json_int_t value, struct view *view, json_t **report)
{
    struct query query = {
        .daemon = daemon, .key = key, .value = value, .corrected = options->view.corrected};
    const struct view *wanted = &options->view;
    bool folds = wanted->fold && wanted->by == ROWS_BY_THREAD;
    /* A span's rows must all cover the same time, which those of two reports would not. */
    bool histograms = options->format == RENDER_JSON || wanted->detail || wanted->others ||
                      wanted->histogram || !options->pid || (folds && strcmp(key, "span") == 0);
    int error;

    list_unwanted(&query, options);
    error = ask(&query, wanted->by, histograms, report);
    if (error || !options->pid)
        return error;
    if (folds && !histograms && (error = fold(&query, wanted, *report))) {
        json_decref(*report);
        *report = NULL;
        return error;
    }
    view->by = ROWS_BY_THREAD;
    view->fold = folds && histograms;
    return 0;
}

int fetch_slow(struct daemon *daemon, const struct options *options, const char *key,
               json_int_t value, json_t **report)
{
    json_t *request = json_pack("{s:I}", key, value), *reply = NULL;
    json_int_t asked_ns, kept_ns;
    int error;

    range_add(options, request);
    asked_ns = field_integer(request, "since_unix_ns");
    error = connection_call(&daemon->connection, "Slow", request, &reply);
    if (error)
        return error;
    *report = json_incref(field_object(reply, "report"));
    kept_ns = field_integer(json_object_get(*report, "range"), "since_unix_ns");
    if ((options->given & OPTIONS_RANGE) && asked_ns < kept_ns)
        report_note(*report,
                    "nothing before %s was searched, as --pid looks back for an hour at most, and "
                    "not past an attach or reset; --unit and --comm read the history",
                    moment_text(kept_ns).text);
    json_decref(reply);
    return 0;
}
