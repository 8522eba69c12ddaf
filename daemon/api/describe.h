/* Processes and the host, as JSON. */
#pragma once

#include "lib/writer.h"
#include "observe/caveats.h"

/* The interface's Process. */
void describe_process(struct writer *out, const char *key, const struct session *session);

/* The fields that both reports have. */
void describe_span(struct writer *out, const struct span *span, const struct process_totals *totals,
                   const struct caveats *caveats);

/* The field "span". */
void describe_period(struct writer *out, uint64_t first_unix_ns, uint64_t last_unix_ns);

void describe_thread_fields(struct writer *out, struct thread_key key, bool folded,
                            const char *label);

/* The field "checks". It tries things out, which takes milliseconds. */
void describe_checks(struct writer *out);

/* The share of the markers that were sent to live probes and not lost. It lowers the coverage. */
double describe_seen_share(uint64_t markers, uint64_t lost);
