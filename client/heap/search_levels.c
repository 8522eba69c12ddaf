#include "heap/search_levels.h"

#include "heap/search_window.h"

#define OBJECTS_PER_LOOK 65536
#define PIECE_OBJECTS 256 /* what a piece of a large array counts as */
/* A window costs as much as 200 objects, so far down a list its tasks are gathered. */
#define PROMPT_LEVELS 256
#define GATHERED_TASKS 256

struct expansion {
    struct search *search;
    uint32_t chain;
    bool needs_window;
};

static bool take_pointer(void *context, uint64_t pointer, uint64_t frame)
{
    struct expansion *expansion = context;
    struct search *search = expansion->search;

    (void)frame;
    if (!heap_holds(&search->reader, pointer)) {
        search_follow_static(search, pointer);
    } else if (!marks_has(&search->marks, MARK_SETTLED, pointer)) {
        expansion->needs_window = true;
        return false;
    } else if (marks_set(&search->marks, MARK_SEEN, pointer)) {
        marks_enqueue(&search->marks, pointer, expansion->chain);
    }
    return true;
}

static int check(struct search *search)
{
    struct heap_moment now;

    search->work = 0;
    return search_look(search, &now);
}

static int expand(void *context, uint64_t address, uint32_t chain)
{
    struct search *search = context;
    struct search_code *code = search_code(search, heap_word(&search->reader, address));
    struct expansion expansion = {.search = search};
    struct heap_pointers to = {&search->reader, &search->runtime.way, take_pointer, NULL,
                               &expansion};

    if (!code)
        return 0;
    if (search_has_frames(code->info.type)) {
        search_defer(search, (struct search_task){.address = address, .chain = chain});
        return 0;
    }
    search_count(search, address, code, chain, search_wanted_bytes(search, address, code));
    search_count_newcomer(search, address, code, chain);
    search_follow_code(search, code);
    expansion.chain = search_chain_through(search, chain, code);

    uint64_t length = heap_array_length(&to, address, &code->info);

    for (uint64_t first = 0; !first || first < length; first += SEARCH_PIECE) {
        expansion.needs_window = false;
        heap_pointers_visit(&to, address, &code->info, first, SEARCH_PIECE);
        if (expansion.needs_window)
            search_defer(search, (struct search_task){address, 0, chain, first});

        search->objects_read += !first;
        search->work += first ? PIECE_OBJECTS : 1;

        int error = search->work < OBJECTS_PER_LOOK ? 0 : check(search);

        if (error)
            return error;
    }
    return 0;
}

int search_run(struct search *search)
{
    int error = 0;

    for (size_t level = 0; !error && search->traced_bytes < search->wanted_bytes; level++) {
        bool is_idle = !marks_are_waiting(&search->marks);

        search_read_statics(search);
        if (is_idle && !search->task_count)
            break;
        if (search->task_count && (is_idle || level < PROMPT_LEVELS || level % PROMPT_LEVELS == 0 ||
                                   search->task_count >= GATHERED_TASKS)) {
            error = search_window_run(search);
            error = error ? error : check(search);
        }
        if (!error)
            error = marks_take_level(&search->marks, expand, search);
    }
    return error ? error : check(search);
}
