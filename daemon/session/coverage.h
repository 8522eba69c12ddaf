/* The account of the time in which a process's markers could not be seen. It has no clock. */
#pragma once

#include <stdint.h>

/* All zeroes is a new one, and a time of 0 stands for none. */
struct coverage {
    uint64_t blind_since_ns;
    uint64_t blind_total_ns;
    uint64_t blind_until_ns;     /* what came before is in that total */
    uint64_t mapped_since_ns;    /* code was mapped after the last scan began */
    uint64_t unscanned_since_ns; /* code was mapped that no scan has finished with */
    uint64_t scan_began_ns;
};

/* The first report of a loss stands. No time is counted twice. */
void coverage_lose(struct coverage *coverage, uint64_t since_ns);
void coverage_regain(struct coverage *coverage, uint64_t now_ns);

/* New code counts as a loss only once it proves to matter, or can no longer be scanned. */
void coverage_code_mapped(struct coverage *coverage, uint64_t time_ns);

/* Returns since when there is code that only this scan will see. */
uint64_t coverage_begin_scan(struct coverage *coverage, uint64_t now_ns);

/* A clock that stands still in blind time. */
uint64_t coverage_seen_ns(const struct coverage *coverage, uint64_t now_ns);

/* All the blind time up to `now_ns`. */
uint64_t coverage_blind_ns(const struct coverage *coverage, uint64_t now_ns);
