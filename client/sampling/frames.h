/* One sample's whole stack, with names: kernel, native code, and the Haskell code that called it.
 */
#pragma once

#include "heap/thread.h"
#include "sampling/reply.h"
#include "stacks/space.h"

#define FRAMES_DEPTH_MAX 512 /* of native frames, and as many again of Haskell's */
#define FRAMES_MAX (3 * FRAMES_DEPTH_MAX)

#define FRAME_TOO_DEEP "[depth limit]"
#define FRAME_NO_CALLERS "[callers unknown]"

struct frames {
    struct frame items[FRAMES_MAX]; /* innermost first */
    size_t count;
    size_t from_haskell;    /* the index of the C function that Haskell code called, or 0 */
    bool keeps_stubs;       /* of GHC's runtime; else their time is their caller's */
    bool starts_in_haskell; /* what Haskell code has called is billed to it */
};

/* `of_runtime` says that the OS thread is one of GHC's own. */
void frames_find(struct frames *frames, struct space *space, const struct sample_facts *facts,
                 bool of_runtime);

/* The same for a blocked Haskell thread that was read from the heap. */
void frames_of_waiting(struct frames *frames, struct space *space,
                       const struct heap_thread *thread);
