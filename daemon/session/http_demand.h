/* --http and its routes are in force for as long as a hold has them. */
#pragma once

#include "session/demand.h"
#include "session/trace_options.h"

struct tracee;

void http_demand_add(struct hold *hold, const struct trace_options *options);

/* Brings options, probes and routes in line with the holds. `has_http` is of the last review. */
void http_demand_review(struct tracee *tracee, struct hold *holds, bool *has_http);
