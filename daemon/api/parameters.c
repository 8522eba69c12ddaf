#include "api/parameters.h"

#include <errno.h>
#include <string.h>

#include <perfd/version.h>

void call_invalid(struct call *call, const char *parameter)
{
    call_error(call, "org.varlink.service.InvalidParameter", "parameter", parameter);
}

static const char *error_name(int code)
{
    switch (-code) {
    case ESRCH:
        return PERFD_INTERFACE ".NoSuchProcess";
    case ENOTCONN:
        return PERFD_INTERFACE ".NotAttached";
    case ENODATA:
        return PERFD_INTERFACE ".NoMarkers";
    case EPERM:
    case EACCES:
        return PERFD_INTERFACE ".NotPermitted";
    case EBUSY:
        return PERFD_INTERFACE ".Conflict";
    case E2BIG:
        return PERFD_INTERFACE ".LimitReached";
    default:
        return PERFD_INTERFACE ".Failed";
    }
}

void call_fail(struct call *call, const struct failure *failure)
{
    call_error(call, error_name(failure->code), "message", failure->message);
}

bool parameters_known(struct call *call, json_t *object, const char *const *names)
{
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value) {
        const char *const *name = names;

        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name) {
            call_invalid(call, key);
            return false;
        }
    }
    return true;
}

/* Varlink treats a null as an absent value. */
static json_t *member(json_t *object, const char *name)
{
    json_t *value = json_object_get(object, name);

    return json_is_null(value) ? NULL : value;
}

bool parameters_id(struct call *call, const char *name, bool required, uint64_t max, uint64_t *id)
{
    json_t *value = member(call->parameters, name);

    *id = json_integer_value(value);
    if ((value || required) && (*id < 1 || *id > max)) {
        call_invalid(call, name);
        return false;
    }
    return true;
}

static bool read_flag(struct call *call, json_t *object, const char *name, bool *flag)
{
    json_t *value = member(object, name);

    *flag = json_is_true(value);
    if (value && !json_is_boolean(value)) {
        call_invalid(call, name);
        return false;
    }
    return true;
}

bool parameters_flag(struct call *call, const char *name, bool *flag)
{
    return read_flag(call, call->parameters, name, flag);
}

static bool read_wanted(struct call *call, json_t *object, const char *name, enum wanted_kind kind,
                        struct wanted *wanted)
{
    json_t *list = member(object, name), *text;
    struct failure failure;
    size_t index;

    if (list && !json_is_array(list)) {
        call_invalid(call, name);
        return false;
    }
    json_array_foreach(list, index, text) {
        if (!json_is_string(text)) {
            call_invalid(call, name);
            return false;
        }
        if (wanted_add(wanted, kind, json_string_value(text), &failure)) {
            call_error(call,
                       failure.code == -E2BIG ? error_name(-E2BIG) : PERFD_INTERFACE ".BadRequest",
                       "message", failure.message);
            return false;
        }
    }
    return true;
}

bool parameters_options(struct call *call, struct trace_options *options)
{
    static const char *const names[] = {"events",
                                        "whole_process",
                                        "enable_ghc_events",
                                        "max_overhead",
                                        "any_program",
                                        "functions",
                                        "usdt",
                                        NULL};
    json_t *object = member(call->parameters, "options"), *events = member(object, "events");
    json_t *max_overhead = member(object, "max_overhead");
    struct failure failure;

    *options = (struct trace_options){.has_events = events != NULL};
    if ((object && !json_is_object(object)) || (events && !json_is_string(events))) {
        call_invalid(call, events ? "events" : "options");
        return false;
    }
    if (!parameters_known(call, object, names) ||
        !read_flag(call, object, "whole_process", &options->whole_process) ||
        !read_wanted(call, object, "functions", WANTED_FUNCTION, &options->wanted) ||
        !read_wanted(call, object, "usdt", WANTED_PAIR, &options->wanted) ||
        !read_flag(call, object, "any_program", &options->any_program) ||
        !read_flag(call, object, "enable_ghc_events", &options->enable_ghc_events))
        return false;
    options->max_overhead_percent = json_number_value(max_overhead);
    if (max_overhead && (options->max_overhead_percent < OVERHEAD_PERCENT_MIN ||
                         options->max_overhead_percent > 100)) {
        call_invalid(call, "max_overhead");
        return false;
    }
    if (events && events_parse(json_string_value(events), &options->events, &failure)) {
        call_error(call, PERFD_INTERFACE ".BadEvent", "message", failure.message);
        return false;
    }
    return true;
}

bool parameters_shape(struct call *call, struct report_shape *shape)
{
    static const char *const groupings[] = {
        [BY_THREAD] = "thread", [BY_LABEL] = "label", [BY_TAG] = "tag"};
    json_t *by = member(call->parameters, "by");
    const char *name = by ? json_string_value(by) : groupings[BY_THREAD];

    if (!parameters_flag(call, "histograms", &shape->histograms) ||
        !parameters_flag(call, "corrected", &shape->corrected))
        return false;
    shape->histograms |= !member(call->parameters, "histograms");
    shape->corrected |= !member(call->parameters, "corrected");
    for (shape->by = BY_THREAD; name && shape->by <= BY_TAG; shape->by++) {
        if (strcmp(name, groupings[shape->by]) == 0)
            return true;
    }
    call_invalid(call, "by");
    return false;
}
