/*
 * Figures by service and tag that only grow, whatever becomes of the processes. An attach's
 * figures are entered for good when it is closed, and added afresh to each reading before that.
 */
#pragma once

#include "model/figures.h"
#include "model/health.h"
#include "model/tags.h"
#include "session/manager.h"

/* Past these, services share one name and a service's tags share TAG_OVERFLOW. */
#define LEDGER_SERVICES_MAX 256
#define LEDGER_TAGS_MAX 4096 /* of all services together */
#define LEDGER_SERVICE_TAGS_MAX 512
#define LEDGER_SERVICE_OVERFLOW "(other services)"

enum book {
    BOOK_CLOSED,
    BOOK_SHOWN, /* those, and the attaches that are open */
    BOOK_COUNT,
};

struct ledger_tag {
    char *text;
    struct figures figures[BOOK_COUNT];
    UT_hash_handle hh;
};

enum service_count {
    SERVICE_MARKERS,
    SERVICE_LOST,
    SERVICE_UNMATCHED_END,
    SERVICE_UNCLOSED, /* these four are in the order of enum window_fate */
    SERVICE_CUT,
    SERVICE_BROKEN,
    SERVICE_EVICTED,
    SERVICE_TRACED_NS,
    SERVICE_COVERED_NS,
    SERVICE_PROBE_NS,
    SERVICE_COUNT_MAX,
};

struct ledger_service {
    char *name;
    unsigned processes; /* that are running and attached */
    unsigned reduced;   /* those of them that lack a class of probes */
    uint64_t counts[BOOK_COUNT][SERVICE_COUNT_MAX];
    /* What was last shown. A numbered window that closes late takes back its `unclosed`. */
    uint64_t highest[SERVICE_COUNT_MAX];
    struct health health[BOOK_COUNT]; /* of what no longer runs, only the pauses */
    struct ledger_tag *tags;
    struct legend legend; /* of their figures */
    UT_hash_handle hh;
};

/* All zeroes is an empty one. */
struct ledger {
    struct ledger_service *services;
    size_t tag_count;
    struct session_listener listener;
};

/* From now on, attaches are entered as they close. */
void ledger_listen(struct ledger *ledger, struct manager *manager);

/* Works out BOOK_SHOWN, `highest` and `processes` from a list of sessions. */
void ledger_read(struct ledger *ledger, struct session *sessions);

void ledger_clear(struct ledger *ledger);
