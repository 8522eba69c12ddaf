#include "heap/pointers.h"

#include <stdlib.h>

#include "lib/memory.h"

#define WORDS_MAX (1UL << 24) /* of a closure that is no array */
#define ARRAY_LENGTH_MAX (1UL << 32)
#define WORD_BITS 64
#define RUN_WORDS 64
#define FALSE_STARTS_MAX 256

/* Which words are no pointers. */
struct bitmap {
    uint64_t bits;
    uint64_t address; /* of a large one's bits; or 0 */
};

static uint64_t word_at(const struct heap_pointers *to, uint64_t address, uint64_t index)
{
    return heap_word(to->reader, address + index * GHC_WORD);
}

static bool give(const struct heap_pointers *to, uint64_t pointer, uint64_t frame)
{
    return pointer && to->pointer(to->context, pointer & ~GHC_POINTER_TAG, frame);
}

static void give_run(const struct heap_pointers *to, uint64_t address, uint64_t count)
{
    uint64_t words[RUN_WORDS];

    for (uint64_t done = 0; done < count; done += RUN_WORDS) {
        size_t part = count - done < RUN_WORDS ? count - done : RUN_WORDS;

        if (!heap_read(to->reader, address + done * GHC_WORD, words, part * GHC_WORD))
            return;
        for (size_t i = 0; i < part; i++)
            give(to, words[i], 0);
    }
}

static void give_marked(const struct heap_pointers *to, const uint64_t *words, uint64_t count,
                        struct bitmap bitmap, uint64_t frame)
{
    for (uint64_t i = 0; i < count; i++) {
        if (i % WORD_BITS == 0 && (bitmap.address || i) &&
            (!bitmap.address ||
             !heap_read(to->reader, bitmap.address + i / 8, &bitmap.bits, sizeof(bitmap.bits))))
            return;
        if (!(bitmap.bits >> i % WORD_BITS & 1))
            give(to, words[i], frame);
    }
}

/* The caller frees. */
static uint64_t *copy_words(const struct heap_pointers *to, uint64_t address, uint64_t count)
{
    if (!count || count > WORDS_MAX || !heap_holds(to->reader, address + count * GHC_WORD - 1))
        return NULL;

    uint64_t *words = memory_allocate(count * GHC_WORD);

    if (heap_read(to->reader, address, words, count * GHC_WORD))
        return words;
    free(words);
    return NULL;
}

/* Where an info table's common part starts. Profiling adds as much to it as to a header. */
static uint64_t table_of(const struct ghc_way *way, uint64_t code)
{
    return code - sizeof(struct ghc_info) - (way->header - GHC_PLAIN_HEADER);
}

static bool is_function(uint32_t type)
{
    return type >= GHC_FUN && type <= GHC_FUN_STATIC;
}

static bool read_arguments(const struct heap_pointers *to, uint64_t code, struct bitmap *bitmap)
{
    uint64_t table = table_of(to->way, code);
    uint32_t pattern = heap_word(to->reader, table - GHC_WORD);

    if (!is_function(heap_info(to->reader, code).type) || pattern >= GHC_ARGUMENT_PATTERNS)
        return false;
    *bitmap = (struct bitmap){.bits = ghc_argument_bitmap(pattern)};
    if (pattern > GHC_ARGUMENTS_LARGE)
        return true;

    uint64_t word = heap_word(to->reader, table - (GHC_SRT_IS_INLINE ? 2 : 3) * GHC_WORD);

    if (pattern == GHC_ARGUMENTS_LARGE)
        bitmap->address = code + (int32_t)word + GHC_WORD;
    bitmap->bits = word >> GHC_SMALL_BITMAP_SHIFT;
    return true;
}

/* `fields` has the count of arguments, the function and the arguments. */
static void give_application(const struct heap_pointers *to, uint64_t fields)
{
    uint64_t count = word_at(to, fields, 0) >> 32, function = word_at(to, fields, 1);
    struct bitmap bitmap;

    if (!give(to, function, 0) ||
        !read_arguments(to, word_at(to, function & ~GHC_POINTER_TAG, 0), &bitmap))
        return;

    uint64_t *words = copy_words(to, fields + 2 * GHC_WORD, count);

    if (words)
        give_marked(to, words, count, bitmap, 0);
    free(words);
}

static bool read_code(void *reader, uint64_t address, void *into, size_t bytes)
{
    return heap_read(reader, address, into, bytes);
}

/* 0 if no frame starts here, or it does not fit. */
static uint64_t frame_words(const struct heap_pointers *to, const uint64_t *frame, uint64_t room)
{
    struct ghc_info info = heap_info(to->reader, frame[0]);
    uint64_t words =
        ghc_frame_words(&info, frame[0], room > 1 ? frame[1] : 0, read_code, to->reader);

    return words <= room ? words : 0;
}

