/* What the text and the page say of a census. The texts are in its region, and untrusted. */
#pragma once

#include "render/units.h"
#include "report/census.h"

struct census_part_words {
    const char *name, *meaning;
};

extern const struct census_part_words census_part_words[CENSUS_PARTS];

const char *census_heading(const struct census *census);

/* The shares of constructors, thunks and so on. */
const char *census_types(const struct census *census);

/* What stands out, and what to do next. */
struct strings census_findings(const struct census *census);

/* What qualifies the figures. */
struct strings census_remarks(const struct census *census);

/* With its sign. */
struct figure census_growth(double bytes);

/* From the first census of a series to the last. */
double census_span_ns(const struct census *census);
double census_part_growth(const struct census *census, enum census_part part);

/* For census_ranked: a kind's largest size. */
double census_by_peak(const void *item, const void *unused);
