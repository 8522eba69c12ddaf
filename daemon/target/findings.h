/* What one file holds, whichever process maps it. Each runtime has a finder that adds to it. */
#pragma once

#include "target/binary.h"
#include "target/debug_file.h"
#include "target/target.h"

struct matches;
struct question;

struct findings {
    struct site *sites;
    size_t site_count;
    bool too_many_sites; /* more than TARGET_SITES_MAX */
    bool has_markers;
    struct ghc_runtime *ghc; /* its addresses lack the load bias */
    uint64_t code_shift;     /* an address in the code, less its offset in the file */
    bool wants_symbols;      /* a debug file may give more */
    struct matches *matches; /* for a question, if there are any */
    bool is_go;              /* likewise */
    bool is_partial;         /* not every name was searched; `problem` says why */
    bool may_improve;        /* the problem is perfd's and not the file's, so do not remember it */
    struct debug_link link;
    char problem[TARGET_REASON_MAX]; /* continues a sentence that starts with the file's name */
};

struct finder_input {
    const struct binary *binary;
    const struct binary *debug; /* its separate debug file, or null */
    bool slow_sites;            /* do not look for instructions that the kernel emulates */
    const struct question *question;
};

typedef void finder(const struct finder_input *input, struct findings *findings);

finder markers_find, loader_find, ghc_find;

/* Runs every finder on the file. What goes wrong stands in `problem`. */
void findings_scan(int fd, int debug_fd, bool slow_sites, struct findings *findings);

/* Runs only those that answer the question. */
void findings_ask(int fd, int debug_fd, bool slow_sites, const struct question *question,
                  struct findings *findings);

/* Adds a site, once. False if `address` is not in the file's code, or there are too many. */
bool findings_add_site(struct findings *findings, const struct binary *binary, uint64_t address,
                       struct site site);

void findings_copy(struct findings *copy, const struct findings *findings);
void findings_clear(struct findings *findings);