static void give_frame(const struct heap_pointers *to, const uint64_t *frame, uint64_t words)
{
    struct ghc_info info = heap_info(to->reader, frame[0]);
    struct bitmap bitmap = {.bits = info.layout >> GHC_SMALL_BITMAP_SHIFT};

    to->frame(to->context, frame[0]);
    if (info.type == GHC_RET_FUN) {
        heap_forget(to->reader); /* the function may be newer than what has been read */

        uint64_t code = word_at(to, frame[2] & ~GHC_POINTER_TAG, 0);

        if (!read_arguments(to, code, &bitmap))
            return;
        give(to, frame[2], code);
        give_marked(to, frame + 3, words - 3, bitmap, code);
        return;
    }
    if (info.type == GHC_RET_BIG)
        bitmap.address = frame[0] + (int32_t)info.layout + GHC_WORD;
    give_marked(to, frame + 1, words - 1, bitmap, ghc_frame_is_shown(&info) ? frame[0] : 0);
}

static bool frames_fill(const struct heap_pointers *to, const uint64_t *words, uint64_t count)
{
    for (uint64_t at = 0, size; at < count; at += size) {
        if (!(size = frame_words(to, words + at, count - at)))
            return false;
    }
    return true;
}

/*
 * A running thread has overwritten the top of what it last saved. Every collection makes it save,
 * so the frames below have all been live since the last one.
 */
static void give_frames(const struct heap_pointers *to, uint64_t address, uint64_t count)
{
    uint64_t *words = copy_words(to, address, count), at = 0;

    if (!words)
        return;
    while (at < count && !frames_fill(to, words + at, count - at))
        at = at < FALSE_STARTS_MAX ? at + 1 : count;
    for (uint64_t size; at < count && (size = frame_words(to, words + at, count - at)); at += size)
        give_frame(to, words + at, size);
    free(words);
}

static void give_stack(const struct heap_pointers *to, uint64_t fields)
{
    struct ghc_stack_head head;
    uint64_t start = fields + sizeof(head);

    if (heap_read(to->reader, fields, &head, sizeof(head)) && head.sp >= start &&
        head.sp - start <= head.words * GHC_WORD)
        give_frames(to, head.sp, head.words - (head.sp - start) / GHC_WORD);
}

uint64_t heap_array_length(const struct heap_pointers *to, uint64_t closure,
                           const struct ghc_info *info)
{
    if ((info->type < GHC_FIRST_ARRAY || info->type > GHC_LAST_ARRAY) &&
        (info->type < GHC_FIRST_SMALL_ARRAY || info->type > GHC_LAST_SMALL_ARRAY))
        return 0;

    uint64_t length = word_at(to, closure + to->way->header, 0);

    return length < ARRAY_LENGTH_MAX && heap_holds(to->reader, closure + length * GHC_WORD) ? length
                                                                                            : 0;
}

void heap_pointers_visit(const struct heap_pointers *to, uint64_t closure,
                         const struct ghc_info *info, uint64_t first, uint64_t count)
{
    uint64_t fields = closure + to->way->header, length = heap_array_length(to, closure, info);
    uint64_t pointers = info->pointers <= WORDS_MAX ? info->pointers : 0;

    if (first < length) {
        fields += (first + (info->type <= GHC_LAST_ARRAY ? 2 : 1)) * GHC_WORD;
        give_run(to, fields, length - first < count ? length - first : count);
        return;
    }
    switch (info->type) {
    case GHC_CONSTR ... GHC_FUN_STATIC:
    case GHC_FIRST_MVAR ... GHC_TVAR:
    case GHC_FIRST_MUT_VAR ... GHC_LAST_MUT_VAR:
    case GHC_PRIM ... GHC_MUT_PRIM:
        give_run(to, fields, pointers);
        break;
    case GHC_THUNK ... GHC_THUNK_STATIC - 1:
        give_run(to, fields + GHC_WORD, pointers);
        break;
    case GHC_THUNK_SELECTOR:
        give_run(to, fields + GHC_WORD, 1);
        break;
    case GHC_IND ... GHC_IND_STATIC:
    case GHC_BLACKHOLE:
        give_run(to, fields, 1);
        break;
    case GHC_BCO:
        give_run(to, fields, 3);
        break;
    case GHC_WEAK:
        give_run(to, fields + GHC_WEAK_VALUE * GHC_WORD, 2);
        break;
    case GHC_AP:
        give_application(to, fields + GHC_WORD);
        break;
    case GHC_PAP:
        give_application(to, fields);
        break;
    case GHC_AP_STACK:
        give_run(to, fields + 2 * GHC_WORD, 1);
        give_frames(to, fields + 3 * GHC_WORD, word_at(to, fields, 1));
        break;
    case GHC_CONTINUATION:
        give_frames(to, fields + 3 * GHC_WORD, word_at(to, fields, 2));
        break;
    case GHC_TSO:
        give_run(to, fields + GHC_TSO_STACK, 1);
        break;
    case GHC_STACK:
        give_stack(to, fields);
        break;
    default:
        break;
    }
}

uint64_t heap_code_references(struct heap_reader *reader, const struct ghc_way *way, uint64_t code)
{
    struct ghc_info info = heap_info(reader, code);
    bool is_thunk = info.type >= GHC_THUNK && info.type <= GHC_THUNK_STATIC;
    int32_t offset = (int32_t)info.srt;

    if (!offset || !(is_function(info.type) || is_thunk || ghc_frame_is_shown(&info)))
        return 0;
    if (!GHC_SRT_IS_INLINE &&
        !heap_read(reader, table_of(way, code) - (is_function(info.type) ? 2 : 1) * GHC_WORD,
                   &offset, sizeof(offset)))
        return 0;
    return (code + offset) & ~GHC_POINTER_TAG;
}
