#include "heap/holders.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "heap/kinds.h"
#include "heap/search_levels.h"
#include "heap/search_window.h"

#define SWEEP_WAITS 2000

struct survey {
    struct search *search;
    struct heap_reader reader; /* the pass has the other one */
    bool wants_pinned;
    int error;
};

/* A young large object is not moved, but its place may go to another. */
static bool is_old(struct survey *survey, uint64_t address)
{
    struct ghc_block block;

    heap_forget(&survey->reader);
    return heap_block(&survey->reader, address, &block) &&
           block.generation_number >= heap_first_old(&survey->search->runtime);
}

static void note_object(void *context, const struct heap_object *object)
{
    struct survey *survey = context;
    struct search *search = survey->search;
    const struct search_code *code = search_code(search, object->code);
    uint32_t type = object->info.type;

    search->objects++;
    if (code && code->is_wanted && marks_set(&search->marks, MARK_WANTED, object->address)) {
        search->wanted_bytes += object->bytes;
        for (uint64_t at = GHC_WORD;
             search->runtime.flags.nonmoving && at < object->bytes && object->bytes <= GHC_BLOCK;
             at += GHC_WORD)
            marks_set(&search->marks, MARK_WANTED, object->address + at);
    }
    if (object->bytes >= SEARCH_LARGE_BYTES && !is_old(survey, object->address))
        return;
    marks_set(&search->marks, MARK_SETTLED, object->address);
    if (type == GHC_TSO && marks_set(&search->marks, MARK_SEEN, object->address))
        search_defer(search, (struct search_task){.address = object->address});
    if ((type >= GHC_FIRST_MVAR && type <= GHC_TVAR) ||
        (type >= GHC_FIRST_MUT_VAR && type <= GHC_WEAK))
        marks_set(&search->marks, MARK_VARIABLE, object->address);
}

/* Any word of a pinned block may start an object. */
static void note_stretch(void *context, enum heap_stretch what, uint64_t address, uint64_t bytes)
{
    struct survey *survey = context;
    struct search *search = survey->search;

    if (what != HEAP_STRETCH_PINNED)
        return;

    bool is_settled = is_old(survey, address);

    for (uint64_t at = address; at < address + bytes; at += GHC_WORD) {
        if (is_settled)
            marks_set(&search->marks, MARK_SETTLED, at);
        if (survey->wants_pinned && marks_set(&search->marks, MARK_WANTED, at))
            search->wanted_bytes += GHC_WORD;
    }
}

static bool have_survivors_moved(struct survey *survey)
{
    struct heap_moment now;

    return !heap_moment_read(&survey->reader, &survey->search->runtime, &now) ||
           !heap_stood_still(&survey->search->began, &now, 0);
}

static bool note_progress(void *context, uint64_t done_bytes, uint64_t total_bytes)
{
    struct survey *survey = context;
    const struct heap_holders_options *options = survey->search->options;

    survey->search->heap_bytes = total_bytes;
    if (done_bytes && survey->search->takes_survivors && have_survivors_moved(survey))
        survey->error = -EAGAIN;
    if (search_is_too_large(survey->search))
        survey->error = -E2BIG;
    return !survey->error &&
           (!options->progress || options->progress(options->context, done_bytes / 2, total_bytes));
}

static int survey_heap(struct search *search)
{
    struct survey survey = {.search = search};
    struct heap_findings findings = {0};
    struct heap_visitor visitor = {.object = note_object,
                                   .stretch = note_stretch,
                                   .progress = note_progress,
                                   .context = &survey,
                                   .findings = &findings,
                                   .is_snapshot = search->takes_survivors};
    struct heap_kind pinned = {0};
    int error = heap_objects_prepare(&search->reader, &search->runtime);

    if (error)
        return error;
    heap_kind_of_stretch(HEAP_STRETCH_PINNED, &pinned);
    survey.wants_pinned = strcmp(pinned.name, search->options->name) == 0;
    heap_kind_clear(&pinned);
    heap_reader_init(&survey.reader, search->reader.source);
    error = heap_objects_visit(&search->reader, &search->runtime, &visitor, &search->began);
    heap_reader_clear(&survey.reader);
    heap_forget(&search->reader);
    /* The slots of dead objects are about to go to new ones. */
    if (!error && findings.is_unswept) {
        for (size_t i = 0; i < SWEEP_WAITS; i++)
            search->reader.source->wait(search->reader.source->context);
        return -EAGAIN;
    }
    return survey.error ? survey.error : error;
}

