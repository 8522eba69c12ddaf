/* A profile: one sampler, and a queue of samples on each of its spans. */
#pragma once

#include "kernel/sampler.h"
#include "lib/writer.h"
#include "observe/span.h"
#include "session/manager.h"

#define PROFILES_MAX 8
#define USER_PROFILES_MAX 4 /* past this many, only root starts more */
#define PROFILE_SPANS_MAX 512
#define PROFILE_INTERVAL_NS_MIN 1000000ULL
#define PROFILE_INTERVAL_NS_MAX 1000000000ULL

struct profile_request {
    struct span *spans[PROFILE_SPANS_MAX]; /* of different sessions, and with no observer */
    size_t span_count;
    struct event event;
    uint64_t interval_ns;
    bool wall;
    bool allocation;
    bool by_root;
    void *context;
    /* Called once. Until then the request and its spans must last. */
    void (*done)(struct profile_request *request, const struct failure *failure);
};

/* Changes `interval_ns` to the one in use. */
void profile_start(struct manager *manager, struct profile_request *request);

bool profile_is_on(const struct span *span);

/* No more samples are taken. Those on their way still arrive. */
void profile_stop(struct span *span);

/* Ends the waits of Haskell threads, while the model still has their labels and windows. */
extern struct session_listener profile_listener;

/* Writes the fields of a reply to Samples, and empties the queue. */
void profile_take(struct writer *out, struct span *span);
