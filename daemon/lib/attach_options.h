/*
 * The options of an attach. From a row follow perfctl's flag with its help and completion, the key
 * of a rule, the field of struct trace_options, the members of the interface's Options and Process,
 * the comparison with a process that is already traced, and the saved state.
 */
#pragma once

#include <stdbool.h>

#define OVERHEAD_PERCENT_MIN 0.01

enum attach_kind {
    KIND_SWITCH,
    KIND_EVENTS,
    KIND_PERCENT, /* or off, which the wire spells "unlimited" */
    KIND_FUNCTIONS,
    KIND_PAIRS, /* kept in one list with the functions */
    KIND_ROUTES,
};

#define ATTACH_REPEATS(kind)                                                                       \
    ((kind) == KIND_FUNCTIONS || (kind) == KIND_PAIRS || (kind) == KIND_ROUTES)

/* What becomes of a request for the option when the process is already traced without it. */
enum attach_later {
    LATER_REFUSED,
    LATER_APPLIED,
};

/* X(id, kind, later, field, flag, further members of struct attach_option) */
#define ATTACH_OPTIONS(X)                                                                          \
    X(EVENTS, KIND_EVENTS, LATER_REFUSED, events, "--events", .wire = "events", .in_status = true, \
      .help = "counters, such as cycles,instructions:u; 'perfctl events' lists them",              \
      .wire_help = "Comma-separated, as perf spells them. Null takes the daemon's default.")       \
    X(WHOLE_PROCESS, KIND_SWITCH, LATER_REFUSED, whole_process, "--whole-process",                 \
      .wire = "whole_process", .in_status = true,                                                  \
      .help = "also measure what the whole process uses during each window")                       \
    X(ENABLE_GHC_EVENTS, KIND_SWITCH, LATER_APPLIED, enable_ghc_events, "--enable-ghc-events",     \
      .wire = "enable_ghc_events",                                                                 \
      .help = "GHC 9.12 and later: switch on traceEventIO in the live process, until the trace "   \
              "ends")                                                                              \
    X(MAX_OVERHEAD, KIND_PERCENT, LATER_APPLIED, max_overhead_percent, "--max-overhead",           \
      .wire = "max_overhead", .in_status = true,                                                   \
      .help = "trace less if the probes would cost more than this (default: 5)",                   \
      .wire_help = "A percentage from 0.01 to 100. Past it detail goes, and then windows.")        \
    X(FUNC, KIND_FUNCTIONS, LATER_REFUSED, wanted, "--func", .wire = "functions",                  \
      .in_status = true,                                                                           \
      .help = "make each call of this function a window; a glob, or LIBRARY:SYMBOL; repeatable",   \
      .wire_help = "Each call of these is a window: SYMBOL or LIBRARY:SYMBOL, as globs.")          \
    X(USDT, KIND_PAIRS, LATER_REFUSED, wanted, "--usdt", .wire = "usdt", .in_status = true,        \
      .help = "make windows from two probes that the program has; repeatable",                     \
      .wire_help = "Pairs of USDT probes, each as PROVIDER:START,PROVIDER:END.")                   \
    X(HTTP, KIND_SWITCH, LATER_APPLIED, http, "--http", .wire = "http", .in_status = true,         \
      .help = "make each HTTP/1 request that the process serves a window; it needs no markers")    \
    X(ROUTE, KIND_ROUTES, LATER_APPLIED, routes, "--route", .wire = "routes", .in_status = true,   \
      .help =                                                                                      \
          "give the paths that match one row, as in '/users/:name'; implies --http; repeatable",   \
      .wire_help = "Patterns such as /users/:name, which imply http and add to those in force.")

#define ATTACH_ID(id, ...) ATTACH_##id,
enum attach_id {
    ATTACH_OPTIONS(ATTACH_ID) ATTACH_COUNT
};

struct attach_option {
    enum attach_kind kind;
    enum attach_later later;
    const char *flag; /* without its dashes it is the key of a rule */
    const char *wire; /* its name in Options, Process and the saved state */
    const char *help;
    const char *wire_help; /* one line for the interface's description; null takes `help` */
    bool in_status;        /* Process has it */
};

extern const struct attach_option attach_options[ATTACH_COUNT];