static int search_from_busy_threads(struct search *search)
{
    search->takes_busy_threads = true;
    search_defer(search, (struct search_task){0});
    for (size_t i = 0; i < search->busy_threads.count; i++)
        search_defer(search, (struct search_task){.address = search->busy_threads.items[i]});
    return search_run(search);
}

/* Stable pointers and the registers of running threads are roots that cannot be read. */
static int search_from_variables(struct search *search)
{
    struct marks *marks = &search->marks;
    uint32_t root = chains_root(search->chains, chains_kind(search->chains, HOLDER_VARIABLE, NULL));

    for (uint64_t at = marks->start; (at = marks_find(marks, MARK_VARIABLE, at)); at += GHC_WORD) {
        if (marks_set(marks, MARK_SEEN, at))
            marks_enqueue(marks, at, root);
    }
    return search_run(search);
}

static int try_search(struct search *search, struct heap_holders *holders)
{
    int error = survey_heap(search);

    search_defer(search, (struct search_task){0});
    if (!error)
        error = search_run(search);
    if (!error)
        error = search_from_busy_threads(search);
    if (!error && search->traced_bytes < search->wanted_bytes)
        error = search_from_variables(search);
    if (error)
        return error;
    chains_hand_over(search->chains, search->options->name, search->options->chains_max, holders);
    holders->total_bytes = search->wanted_bytes;
    holders->untraced_bytes = search->wanted_bytes - search->traced_bytes;
    holders->missed_young = search->missed_young;
    return 0;
}

static int explain(int error, const struct heap_holders_options *options, struct failure *failure)
{
    switch (error) {
    case -ESRCH:
        return failure_set(failure, error, "the process ended while its heap was read");
    case -EINTR:
        return failure_set(failure, error, "interrupted while the heap was read");
    case -E2BIG:
        return failure_set(failure, error,
                           "following the references of this heap would take more than %llu MiB of "
                           "memory; the limit is %llu GiB, or half of what the host has available",
                           (unsigned long long)options->memory_bytes_max >> 20,
                           HOLDERS_MEMORY_BYTES_MAX >> 30);
    case -EAGAIN:
        return failure_set(failure, error,
                           "major collections moved the heap during each of %d tries to follow its "
                           "references; try again when the program is quieter, or make them rarer "
                           "with +RTS -F or -I",
                           HEAP_CENSUS_TRIES);
    case -ENODATA:
        return failure_set(failure, error, "the heap is swapped out, and is not read back in");
    default:
        return heap_source_blame_memory(failure, error);
    }
}

int heap_holders_check_size(const struct heap_source *source,
                            const struct heap_holders_options *options, struct failure *failure)
{
    struct heap_extent extent;
    int error = source->survey(source->context, &extent);

    if (!error && MIN(extent.used_end - source->start, extent.rss_bytes) / MARKS_HEAP_SHARE >
                      options->memory_bytes_max)
        error = -E2BIG;
    return error ? explain(error, options, failure) : 0;
}

int heap_holders_read(const struct heap_source *source, struct space *space,
                      const struct heap_holders_options *options, struct heap_holders *holders,
                      struct failure *failure)
{
    int error = -EAGAIN;

    *holders = (struct heap_holders){0};
    for (size_t tries = 0; error == -EAGAIN && tries <= HEAP_CENSUS_TRIES; tries++) {
        struct search search;

        search_init(&search, source, space, options);
        search.takes_survivors = !tries;
        error = try_search(&search, holders);
        search_window_free(search.window);
        search_clear(&search);
    }
    return error ? explain(error, options, failure) : 0;
}

void heap_holders_clear(struct heap_holders *holders)
{
    region_free(&holders->region);
    *holders = (struct heap_holders){0};
}
