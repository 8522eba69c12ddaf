/* What is known of one Haskell thread. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define HEAP_THREADS_MAX 4000000
#define HEAP_FRAMES_MAX 256 /* of one stack, from its top */
#define HEAP_LABEL_MAX 255  /* bytes */
#define HEAP_TVARS_MAX 16   /* of one transaction */

enum heap_state {
    HEAP_RUNNING,
    HEAP_RUNNABLE,
    HEAP_MVAR,
    HEAP_STM,
    HEAP_IO,
    HEAP_DELAY,
    HEAP_FOREIGN,
    HEAP_BLACKHOLE,
    HEAP_OTHER, /* throwTo, on its way to another capability, or never seen at rest */
};

enum heap_role {
    HEAP_ORDINARY,
    HEAP_TIMER_MANAGER,
    HEAP_IO_MANAGER
};

enum heap_stack_end {
    HEAP_STACK_WHOLE,
    HEAP_STACK_CUT,     /* it is deeper than HEAP_FRAMES_MAX */
    HEAP_STACK_RUNNING, /* no frames: the top of a running thread's stack is in a register */
    HEAP_STACK_MOVED,   /* no frames: it changed each time it was read */
    HEAP_STACK_UNREAD,  /* no frames: it is swapped out, or holds interpreted code */
};

/* Threads with equal stacks share one, so the pointers can be compared. */
struct heap_stack {
    enum heap_stack_end end;
    uint32_t index; /* below heap_threads.stack_count */
    uint32_t count;
    /* Innermost first, as from ghc_stack_walk. Each is where code starts: subtract nothing. */
    uint64_t addresses[];
};

struct heap_thread {
    uint64_t id;
    const char *label;              /* or NULL; the program's own bytes, which may not be UTF-8 */
    const struct heap_stack *stack; /* never NULL */
    /* The MVar, the black hole or the first TVar; else 0. Equal addresses are the same object, so
     * it is also 0, and there are no TVars, if the collector kept moving it. */
    uint64_t object;
    const uint64_t *tvars; /* all that the transaction has read, up to the limit, ascending */
    uint32_t tvar_count;
    int32_t descriptor; /* of HEAP_IO; else -1 */
    /* The thread that evaluates the black hole, or the target of throwTo (HEAP_OTHER); else 0. */
    uint64_t other_id;
    enum heap_state state;
    enum heap_role role;
    bool moved; /* never seen at rest: only the id is certain, and the state is HEAP_OTHER */
};
