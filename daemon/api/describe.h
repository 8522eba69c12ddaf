/* Processes and the host, as JSON. */
#pragma once

#include "session/caveats.h"
#include "support/writer.h"

/* The interface's Process. */
void describe_process(struct writer *out, const char *key, const struct session *session);

/* The fields that both reports have. */
void describe_span(struct writer *out, const struct span *span, const struct process_totals *totals,
                   const struct caveats *caveats);

void describe_thread_fields(struct writer *out, struct thread_key key, bool folded,
                            const char *label);

/* The fields "events" and "checks". Both try things out, which takes milliseconds. */
void describe_events(struct writer *out);
void describe_checks(struct writer *out);
