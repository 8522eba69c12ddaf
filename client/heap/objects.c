#include "heap/objects.h"

#include <errno.h>
#include <stdlib.h>
#include <sys/param.h>

#include "heap/flags.h"
#include "heap/scan.h"
#include "lib/memory.h"

#define SENSELESS_ROUNDS_MAX 200
#define MEGABLOCK_PAGES (GHC_MEGABLOCK / HEAP_PAGE)

/* The groups of a megablock that were old when a snapshot began. */
struct old_groups {
    uint8_t bits[GHC_MEGABLOCK_BLOCKS / NBBY];
};

struct pass {
    struct heap_reader *reader;
    const struct heap_runtime *runtime;
    const struct heap_visitor *visitor;
    struct heap_scan *scan; /* NULL while the old groups are being noted */
    struct old_groups *old; /* of each megablock; NULL unless it is a snapshot */
    bool survivors_hold;
    bool is_lost; /* the megablock before this could not be read */
    struct heap_groups groups;
    struct heap_group last; /* it may reach into this megablock */
    uint64_t megablock;
    enum heap_page_state states[MEGABLOCK_PAGES];
};

static int learn_runtime(struct heap_reader *reader, struct heap_runtime *runtime)
{
    struct heap_moment before, after;
    int result = -EAGAIN;

    if (!heap_runtime_find(reader, runtime) || !heap_moment_read(reader, runtime, &before))
        return -EBADMSG;
    for (size_t i = runtime->generation_count; i--;) {
        if (heap_is_list_end(reader, before.generations[i].threads))
            continue;

        bool learnt = heap_runtime_learn(reader, runtime, before.generations[i].threads);

        if (!heap_moment_read(reader, runtime, &after) || !heap_stood_still(&before, &after, i))
            continue;
        if (learnt)
            return heap_flags_find(reader, runtime) ? 0 : -EAGAIN;
        result = -EBADMSG;
    }
    return result;
}

int heap_objects_prepare(struct heap_reader *reader, struct heap_runtime *runtime)
{
    const struct heap_source *source = reader->source;
    size_t senseless = 0;
    int error;

    do {
        reader->swapped = false;
        error = learn_runtime(reader, runtime);
        senseless += error == -EBADMSG;
    } while (error && !reader->ended && senseless < SENSELESS_ROUNDS_MAX &&
             source->wait(source->context));
    if (error)
        return reader->ended ? -ESRCH : reader->swapped ? -ENODATA : error;
    return 0;
}

static bool goes_on(const struct heap_visitor *visitor, uint64_t done_bytes, uint64_t total_bytes)
{
    return !visitor->progress || visitor->progress(visitor->context, done_bytes, total_bytes);
}

static enum heap_page_state state_at(const struct pass *pass, uint64_t address)
{
    return pass->states[(address - pass->megablock) / HEAP_PAGE];
}

static void give_part(const struct pass *pass, enum heap_part part, uint64_t start, uint64_t end)
{
    end = end < pass->megablock + GHC_MEGABLOCK ? end : pass->megablock + GHC_MEGABLOCK;
    for (uint64_t at = start; pass->visitor->part && at < end; at += HEAP_PAGE) {
        uint64_t from = at;

        while (at < end && state_at(pass, at) == HEAP_PAGE_RESIDENT)
            at += HEAP_PAGE;
        if (at > from)
            pass->visitor->part(pass->visitor->context, part, from, at - from);
    }
}

/* The descriptors count with the first group that is in use. */
static void give_parts(const struct pass *pass)
{
    const struct heap_groups *groups = &pass->groups;
    enum heap_part first = HEAP_PART_FREE;

    for (size_t i = 0; i < groups->count && first == HEAP_PART_FREE; i++)
        first = heap_group_part(&groups->items[i]);
    give_part(pass, first, pass->megablock, groups->items[0].start);
    for (size_t i = 0; i < groups->count; i++)
        give_part(pass, heap_group_part(&groups->items[i]), groups->items[i].start,
                  groups->items[i].end);
}

/* Nothing tells what a megablock holds, nor whether it goes on in the next. */
static void give_unknown(struct pass *pass)
{
    const struct heap_visitor *visitor = pass->visitor;
    uint64_t end = pass->megablock + GHC_MEGABLOCK;

    for (uint64_t at = pass->megablock; visitor->stretch && at < end; at += HEAP_PAGE) {
        if (state_at(pass, at) != HEAP_PAGE_ABSENT)
            visitor->stretch(visitor->context,
                             state_at(pass, at) == HEAP_PAGE_SWAPPED ? HEAP_STRETCH_SWAPPED
                                                                     : HEAP_STRETCH_NOT_UNDERSTOOD,
                             at, HEAP_PAGE);
    }
    give_part(pass, HEAP_PART_OLD, pass->megablock, end);
    pass->is_lost = true;
}

