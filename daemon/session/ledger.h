/*
 * Figures by service and tag that only grow, whatever becomes of the processes. An attach's
 * figures are entered for good when it is closed, and added afresh to each reading before that.
 */
#pragma once

#include "model/stat.h"
#include "model/tags.h"
#include "session/span.h"

/* Past these, services share one name and a service's tags share TAG_OVERFLOW. */
#define LEDGER_SERVICES_MAX 256
#define LEDGER_TAGS_MAX 4096 /* of all services together */
#define LEDGER_SERVICE_TAGS_MAX 512
#define LEDGER_METRICS_MAX 48
#define LEDGER_SERVICE_OVERFLOW "(other services)"

enum book {
    BOOK_CLOSED,
    BOOK_SHOWN, /* those, and the attaches that are open */
    BOOK_COUNT,
};

struct ledger_metric {
    char *name;
    const char *unit;
    bool has_histogram; /* else only count and total are kept */
    struct stat_summary stats[BOOK_COUNT];
};

struct ledger_tag {
    char *text;
    uint64_t windows[BOOK_COUNT];
    uint64_t points[BOOK_COUNT];
    struct ledger_metric *metrics;
    size_t metric_count;
    UT_hash_handle hh;
};

enum service_count {
    SERVICE_MARKERS,
    SERVICE_LOST,
    SERVICE_UNMATCHED_END,
    SERVICE_UNCLOSED,
    SERVICE_CUT,
    SERVICE_TRACED_NS,
    SERVICE_COVERED_NS,
    SERVICE_PROBE_NS,
    SERVICE_COUNT_MAX,
};

struct ledger_service {
    char *name;
    unsigned processes; /* that are running and attached */
    uint64_t counts[BOOK_COUNT][SERVICE_COUNT_MAX];
    /* What was last shown. A numbered window that closes late takes back its `unclosed`. */
    uint64_t highest[SERVICE_COUNT_MAX];
    struct ledger_tag *tags;
    UT_hash_handle hh;
};

/* All zeroes is an empty one. */
struct ledger {
    struct ledger_service *services;
    size_t tag_count;
};

void ledger_close_span(struct ledger *ledger, const struct span *span);

/* Works out BOOK_SHOWN, `highest` and `processes` from a list of sessions. */
void ledger_read(struct ledger *ledger, struct session *sessions);

void ledger_clear(struct ledger *ledger);
