#include "sampling/ghc_stack.h"

#include "lib/ghc_heap.h"

/* With this many frames in step, a walk that the copy's end stops is no accident. */
#define FRAMES_AS_PROOF 8

/* The frame's size, or 0 if this is no frame. `left` words have been copied from `frame` on. */
static uint64_t frame_words(const struct ghc_stack *stack, const uint64_t *frame, size_t left,
                            struct ghc_info *info)
{
    if (!stack->read_code(stack->context, frame[0] - sizeof(*info), info, sizeof(*info)))
        return 0;
    if (info->type == GHC_RET_FUN && left < 2)
        return 2;
    return ghc_frame_words(info, frame[0], left < 2 ? 0 : frame[1], stack->read_code,
                           stack->context);
}

static enum ghc_end walk_from(const struct ghc_stack *stack, size_t at, uint64_t *addresses,
                              size_t capacity, size_t *count)
{
    const struct ghc_chunk *chunk = stack->chunks;

    *count = 0;
    for (size_t frames = 0;; frames++) {
        uint64_t chunk_words = (chunk->end - chunk->address) / GHC_WORD, words;
        struct ghc_info info;

        if (at >= chunk->word_count)
            return at < chunk_words && frames >= FRAMES_AS_PROOF ? GHC_TOO_DEEP : GHC_BROKEN;
        words = frame_words(stack, chunk->words + at, chunk->word_count - at, &info);
        if (!words)
            return GHC_BROKEN;
        if (ghc_frame_is_shown(&info)) {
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
    size_t first = stack->chunk_count ? (sp - chunk->address) / GHC_WORD : 0;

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
