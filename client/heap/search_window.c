#include "heap/search_window.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "heap/tso.h"
#include "lib/clock.h"

#define BATCH_MAX 64
#define OLD_VISITS_PER_TASK 32 /* the other old objects can wait until the window has closed */
#define VISITS_PER_LOOK 4096
/* Young data that is too much for one window is sampled in many short ones. */
#define WHOLE_TRIES 8
#define SAMPLE_READS_MIN 4
#define SAMPLES_MAX 4096
#define SAMPLING_NS (500 * NS_PER_MS)      /* for one task */
#define ALL_SAMPLING_NS (4000 * NS_PER_MS) /* after this, each has one sample */
#define LAST_TRIES 20
#define WAITS_MAX 50000 /* for one minor collection to end */
#define RUNNING_READINGS 32
#define NEW_THREADS_MAX 65536

struct visit {
    struct search_task task;
    struct search_code *code; /* once it has been read */
    uint64_t wanted_bytes;
    bool is_task, is_marked, is_young, is_running;
    bool may_be_new;   /* its holder can change, so it may be newer than the pages that were read */
    bool is_postponed; /* a busy thread or its stack, of which only the code counts for now */
    bool is_left;      /* to be read after the window */
};

struct search_window {
    struct search *search;
    struct heap_moment opened;
    struct visit *visits;
    size_t count, capacity;
    struct search_words statics, frames; /* that were met */
    struct search_words young;           /* what is marked as seen until the next collection */
    uint64_t young_epoch;
    struct search_words unread; /* the indexes of visits */
    size_t batch;
    size_t sample_reads; /* how many objects a sample reads; 0 if all are read */
    int64_t sampling_ns;
    struct heap_decoded decoded;
    /* Of the object that is being read. */
    uint32_t type, chain;
    uint64_t thread_id;
    bool is_postponed;
};

void search_window_free(struct search_window *window)
{
    if (!window)
        return;
    free(window->visits);
    free(window->statics.items);
    free(window->frames.items);
    free(window->young.items);
    free(window->unread.items);
    free(window);
}

static void add_visit(struct search_window *window, struct visit visit)
{
    window->visits = memory_grow(window->visits, window->count, &window->capacity, sizeof(visit));
    search_words_add(&window->unread, window->count);
    window->visits[window->count++] = visit;
    window->search->window_bytes =
        window->capacity * sizeof(visit) +
        (window->young.capacity + window->unread.capacity) * sizeof(uint64_t);
}

static uint32_t chain_of_frame(struct search_window *window, uint64_t frame)
{
    struct search *search = window->search;
    const struct search_code *code = search_code(search, frame);

    if (!code)
        return window->chain;
    return chains_extend(search->chains, window->chain,
                         ghc_frame_is_shown(&code->info)
                             ? code->kind
                             : search_code_kind(search, HOLDER_FRAME, frame));
}

static bool take_pointer(void *context, uint64_t pointer, uint64_t frame)
{
    struct search_window *window = context;
    struct search *search = window->search;
    struct visit visit = {.task = {.address = pointer, .chain = window->chain},
                          .may_be_new = window->type > GHC_AP_STACK};

    if (!heap_holds(&search->reader, pointer)) {
        search_words_add(&window->statics, pointer);
        return true;
    }
    visit.is_postponed = window->is_postponed;
    visit.is_marked = !visit.is_postponed && marks_set(&search->marks, MARK_SEEN, pointer);
    visit.is_task = window->type == GHC_TSO; /* its stack is read with it, each time */
    if (!visit.is_marked && !visit.is_task)
        return true;
    if (window->thread_id) {
        visit.task.chain = frame ? chain_of_frame(window, frame) : window->chain;
        visit.task.thread_id = frame ? 0 : window->thread_id;
        chains_note_thread(search->chains, visit.task.chain, window->thread_id);
    }
    add_visit(window, visit);
    return true;
}

