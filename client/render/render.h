/* Reports as tables, or in another format. */
#pragma once

#include "render/format.h"
#include "render/json.h"

#define RENDER_ID(id, format) RENDER_##id,
enum render_format {
    RENDER_TABLE,
    RENDER_FORMATS(RENDER_ID)
};

/* These apply the view to a report by thread, in place, and print it. */
void render_windows(FILE *out, struct report *report, const struct view *view,
                    enum render_format format);
void render_threads(FILE *out, struct report *report, const struct view *view,
                    enum render_format format);