static void select_groups(struct pass *pass)
{
    size_t index = (pass->megablock - pass->reader->source->start) / GHC_MEGABLOCK;

    for (size_t i = 0; i < pass->groups.count; i++) {
        struct heap_group *group = &pass->groups.items[i];
        size_t block = (group->start - pass->megablock) / GHC_BLOCK;

        if (group->use == HEAP_USE_SURVIVORS && !pass->survivors_hold)
            group->use = HEAP_USE_YOUNG;
        if (group->use != HEAP_USE_OLD || !pass->old)
            continue;
        if (!pass->scan)
            setbit(pass->old[index].bits, block);
        else if (isclr(pass->old[index].bits, block))
            group->block.free = group->start;
    }
}

static int visit_megablock(struct pass *pass)
{
    const struct heap_source *source = pass->reader->source;
    uint64_t start = pass->megablock, end = start + GHC_MEGABLOCK;
    int error = source->page_states(source->context, start, pass->states);

    if (error)
        return error;
    /* A young large object may be gone by now, and its megablocks put to other uses. */
    if (pass->last.end > start && !heap_group_has_gone(pass->reader, pass->runtime, &pass->last)) {
        give_part(pass, heap_group_part(&pass->last), start, end);
        return 0;
    }

    bool follows_unknown = pass->is_lost;

    pass->is_lost = false;
    pass->last = (struct heap_group){0};
    if (pass->states[0] == HEAP_PAGE_ABSENT) {
        give_part(pass, HEAP_PART_FREE, start, end);
        return 0;
    }
    error = heap_groups_read(pass->reader, pass->runtime, start, &pass->groups);
    if (error == -ESRCH)
        return error;
    if (error || (follows_unknown && !pass->groups.items[0].block.start)) {
        give_unknown(pass);
        return 0;
    }
    select_groups(pass);
    give_parts(pass);
    if (pass->scan)
        heap_scan_groups(pass->scan, &pass->groups);
    pass->last = pass->groups.items[pass->groups.count - 1];
    return 0;
}

/* The non-moving collector only frees, and a scan notices where it has. */
static bool is_undisturbed(const struct heap_runtime *runtime, const struct heap_moment *from,
                           const struct heap_moment *to)
{
    return (runtime->flags.nonmoving && runtime->generation_count == 2) ||
           heap_stood_still(from, to, heap_first_old(runtime));
}

static int await_rest(const struct pass *pass, struct heap_extent *extent,
                      struct heap_moment *began)
{
    const struct heap_source *source = pass->reader->source;

    if (source->survey(source->context, extent))
        return -ESRCH;
    for (bool has_waited = false;; has_waited = true) {
        if (heap_moment_read(pass->reader, pass->runtime, began) &&
            is_undisturbed(pass->runtime, began, began))
            return has_waited ? source->survey(source->context, extent) : 0;
        if (pass->reader->ended)
            return -ESRCH;
        if (!goes_on(pass->visitor, 0, 0))
            return -EINTR;
        if (!source->wait(source->context))
            return -EAGAIN;
    }
}

static int visit_megablocks(struct pass *pass, const struct heap_moment *began, uint64_t end)
{
    uint64_t start = pass->reader->source->start;
    struct heap_moment now;

    pass->last = (struct heap_group){0};
    pass->is_lost = false;
    for (pass->megablock = start; pass->megablock < end; pass->megablock += GHC_MEGABLOCK) {
        int error = visit_megablock(pass);
        bool holds = heap_moment_read(pass->reader, pass->runtime, &now) &&
                     is_undisturbed(pass->runtime, began, &now);

        if (error || pass->reader->ended)
            return -ESRCH;
        if (!holds)
            return -EAGAIN;
        pass->survivors_hold &= heap_stood_still(began, &now, 0);
        if (!goes_on(pass->visitor, pass->megablock + GHC_MEGABLOCK - start, end - start))
            return -EINTR;
    }
    return 0;
}

/* Reads only descriptors, and so takes a small part of the time of a pass. */
static int begin_snapshot(struct pass *pass, const struct heap_moment *began, uint64_t end)
{
    static const struct heap_visitor nobody;
    const struct heap_visitor *visitor = pass->visitor;

    pass->old =
        memory_zeroed((end - pass->reader->source->start) / GHC_MEGABLOCK + 1, sizeof(*pass->old));
    pass->survivors_hold = true;
    pass->visitor = &nobody;

    int error = visit_megablocks(pass, began, end);

    pass->visitor = visitor;
    return error;
}

int heap_objects_visit(struct heap_reader *reader, const struct heap_runtime *runtime,
                       const struct heap_visitor *visitor, struct heap_moment *began)
{
    struct pass *pass = memory_zeroed(1, sizeof(*pass));
    struct heap_findings findings = {0};
    struct heap_extent extent = {0};

    pass->reader = reader;
    pass->runtime = runtime;
    pass->visitor = visitor;

    int error = await_rest(pass, &extent, began);
    uint64_t end = extent.used_end - extent.used_end % GHC_MEGABLOCK;

    if (!error && visitor->is_snapshot)
        error = begin_snapshot(pass, began, end);
    pass->scan = heap_scan_new(reader, runtime, visitor, &findings);
    if (!error)
        error = visit_megablocks(pass, began, end);
    findings.rss_bytes = extent.rss_bytes;
    if (visitor->findings)
        *visitor->findings = findings;
    heap_scan_finish(pass->scan);
    free(pass->old);
    free(pass);
    return error;
}