static void take_frame(void *context, uint64_t code)
{
    struct search_window *window = context;

    search_words_add(&window->frames, code);
}

/* New threads are put in front of their generation's list. */
static void add_new_threads(struct search_window *window)
{
    struct search *search = window->search;
    struct heap_tso tso;

    for (size_t i = 0; i < search->runtime.generation_count; i++) {
        uint64_t at = window->opened.generations[i].threads;

        for (size_t n = 0; n < NEW_THREADS_MAX && !marks_has(&search->marks, MARK_SETTLED, at) &&
                           heap_tso_read(&search->reader, &search->runtime, at, &tso);
             n++, at = tso.next) {
            if (!tso.finished && marks_set(&search->marks, MARK_SEEN, at))
                add_visit(window, (struct visit){.task.address = at, .is_marked = true});
        }
    }
}

/* A thread is a root, however it was reached. False if it has finished. */
static bool start_at_thread(struct search_window *window, struct visit *visit)
{
    struct search *search = window->search;
    struct heap_decoded *decoded = &window->decoded;
    char label[HEAP_LABEL_MAX + 1] = "";
    struct heap_tso tso;

    if (!heap_tso_read(&search->reader, &search->runtime, visit->task.address, &tso) ||
        tso.finished)
        return false;
    heap_tso_decode(&search->reader, &search->runtime, &tso, decoded);
    if (decoded->has_label)
        memcpy(label, decoded->label, decoded->label_bytes);
    visit->task.chain =
        chains_root(search->chains, chains_kind(search->chains, HOLDER_THREAD, label));
    visit->task.thread_id = tso.id;
    visit->is_running = tso.running;
    visit->is_postponed =
        !search->takes_busy_threads && (tso.running || decoded->thread.state == HEAP_RUNNABLE);
    return true;
}

static void start_at_top_level(struct search *search, struct visit *visit)
{
    uint64_t fields = visit->task.address + search->runtime.way.header;
    uint64_t code = heap_word(&search->reader, fields + GHC_CAF_CODE * GHC_WORD);

    if (heap_info(&search->reader, code).type != GHC_THUNK_STATIC)
        code = 0;
    visit->task.chain =
        chains_root(search->chains, search_code_kind(search, HOLDER_TOP_LEVEL, code));
}

/* Whether it is to be read in this window. */
static bool place(struct search_window *window, size_t index)
{
    struct search *search = window->search;
    struct visit *visit = &window->visits[index];
    bool is_settled = marks_has(&search->marks, MARK_SETTLED, visit->task.address);
    struct ghc_block block;

    if (!is_settled && heap_holds(&search->reader, visit->task.address))
        visit->is_young = !heap_block(&search->reader, visit->task.address, &block) ||
                          block.generation_number < heap_first_old(&search->runtime);
    if (visit->is_young)
        return true;
    visit->is_left =
        !visit->is_task && (is_settled || index >= window->batch * OLD_VISITS_PER_TASK);
    return !visit->is_left;
}

/* False if the collector has moved it. */
static bool read_visit(struct search_window *window, size_t index)
{
    struct search *search = window->search;
    struct heap_pointers to = {&search->reader, &search->runtime.way, take_pointer, take_frame,
                               window};
    struct visit *visit = &window->visits[index];
    uint64_t address = visit->task.address, header = heap_word(&search->reader, address);
    struct search_code *code = search_code(search, header);

    if (!code)
        return !heap_holds(&search->reader, header);
    if (!visit->is_young && !visit->is_task &&
        heap_array_length(&to, address, &code->info) > SEARCH_PIECE) {
        visit->is_left = true;
        return true;
    }
    if (code->info.type == GHC_TSO && !start_at_thread(window, visit))
        return true;
    if (code->info.type == GHC_IND_STATIC)
        start_at_top_level(search, visit);
    visit->code = visit->is_postponed ? NULL : code;
    window->is_postponed = visit->is_postponed;
    visit->wanted_bytes = search_wanted_bytes(search, address, code);
    window->type = code->info.type;
    window->thread_id =
        window->type == GHC_TSO || window->type == GHC_STACK ? visit->task.thread_id : 0;
    window->chain = search_chain_through(search, visit->task.chain, code);
    heap_pointers_visit(&to, address, &code->info, visit->task.first,
                        visit->is_young ? UINT64_MAX : SEARCH_PIECE);
    return true;
}

