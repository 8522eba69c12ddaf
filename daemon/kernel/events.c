#include "kernel/events.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <perfmon/pfmlib_perf_event.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

#define MODE_LENGTH 2 /* ":u" */
#define RAW_DIGITS_MAX 16
#define TYPO_EDITS_MAX 3

struct nearest_name {
    const char *typed;         /* shorter than EVENT_NAME_MAX */
    char name[EVENT_NAME_MAX]; /* empty until something is offered */
    size_t distance;
};

/* One that has the same name on every CPU. */
struct named_event {
    const char *name;
    const char *alias;
    uint32_t type;
    uint64_t config;
};

#define HARDWARE(name, alias, id)                                                                  \
    {                                                                                              \
        name, alias, PERF_TYPE_HARDWARE, PERF_COUNT_HW_##id                                        \
    }
#define SOFTWARE(name, alias, id)                                                                  \
    {                                                                                              \
        name, alias, PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##id                                        \
    }
#define CACHE(name, cache, operation, result)                                                      \
    {                                                                                              \
        name, NULL, PERF_TYPE_HW_CACHE,                                                            \
            PERF_COUNT_HW_CACHE_##cache | PERF_COUNT_HW_CACHE_OP_##operation << 8 |                \
                PERF_COUNT_HW_CACHE_RESULT_##result << 16                                          \
    }
#define LOADS(name, cache)                                                                         \
    CACHE(name "-loads", cache, READ, ACCESS), CACHE(name "-load-misses", cache, READ, MISS)
#define STORES(name, cache)                                                                        \
    CACHE(name "-stores", cache, WRITE, ACCESS), CACHE(name "-store-misses", cache, WRITE, MISS)
#define PREFETCHES(name, cache)                                                                    \
    CACHE(name "-prefetches", cache, PREFETCH, ACCESS),                                            \
        CACHE(name "-prefetch-misses", cache, PREFETCH, MISS)

static const struct named_event named_events[] = {
    HARDWARE("cycles", "cpu-cycles", CPU_CYCLES),
    HARDWARE("instructions", NULL, INSTRUCTIONS),
    HARDWARE("cache-references", NULL, CACHE_REFERENCES),
    HARDWARE("cache-misses", NULL, CACHE_MISSES),
    HARDWARE("branch-instructions", "branches", BRANCH_INSTRUCTIONS),
    HARDWARE("branch-misses", NULL, BRANCH_MISSES),
    HARDWARE("bus-cycles", NULL, BUS_CYCLES),
    HARDWARE("stalled-cycles-frontend", "idle-cycles-frontend", STALLED_CYCLES_FRONTEND),
    HARDWARE("stalled-cycles-backend", "idle-cycles-backend", STALLED_CYCLES_BACKEND),
    HARDWARE("ref-cycles", NULL, REF_CPU_CYCLES),
    SOFTWARE("cpu-clock", NULL, CPU_CLOCK),
    SOFTWARE("task-clock", NULL, TASK_CLOCK),
    SOFTWARE("page-faults", "faults", PAGE_FAULTS),
    SOFTWARE("minor-faults", NULL, PAGE_FAULTS_MIN),
    SOFTWARE("major-faults", NULL, PAGE_FAULTS_MAJ),
    SOFTWARE("context-switches", "cs", CONTEXT_SWITCHES),
    SOFTWARE("cpu-migrations", "migrations", CPU_MIGRATIONS),
    SOFTWARE("alignment-faults", NULL, ALIGNMENT_FAULTS),
    SOFTWARE("emulation-faults", NULL, EMULATION_FAULTS),
    SOFTWARE("dummy", NULL, DUMMY),
    LOADS("L1-dcache", L1D),
    STORES("L1-dcache", L1D),
    PREFETCHES("L1-dcache", L1D),
    LOADS("L1-icache", L1I),
    PREFETCHES("L1-icache", L1I),
    LOADS("LLC", LL),
    STORES("LLC", LL),
    PREFETCHES("LLC", LL),
    LOADS("dTLB", DTLB),
    STORES("dTLB", DTLB),
    PREFETCHES("dTLB", DTLB),
    LOADS("iTLB", ITLB),
    LOADS("branch", BPU),
    LOADS("node", NODE),
    STORES("node", NODE),
    PREFETCHES("node", NODE),
};

