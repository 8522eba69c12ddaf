#include "heap/scan.h"

#include <errno.h>
#include <stdlib.h>

#include "lib/memory.h"

#define RUN_BYTES (64 * GHC_BLOCK) /* read at once; few enough to stay in the CPU's cache */
#define SHAPES 4096
#define READS_MAX 3 /* of an object that makes no sense, since the runtime may have locked it */
#define SPARE_WORDS (GHC_PROFILED_HEADER / GHC_WORD + GHC_SIZING_FIELDS)

struct shape {
    uint64_t code;
    uint64_t bytes; /* 0 unless all objects with this code have the same */
    uint64_t count; /* that the visitor has yet to get */
    struct ghc_info info;
};

struct heap_scan {
    struct heap_reader *reader;
    const struct heap_runtime *runtime;
    const struct heap_visitor *visitor;
    struct heap_findings *findings;
    uint8_t mark; /* of the objects in segments that the last sweep left full */
    struct shape shapes[SHAPES];
    uint64_t start, end; /* of the copy */
    uint64_t copy[GHC_MEGABLOCK / GHC_WORD + SPARE_WORDS];
};

struct heap_scan *heap_scan_new(struct heap_reader *reader, const struct heap_runtime *runtime,
                                const struct heap_visitor *visitor, struct heap_findings *findings)
{
    struct heap_scan *scan = memory_zeroed(1, sizeof(*scan));

    scan->reader = reader;
    scan->runtime = runtime;
    scan->visitor = visitor;
    scan->findings = findings;
    return scan;
}

static void give_counted(struct heap_scan *scan, const struct shape *shape)
{
    if (shape->count)
        scan->visitor->objects(scan->visitor->context, shape->code, shape->count,
                               shape->count * shape->bytes);
}

void heap_scan_finish(struct heap_scan *scan)
{
    for (size_t i = 0; i < SHAPES; i++)
        give_counted(scan, &scan->shapes[i]);
    free(scan);
}

static uint64_t smaller(uint64_t a, uint64_t b)
{
    return a < b ? a : b;
}

static uint64_t *copy_of(struct heap_scan *scan, uint64_t address)
{
    return &scan->copy[(address - scan->start) / GHC_WORD];
}

static int read_into_copy(struct heap_scan *scan, uint64_t start, uint64_t end)
{
    const struct heap_source *source = scan->reader->source;
    int error =
        source->read_pages(source->context, start, (end - start) / HEAP_PAGE, copy_of(scan, start));

    scan->reader->ended |= error == -ESRCH;
    return error;
}

static int load(struct heap_scan *scan, uint64_t start, uint64_t end)
{
    scan->start = start;

    int error = read_into_copy(scan, start, end);

    scan->end = error ? start : end;
    return error;
}

static void give_stretch(struct heap_scan *scan, enum heap_stretch what, uint64_t start,
                         uint64_t end)
{
    if (start < end && scan->visitor->stretch)
        scan->visitor->stretch(scan->visitor->context, what, start, end - start);
}

static void give_object(struct heap_scan *scan, const struct heap_object *object)
{
    if (scan->visitor->object)
        scan->visitor->object(scan->visitor->context, object);
}

static void learn_shape(struct heap_scan *scan, uint64_t code, struct shape *shape)
{
    static const uint64_t no_fields[GHC_SIZING_FIELDS];
    const struct heap_source *source = scan->reader->source;

    give_counted(scan, shape);
    *shape = (struct shape){.code = code};
    if (source->is_code(source->context, code))
        shape->info = heap_info(scan->reader, code);
    if (shape->info.type <= GHC_THUNK_SELECTOR && shape->info.layout)
        shape->bytes = GHC_WORD * ghc_closure_words(&scan->runtime->way, &shape->info, no_fields);
}

