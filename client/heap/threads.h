/* Every Haskell thread of a running program, read from outside without stopping it. */
#pragma once

#include <sys/types.h>

#include "heap/source.h"
#include "heap/thread.h"
#include "lib/failure.h"

struct heap_threads {
    struct heap_thread *items; /* by id; without those that have finished */
    size_t count;
    size_t stack_count;
    bool has_labels; /* false before GHC 9.6, whose threads do not hold their labels */
    /* Why threads may be missing, as a lower-case clause; NULL if none is. */
    const char *incomplete;
    struct heap_store *store; /* owns what the threads point to */
};

/*
 * Needs the right to ptrace `pid`. Returns 0 or, with a sentence in `failure`: -ENOEXEC if it has
 * no Haskell heap, -ESRCH if it ended, -EACCES, -E2BIG past the limit, -EAGAIN if the collector
 * never left time to read, -ENODATA if threads are swapped out, or -EBADMSG if its memory makes no
 * sense. Threads are read one after another, so the result is not of one instant. Clear `threads`
 * in any case.
 */
int heap_threads_of_process(pid_t pid, struct heap_threads *threads, struct failure *failure);

int heap_threads_read(const struct heap_source *source, struct heap_threads *threads,
                      struct failure *failure);

void heap_threads_clear(struct heap_threads *threads);

/* "running", "mvar" and so on. */
const char *heap_state_name(enum heap_state state);
