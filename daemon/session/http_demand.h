/* --http and its routes are in force for as long as a hold has them. */
#pragma once

#include "session/session.h"

void http_demand_add(struct hold *hold, const struct trace_options *options);

/* Brings the session's options, its probes and its routes in line with the holds. */
void http_demand_review(struct session *session);