/* Whether an object starts at an address in the copy, and ends by `limit`. */
static inline bool decode(struct heap_scan *scan, uint64_t address, uint64_t limit,
                          struct heap_object *object)
{
    const struct ghc_way *way = &scan->runtime->way;
    const uint64_t *words = copy_of(scan, address);
    struct shape *shape = &scan->shapes[words[0] / GHC_WORD % SHAPES];

    if (shape->code != words[0])
        learn_shape(scan, words[0], shape);

    uint64_t bytes = shape->bytes;

    if (!bytes)
        bytes =
            GHC_WORD * smaller(ghc_closure_words(way, &shape->info, words + way->header / GHC_WORD),
                               UINT64_MAX / GHC_WORD);
    *object =
        (struct heap_object){address,     bytes, words[0],
                             shape->info, words, smaller(bytes, scan->end - address) / GHC_WORD};
    return bytes > way->header && bytes <= limit - address;
}

static bool decode_again(struct heap_scan *scan, uint64_t address, uint64_t limit,
                         struct heap_object *object)
{
    uint64_t page = address - address % HEAP_PAGE;

    for (size_t reads = 1; reads < READS_MAX; reads++) {
        if (read_into_copy(scan, page, page + HEAP_PAGE) == 0 &&
            decode(scan, address, limit, object))
            return true;
    }
    return false;
}

/* Evaluation overwrites the start of a thunk, and leaves the rest as it was. */
static bool is_evaluated(const struct heap_object *object)
{
    return object->info.type == GHC_BLACKHOLE || object->info.type == GHC_IND;
}

/* A number can look like an info pointer, but hardly one whose object is followed by another. */
static uint64_t find_object(struct heap_scan *scan, uint64_t at, uint64_t limit)
{
    struct heap_object object, next;

    for (; at < smaller(limit, scan->end); at += GHC_WORD) {
        if (decode(scan, at, limit, &object) &&
            (is_evaluated(&object) || at + object.bytes >= smaller(limit, scan->end) ||
             decode(scan, at + object.bytes, limit, &next)))
            return at;
    }
    return limit;
}

/* Most of the time goes here. Stops at the first object that needs a closer look. */
static uint64_t count_known(struct heap_scan *scan, uint64_t at, uint64_t end)
{
    const char *first = (const char *)copy_of(scan, at), *next = first, *stop = first + (end - at);

    while (next < stop) {
        uint64_t code = *(const uint64_t *)next;
        struct shape *shape = &scan->shapes[code / GHC_WORD % SHAPES];

        if (shape->code != code || !shape->bytes || shape->bytes > (uint64_t)(stop - next))
            break;
        shape->count++;
        next += shape->bytes;
    }
    return at + (next - first);
}

/* Objects that follow one another. */
static void scan_row(struct heap_scan *scan, const struct heap_group *group, uint64_t at,
                     uint64_t limit)
{
    uint64_t end = smaller(limit, scan->end);
    struct heap_object object;
    bool is_doubted = false;

    while (at < end && (!scan->visitor->objects || (at = count_known(scan, at, end)) < end)) {
        uint64_t from = at;

        if (decode(scan, at, limit, &object) ||
            (!is_doubted && decode_again(scan, at, limit, &object))) {
            give_object(scan, &object);
            at += object.bytes;
            if (is_evaluated(&object)) {
                at = find_object(scan, at, limit);
                give_stretch(scan, HEAP_STRETCH_EVALUATED, from + object.bytes, at);
            }
            continue;
        }
        if (!is_doubted && heap_group_has_gone(scan->reader, scan->runtime, group))
            return;
        is_doubted = true;
        at = find_object(scan, at + GHC_WORD, limit);
        give_stretch(scan, HEAP_STRETCH_NOT_UNDERSTOOD, from, at);
    }
    give_stretch(scan, HEAP_STRETCH_NOT_UNDERSTOOD, at, limit);
}

