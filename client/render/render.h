/* Reports as tables, JSON or CSV. */
#pragma once

#include <stdio.h>

#include "report/view.h"

enum render_format {
    RENDER_TABLE,
    RENDER_JSON,
    RENDER_CSV
};

/* These apply the view to a report by thread, in place, and print it. CSV has no room for what
 * qualifies the figures, so that goes to stderr. */
void render_windows(FILE *out, json_t *report, const struct view *view, enum render_format format);
void render_threads(FILE *out, json_t *report, const struct view *view, enum render_format format);

/* One line of ASCII. */
void render_json(FILE *out, const json_t *value);
