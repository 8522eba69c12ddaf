#include "session/trace_options.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

#define PLACE(id, kind, later, field, ...)                                                         \
    {offsetof(struct trace_options, field), sizeof(((struct trace_options *)0)->field)},

static const struct {
    size_t offset, bytes;
} places[] = {ATTACH_OPTIONS(PLACE)};

static void *field_of(const struct trace_options *options, enum attach_id id)
{
    return (char *)options + places[id].offset;
}

static enum wanted_kind wanted_kind_of(enum attach_id id)
{
    return attach_options[id].kind == KIND_FUNCTIONS ? WANTED_FUNCTION : WANTED_PAIR;
}

static int parse_switch(const char *text, bool *on, struct failure *failure)
{
    static const char *const words[] = {"no", "yes", "false", "true", "off", "on", "0", "1"};

    for (size_t i = 0; i < ARRAY_LENGTH(words); i++) {
        if (strcasecmp(text, words[i]) == 0) {
            *on = i % 2;
            return 0;
        }
    }
    return failure_set(failure, -EINVAL, "expected yes or no, not \"%.64s\"", text);
}

static int parse_percent(const char *text, double *percent, struct failure *failure)
{
    char *end;

    *percent = strtod(text, &end);
    end += strspn(end, " ");
    if (strcasecmp(text, "off") == 0)
        *percent = OVERHEAD_UNLIMITED;
    else if (!(*percent >= OVERHEAD_PERCENT_MIN && *percent <= 100) || end[*end == '%'])
        return failure_set(failure, -EINVAL,
                           "expected a percentage from %g to 100, or off, not \"%.64s\"",
                           OVERHEAD_PERCENT_MIN, text);
    return 0;
}

static int check_routes(const struct trace_options *options, enum attach_id id,
                        struct failure *failure)
{
    if (id == ATTACH_HTTP && !options->http && options->routes.count)
        return failure_set(failure, -EINVAL, "a route needs http = yes");
    return 0;
}

int trace_options_parse(struct trace_options *options, enum attach_id id, const char *text,
                        struct failure *failure)
{
    void *field = field_of(options, id);

    switch (attach_options[id].kind) {
    case KIND_SWITCH:
        return parse_switch(text, field, failure) ?: check_routes(options, id, failure);
    case KIND_ROUTES:
        options->http |= text[0] != '\0';
        return route_patterns_add(field, text, failure);
    case KIND_EVENTS:
        return events_parse(text, field, failure);
    case KIND_PERCENT:
        return parse_percent(text, field, failure);
    default:
        return wanted_add(field, wanted_kind_of(id), text, failure);
    }
}

static int wrong_type(enum attach_id id, struct failure *failure)
{
    return failure_set(failure, -EPROTOTYPE, "%s has the wrong type", attach_options[id].wire);
}

static int read_text(struct trace_options *options, enum attach_id id, const json_t *value,
                     struct failure *failure)
{
    return json_is_string(value)
               ? trace_options_parse(options, id, json_string_value(value), failure)
               : wrong_type(id, failure);
}

int trace_options_read(struct trace_options *options, enum attach_id id, const json_t *value,
                       struct failure *failure)
{
    bool absent = !value || json_is_null(value);
    void *field = field_of(options, id);

    switch (attach_options[id].kind) {
    case KIND_SWITCH:
        *(bool *)field = json_is_true(value);
        return absent || json_is_boolean(value) ? 0 : wrong_type(id, failure);
    case KIND_EVENTS:
        return absent ? 0 : read_text(options, id, value, failure);
    case KIND_PERCENT:
        *(double *)field = absent ? OVERHEAD_DEFAULT : json_number_value(value);
        return absent || json_is_number(value) ? 0 : wrong_type(id, failure);
    default:
        for (size_t i = 0; i < json_array_size(value); i++) {
            if (read_text(options, id, json_array_get(value, i), failure))
                return failure->code;
        }
        return absent || json_is_array(value) ? 0 : wrong_type(id, failure);
    }
}