static void scan_compact(struct heap_scan *scan, const struct heap_group *group)
{
    const struct ghc_compact_block *head = (const void *)copy_of(scan, group->start);
    uint64_t first = group->start + sizeof(*head), limit = group->block.free;

    /* The collector's own tables keep the flags that their blocks had before. */
    if (head->self != group->start)
        return;

    /* The descriptor of the group that is being filled lags behind. */
    uint64_t filled = heap_word(scan->reader, head->owner + scan->runtime->way.header +
                                                  GHC_COMPACT_HEAP_POINTER * GHC_WORD);

    limit = filled > limit && filled <= group->end ? filled : limit;
    limit = limit < first ? first : limit;
    give_stretch(scan, HEAP_STRETCH_UNUSED, group->start, first);
    scan_row(scan, group, first, limit);
    give_stretch(scan, HEAP_STRETCH_UNUSED, limit, group->end);
}

/* A pinned array can lie behind padding that aligns it. */
static void scan_large(struct heap_scan *scan, const struct heap_group *group)
{
    uint64_t at = group->start, limit = group->block.free;
    bool is_pinned = group->block.flags & GHC_BLOCK_PINNED;
    struct heap_object object;

    for (; at < (is_pinned ? scan->end : group->start + GHC_WORD) && at < limit; at += GHC_WORD) {
        if (!decode(scan, at, limit, &object) || (is_pinned && object.info.type != GHC_ARR_WORDS))
            continue;
        give_stretch(scan, HEAP_STRETCH_UNUSED, group->start, at);
        give_object(scan, &object);
        give_stretch(scan, is_evaluated(&object) ? HEAP_STRETCH_EVALUATED : HEAP_STRETCH_UNUSED,
                     at + object.bytes, limit);
        return;
    }
    if (!heap_group_has_gone(scan->reader, scan->runtime, group))
        give_stretch(scan, is_pinned ? HEAP_STRETCH_PINNED : HEAP_STRETCH_NOT_UNDERSTOOD,
                     group->start, limit);
}

/* The first classes go up by a word each, and the others double. 0 if there is no such class. */
static uint64_t slot_bytes(const struct heap_flags *flags, size_t class)
{
    uint64_t bytes = 1;

    if (class < flags->dense_classes)
        return (class + 1) * GHC_WORD;
    while (bytes <= flags->dense_classes * GHC_WORD)
        bytes *= 2;
    for (size_t i = flags->dense_classes; i < class && bytes < GHC_SEGMENT_BYTES; i++)
        bytes *= 2;
    return flags->known && bytes >= GHC_WORD && bytes < GHC_SEGMENT_BYTES ? bytes : 0;
}

/* A sweep leaves a segment full only if all its objects have the mark of that collection. */
static void check_swept(struct heap_scan *scan, const struct ghc_segment *segment, size_t count)
{
    scan->mark = scan->mark ? scan->mark : segment->marks[0];
    for (size_t i = 0; i < count && !scan->findings->is_unswept; i++)
        scan->findings->is_unswept = !segment->marks[i] || segment->marks[i] != scan->mark;
}

static void scan_segment(struct heap_scan *scan, const struct heap_group *group)
{
    const struct ghc_segment *segment = (const void *)copy_of(scan, group->start);
    uint64_t bytes = slot_bytes(&scan->runtime->flags, (uint8_t)group->block.free);
    size_t count = (GHC_SEGMENT_BYTES - sizeof(*segment)) / (bytes + 1);
    uint64_t at = group->start + (sizeof(*segment) + count + GHC_WORD - 1) / GHC_WORD * GHC_WORD;
    size_t next_free = segment->next_free;
    struct heap_object object;
    bool is_doubted = false;

    /* It has never been used, or it is for objects smaller than any. */
    if (!(uint8_t)group->block.free)
        return;
    if (!bytes || next_free > count) {
        if (!heap_group_has_gone(scan->reader, scan->runtime, group))
            give_stretch(scan, HEAP_STRETCH_NOT_UNDERSTOOD, group->start, group->end);
        return;
    }
    if ((uint16_t)(group->block.free >> 16) >= count)
        check_swept(scan, segment, count);
    for (size_t i = 0; i < count; i++, at += bytes) {
        if (i >= next_free && !segment->marks[i])
            continue;
        if (decode(scan, at, at + bytes, &object) ||
            (!is_doubted && decode_again(scan, at, at + bytes, &object))) {
            object.bytes = bytes;
            give_object(scan, &object);
            continue;
        }
        if (!is_doubted && heap_group_has_gone(scan->reader, scan->runtime, group))
            return;
        is_doubted = true;
        give_stretch(scan, HEAP_STRETCH_NOT_UNDERSTOOD, at, at + bytes);
    }
}

