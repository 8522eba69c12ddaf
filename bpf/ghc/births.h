/*
 * When each Haskell thread was forked, and whether by a followed thread. One that is killed before
 * it has run may never reach a probe, so until then it has only a place in a table of the host's.
 */
#pragma once

#include "maps.h"

#define BIRTHS 16384

struct ghc_birth {
    __u64 word; /* the id, the slot and one bit */
    __u64 time_ns;
};

struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __uint(max_entries, BIRTHS);
    __type(key, __u32);
    __type(value, struct ghc_birth);
} ghc_births SEC(".maps");

static __always_inline struct ghc_birth *ghc_birth_of(__u32 slot, __u64 id)
{
    __u32 index = (id + slot * 10127) % BIRTHS;

    return bpf_map_lookup_elem(&ghc_births, &index);
}

static __always_inline void ghc_birth_note(__u32 slot, __u64 id, bool followed, __u64 now_ns)
{
    struct ghc_birth *birth = ghc_birth_of(slot, id);

    if (!birth)
        return;
    WRITE_ONCE(birth->word, (id * PROCESS_SLOTS + slot) << 1 | followed);
    WRITE_ONCE(birth->time_ns, now_ns);
}

/* 0 if it is not known. A time before `epoch_ns` is that of the slot's past owner. */
static __always_inline __u64 ghc_birth_ns(__u32 slot, __u64 id, __u64 epoch_ns)
{
    const struct ghc_birth *birth = ghc_birth_of(slot, id);
    __u64 time_ns = birth ? READ_ONCE(birth->time_ns) : 0;

    return birth && time_ns > epoch_ns && READ_ONCE(birth->word) >> 1 == id * PROCESS_SLOTS + slot
               ? time_ns
               : 0;
}

/* If its word may have been overwritten, the answer is yes: that costs only needless records. */
static __always_inline bool ghc_birth_was_followed(__u32 slot, __u64 id)
{
    const struct ghc_birth *found = ghc_birth_of(slot, id);
    __u64 birth = found ? READ_ONCE(found->word) : 0, mine = id * PROCESS_SLOTS + slot;

    if (birth >> 1 == mine)
        return birth & 1;
    return birth && ((birth >> 1) % PROCESS_SLOTS != slot || birth >> 1 > mine);
}
