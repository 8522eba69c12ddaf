#include "heap/search.h"

#include <errno.h>
#include <math.h>

#include "heap/closures.h"
#include "heap/kinds.h"
#include "lib/hash.h"
#include "stacks/space.h"

/* A code address or, with its address alone, a static closure. */
struct search_known {
    UT_hash_handle hh;
    struct search_code code;
};

void search_init(struct search *search, const struct heap_source *source, struct space *space,
                 const struct heap_holders_options *options)
{
    *search = (struct search){.space = space, .options = options, .chains = chains_new()};
    heap_reader_init(&search->reader, source);
    marks_init(&search->marks, source);
}

void search_clear(struct search *search)
{
    heap_reader_clear(&search->reader);
    marks_clear(&search->marks);
    chains_free(search->chains);
    HASH_RELEASE(search->codes, free);
    HASH_RELEASE(search->statics, free);
    free(search->unread_statics.items);
    free(search->busy_threads.items);
    free(search->tasks);
}

static struct search_known *add_known(struct search_known **table, uint64_t address)
{
    struct search_known *known = memory_zeroed(1, sizeof(*known));

    known->code.address = address;
    HASH_ADD(hh, *table, code.address, sizeof(address), known);
    return known;
}

static void name_code(struct search *search, struct search_code *code)
{
    struct heap_kind kind = {0};

    if (ghc_frame_is_shown(&code->info)) {
        code->kind = search_code_kind(search, HOLDER_FRAME, code->address);
        return;
    }
    heap_kind_of_code(&search->reader, &search->runtime.way, search->space, code->address, &kind);
    code->kind = chains_kind(search->chains,
                             kind.type == HEAP_KIND_THUNK ? HOLDER_THUNK
                             : kind.type == HEAP_KIND_FUNCTION && code->info.type <= GHC_FUN_STATIC
                                 ? HOLDER_FUNCTION
                                 : HOLDER_OBJECT,
                             kind.name);
    code->is_wanted = strcmp(kind.name, search->options->name) == 0;
    heap_kind_clear(&kind);
}

uint32_t search_code_kind(struct search *search, enum holder_type type, uint64_t code)
{
    struct frame frames[FRAME_INLINED_MAX] = {0};

    if (search->space && heap_info(&search->reader, code).type)
        space_name(search->space, code, ADDRESS_HASKELL_FRAME, frames);
    return chains_kind(search->chains, type, frames[0].name);
}

struct search_code *search_code(struct search *search, uint64_t address)
{
    struct search_code **recent = &search->recent_codes[address / GHC_WORD % SEARCH_RECENT];
    struct search_known *known;

    if (*recent && (*recent)->address == address)
        return *recent;
    HASH_FIND(hh, search->codes, &address, sizeof(address), known);
    if (known)
        return *recent = &known->code;

    struct ghc_info info = heap_info(&search->reader, address);

    if (!info.type)
        return NULL;
    known = add_known(&search->codes, address);
    known->code.info = info;
    name_code(search, &known->code);
    return &known->code;
}

void search_follow_code(struct search *search, struct search_code *code)
{
    if (code->is_followed)
        return;
    code->is_followed = true;
    search_follow_static(
        search, heap_code_references(&search->reader, &search->runtime.way, code->address));
}

void search_follow_static(struct search *search, uint64_t closure)
{
    uint64_t *recent = &search->recent_statics[closure / GHC_WORD % SEARCH_RECENT];
    struct search_known *known;

    if (*recent == closure)
        return;
    *recent = closure;
    HASH_FIND(hh, search->statics, &closure, sizeof(closure), known);
    if (known || !closure || heap_holds(&search->reader, closure))
        return;
    add_known(&search->statics, closure);
    search_words_add(&search->unread_statics, closure);
}

static bool take_static(void *search, uint64_t pointer, uint64_t frame)
{
    (void)frame;
    search_follow_static(search, pointer);
    return false;
}

