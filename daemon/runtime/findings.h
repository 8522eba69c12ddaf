/* What one file holds, whichever process maps it. Each runtime has a finder that fills this in. */
#pragma once

#include "binary/binary.h"
#include "kernel/site.h"
#include "lib/wanted.h"

#define FINDINGS_REASON_MAX 256

struct findings {
    struct site *sites;
    size_t site_count;
    bool too_many_sites; /* more than SITES_MAX */
    void *details;       /* the finder's own: one block without pointers, or null */
    size_t details_bytes;
    bool wants_symbols; /* a debug file may give more */
    bool is_partial;    /* not every name was searched; `problem` says why */
    bool may_improve;   /* the problem is perfd's and not the file's, so do not remember it */
    struct debug_link link;
    char problem[FINDINGS_REASON_MAX]; /* continues a sentence that starts with the file's name */
};

struct finder_input {
    const struct binary *binary;
    const struct binary *debug; /* its separate debug file, or null */
    bool slow_sites;            /* do not look for instructions that the kernel emulates */
    const struct question *question;
};

typedef void finder(const struct finder_input *input, struct findings *findings);

/* What is asked of a file. */
struct question {
    const struct wanted *wanted; /* or null */
    uint32_t items;              /* as bits: those of `wanted` that are to be looked for in it */
    finder *find;
};

/* Runs the question's finder on the file. What goes wrong stands in `problem`. */
void findings_ask(int fd, int debug_fd, const struct question *question, struct findings *findings);

/* Grows the details to that size, with zeroes, if they are smaller. They may move. */
void *findings_details(struct findings *findings, size_t bytes);

/* Adds a site, once. Null if `address` is not in the file's code, or there are too many. */
struct site *findings_add_site(struct findings *findings, const struct binary *binary,
                               uint64_t address, struct site site);

void findings_copy(struct findings *copy, const struct findings *findings);
void findings_clear(struct findings *findings);
