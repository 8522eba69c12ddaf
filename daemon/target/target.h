/*
 * A process's executable files, and the instructions in them that are proven safe to probe.
 * Scanning is slow and runs on worker threads; a finished target is read-only.
 */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include <perfd/sites.h>

#include "support/failure.h"
#include "support/wanted.h"

#define TARGET_SITES_MAX 4096    /* per process */
#define TARGET_FUNCTIONS_MAX 128 /* that --func matches, per process */
#define TARGET_NOTES_MAX 8
#define TARGET_NOTE_MAX 400
#define TARGET_REASON_MAX 256

struct site {
    uint64_t offset; /* in the file; always the start of an instruction */
    enum site_kind kind;
    enum site_operand operand;
    bool stepped; /* the kernel single-steps this instruction instead of emulating it */
    /* Of a SITE_CALL. */
    uint16_t index;     /* in the target's `calls` */
    uint32_t semaphore; /* the offset in the file of a USDT probe's semaphore, or 0 */
    struct call_site call;
};

/* A mapped file that has sites. */
struct image {
    int fd; /* owned; the very file that is mapped, even if deleted or in another namespace */
    dev_t device;
    ino_t inode;
    struct site *sites;
    size_t site_count;
};

/* GHC's runtime in the process. Each reason is empty if the thing works, else says why not. */
struct ghc_runtime {
    char version[16]; /* empty if the binary does not say */
    struct ghc_layout layout;
    char refused[TARGET_REASON_MAX];    /* layout or slices unproven: there are no GHC sites */
    char no_markers[TARGET_REASON_MAX]; /* no SITE_GHC_EVENT or SITE_GHC_MARKER */
    char no_gc[TARGET_REASON_MAX];      /* no SITE_GHC_GC_START and SITE_GHC_GC_END */
    char no_labels[TARGET_REASON_MAX];  /* no SITE_GHC_LABEL, though the program may label */
    char no_wakeups[TARGET_REASON_MAX]; /* no SITE_GHC_WAKE */
    char no_alloc[TARGET_REASON_MAX];   /* a reset of the allocation counter would go unseen */
    /* From 9.12, traceEventIO does nothing while a flag byte is 0. */
    bool events_gated;
    uint64_t events_flag_address; /* in the process; 0 if not gated, or not proven */
    uint64_t label_table_address; /* of 9.2's threadLabels pointer in the process, or 0 */
};

struct target {
    char comm[16];
    char exe[PATH_MAX];
    char build_id[129]; /* of the executable, in hex; empty if it has none */
    struct image *images;
    size_t image_count;
    bool has_markers;        /* of perfmark.h */
    struct ghc_runtime *ghc; /* null in other programs */
    /* What --func and --usdt have found. */
    bool has_wanted; /* or a library that they name may yet come */
    size_t function_count;
    struct call_site *calls;
    size_t call_count;
    char **names;
    size_t name_count;
    char unmet[TARGET_NOTE_MAX]; /* the note on the first of them that makes no windows */
    /* Sentences for the user, such as a file that could not be read. */
    char notes[TARGET_NOTES_MAX][TARGET_NOTE_MAX];
    size_t note_count;
};

/* Remembers what files hold, by identity, size and change time. Shared by threads. */
struct target_cache;

struct target_cache *target_cache_new(void);
void target_cache_free(struct target_cache *cache);

/*
 * Scans every executable mapping of `pid`, through a live thread if its main thread has ended.
 * Finding nothing is no failure. Fails with -ESRCH, -EPERM, -E2BIG or another negative errno.
 * The caller frees `*target`.
 */
int target_scan(struct target_cache *cache, pid_t pid, struct target **target,
                struct failure *failure);

struct target_request {
    const struct wanted *wanted;
    bool awaits_libraries; /* LIBRARY:SYMBOL is not unmet while no such library is loaded */
};

/* The same, and finds the functions and probes. It is -E2BIG if too many functions match. */
int target_scan_for(struct target_cache *cache, pid_t pid, const struct target_request *request,
                    struct target **target, struct failure *failure);

/* For the scan. A note is kept once. */
void target_add_note(struct target *target, const char note[TARGET_NOTE_MAX]);

void target_free(struct target *target);
