/* The labels of Prometheus' series. */
#pragma once

#include <stdio.h>

#include "export/services.h"

/* A service, or one of its tags. */
struct series {
    const char *labels;
    const struct service_figures *service;
    const struct service_tag *tag;
    const struct open_tag *open;
};

struct metrics_page {
    FILE *out;
    struct region *region;
    struct LIST_OF(struct series) services, tags, open;
};

/* What goes between a label's quotes. Controls but the newline are spelt out, so that it is safe on
 * a terminal too. */
const char *labels_escape(struct region *region, const char *text);

/* Fills the page's lists. */
void labels_assign(struct metrics_page *page, const struct services *reply);
