/* One frame of a sampled stack. */
#pragma once

#include <stdint.h>

#define FRAME_INLINED_MAX 16 /* frames for one address */

/* Parts of GHC's runtime, where it has no symbols. */
#define FRAME_IN_RUNTIME "[in the runtime]"
#define FRAME_IN_SCHEDULER "[in the scheduler]"
#define FRAME_IN_COLLECTOR "[in the collector]"

enum frame_kind {
    FRAME_NATIVE,
    FRAME_HASKELL,
    FRAME_JIT,
    FRAME_RUNTIME, /* GHC's */
    FRAME_GC,
    FRAME_KERNEL,
    FRAME_BLOCKED,
    FRAME_UNKNOWN, /* code without a name, or the place where a stack is cut */
};

/* What is no function has its name in brackets, as in "[GC]". The texts are untrusted. */
struct frame {
    const char *name;
    const char *object; /* the path of its executable or library; or NULL */
    const char *source; /* or NULL */
    uint32_t line;      /* or 0 */
    enum frame_kind kind;
};
