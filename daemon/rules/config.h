/* perfd.conf, as perfd.conf(5) describes it. */
#pragma once

#include "session/settings.h"
#include "session/trace_options.h"

#define CONFIG_RULES_MAX 128
#define RULE_NAME_MAX 64
#define RULE_TEXT_MAX 256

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
    struct trace_options options;
};

struct config {
    struct settings settings;
    char events_place[320]; /* the "file:line" that gave the default events, or empty */
    bool has_history_bytes;
    size_t history_bytes; /* 0 keeps no history */
    size_t kernel_bytes;  /* 0 for the default */
    size_t rule_count;
    struct rule rules[CONFIG_RULES_MAX + 1]; /* with room for that of --all */
};
