/* The formats of a report beside the table. Each is a file that defines its report_format, a line
 * in RENDER_FORMATS, and a flag of that id in cli/option_table.h. */
#pragma once

#include <stdio.h>

#include "report/view.h"

/* clang-format off */
#define RENDER_FORMATS(X)                                                                          \
    X(JSON, format_json)                                                                           \
    X(CSV, format_csv)
/* clang-format on */

/* Both take a report with the view applied. */
struct report_format {
    void (*print_windows)(FILE *out, const struct report *report, const struct view *view);
    void (*print_threads)(FILE *out, const struct report *report);
    bool holds_remarks; /* or else what qualifies the figures goes to stderr */
};

#define RENDER_DECLARE(id, format) extern const struct report_format format;
RENDER_FORMATS(RENDER_DECLARE)
