#include "cli/options.h"

#include <errno.h>
#include <limits.h>
#include <math.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#include "lib/route_patterns.h"

#define DIGITS "0123456789"
#define YEAR_NS (366 * 86400e9)

int options_parse_duration(const char *text, int64_t *duration_ns)
{
    static const struct {
        const char *suffix;
        double ns;
    } units[] = {{"", 1e9},  {"ns", 1},   {"us", 1e3},   {"ms", 1e6},
                 {"s", 1e9}, {"m", 60e9}, {"h", 3600e9}, {"d", 86400e9}};
    char *end;
    double number = strtod(text, &end);

    /* strtod alone would also take signs, exponents, hexadecimal and "nan". */
    if (end == text || end != text + strspn(text, DIGITS "."))
        return -EINVAL;
    for (size_t i = 0; i < sizeof(units) / sizeof(*units); i++) {
        double ns = number * units[i].ns;

        if (strcmp(end, units[i].suffix) == 0 && ns >= 1 && ns <= YEAR_NS) {
            *duration_ns = llround(ns);
            return 0;
        }
    }
    return -EINVAL;
}

double options_parse_percent(const char *text)
{
    char *end;
    double percent = strtod(text, &end);
    bool decimal = end == text + strspn(text, DIGITS ".") && (!*end || strcmp(end, "%") == 0);

    return decimal && end > text && isfinite(percent) ? percent : -1;
}

static bool read_utf8(const char *text, void *unused)
{
    json_t *string = json_string(text);
    bool valid = string != NULL;

    (void)unused;
    json_decref(string);
    return valid;
}

static bool read_any_text(const char *text, void *field)
{
    *(const char **)field = text;
    return true;
}

static bool read_text(const char *text, void *field)
{
    return *text && read_any_text(text, field);
}

static bool read_metrics(const char *text, void *field)
{
    return text[strspn(text, ", ")] && read_any_text(text, field);
}

static bool read_item(const char *text, void *field)
{
    struct option_list *list = field;

    list->items[list->count++] = text;
    return *text && read_utf8(text, NULL);
}

static bool read_positive(const char *text, void *field)
{
    long long number = strtoll(text, NULL, 10);

    *(int *)field = text[strspn(text, DIGITS)] == '\0' && number <= INT_MAX ? (int)number : 0;
    return *(int *)field;
}

static bool read_limit(const char *text, void *view)
{
    int rows;

    read_positive(text, &rows);
    ((struct view *)view)->limit = rows;
    return rows;
}

static bool read_time(const char *text, void *field)
{
    return options_parse_duration(text, field) == 0;
}

static bool read_overhead(const char *text, void *unused)
{
    double percent = options_parse_percent(text);

    (void)unused;
    return strcmp(text, "off") == 0 || (percent >= OVERHEAD_PERCENT_MIN && percent <= 100);
}

static bool read_by(const char *text, void *view)
{
    return view_parse_by(view, text) == 0;
}

static bool read_sort(const char *text, void *view)
{
    return view_parse_sort(view, text) == 0;
}

static bool read_address(const char *text, void *field)
{
    return address_parse(field, text) == 0;
}

#define SETS(field) .offset = offsetof(struct options, field)
#define READ(type, field) .read = read_##type, SETS(field)
#define LIST(field) READ(item, field), .needs = "a name or a pattern", .repeats = true
#define TIME(field)                                                                                \
    .value = "T", READ(time, field),                                                               \
    .needs = "a time above 0 and up to a year, such as 250ms, 5s or 2m"

#define SPEC_KIND_SWITCH(id)
#define SPEC_KIND_EVENTS(id) .value = "LIST", .read = read_utf8, .needs = "a list of event names"
#define SPEC_KIND_PERCENT(id)                                                                      \
    .value = "PERCENT|off", .read = read_overhead, .choices = "off",                               \
    .needs = "a percentage from 0.01 to 100, or off"
#define SPEC_KIND_FUNCTIONS(id) .value = "SYMBOL", LIST(attach_lists[id])
#define SPEC_KIND_PAIRS(id) .value = "PROVIDER:START,PROVIDER:END", LIST(attach_lists[id])
#define SPEC_KIND_ROUTES(id) .value = "PATTERN", LIST(attach_lists[id])

#define SPEC(id, flag, ...) {.name = flag, __VA_ARGS__},
#define SPEC_OF_ATTACH(id, kind, later, field, flag, ...)                                          \
    SPEC(id, flag, .attach = &attach_options[ATTACH_##id], SPEC_##kind(ATTACH_##id))

const struct option_spec option_specs[OPTION_COUNT] = {OPTION_TABLE(SPEC, SPEC_OF_ATTACH)};

const char *options_store(struct options *options, enum option_id id, const char *value)
{
    const struct option_spec *spec = &option_specs[id];
    void *field = (char *)options + spec->offset;

    options->given |= (option_set)1 << id;
    options->values[id] = value;
    options->selector.any_program |= id == OPTION_HTTP || id == OPTION_ROUTE;
    if (!value) {
        if (spec->offset)
            *(bool *)field = true;
        return NULL;
    }
    if (spec->repeats && ((struct option_list *)field)->count == OPTION_LIST_MAX)
        return "no more than 64 values";
    if (id == OPTION_ROUTE && route_pattern_flaw(value))
        return route_pattern_flaw(value);
    if (spec->read)
        return spec->read(value, field) ? NULL : spec->needs;
    return *value && read_utf8(value, NULL) ? NULL : "a value";
}

static void add_to_request(json_t *request, const struct options *options, enum option_id id)
{
    const struct attach_option *option = option_specs[id].attach;
    const struct option_list *list = &options->attach_lists[option - attach_options];
    const char *key = option->wire, *text = options->values[id];
    json_t *value = json_true();

    if (option->kind == KIND_EVENTS)
        value = json_string(text);
    else if (option->kind == KIND_PERCENT && strcmp(text, "off") == 0)
        key = "unlimited";
    else if (option->kind == KIND_PERCENT)
        value = json_real(options_parse_percent(text));
    else if (list->count)
        value = json_array();
    for (size_t i = 0; i < list->count; i++)
        json_array_append_new(value, json_string(list->items[i]));
    json_object_set_new(request, key, value);
}

json_t *options_trace_request(const struct options *options, pid_t pid)
{
    option_set asked = (options->given & OPTIONS_TRACING) |
                       (options->given & OPTION(OTHERS) ? OPTION(WHOLE_PROCESS) : 0);
    json_t *request = json_object();

    for (; asked; asked &= asked - 1)
        add_to_request(request, options, __builtin_ctzll(asked));
    return json_pack("{s:i,s:o}", "pid", pid, "options", request);
}
