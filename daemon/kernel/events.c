#include "kernel/events.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernel/events_cpu.h"
#include "kernel/events_named.h"
#include "support/memory.h"

#define MODE_LENGTH 2 /* ":u" */
#define RAW_DIGITS_MAX 16
#define TYPO_EDITS_MAX 3

/* Cuts ":u", ":k" or ":uk" off `name`. Returns 'u' or 'k' if that restricts the event, else 0. */
static char cut_mode(char *name)
{
    char *colon = strrchr(name, ':');
    char mode = 0;

    if (!colon)
        return 0;
    if (strcasecmp(colon, ":u") == 0 || strcasecmp(colon, ":k") == 0)
        mode = tolower((unsigned char)colon[1]);
    else if (strcasecmp(colon, ":uk") != 0 && strcasecmp(colon, ":ku") != 0)
        return 0;
    *colon = '\0';
    return mode;
}

static bool find_raw(const char *name, struct event *event)
{
    const char *digits = name + 1;
    size_t length;

    if (name[0] != 'r' && name[0] != 'R')
        return false;
    if (strncasecmp(digits, "0x", 2) == 0)
        digits += 2;
    length = strspn(digits, "0123456789abcdefABCDEF");
    if (length == 0 || length > RAW_DIGITS_MAX || digits[length])
        return false;
    event->type = PERF_TYPE_RAW;
    event->config = strtoull(digits, NULL, 16);
    snprintf(event->name, sizeof(event->name), "r%0*" PRIx64, (int)length, (uint64_t)event->config);
    return true;
}

static int refuse_unknown(char *name, struct failure *failure)
{
    struct nearest_name nearest = {.typed = name};
    char *colon = strchr(name, ':');
    const char *hint = "";
    struct event base;

    if (colon) {
        *colon = '\0';
        if (events_named_find(name, &base) || find_raw(name, &base))
            return failure_set(failure, -EINVAL,
                               "event \"%s\" has the unknown modifier \":%s\"; use :u for user "
                               "mode or :k for kernel mode",
                               name, colon + 1);
        *colon = ':';
    }
    events_named_offer_all(&nearest);
    if (!events_cpu_offer_all(&nearest) && nearest.distance > TYPO_EDITS_MAX)
        hint = "; libpfm4 does not know this CPU, so give its own events as raw codes, like r01c2";
    return failure_set(failure, -EINVAL,
                       "unknown event \"%s\"; the nearest name is \"%s\" (see `perfctl events`)%s",
                       name, nearest.name, hint);
}

static void choose_source(struct event *event)
{
    bool restricted = event->exclude_user || event->exclude_kernel;

    event->source = EVENT_PERF;
    if (event->type != PERF_TYPE_SOFTWARE)
        return;
    event->in_nanoseconds =
        event->config == PERF_COUNT_SW_CPU_CLOCK || event->config == PERF_COUNT_SW_TASK_CLOCK;
    if (event->config == PERF_COUNT_SW_PAGE_FAULTS && !restricted)
        event->source = EVENT_TASK_FAULTS;
    else if (event->config == PERF_COUNT_SW_TASK_CLOCK && !restricted)
        event->source = EVENT_TASK_CLOCK;
    else if (event->config == PERF_COUNT_SW_CONTEXT_SWITCHES && !event->exclude_kernel)
        event->source = EVENT_TASK_SWITCHES;
}

static int parse_one(const char *text, size_t length, struct event *event, struct failure *failure)
{
    char name[EVENT_NAME_MAX - MODE_LENGTH];
    char mode;

    for (size_t i = 0; i < length; i++) {
        if (text[i] < ' ' || text[i] > '~')
            return failure_set(failure, -EINVAL,
                               "an event name holds the byte 0x%02x; names are plain ASCII, with "
                               "commas between them",
                               (unsigned char)text[i]);
    }
    if (length >= sizeof(name))
        return failure_set(failure, -EINVAL, "event \"%.40s...\" is longer than %zu characters",
                           text, sizeof(name) - 1);
    snprintf(name, sizeof(name), "%.*s", (int)length, text);
    if (strchr(name, ' '))
        return failure_set(failure, -EINVAL,
                           "event \"%s\" holds a blank; put commas between event names", name);
    mode = cut_mode(name);

    *event = (struct event){0};
    if (!events_named_find(name, event) && !find_raw(name, event)) {
        int result = events_cpu_find(name, event, failure);

        if (result < 0)
            return result == -ENOENT ? refuse_unknown(name, failure) : result;
    }
    if (mode) {
        event->exclude_kernel = mode == 'u';
        event->exclude_user = mode == 'k';
        snprintf(event->name + strlen(event->name), MODE_LENGTH + 1, ":%c", mode);
    }
    choose_source(event);
    return 0;
}

static int append(struct event_list *list, const struct event *event, struct failure *failure)
{
    for (size_t i = 0; i < list->count; i++) {
        if (strcmp(list->events[i].name, event->name) == 0)
            return 0;
    }
    if (list->count == EVENTS_MAX)
        return failure_set(failure, -EINVAL, "too many events: a process can have %d", EVENTS_MAX);
    list->events[list->count++] = *event;
    return 0;
}

int events_parse(const char *text, struct event_list *list, struct failure *failure)
{
    list->count = 0;
    for (text += strspn(text, ", \t"); *text; text += strspn(text, ", \t")) {
        size_t length = strcspn(text, ",");
        struct event event = {0};
        int result;

        while (isblank((unsigned char)text[length - 1]))
            length--;
        result = parse_one(text, length, &event, failure);
        if (result == 0)
            result = append(list, &event, failure);
        if (result < 0)
            return result;
        text += length;
    }
    if (list->count == 0)
        return failure_set(failure, -EINVAL, "the list of events is empty (see `perfctl events`)");
    return 0;
}

static bool same_kind(const struct event *one, const struct event *other)
{
    return one->type == other->type && one->cpu_specific == other->cpu_specific &&
           one->exclude_user == other->exclude_user && one->exclude_kernel == other->exclude_kernel;
}

bool events_equal(const struct event *one, const struct event *other)
{
    return same_kind(one, other) && one->config == other->config &&
           one->config1 == other->config1 && one->config2 == other->config2;
}

bool events_make_ratio(const struct event *one, const struct event *other)
{
    static const uint64_t ratios[][2] = {
        {PERF_COUNT_HW_INSTRUCTIONS, PERF_COUNT_HW_CPU_CYCLES},
        {PERF_COUNT_HW_CACHE_MISSES, PERF_COUNT_HW_CACHE_REFERENCES},
        {PERF_COUNT_HW_BRANCH_MISSES, PERF_COUNT_HW_BRANCH_INSTRUCTIONS},
    };

    if (one->type != PERF_TYPE_HARDWARE || !same_kind(one, other))
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(ratios); i++) {
        if ((one->config == ratios[i][0] && other->config == ratios[i][1]) ||
            (one->config == ratios[i][1] && other->config == ratios[i][0]))
            return true;
    }
    return false;
}
