/* Reading a call's parameters. Each reader that returns false has answered with the error. */
#pragma once

#include "api/report.h"
#include "api/server.h"
#include "session/manager.h"

/* Refuses any key that is not among `names`, which ends with null. */
bool parameters_known(struct call *call, json_t *object, const char *const *names);

/* A whole number from 1 to `max`. One that is not `required` is 0 if absent. */
bool parameters_id(struct call *call, const char *name, bool required, uint64_t max, uint64_t *id);

/* One that is absent is false. */
bool parameters_flag(struct call *call, const char *name, bool *flag);

bool parameters_options(struct call *call, struct trace_options *options);

bool parameters_shape(struct call *call, struct report_shape *shape);

/* These answer with an error and return false. The last two choose it by the negative errno. */
bool call_invalid(struct call *call, const char *parameter);
bool call_fail(struct call *call, const struct failure *failure);
bool call_refuse(struct call *call, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
