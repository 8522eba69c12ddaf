#include "sampling/ghc_stack.h"

#include "lib/ghc_versions.h"

#define WORD sizeof(uint64_t)
#define SMALL_SIZE_MASK 63
/* With this many frames in step, a walk that the copy's end stops is no accident. */
#define FRAMES_AS_PROOF 8

struct info_table {
    uint64_t layout;
    uint32_t type;
    uint32_t srt;
};

/* The frame's size, or 0 if this is no frame. `left` words have been copied from `frame` on. */
static uint64_t frame_words(const struct ghc_stack *stack, const uint64_t *frame, size_t left,
                            struct info_table *info)
{
    uint64_t size;

    if (!stack->read_code(stack->context, frame[0] - sizeof(*info), info, sizeof(*info)))
        return 0;
    switch (info->type) {
    case GHC_RET_BIG:
        if (!stack->read_code(stack->context, frame[0] + (int32_t)info->layout, &size, WORD))
            return 0;
        return size < UINT32_MAX ? 1 + size : 0;
    case GHC_RET_FUN:
        return left < 2 ? 2 : frame[1] < UINT32_MAX ? 3 + frame[1] : 0;
    case GHC_RET_SMALL:
    case GHC_UPDATE_FRAME:
    case GHC_CATCH_FRAME:
    case GHC_UNDERFLOW_FRAME:
    case GHC_STOP_FRAME:
    case GHC_ATOMICALLY_FRAME:
    case GHC_CATCH_RETRY_FRAME:
    case GHC_CATCH_STM_FRAME:
        return 1 + (info->layout & SMALL_SIZE_MASK);
    default:
        return 0;
    }
}

static enum ghc_end walk_from(const struct ghc_stack *stack, size_t at, uint64_t *addresses,
                              size_t capacity, size_t *count)
{
    const struct ghc_chunk *chunk = stack->chunks;

    *count = 0;
    for (size_t frames = 0;; frames++) {
        uint64_t chunk_words = (chunk->end - chunk->address) / WORD, words;
        struct info_table info;

        if (at >= chunk->word_count)
            return at < chunk_words && frames >= FRAMES_AS_PROOF ? GHC_TOO_DEEP : GHC_BROKEN;
        words = frame_words(stack, chunk->words + at, chunk->word_count - at, &info);
        if (!words)
            return GHC_BROKEN;
        if (info.type == GHC_RET_SMALL || info.type == GHC_RET_BIG) {
            if (*count == capacity)
                return GHC_TOO_DEEP;
            addresses[(*count)++] = chunk->words[at];
        }
        at += words;
        if (info.type != GHC_STOP_FRAME && info.type != GHC_UNDERFLOW_FRAME)
            continue;
        if (at != chunk_words)
            return GHC_BROKEN;
        if (info.type == GHC_STOP_FRAME)
            return GHC_WHOLE;
        if (++chunk == stack->chunks + stack->chunk_count || !chunk->word_count)
            return GHC_TOO_DEEP;
        at = 0;
        frames += FRAMES_AS_PROOF;
    }
}

enum ghc_end ghc_stack_walk(const struct ghc_stack *stack, uint64_t sp, uint64_t *addresses,
                            size_t capacity, size_t *count)
{
    const struct ghc_chunk *chunk = stack->chunks;
    size_t first = stack->chunk_count ? (sp - chunk->address) / WORD : 0;

    for (size_t at = first; stack->chunk_count && sp >= chunk->address && at < chunk->word_count &&
                            at <= first + GHC_SKIPPED_WORDS_MAX;
         at++) {
        enum ghc_end end = walk_from(stack, at, addresses, capacity, count);

        if (end != GHC_BROKEN)
            return end;
    }
    *count = 0;
    return GHC_BROKEN;
}