const char *events_known_name(size_t index)
{
    return index < ARRAY_LENGTH(named_events) ? named_events[index].name : NULL;
}

static int fold(char letter)
{
    return letter == '_' ? '-' : tolower((unsigned char)letter);
}

static bool same_name(const char *one, const char *other)
{
    while (*one && fold(*one) == fold(*other)) {
        one++;
        other++;
    }
    return !*one && !*other;
}

/* Fills in the name, type and config of a generic event, a cache event or an alias of either. */
static bool find_named(const char *name, struct event *event)
{
    for (size_t i = 0; i < ARRAY_LENGTH(named_events); i++) {
        const struct named_event *known = &named_events[i];

        if (same_name(name, known->name) || (known->alias && same_name(name, known->alias))) {
            snprintf(event->name, sizeof(event->name), "%s", known->name);
            event->type = known->type;
            event->config = known->config;
            return true;
        }
    }
    return false;
}

/* Levenshtein's distance. */
static size_t edit_distance(const char *typed, const char *name)
{
    size_t length = strnlen(typed, EVENT_NAME_MAX - 1);
    size_t row[EVENT_NAME_MAX];

    for (size_t i = 0; i <= length; i++)
        row[i] = i;
    for (; *name; name++) {
        size_t diagonal = row[0]++;

        for (size_t i = 1; i <= length; i++) {
            size_t replaced = diagonal + (fold(typed[i - 1]) != fold(*name));

            diagonal = row[i];
            row[i] = MIN(replaced, MIN(row[i], row[i - 1]) + 1);
        }
    }
    return row[length];
}

/* Keeps `name` if it is nearer to what was typed than every name offered before. */
static void offer(struct nearest_name *nearest, const char *name)
{
    size_t distance = edit_distance(nearest->typed, name);
    size_t length = strlen(nearest->typed);

    /* "instr" is many edits from "instructions", but nothing else can be meant. */
    if (length >= 3 && strncasecmp(nearest->typed, name, length) == 0)
        distance = MIN(distance, 2);
    if (!nearest->name[0] || distance < nearest->distance) {
        snprintf(nearest->name, sizeof(nearest->name), "%s", name);
        nearest->distance = distance;
    }
}

/* Offers every name and alias that find_named knows. */
static void offer_named_events(struct nearest_name *nearest)
{
    for (size_t i = 0; i < ARRAY_LENGTH(named_events); i++) {
        offer(nearest, named_events[i].name);
        if (named_events[i].alias)
            offer(nearest, named_events[i].alias);
    }
}

/* libpfm4 knows the events that only this CPU model has. It makes no promise about threads. */
static pthread_mutex_t library_lock = PTHREAD_MUTEX_INITIALIZER;

/* As `perf list` spells such names: lower case, with underscores. */
static void respell(char *name)
{
    for (; *name; name++)
        *name = *name == '-' ? '_' : tolower((unsigned char)*name);
}

static pfm_pmu_type_t pmu_type_of(int index)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS ||
        pfm_get_pmu_info(event.pmu, &pmu) != PFM_SUCCESS)
        return PFM_PMU_TYPE_UNKNOWN;
    return pmu.type;
}