/* Returns 1 if nothing has moved since the window opened, 0, or an error. */
static int is_open(struct search_window *window)
{
    struct heap_moment now;
    int error = search_look(window->search, &now);

    return error ? error : heap_stood_still(&window->opened, &now, 0);
}

/* By levels; but a sample goes down at random, to reach old objects soon. */
static size_t next_visit(struct search_window *window, size_t done, size_t added)
{
    struct search_words *unread = &window->unread;

    if (!window->sample_reads) {
        unread->count--;
        return done;
    }

    uint64_t *chosen = &unread->items[unread->count - 1 - (added ? (size_t)random() % added : 0)];
    size_t index = *chosen;

    *chosen = unread->items[--unread->count];
    return index;
}

static int read_visits(struct search_window *window)
{
    size_t fresh = window->count; /* the visits that were known when the cache was last emptied */
    size_t known = window->count, reads = 0;

    for (size_t done = 0;
         window->unread.count && (!window->sample_reads || reads < window->sample_reads); done++) {
        size_t i = next_visit(window, done, window->count - known);
        const struct visit *visit = &window->visits[i];
        int open = (done + 1) % VISITS_PER_LOOK ? 1 : is_open(window);

        if (open <= 0)
            return open;
        if (i >= fresh && visit->may_be_new &&
            (visit->is_task ||
             !marks_has(&window->search->marks, MARK_SETTLED, visit->task.address))) {
            heap_forget(&window->search->reader);
            fresh = window->count;
        }
        known = window->count;
        if (!visit->task.address) {
            add_new_threads(window);
            continue;
        }
        if (!place(window, i))
            continue;
        if (!read_visit(window, i))
            return 0;
        reads++;
    }
    return is_open(window);
}

static void commit_visit(struct search_window *window, const struct visit *visit)
{
    struct search *search = window->search;
    struct search_task task = visit->task;

    if (visit->is_young && visit->is_marked) {
        if (visit->code && !window->unread.count)
            search_words_add(&window->young, task.address);
        else
            marks_unset(&search->marks, MARK_SEEN, task.address);
    }
    if (visit->is_left && task.thread_id &&
        heap_closure_info(&search->reader, task.address).type == GHC_STACK)
        search_defer(search, task);
    else if (visit->is_left)
        marks_enqueue(&search->marks, task.address, task.chain);
    if (visit->is_postponed && !visit->is_young &&
        heap_closure_info(&search->reader, task.address).type == GHC_TSO)
        search_words_add(&search->busy_threads, task.address);
    if (!visit->code)
        return;
    search_follow_code(search, visit->code);
    search_count(search, task.address, visit->code, task.chain, visit->wanted_bytes);
    if (visit->is_marked && !visit->is_young && !visit->wanted_bytes)
        search_count_newcomer(search, task.address, visit->code, task.chain);
    /* What a running thread has in registers now may be on its stack next time. */
    if (visit->is_running && !visit->is_young && !window->sample_reads &&
        ++task.first < RUNNING_READINGS)
        search_defer(search, task);
}

