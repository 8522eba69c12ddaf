/* The JSON of reports: schema 1, as perfd sends it and as it is saved. */
#pragma once

#include "report/codec.h"

/* For the tables of other replies. `string_shape` and `named_text_shape` are strings. */
extern const struct shape stats_shape, reduced_shape, health_shape, string_shape, named_text_shape,
    named_number_shape, status_count_shape;

/* These return NULL, and in `*problem` a sentence, if the JSON will not do. They leave the
 * caller's reference alone, and all that they return lives as long as the region. */

/* The `report` of perfd's reply to Windows, Threads, Slow or History. */
struct report *report_decode(struct region *region, json_t *json, const char **problem);

/* A file can hold anything, so this also checks that the figures agree with each other. It fills
 * in the counts and units that a file may leave out. */
struct report *report_decode_saved(struct region *region, json_t *json, const char **problem);

/* Its text is UTF-8. */
void report_write(struct writer *writer, const struct report *report);

/* The same as a new value, which is slow for a large report. */
json_t *report_encode(const struct report *report);
json_t *report_encode_health(const struct health *health);

/* What a report says of its measurement, without its figures. It outlives the report's region. */
struct report *report_copy_head(struct region *region, const struct report *report);
