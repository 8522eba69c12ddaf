/* Makes the uprobe programs of a runtime from its function on_NAME_probe. */
#pragma once

#include "maps.h"

/* `hook` is where `programs` holds a profile's program to go on to, or else 0. */
static __always_inline int go_on(struct registers *registers, void *programs, __u32 hook)
{
    if (hook)
        bpf_tail_call(registers, programs, hook);
    return 0;
}

/*
 * A program is loaded for either perf uprobes or uprobe_multi links, so each comes twice. It must
 * return 0: a perf uprobe would record anything else, and a link would remove the probe. Beside
 * links, perf uprobes only hold breakpoints in place, so the verifier is spared their code.
 */
#define PROBE_PROGRAMS(runtime)                                                                    \
    SEC("uprobe") int runtime##_perf(struct registers *registers)                                  \
    {                                                                                              \
        if (has_uprobe_multi)                                                                      \
            return 0;                                                                              \
        return go_on(registers, &delays_perf, on_##runtime##_probe(registers));                    \
    }                                                                                              \
    SEC("uprobe") int runtime##_multi(struct registers *registers)                                 \
    {                                                                                              \
        return go_on(registers, &delays_multi, on_##runtime##_probe(registers));                   \
    }
