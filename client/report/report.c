#include "report/report.h"

#include <string.h>

bool report_is_silent(const struct report *report)
{
    return !number_or_zero(report->markers) && !number_or_zero(report->anomalies.of[COUNT_LOST]) &&
           !report->windows.count && !report->tags.count;
}

bool report_has_runtime(const struct report *report, const char *runtime)
{
    return report->runtime && strcmp(report->runtime, runtime) == 0;
}

bool report_shows_threads(const struct report *report)
{
    return !report->windows.present ||
           (!report->windows.count && report->threads.present &&
            list_any(process, &report->processes, report_has_runtime(process, "ghc")));
}

bool report_threads_by_label(const struct report *report)
{
    return report->threads.count &&
           !list_any(usage, &report->threads, usage->thread.kind || number_known(usage->thread.id));
}

const char *report_text(const struct named_texts *texts, const char *name)
{
    const struct named_text *found = list_find(texts, name);

    return found ? found->text : NULL;
}

double report_number(const struct named_numbers *numbers, const char *name)
{
    const struct named_number *found = list_find(numbers, name);

    return found ? number_get(found->value) : NAN;
}
