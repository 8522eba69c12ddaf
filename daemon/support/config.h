/* perfd.conf, as perfd.conf(5) describes it. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <sys/types.h>

#include "support/failure.h"
#include "support/wanted.h"

#define CONFIG_DEFAULT_PATH "/etc/perfd/perfd.conf"
#define CONFIG_PREFIXES_MAX 8
#define CONFIG_PREFIX_MAX 32 /* bytes, with the NUL */
#define CONFIG_EVENTS_MAX 1024
#define CONFIG_PLACE_MAX 320
#define CONFIG_RULES_MAX 128
#define RULE_NAME_MAX 64
#define RULE_TEXT_MAX 256
#define RULE_OVERHEAD_PERCENT 5
#define OVERHEAD_PERCENT_MIN 0.01

struct prefixes {
    size_t count;
    char text[CONFIG_PREFIXES_MAX][CONFIG_PREFIX_MAX];
};

/* A process matches if it fits every pattern that is not empty. */
struct rule {
    char name[RULE_NAME_MAX];
    char exe[RULE_TEXT_MAX];
    char comm[RULE_TEXT_MAX];
    char unit[RULE_TEXT_MAX];
    char cgroup[RULE_TEXT_MAX];
    bool has_user;
    uid_t uid;

    char service[RULE_TEXT_MAX];
    char events[CONFIG_EVENTS_MAX];
    char events_place[CONFIG_PLACE_MAX];
    struct wanted wanted;
    bool whole_process;
    bool enable_ghc_events;
    double max_overhead_percent; /* 0 for no limit */
};

struct config {
    char events[CONFIG_EVENTS_MAX];      /* empty for the built-in default */
    char events_place[CONFIG_PLACE_MAX]; /* "file:line", for whoever finds a bad name there */
    bool has_history_bytes;
    size_t history_bytes; /* 0 keeps no history */
    /* Spellings that open and close a window, beside the built-in ones. */
    struct prefixes start_prefixes;
    struct prefixes end_prefixes;
    size_t rule_count;
    struct rule rules[CONFIG_RULES_MAX + 1]; /* with room for that of --all */
};

/*
 * Reads `path`, and then the files *.conf of the directory conf.d beside it, into `config`, which
 * is untouched on failure. `path` may be missing unless `required`. The failure names file, line
 * and cause.
 */
int config_load(struct config *config, const char *path, bool required, struct failure *failure);
