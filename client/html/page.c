#include "html/page.h"

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include <perfd/version.h>

#include "html/parts.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "report/forks.h"
#include "support/embed.h"
#include "support/text.h"

EMBED(page_style, "client/html/page.css");
EMBED(page_script, "client/html/page.js");

/* What the terminal's renderer says in sentences, so that the page says the same. */
struct prose {
    FILE *out;
    char *text;
    size_t size;
};

static void prose_open(struct prose *prose)
{
    prose->out = memory_checked(open_memstream(&prose->text, &prose->size));
    text_set_wrapping(false);
}

/* Prints each line as an element, and all between `before` and `after` if there is any. */
static void prose_close(struct prose *prose, FILE *out, const char *before, const char *element,
                        const char *after)
{
    char *rest;

    text_set_wrapping(true);
    fclose(prose->out);
    fputs(prose->size > 0 ? before : "", out);
    for (char *line = strtok_r(prose->text, "\n", &rest); line; line = strtok_r(NULL, "\n", &rest))
        markup_element(out, element, line);
    fputs(prose->size > 0 ? after : "", out);
    free(prose->text);
}

void page_fact(FILE *out, const char *name, const char *value)
{
    if (!value || !*value)
        return;
    fprintf(out, "<div><dt>%s</dt>", name);
    markup_element(out, "dd", value);
    fputs("</div>", out);
}

struct figure page_time(struct number unix_ns)
{
    time_t seconds = number_or_zero(unix_ns) / NS_PER_S;
    struct figure figure = {""};
    struct tm fields;

    if (seconds && gmtime_r(&seconds, &fields))
        strftime(figure.text, sizeof(figure.text), "%Y-%m-%d %H:%M:%S UTC", &fields);
    return figure;
}

static void put_header(FILE *out, const struct report *report)
{
    struct prose prose;

    fputs("<header>", out);
    markup_element(out, "h1", report->comm && *report->comm ? report->comm : "Report");
    prose_open(&prose);
    remarks_print_heading(prose.out, report);
    prose_close(&prose, out, "", "p", "");
    fputs("<dl>", out);
    page_fact(out, "started", page_time(report->span.start_unix_ns).text);
    page_fact(out, "coverage", units_share(number_get(report->coverage)).text);
    page_fact(out, "overhead", units_overhead(number_get(report->overhead)).text);
    page_fact(out, "unit", report->unit);
    page_fact(out, "CPU", report->cpu_model);
    page_fact(out, "governor", report->governor);
    page_fact(out, "executable", report->exe);
    page_fact(out, "build id", report->build_id);
    fputs("</dl></header>\n", out);
}

static void put_remarks(FILE *out, const struct report *report, const struct view *view,
                        bool threads_only)
{
    struct report rest = *report;
    struct prose prose;

    rest.unavailable = (struct named_texts){0};
    prose_open(&prose);
    if (threads_only) {
        threads_print_remarks(prose.out, &rest);
        remarks_print_anomalies(prose.out, &rest);
        remarks_print_common(prose.out, "", &rest);
    } else {
        if (!rest.windows.count)
            remarks_print_no_windows(prose.out, &rest, view);
        if (rest.history.present)
            health_print(prose.out, &rest);
        remarks_print_all(prose.out, &rest);
    }
    prose_close(&prose, out, "<section><h2>Remarks</h2><ul id=\"remarks\">", "li",
                "</ul></section>\n");
}

static void put_unavailable(FILE *out, const struct report *report)
{
    struct named_texts reasons = remarks_group_unavailable(report);

    if (reasons.count) {
        fputs("<section><h2>Not measured</h2><ul id=\"unavailable\">", out);
        list_each(reason, &reasons) {
            fputs("<li>", out);
            markup_element(out, "b", reason->text);
            fputs(": ", out);
            markup_text(out, reason->name);
            fputs("</li>", out);
        }
        fputs("</ul></section>\n", out);
    }
}

void page_begin(FILE *out, const char *title)
{
    fputs("<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
          "<meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; "
          "style-src 'unsafe-inline'; script-src 'unsafe-inline'\">\n"
          "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
          "<meta name=\"generator\" content=\"perfctl " PERFD_VERSION "\">\n<title>",
          out);
    markup_text(out, title);
    fprintf(out, " - perfctl report</title>\n<style>\n%s</style></head><body>\n", page_style);
}

void page_end(FILE *out)
{
    fprintf(out, "</main><script>\n%s</script></body></html>\n", page_script);
}

void page_print(FILE *out, struct report *report, const struct view *view, bool threads_only)
{
    if (threads_only)
        view_threads(view, report);
    else
        view_windows(view, report);
    forks_fit(report, view->metrics || view->narrowed);
    page_begin(out, report->comm ?: "");
    put_header(out, report);
    fputs("<main>\n", out);
    tables_windows(out, report, view);
    if (threads_only)
        tables_threads(out, report);
    put_remarks(out, report, view, threads_only);
    put_unavailable(out, report);
    tables_cards(out, report, view);
    tables_markers(out, report);
    if (!threads_only)
        tables_threads(out, report);
    page_end(out);
}
