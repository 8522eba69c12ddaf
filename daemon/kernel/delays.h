/* The BPF side of one causal profile. Both ends are slow, and belong on a worker thread. */
#pragma once

#include <perfd/delays.h>

#include "kernel/kernel.h"
#include "kernel/table.h"

struct delays;

struct delays_health {
    uint64_t ticks;
    uint64_t lost_ticks;
    uint64_t collector_ticks;
    uint64_t crowded_ns;
    bool program_replaced;
    bool threads_missed;
    bool realtime_spared;
    bool realtime_marked;
};

/* It watches the process from now on, and delays nothing until an experiment begins. */
int delays_open(struct kernel *kernel, int slot, pid_t pid, bool by_address, struct delays **result,
                struct failure *failure);
void delays_close(struct delays *delays);

/* The rest are quick. */

/* Has the slot's probes call it, or no longer. One slot has one profile at a time. */
int delays_connect(struct delays *delays);
void delays_disconnect(struct delays *delays);

/*
 * Calls `explain` for each new text or site that BPF has met. It returns whether to keep the
 * meaning, which with `*numbered` holds for every instance.
 */
typedef bool delays_explain(void *context, const struct delay_text *text,
                            struct delay_meaning *meaning, bool *numbered);
void delays_learn_texts(struct delays *delays, delays_explain *explain, void *context);

/* For a site that BPF need not have met. */
void delays_teach_site(struct delays *delays, uint32_t generation, uint32_t site,
                       const struct delay_meaning *meaning);

/* Ends the experiment before, and returns the serial. Addresses that were never sampled are
 * ignored. */
uint64_t delays_begin(struct delays *delays, const struct delay_plan *plan,
                      const uint64_t *addresses, size_t address_count);

void delays_end(struct delays *delays);

struct delay_outcome delays_outcome(const struct delays *delays);
struct delay_tag delays_tag(const struct delays *delays, unsigned tag);
struct delays_health delays_health(const struct delays *delays);

/* Each entry is a struct delay_address. */
void delays_visit_addresses(struct delays *delays, table_visit *visit, void *context);
