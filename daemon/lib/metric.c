#include "lib/metric.h"

#include <string.h>

#define INFO(id, name_, unit_, title_, whole, ...)                                                 \
    {.name = name_, .unit = unit_, .title = title_, .part_of = METRIC_##whole, __VA_ARGS__},

const struct metric_info metric_table[METRIC_NAMED_COUNT] = {METRIC_ROWS(INFO, INFO, INFO, INFO)};

enum metric metric_named(const char *name)
{
    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        if (strcmp(metric_table[metric].name, name) == 0)
            return metric;
    }
    return METRIC_NONE;
}

const char *metric_why_absent(enum metric metric)
{
    unsigned needs = metric_table[metric].needs;

    if (needs & NEEDS_WHOLE_PROCESS)
        return needs & NEEDS_HASKELL ? "it needs --whole-process and a Haskell program"
                                     : "it needs --whole-process";
    if (needs & NEEDS_HASKELL)
        return "only Haskell threads have it";
    return needs & NEEDS_PRICE ? "the cost of the probes was not measured" : NULL;
}

enum metric metric_of_wait(uint64_t meter)
{
    static const enum metric waits[] = {WAIT_ROWS(METRIC_OF_ROW)};

    return meter - METER_FIRST_WAIT < WAIT_CAUSES ? waits[meter - METER_FIRST_WAIT]
                                                  : METRIC_BLOCKED_OTHER;
}

unsigned metric_set_rank(const struct metric_set *set, enum metric metric)
{
    unsigned rank = __builtin_popcountll(set->words[metric / 64] & ((1ULL << metric % 64) - 1));

    for (unsigned word = 0; word < metric / 64; word++)
        rank += __builtin_popcountll(set->words[word]);
    return rank;
}

uint64_t *metric_set_pack(const struct metric_set *set, const uint64_t *values, uint64_t *packed)
{
    for (unsigned word = 0; word < METRIC_SET_WORDS; word++) {
        for (uint64_t left = set->words[word]; left; left &= left - 1)
            *packed++ = values[word * 64 + __builtin_ctzll(left)];
    }
    return packed;
}

struct metric_set metric_set_possible(unsigned met)
{
    struct metric_set possible = {0};

    for (enum metric metric = 0; metric < METRIC_NAMED_COUNT; metric++) {
        if (!(metric_table[metric].needs & ~met) && !metric_table[metric].estimated)
            metric_set_add(&possible, metric);
    }
    metric_set_add(&possible, METRIC_FAULTS);
    metric_set_add(&possible, METRIC_SWITCHES);
    return possible;
}