static void save_option(const struct trace_options *options, enum attach_id id, struct writer *out)
{
    const char *key = attach_options[id].wire;
    const void *field = field_of(options, id);
    const struct event_list *list = field;
    char names[EVENTS_MAX * (EVENT_NAME_MAX + 1)] = "";

    switch (attach_options[id].kind) {
    case KIND_SWITCH:
        write_bool(out, key, *(const bool *)field);
        break;
    case KIND_EVENTS:
        for (size_t i = 0, at = 0; i < list->count; i++)
            at += snprintf(names + at, sizeof(names) - at, "%s%s", i ? "," : "",
                           list->events[i].name);
        write_optional_text(out, key, names);
        break;
    case KIND_PERCENT:
        write_real(out, key, *(const double *)field);
        break;
    case KIND_ROUTES:
        write_open(out, key, '[');
        route_patterns_each(text, &options->routes)
            write_text(out, NULL, text);
        write_close(out, ']');
        break;
    default:
        wanted_write(field, wanted_kind_of(id), key, out);
    }
}

void trace_options_save(const struct trace_options *options, struct writer *out)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++)
        save_option(options, id, out);
}

void trace_options_describe(const struct trace_options *options, struct writer *out)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        const struct attach_option *option = &attach_options[id];
        const void *field = field_of(options, id);
        const struct event_list *list = field;

        if (!option->in_status)
            continue;
        if (option->kind == KIND_EVENTS) {
            write_open(out, option->wire, '[');
            for (size_t i = 0; i < list->count; i++)
                write_text(out, NULL, list->events[i].name);
            write_close(out, ']');
        } else if (option->kind == KIND_PERCENT && *(const double *)field <= 0) {
            write_text(out, option->wire, NULL);
        } else {
            save_option(options, id, out);
        }
    }
}

static bool same_events(const struct event_list *one, const struct event_list *other)
{
    size_t matches = 0;

    for (size_t i = 0; i < one->count; i++) {
        for (size_t j = 0; j < other->count; j++)
            matches += strcmp(one->events[i].name, other->events[j].name) == 0;
    }
    return matches == one->count && matches == other->count;
}

static bool same_option(const struct trace_options *one, const struct trace_options *other,
                        enum attach_id id)
{
    const void *left = field_of(one, id), *right = field_of(other, id);

    switch (attach_options[id].kind) {
    case KIND_SWITCH:
        return *(const bool *)left == *(const bool *)right;
    case KIND_EVENTS:
        return same_events(left, right);
    case KIND_PERCENT:
        return true;
    case KIND_ROUTES:
        return route_patterns_same(left, right);
    default:
        return wanted_same(left, right);
    }
}

static bool is_given(const struct trace_options *options, enum attach_id id)
{
    static const struct trace_options none;

    return !same_option(options, &none, id);
}

static int refuse(const struct trace_options *own, enum attach_id id, struct failure *failure)
{
    if (attach_options[id].kind == KIND_SWITCH)
        return failure_set(failure, -EBUSY, "without %s", attach_options[id].flag);
    if (attach_options[id].kind == KIND_EVENTS)
        return failure_set(failure, -EBUSY, "with other events");
    return failure_set(failure, -EBUSY,
                       is_given(own, id) ? "with other functions or probes"
                                         : "without --func and --usdt");
}

int trace_options_join(struct trace_options *own, const struct trace_options *asked,
                       struct failure *failure)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        if (attach_options[id].later == LATER_REFUSED && is_given(asked, id) &&
            !same_option(own, asked, id))
            return refuse(own, id, failure);
    }
    if (route_patterns_merge(&own->routes, &asked->routes, failure))
        return failure_set(failure, -EBUSY, "with routes that leave no room for these");
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        if (attach_options[id].later == LATER_APPLIED && !ATTACH_REPEATS(attach_options[id].kind) &&
            is_given(asked, id))
            memcpy(field_of(own, id), field_of(asked, id), places[id].bytes);
    }
    return 0;
}

bool trace_options_switch_on(const struct trace_options *asked)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        if (attach_options[id].later == LATER_APPLIED && is_given(asked, id))
            return true;
    }
    return false;
}

void trace_options_drop_refusable(struct trace_options *asked)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        if (attach_options[id].later == LATER_REFUSED)
            memset(field_of(asked, id), 0, places[id].bytes);
    }
}

bool trace_options_same(const struct trace_options *one, const struct trace_options *other)
{
    for (enum attach_id id = 0; id < ATTACH_COUNT; id++) {
        if (!same_option(one, other, id))
            return false;
    }
    return true;
}
