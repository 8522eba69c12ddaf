#pragma once

#include "render/render.h"

/* Applies the view to a reply of Slow or History, in place, and prints it. There is no CSV. */
void render_slow(FILE *out, struct report *report, const struct view *view,
                 enum render_format format);