void search_read_statics(struct search *search)
{
    struct heap_reader *reader = &search->reader;
    struct heap_pointers to = {reader, &search->runtime.way, take_static, NULL, search};

    while (search->unread_statics.count) {
        uint64_t closure = search->unread_statics.items[--search->unread_statics.count];
        uint64_t code = heap_word(reader, closure);
        struct ghc_info info = heap_info(reader, code);

        search_follow_static(search, heap_code_references(reader, to.way, code));
        if (info.type <= GHC_FUN_STATIC)
            heap_pointers_visit(&to, closure, &info, 0, 0);
        else if (info.type == GHC_IND_STATIC)
            search_defer(search, (struct search_task){.address = closure});
    }
}

uint32_t search_chain_through(struct search *search, uint32_t chain, const struct search_code *code)
{
    switch (code->info.type) {
    case GHC_IND ... GHC_IND_STATIC:
    case GHC_BLACKHOLE:
    case GHC_TSO ... GHC_STACK:
        return chain;
    default:
        return chains_extend(search->chains, chain, code->kind);
    }
}

/* A thunk that was wanted may have been evaluated since. Only arrays of bytes are pinned. */
uint64_t search_wanted_bytes(struct search *search, uint64_t address,
                             const struct search_code *code)
{
    if (!(code->is_wanted || code->info.type == GHC_ARR_WORDS) ||
        !marks_has(&search->marks, MARK_WANTED, address))
        return 0;

    uint64_t end =
        address + heap_closure_words(&search->reader, &search->runtime.way, address) * GHC_WORD;

    while (code->is_wanted && search->runtime.flags.nonmoving &&
           marks_has(&search->marks, MARK_WANTED, end) &&
           !marks_has(&search->marks, MARK_SETTLED, end))
        end += GHC_WORD;
    return end - address;
}

void search_count(struct search *search, uint64_t address, const struct search_code *code,
                  uint32_t chain, uint64_t bytes)
{
    if (!bytes || bytes > search->wanted_bytes - search->traced_bytes ||
        !marks_unset(&search->marks, MARK_WANTED, address))
        return;

    uint32_t kind = code->is_wanted
                        ? code->kind
                        : chains_kind(search->chains, HOLDER_OBJECT, search->options->name);

    chains_count(search->chains, chains_extend(search->chains, chain, kind), bytes);
    search->traced_bytes += bytes;
}

void search_count_newcomer(struct search *search, uint64_t address, const struct search_code *code,
                           uint32_t chain)
{
    if (!code->is_wanted || marks_has(&search->marks, MARK_SETTLED, address))
        return;

    uint64_t bytes = heap_closure_words(&search->reader, &search->runtime.way, address) * GHC_WORD;

    /* A large one may have been counted while it was young. */
    if (bytes >= SEARCH_LARGE_BYTES || !marks_set(&search->marks, MARK_WANTED, address))
        return;
    search->wanted_bytes += bytes;
    search_count(search, address, code, chain, bytes);
}

void search_defer(struct search *search, struct search_task task)
{
    search->tasks =
        memory_grow(search->tasks, search->task_count, &search->task_capacity, sizeof(task));
    search->tasks[search->task_count++] = task;
}

bool search_is_too_large(const struct search *search)
{
    size_t known = HASH_COUNT(search->codes) + (size_t)HASH_COUNT(search->statics);

    return search->marks.bytes + chains_bytes(search->chains) + search->window_bytes +
               search->task_capacity * sizeof(*search->tasks) +
               known * sizeof(struct search_known) >
           search->options->memory_bytes_max;
}

/* The pass over the heap was the first half. */
static bool goes_on(const struct search *search)
{
    const struct heap_holders_options *options = search->options;
    double share = fmin((double)search->objects_read / (double)(search->objects + 1), 1);

    return !options->progress ||
           options->progress(options->context,
                             (uint64_t)((1 + share) / 2 * (double)search->heap_bytes),
                             search->heap_bytes);
}

int search_look(struct search *search, struct heap_moment *now)
{
    if (!goes_on(search))
        return -EINTR;
    if (!heap_moment_read(&search->reader, &search->runtime, now) || search->reader.ended)
        return search->reader.ended ? -ESRCH : -EBADMSG;
    if (!heap_stood_still(&search->began, now,
                          search->takes_survivors ? 0 : heap_first_old(&search->runtime)))
        return -EAGAIN;
    return search_is_too_large(search) ? -E2BIG : 0;
}