/* Needs the library's lock. Returns -ENOENT, with no failure set, if the CPU has no such name. */
static int find_cpu_event(const char *name, struct event *event, struct failure *failure)
{
    struct perf_event_attr attr = {0};
    pfm_perf_encode_arg_t request = {.attr = &attr, .size = sizeof(request)};
    int result;

    if (pfm_initialize() != PFM_SUCCESS)
        return -ENOENT;
    snprintf(event->name, sizeof(event->name), "%s", name);
    respell(event->name);
    result =
        pfm_get_os_event_encoding(event->name, PFM_PLM0 | PFM_PLM3, PFM_OS_PERF_EVENT, &request);
    if (result == PFM_ERR_NOTFOUND || result == PFM_ERR_ATTR || result == PFM_ERR_UMASK)
        return -ENOENT;
    if (result != PFM_SUCCESS)
        return failure_set(failure, -EINVAL, "event \"%s\": %s", name, pfm_strerror(result));
    if (pmu_type_of(request.idx) == PFM_PMU_TYPE_UNCORE)
        return failure_set(failure, -EINVAL,
                           "event \"%s\" counts for a whole socket, not for a thread", name);
    if (pmu_type_of(request.idx) != PFM_PMU_TYPE_CORE)
        return -ENOENT;

    event->type = attr.type;
    event->config = attr.config;
    event->config1 = attr.config1;
    event->config2 = attr.config2;
    event->exclude_user = attr.exclude_user;
    event->exclude_kernel = attr.exclude_kernel;
    event->cpu_specific = true;
    return 0;
}

/* An event with unit masks is offered once with each, as it may be of no use without one. */
static void offer_event(struct nearest_name *nearest, int index)
{
    pfm_event_info_t event = {.size = sizeof(event)};
    char name[EVENT_NAME_MAX];
    bool has_masks = false;

    if (pfm_get_event_info(index, PFM_OS_NONE, &event) != PFM_SUCCESS)
        return;
    for (int i = 0; i < event.nattrs; i++) {
        pfm_event_attr_info_t mask = {.size = sizeof(mask)};

        if (pfm_get_event_attr_info(index, i, PFM_OS_NONE, &mask) != PFM_SUCCESS ||
            mask.type != PFM_ATTR_UMASK)
            continue;
        has_masks = true;
        snprintf(name, sizeof(name), "%s.%s", event.name, mask.name);
        respell(name);
        offer(nearest, name);
    }
    if (!has_masks) {
        snprintf(name, sizeof(name), "%s", event.name);
        respell(name);
        offer(nearest, name);
    }
}

/* Returns whether libpfm4 knows this CPU. */
static bool offer_cpu_events(struct nearest_name *nearest)
{
    bool known = false;

    pthread_mutex_lock(&library_lock);
    for (pfm_pmu_t id = PFM_PMU_NONE; id < PFM_PMU_MAX && pfm_initialize() == PFM_SUCCESS; id++) {
        pfm_pmu_info_t pmu = {.size = sizeof(pmu)};

        if (pfm_get_pmu_info(id, &pmu) != PFM_SUCCESS || !pmu.is_present ||
            pmu.type != PFM_PMU_TYPE_CORE)
            continue;
        known = true;
        for (int index = pmu.first_event; index >= 0; index = pfm_get_event_next(index))
            offer_event(nearest, index);
    }
    pthread_mutex_unlock(&library_lock);
    return known;
}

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
        if (find_named(name, &base) || find_raw(name, &base))
            return failure_set(failure, -EINVAL,
                               "event \"%s\" has the unknown modifier \":%s\"; use :u for user "
                               "mode or :k for kernel mode",
                               name, colon + 1);
        *colon = ':';
    }
    offer_named_events(&nearest);
    if (!offer_cpu_events(&nearest) && nearest.distance > TYPO_EDITS_MAX)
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

    if (!find_named(name, event) && !find_raw(name, event)) {
        int result;

        pthread_mutex_lock(&library_lock);
        result = find_cpu_event(name, event, failure);
        pthread_mutex_unlock(&library_lock);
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

        while (isblank((unsigned char)text[length - 1]))
            length--;
        if (parse_one(text, length, &event, failure) || append(list, &event, failure))
            return failure->code;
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

bool events_counts_migrations(const struct event *event)
{
    return event->type == PERF_TYPE_SOFTWARE && event->config == PERF_COUNT_SW_CPU_MIGRATIONS;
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