static void commit(struct search_window *window)
{
    struct search *search = window->search;

    for (size_t i = 0; i < window->unread.count; i++) {
        struct visit *visit = &window->visits[window->unread.items[i]];

        visit->is_left =
            visit->is_marked && marks_has(&search->marks, MARK_SETTLED, visit->task.address);
        visit->is_young = !visit->is_left; /* for all that is known */
    }
    for (size_t i = 0; i < window->count; i++)
        commit_visit(window, &window->visits[i]);
    for (size_t i = 0; i < window->statics.count; i++)
        search_follow_static(search, window->statics.items[i]);
    for (size_t i = 0; i < window->frames.count; i++)
        search_follow_static(search, heap_code_references(&search->reader, &search->runtime.way,
                                                          window->frames.items[i]));
}

static int open_window(struct search_window *window)
{
    struct search *search = window->search;
    const struct heap_source *source = search->reader.source;

    for (size_t waits = 0;; waits++) {
        int error = search_look(search, &window->opened);

        if (error || waits == WAITS_MAX)
            return error ? error : -EAGAIN;
        if (!window->opened.generations[0].collecting)
            break;
        source->wait(source->context);
    }
    while (window->young_epoch != window->opened.generations[0].epoch && window->young.count)
        marks_unset(&search->marks, MARK_SEEN, window->young.items[--window->young.count]);
    window->young_epoch = window->opened.generations[0].epoch;
    window->count = window->unread.count = window->statics.count = window->frames.count = 0;
    return 0;
}

/* Returns 1 if the tasks are done, 0 if a collection came between, or an error. */
static int try_tasks(struct search_window *window, size_t first, size_t count)
{
    struct search *search = window->search;
    int result = open_window(window);

    if (result)
        return result;
    for (size_t i = first; i < first + count; i++)
        add_visit(window, (struct visit){.task = search->tasks[i], .is_task = true});
    result = read_visits(window);
    if (result > 0)
        commit(window);
    for (size_t i = 0; result == 0 && i < window->count; i++) {
        if (window->visits[i].is_marked)
            marks_unset(&search->marks, MARK_SEEN, window->visits[i].task.address);
    }
    return result;
}

static int sample_task(struct search_window *window, size_t task)
{
    int64_t began_ns = clock_read_ns(CLOCK_MONOTONIC), spent_ns = 0;
    int64_t allowed_ns = window->sampling_ns < ALL_SAMPLING_NS ? SAMPLING_NS : 0;
    size_t reads = SAMPLE_READS_MIN, late_tries = 0;
    int result = 0;

    for (size_t i = 0; i < SAMPLES_MAX && late_tries < LAST_TRIES; i++) {
        window->sample_reads = reads;
        result = try_tasks(window, task, 1);
        spent_ns = clock_read_ns(CLOCK_MONOTONIC) - began_ns;
        if (result < 0 || (result && (!window->unread.count || spent_ns >= allowed_ns)))
            break;
        late_tries += spent_ns >= allowed_ns;
        reads = result ? reads + reads / 2 : MAX(reads / 2, SAMPLE_READS_MIN);
    }
    window->search->missed_young |= !result || window->unread.count;
    window->sampling_ns += spent_ns;
    window->sample_reads = 0;
    return result < 0 ? result : 1;
}

int search_window_run(struct search *search)
{
    size_t total = search->task_count, tries = 0;

    if (!search->window) {
        search->window = memory_zeroed(1, sizeof(*search->window));
        search->window->search = search;
        search->window->batch = 1;
    }

    struct search_window *window = search->window;

    for (size_t done = 0; done < total;) {
        size_t whole_tries = window->sampling_ns < ALL_SAMPLING_NS ? WHOLE_TRIES : 1;
        size_t count = tries < whole_tries ? MIN(total - done, window->batch) : 1;
        int result =
            tries < whole_tries ? try_tasks(window, done, count) : sample_task(window, done);

        if (result < 0)
            return result;
        done += result ? count : 0;
        tries = result ? 0 : tries + (count == 1);
        window->batch = result ? MIN(window->batch + 1, BATCH_MAX) : (window->batch + 1) / 2;
    }
    search->task_count -= total;
    memmove(search->tasks, search->tasks + total, search->task_count * sizeof(*search->tasks));
    return 0;
}
