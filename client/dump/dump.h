/* What every thread of one process is doing, as the formats of `perfctl dump` read it. */
#pragma once

#include "heap/threads.h"
#include "lib/hash.h"
#include "lib/identity.h"
#include "report/types.h"
#include "stacks/frame.h"

#define DUMP_UNKNOWN (-1)

/* Stacks with the same frames and places are one, so the pointers can be compared. */
struct dump_stack {
    size_t index;    /* below dump.stack_count */
    uint64_t places; /* from dump_add_place */
    UT_hash_handle hh;
    size_t count;
    struct frame frames[]; /* innermost first */
};

struct dump_window {
    const char *tag;
    int64_t age_ns;
    const struct dump_thread *thread; /* NULL if it belongs to none that is listed */
    struct dump_window *inner;        /* the thread's next */
};

struct dump_thread {
    uint64_t id;
    const char *label; /* or NULL */
    const struct dump_stack *stack;
    uint64_t object; /* the MVar, black hole, first TVar or futex; or 0 */
    const uint64_t *tvars;
    uint64_t awaited_id;         /* the thread without which it cannot go on; or 0 */
    const char *system_call;     /* or NULL */
    const char *file;            /* behind the descriptor, as /proc names it; or NULL */
    int64_t waited_ns;           /* or DUMP_UNKNOWN */
    struct dump_window *windows; /* outermost first */
    uint32_t tvar_count;
    int32_t descriptor; /* or DUMP_UNKNOWN */
    pid_t tid;          /* the OS thread that it is or runs on, as our /proc numbers it; or 0 */
    enum heap_state state;
    bool label_is_spelt; /* by write_name, since it is from perfd */
    bool knows_windows;
    bool of_runtime;
    bool moved;   /* it was never seen at rest */
    bool stopped; /* by a signal or a debugger */
    bool unsafe;  /* its foreign call keeps the capability */
    bool hidden;  /* by --label */
};

/* An OS thread as it was before the heap was read. */
struct dump_mark {
    pid_t tid;
    uint64_t switches;
};

/* Each waits for the next, and the last for the first. */
struct dump_cycle LIST_OF(struct dump_thread);

struct dump {
    struct region region; /* owns all that is below */
    struct identity process;
    int memory_fd; /* not owned */
    struct space *space;
    bool haskell;
    bool incomplete; /* threads may be missing, as a note says */
    bool keeps_runtime_frames;
    uint64_t began_ns; /* of the reading, on CLOCK_MONOTONIC */

    struct LIST_OF(struct dump_mark) marks;

    struct dump_thread *threads; /* by id */
    size_t count;
    struct dump_stack *stacks;
    size_t stack_count;
    struct LIST_OF(struct dump_window) windows; /* oldest first; not present unless traced */
    struct LIST_OF(struct dump_cycle) deadlocks;
    struct strings notes;
};

/* NULL if there is none. */
struct dump_thread *dump_find(const struct dump *dump, uint64_t id);

/* A frame like "[in main]" stands for much code, so its address tells stacks apart. Start with 0.
 */
uint64_t dump_add_place(uint64_t places, const struct frame *frame, uint64_t address);

/* The frames' texts must live as long as the dump. */
const struct dump_stack *dump_intern_stack(struct dump *dump, const struct frame *frames,
                                           size_t count, uint64_t places);

/* Sets the thread's descriptor, and looks up its file. */
void dump_set_descriptor(struct dump *dump, struct dump_thread *thread, int descriptor);

bool dump_read_memory(const struct dump *dump, uint64_t address, void *into, size_t bytes);

void dump_clear(struct dump *dump);
