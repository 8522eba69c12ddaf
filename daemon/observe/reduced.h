/* How reports speak of classes of probes that were missing. Sets are those of model/outages.h. */
#pragma once

#include "lib/writer.h"
#include "model/figures.h"
#include "model/outages.h"

/* Each of these writes a field "reduced", unless nothing was missing. */
void reduced_write_reasons(struct writer *out, unsigned missing);             /* of a report */
void reduced_write_counts(struct writer *out, const struct figures *figures); /* of a row */
void reduced_write_names(struct writer *out, unsigned missing);               /* of one window */

/* A report's note on them, or null. */
const char *reduced_note(unsigned missing);
