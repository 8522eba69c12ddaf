/* One thread (a TSO), decoded as if nothing moved. The caller checks that nothing did. */
#pragma once

#include "heap/runtime.h"
#include "heap/thread.h"

/* A copy of a thread's fields. The allocation counter is one, so they change whenever it runs. */
struct heap_tso {
    uint64_t address, id, next;
    uint64_t progress; /* stays the same, through collections too, until it runs or is woken */
    uint64_t subject;  /* what it is blocked on */
    bool finished, running;
    bool is_clean; /* it has not run since a collection that left nothing of its own younger */
    unsigned char fields[GHC_TSO_BYTES_MAX];
};

struct heap_decoded {
    struct heap_thread thread; /* without its pointers, which would be to the following */
    enum heap_stack_end end;
    size_t frame_count, label_bytes;
    bool has_label;
    bool is_clean;   /* what it and its stack point to is in its generation, or in an older one */
    bool is_shallow; /* no pointer was followed beyond those */
    uint64_t frames[HEAP_FRAMES_MAX], tvars[HEAP_TVARS_MAX];
    char label[HEAP_LABEL_MAX];
};

/* False if there is no thread at the address. */
bool heap_tso_read(struct heap_reader *reader, const struct heap_runtime *runtime, uint64_t address,
                   struct heap_tso *tso);

void heap_tso_decode(struct heap_reader *reader, const struct heap_runtime *runtime,
                     const struct heap_tso *tso, struct heap_decoded *decoded);
