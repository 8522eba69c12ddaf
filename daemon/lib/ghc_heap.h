/* How GHC's runtime lays out blocks, generations, closures and threads, on 64-bit machines. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/ghc_versions.h"

#define GHC_WORD 8UL
#define GHC_POINTER_TAG 7UL
#define GHC_PLAIN_HEADER 8     /* bytes of a closure before its fields */
#define GHC_PROFILED_HEADER 24 /* the same with -prof */

#define GHC_USUAL_HEAP 0x4200000000UL
#define GHC_MEGABLOCK (1UL << 20)
#define GHC_BLOCK (1UL << 12)
#define GHC_FIRST_BLOCK 4 /* of a megablock; those before it hold the descriptors */

struct ghc_block {
    uint64_t start, free, link, back, generation;
    uint16_t generation_number, destination, node, flags;
    uint32_t blocks, padding[3];
};

#define GHC_MEGABLOCK_BLOCKS (GHC_MEGABLOCK / GHC_BLOCK)
#define GHC_FREE_GROUP UINT64_MAX /* in place of `free` */

enum ghc_block_flag {
    GHC_BLOCK_EVACUATED = 1,
    GHC_BLOCK_LARGE = 2,
    GHC_BLOCK_PINNED = 4,
    GHC_BLOCK_COMPACT = 512,
    GHC_BLOCK_NONMOVING = 1024,
};

/* The start of each group of blocks of a compact region. The owner is the region's first object. */
struct ghc_compact_block {
    uint64_t self, owner, next;
};

#define GHC_COMPACT_HEAP_POINTER 2 /* a word of the owner, after its header */

/*
 * A segment of the non-moving collector: this, a mark for each slot, and slots of one size. In
 * place of `free`, its descriptor has the size's class in the lowest byte, and in bits 16 to 31
 * what `next_free` was when it was last marked or swept. `back` points to a slot.
 */
struct ghc_segment {
    uint64_t link, todo_link;
    uint16_t next_free;
    uint8_t marks[];
};

#define GHC_SEGMENT_BYTES (8 * GHC_BLOCK)

/* The start of RtsFlags. Sizes are in words or blocks. */
struct ghc_flags {
    uint64_t stats_file;
    uint32_t stats, stack_max, stack_start, stack_chunk, stack_buffer;
    uint32_t heap_max, nursery, large_limit, nursery_chunk, old_min, heap_suggestion;
    uint8_t suggestion_is_automatic, padding[3];
    double old_factor;
};

/* Follows at once, or from 9.2 after one more double. */
struct ghc_flags_tail {
    double free_percent;
    uint8_t nonmoving;
    uint16_t dense_classes; /* from 9.10; before, it is 0 and a class is a power of two */
    uint32_t generations;
};

/* The start of a generation. The threaded runtime has a lock between this and the tail. */
struct ghc_generation {
    uint32_t number;
    uint64_t blocks, block_count, word_count;
    uint64_t large, large_block_count, large_word_count, new_large_word_count;
    uint64_t compact, compact_block_count, imported, imported_block_count;
    uint64_t max_blocks, threads, weak_pointers, next;
    uint32_t collections; /* in which this was the oldest generation collected */
};

/* What a collection takes out of a generation while it works on it. */
struct ghc_generation_tail {
    uint64_t old_blocks, others[7], old_threads, old_weak_pointers;
};

#define GHC_GENERATION_BYTES 232
#define GHC_THREADED_GENERATION_BYTES 384

/* What lies before the code that a closure or a frame points to. */
struct ghc_info {
    union {
        struct {
            uint32_t pointers, words;
        };
        uint64_t layout; /* of a frame */
    };
    uint32_t type;
    uint32_t srt;
};

/* Of a stack's chunk, after the header. Its words follow. */
struct ghc_stack_head {
    uint32_t words;
    uint8_t dirty;
    uint64_t sp;
};

/* The fields that all versions of a thread (a TSO) start with, as offsets after the header. */
enum {
    GHC_TSO_NEXT = 8,
    GHC_TSO_STACK = 16,
    GHC_TSO_WHAT_NEXT = 24
};

/* The others. `label` is 0 where threads hold none. */
struct ghc_tso_layout {
    uint8_t why_blocked, block_info, id, id_bytes, dirty, capability, transaction, label;
    uint8_t bytes; /* up to the end of the allocation counter */
};

#define GHC_TSO_BYTES_MAX 120

enum ghc_tso_version {
    GHC_TSO_8_10,
    GHC_TSO_9_0,
    GHC_TSO_9_6,
    GHC_TSO_9_10
};

extern const struct ghc_tso_layout ghc_tso_layouts[];

enum ghc_what_next {
    GHC_THREAD_KILLED = 3,
    GHC_THREAD_COMPLETE = 4
};

enum ghc_why_blocked {
    GHC_NOT_BLOCKED = 0,
    GHC_ON_MVAR = 1,
    GHC_ON_BLACK_HOLE = 2,
    GHC_ON_READ = 3,
    GHC_ON_WRITE = 4,
    GHC_ON_DELAY = 5,
    GHC_ON_STM = 6,
    GHC_ON_CALL = 10,
    GHC_ON_INTERRUPTIBLE_CALL = 11,
    GHC_ON_THROW = 12,
    GHC_ON_MVAR_READ = 14,
};

#define GHC_CAPABILITY_CURRENT_TSO (24 + 872)
#define GHC_TRANSACTION_CHUNK_ENTRIES 16

/* Words after the header. */
enum {
    GHC_MESSAGE_SUBJECT = 2, /* the black hole, or the target of throwTo */
    GHC_BLOCKING_QUEUE_OWNER = 2,
    GHC_TRANSACTION_CHUNK = 1,
    GHC_CHUNK_PREVIOUS = 0,
    GHC_CHUNK_USED = 1,
    GHC_CHUNK_ENTRIES = 2,
};

/* How a runtime was built. */
struct ghc_way {
    bool threaded;
    size_t header; /* GHC_PLAIN_HEADER or GHC_PROFILED_HEADER */
    const struct ghc_tso_layout *tso;
};

static inline size_t ghc_transaction_entry_words(const struct ghc_way *way)
{
    return way->threaded ? 4 : 3;
}

#define GHC_SIZING_FIELDS 4

/*
 * The size of a closure in the heap with its header, or 0 if there can be none of that type.
 * `fields` are the words after the header; those past the closure's end are not looked at.
 */
uint64_t ghc_closure_words(const struct ghc_way *way, const struct ghc_info *info,
                           const uint64_t fields[GHC_SIZING_FIELDS]);

typedef bool ghc_read_fn(void *context, uint64_t address, void *into, size_t bytes);

/*
 * The size of a frame that returns to `code`, or 0 if that is no frame of compiled code. `second`
 * is the frame's second word, which matters only for GHC_RET_FUN.
 */
uint64_t ghc_frame_words(const struct ghc_info *info, uint64_t code, uint64_t second,
                         ghc_read_fn *read_code, void *context);

/* Whether a frame is the program's, and not one that only the runtime pushes. */
static inline bool ghc_frame_is_shown(const struct ghc_info *info)
{
    return info->type == GHC_RET_SMALL || info->type == GHC_RET_BIG;
}

/* Where the descriptor of the block that holds an address is. */
static inline uint64_t ghc_block_of(uint64_t address)
{
    return address - address % GHC_MEGABLOCK +
           address % GHC_MEGABLOCK / GHC_BLOCK * sizeof(struct ghc_block);
}
