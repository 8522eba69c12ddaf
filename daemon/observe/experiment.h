/* A causal profile on a span. perfctl chooses the experiments, and this runs them. */
#pragma once

#include "kernel/delays.h"
#include "lib/writer.h"
#include "observe/span.h"
#include "session/manager.h"

#define CAUSAL_PROFILES_MAX 6
#define USER_CAUSAL_PROFILES_MAX 4       /* past this many, only root starts more */
#define EXPERIMENT_NS_MAX 10000000000ULL /* of the settling, and as much again of the measuring */
#define EXPERIMENT_ADDRESSES_MAX 1024

struct causal_request {
    struct span *span; /* with no observer */
    char progress[DELAY_TEXT_MAX];
    bool by_address;
    bool by_root;
    void *context;
    /* Called once. Until then the request and its span must last. */
    void (*done)(struct causal_request *request, const struct failure *failure);
};

struct experiment {
    uint64_t tag; /* by its id in the reply to Candidates; or DELAY_NO_TAG */
    uint64_t addresses[EXPERIMENT_ADDRESSES_MAX];
    size_t address_count;
    uint64_t percent;
    uint64_t settling_ns;
    uint64_t length_ns;
};

void experiments_start(struct manager *manager, struct causal_request *request);
bool experiments_are_on(const struct span *span);

/* Ends the one before. With no progress, it ends by itself after twice its length. */
void experiment_begin(struct span *span, const struct experiment *experiment);

/* These write the fields of a reply to Outcome and to Candidates. */
void experiment_write_outcome(struct writer *out, struct span *span);
void experiments_write_candidates(struct writer *out, struct span *span);
