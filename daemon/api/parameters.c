#include "api/parameters.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include <perfd/version.h>

bool call_invalid(struct call *call, const char *parameter)
{
    call_error(call, "org.varlink.service.InvalidParameter", "parameter", parameter);
    return false;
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

bool call_fail(struct call *call, const struct failure *failure)
{
    return call_refuse(call, failure->code, "%s", failure->message);
}

bool call_refuse(struct call *call, int code, const char *format, ...)
{
    char message[FAILURE_MESSAGE_MAX];
    va_list arguments;

    va_start(arguments, format);
    vsnprintf(message, sizeof(message), format, arguments);
    va_end(arguments);
    call_error(call, error_name(code), "message", message);
    return false;
}

bool parameters_known(struct call *call, json_t *object, const char *const *names)
{
    const char *key;
    json_t *value;

    json_object_foreach(object, key, value) {
        const char *const *name = names;

        while (*name && strcmp(*name, key) != 0)
            name++;
        if (!*name)
            return call_invalid(call, key);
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
    if ((value || required) && (*id < 1 || *id > max))
        return call_invalid(call, name);
    return true;
}

static bool read_flag(struct call *call, json_t *object, const char *name, bool *flag)
{
    json_t *value = member(object, name);

    *flag = json_is_true(value);
    if (value && !json_is_boolean(value))
        return call_invalid(call, name);
    return true;
}

bool parameters_flag(struct call *call, const char *name, bool *flag)
{
    return read_flag(call, call->parameters, name, flag);
}

static bool read_option(struct call *call, json_t *object, enum attach_id id,
                        struct trace_options *options)
{
    const struct attach_option *option = &attach_options[id];
    struct failure failure;

    if (!trace_options_read(options, id, member(object, option->wire), &failure))
        return true;
    if (failure.code == -EPROTOTYPE)
        call_invalid(call, option->wire);
    else if (option->kind == KIND_EVENTS)
        call_error(call, PERFD_INTERFACE ".BadEvent", "message", failure.message);
    else if (failure.code == -EINVAL)
        call_error(call, PERFD_INTERFACE ".BadRequest", "message", failure.message);
    else
        call_fail(call, &failure);
    return false;
}

static bool check_limit(struct call *call, json_t *object, double *percent)
{
    const char *name = attach_options[ATTACH_MAX_OVERHEAD].wire;
    bool unlimited;

    if (!read_flag(call, object, "unlimited", &unlimited))
        return false;
    if (member(object, name) && (unlimited || *percent < OVERHEAD_PERCENT_MIN || *percent > 100))
        return call_invalid(call, name);
    if (unlimited)
        *percent = OVERHEAD_UNLIMITED;
    return true;
}

bool parameters_options(struct call *call, struct trace_options *options)
{
    const char *names[ATTACH_COUNT + 3] = {[ATTACH_COUNT] = "unlimited", "any_program"};
    json_t *object = member(call->parameters, "options");

    *options = (struct trace_options){0};
    if (object && !json_is_object(object))
        return call_invalid(call, "options");
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        names[id] = attach_options[id].wire;
        if (!read_option(call, object, id, options))
            return false;
    }
    return parameters_known(call, object, names) &&
           read_flag(call, object, "any_program", &options->any_program) &&
           check_limit(call, object, &options->max_overhead_percent);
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
    return call_invalid(call, "by");
}
