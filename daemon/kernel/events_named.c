#include "kernel/events_named.h"

#include <ctype.h>
#include <linux/perf_event.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>

#include "support/memory.h"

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

bool events_named_find(const char *name, struct event *event)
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

void events_named_offer(struct nearest_name *nearest, const char *name)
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

void events_named_offer_all(struct nearest_name *nearest)
{
    for (size_t i = 0; i < ARRAY_LENGTH(named_events); i++) {
        events_named_offer(nearest, named_events[i].name);
        if (named_events[i].alias)
            events_named_offer(nearest, named_events[i].alias);
    }
}
