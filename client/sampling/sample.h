/* The registers and memory of one sample, decoded from perfd's JSON. */
#pragma once

#include <jansson.h>

#include "sampling/ghc_stack.h"
#include "stacks/unwind.h"

struct sample {
    const json_t *fields; /* as the interface describes a Sample */
    bool has_registers;
    struct stack_copy native;
    struct ghc_chunk chunks[GHC_CHUNKS_MAX];
    size_t chunk_count;
};

/* `fields` must outlive it. Whatever does not decode is left out. */
void sample_decode(struct sample *sample, const json_t *fields);
void sample_clear(struct sample *sample);
