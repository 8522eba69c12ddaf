/*
 * A process's executable files, the instructions in them that are proven safe to probe, and its
 * runtimes. survey.h makes one; it is then read-only. These functions ask whichever runtimes it
 * has.
 */
#pragma once

#include <limits.h>

#include "runtime/runtime.h"

#define TARGET_FUNCTIONS_MAX 128 /* that --func matches, per process */
#define TARGET_NOTES_MAX 8
#define TARGET_NOTE_MAX 400

struct target {
    char comm[16];
    char exe[PATH_MAX];
    char build_id[129]; /* of the executable, in hex; empty if it has none */
    struct image *images;
    size_t image_count;
    struct runtime *runtimes[RUNTIME_COUNT]; /* present or not */
    bool has_loader;                         /* a SITE_LOADER */
    unsigned hooks;                          /* the sets of kernel/hooks.h that its runtimes need */
    /* What --func and --usdt have found. */
    uint32_t met; /* a bit for each of them that makes windows, or did in an earlier scan */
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

void target_free(struct target *target);

/* For the scan. A note is kept once. */
void target_add_note(struct target *target, const char note[TARGET_NOTE_MAX]);

/*
 * The runtime that the program is written for; the second passes over one that is refused. For a
 * null target they give one that has only a name.
 */
const struct runtime *target_runtime(const struct target *target);
const struct runtime *target_traced_runtime(const struct target *target);

/* Whether it has markers, what --func or --usdt names, or a runtime whose threads perfd follows. */
bool target_is_traceable(const struct target *target);

/* The classes of perfd/detail.h that it has sites of. */
unsigned target_detail(const struct target *target);

/* The needs of metrics that its runtimes meet for that kind of thread. */
unsigned target_needs_met(const struct target *target, enum thread_kind kind);

/* Each calls the operation of that name. target_attached also closes the images' files. */
int target_prepare(const struct target *target, struct kernel *kernel, int slot,
                   struct thread_table *threads);
void target_attached(struct target *target, pid_t pid);
void target_read_labels(const struct target *target, pid_t pid, runtime_label_found *found,
                        void *context);
bool target_read_text(const struct target *target, uint64_t address, char *text, size_t size);
const char *target_why_unmet(const struct target *target, unsigned needs);
void target_add_notes(const struct target *target, const struct runtime_status *status,
                      runtime_note_found *add, void *context);
void target_add_loss_notes(const struct target *target, const struct runtime_losses *losses,
                           runtime_note_found *add, void *context);