/* Up to where a group must be copied. No object starts beyond its first megablock. */
static uint64_t needed_end(const struct heap_group *group)
{
    uint64_t megablock_end = group->start - group->start % GHC_MEGABLOCK + GHC_MEGABLOCK;
    uint64_t used_end = (group->block.free + HEAP_PAGE - 1) / HEAP_PAGE * HEAP_PAGE;

    switch (group->use) {
    case HEAP_USE_OLD:
    case HEAP_USE_SURVIVORS:
        return smaller(used_end, megablock_end);
    case HEAP_USE_COMPACT:
    case HEAP_USE_SEGMENT:
        return smaller(group->end, megablock_end);
    case HEAP_USE_LARGE:
        return smaller(used_end, group->start + HEAP_PAGE);
    default:
        return group->start;
    }
}

/* Copies a group, and if it can those that follow without a gap. */
static int load_ahead(struct heap_scan *scan, const struct heap_groups *groups, size_t index)
{
    const struct heap_group *group = &groups->items[index];
    uint64_t own_end = needed_end(group), end = own_end;

    if (own_end <= scan->end)
        return 0;
    while (++index < groups->count && groups->items[index].start == end &&
           end - group->start < RUN_BYTES)
        end = needed_end(&groups->items[index]);
    return end > own_end && load(scan, group->start, end) == 0 ? 0
                                                               : load(scan, group->start, own_end);
}

static void scan_contents(struct heap_scan *scan, const struct heap_group *group, int error)
{
    bool is_whole = group->use == HEAP_USE_COMPACT || group->use == HEAP_USE_SEGMENT;

    if (error)
        give_stretch(scan, error == -ENODATA ? HEAP_STRETCH_SWAPPED : HEAP_STRETCH_NOT_UNDERSTOOD,
                     group->start, is_whole ? group->end : group->block.free);
    else if (group->use == HEAP_USE_OLD || group->use == HEAP_USE_SURVIVORS)
        scan_row(scan, group, group->start, group->block.free);
    else if (group->use == HEAP_USE_COMPACT)
        scan_compact(scan, group);
    else if (group->use == HEAP_USE_SEGMENT)
        scan_segment(scan, group);
    else
        scan_large(scan, group);
}

void heap_scan_groups(struct heap_scan *scan, const struct heap_groups *groups)
{
    scan->start = scan->end = 0;
    for (size_t i = 0; i < groups->count && !scan->reader->ended; i++) {
        const struct heap_group *group = &groups->items[i];

        if (group->use == HEAP_USE_UNKNOWN)
            give_stretch(scan, HEAP_STRETCH_NOT_UNDERSTOOD, group->start, group->end);
        else if (group->use == HEAP_USE_PINNED)
            give_stretch(scan, HEAP_STRETCH_PINNED, group->start, group->block.free);
        else if (needed_end(group) > group->start)
            scan_contents(scan, group, load_ahead(scan, groups, i));
        if ((group->use == HEAP_USE_LARGE || group->use == HEAP_USE_PINNED) &&
            group->block.generation_number)
            scan->findings->rounded_bytes += group->end - group->block.free;
    }
}
