#include "model/closing.h"

#include "lib/memory.h"
#include "model/estimates.h"
#include "model/fork_list.h"
#include "model/forks.h"
#include "model/threads.h"

uint64_t closing_take_reading(struct model *model, const uint64_t *meters, size_t meter_count,
                              struct reading *reading)
{
    memcpy(reading->meters, meters, meter_count * sizeof(*meters));
    memset(reading->meters + meter_count, 0, (METER_MAX - meter_count) * sizeof(*meters));
    if (model->activity)
        return activity_read(model->activity, meters[METER_TIME], &reading->process);
    reading->process = (struct process_usage){0};
    return 0;
}

/* The nearest window around this one that counts, or null. */
static struct window *outer_of(const struct window *window)
{
    struct window *outer = window_before(window);

    while (outer && outer->part)
        outer = window_before(outer);
    return outer;
}

static struct slow_children *children_of(struct window *window)
{
    if (window && !window->children)
        window->children = memory_zeroed(1, sizeof(*window->children));
    return window ? window->children : NULL;
}

static void adopt_children(struct slow_children *into, const struct window *window)
{
    for (size_t i = 0; into && window->children && i < window->children->count; i++)
        slow_children_add(into, &window->children->tags[i]);
}

/*
 * What closed inside a later window that is still open, perhaps for good, is this one's too. A
 * request has that later window for its child instead.
 */
__attribute__((noinline)) static void keep_slow(const struct model *model, struct tally *tally,
                                                const struct row *row, const struct window *window,
                                                const struct measurement *measured)
{
    struct window_view view = window_view_of(window);
    struct slow_children children = {0};
    struct slow_forks forks;
    struct slow_waits waits = {
        .throttled_ns = throttles_between(&model->throttles, view.start_ns,
                                          view.start_ns + measured->values[METRIC_WALL])};

    if (metric_set_has(&measured->present, METRIC_BLOCKED))
        waits.count = waits_longest(&window->waits, waits.longest, SLOW_WAITS_MAX);
    if (window->waits.awaited && metric_set_has(&measured->present, METRIC_BLOCKED_FORKS))
        waits.awaited = &window->waits.awaited->awaited;
    forks.count = 0;
    if (window->crew && metric_set_has(&measured->present, METRIC_CPU_WITH_FORKS))
        fork_list_make(window, &forks);
    for (size_t i = 0; measured->missing && i < forks.count; i++)
        forks.threads[i].longest.count = 0;
    for (const struct window *each = window->thread ? window : NULL; each;
         each = window->request ? NULL : each->next)
        adopt_children(&children, each);
    slow_add(&tally->slow, row->slow, &view, measured, &children, &forks, &waits);
}

static inline struct row *count_window(const struct model *model, struct tally *tally,
                                       const struct thread *thread, const struct window *window,
                                       const struct measurement *measured)
{
    struct row *row = tally_add_window(tally, thread, window->row_tag, measured);

    if (slow_wants(&tally->slow, row->slow, window_start_ns(window), measured->values[METRIC_WALL]))
        keep_slow(model, tally, row, window, measured);
    return row;
}

bool closing_take_back_unclosed(struct tally *tally, const struct window *window)
{
    uint64_t *unclosed = &tally_tag_counts(tally, window->tag)->sums[TAG_UNCLOSED];

    if (window->thread || !*unclosed)
        return false;
    --*unclosed;
    return true;
}

/*
 * A window's own cost is what the windows that opened and closed inside it have not accounted
 * for. That needs no parent, so a window that never closes spoils nothing around it.
 */
static void account_nesting(struct window *window, const struct reading *end,
                            struct measurement *measured)
{
    struct thread *thread = window->thread;
    struct cost whole = {measured->values[METRIC_WALL], measured->values[METRIC_CPU],
                         measured->values[METRIC_ALLOC]};
    struct cost own = cost_less(whole, cost_less(thread->in_windows, window->in_windows));
    struct cost added = cost_less(own, window->shared);

    cost_add(&thread->in_windows, added);
    for (struct window *later = window->next; later; later = later->next) {
        /* It overlaps this one, which is therefore not inside it. */
        struct cost inside = cost_less(cost_less(thread->in_windows, added), later->in_windows);

        later->shared =
            cost_less(cost_less(cost_of(end->meters), cost_of(later->start.meters)), inside);
        cost_add(&later->in_windows, added);
    }
    measured->self_wall_ns = own.wall_ns;
    measured->self_cpu_ns = own.cpu_ns;
}

static void list_others(struct model *model, struct row *row, const struct window *window,
                        uint64_t log_end)
{
    struct others *others = row_others(row);
    uint64_t position = window->log_position;

    if (log_end - position > ACTIVITY_LOG_MAX) {
        others->incomplete = true;
        position = log_end - ACTIVITY_LOG_MAX;
    }
    for (; position < log_end; position++) {
        const struct activity_entry *entry = activity_log(model->activity, position);
        struct other_thread *other;

        if (memcmp(&entry->thread, &window->opener, sizeof(entry->thread)) == 0)
            continue;
        other = others_add(others, &(struct other_thread){entry->thread, NULL, entry->cpu_ns,
                                                          entry->alloc_bytes, 0});
        if (other && other->labelled_at != log_end) {
            other->labelled_at = log_end;
            other_relabel(other, threads_label_of(model, entry->thread));
        }
    }
}

/* Where a resumed window begins, its thread sent no marker. The other meters are not known there.
 */
static void keep_costs_only(struct measurement *measured)
{
    static const enum metric kept[] = {METRIC_WALL,           METRIC_CPU,
                                       METRIC_ALLOC,          METRIC_FORKS,
                                       METRIC_CPU_WITH_FORKS, METRIC_ALLOC_WITH_FORKS};
    struct metric_set present = {0};

    for (size_t i = 0; i < ARRAY_LENGTH(kept); i++) {
        if (metric_set_has(&measured->present, kept[i]))
            metric_set_add(&present, kept[i]);
    }
    measured->present = present;
    measured->counter_count = 0;
    measured->clamped_ns = measured->user_ticked_ns = measured->system_ticked_ns = 0;
}

/*
 * Adds the wait before the request was read. A marker's window around the handler is still open as
 * the last byte is written, and is a child all the same, with what it has cost so far.
 */
static void complete_request(struct window *window, const struct reading *end,
                             struct measurement *measured)
{
    const struct request *request = window->request;
    const struct window *inner = window->next;
    uint64_t *values = measured->values;
    uint64_t paused_ns = metric_set_has(&measured->present, METRIC_GC) ? request->paused_ns : 0;

    if (inner) {
        struct cost so_far = cost_less(cost_of(end->meters), cost_of(inner->start.meters));

        slow_children_add(children_of(window),
                          &(struct slow_child){inner->tag, 1, so_far.wall_ns, so_far.cpu_ns});
        measured->self_wall_ns = metric_gain(inner->shared.wall_ns, measured->self_wall_ns);
        measured->self_cpu_ns = metric_gain(inner->shared.cpu_ns, measured->self_cpu_ns);
    }
    measured->status = request->status;
    measured->self_wall_ns += request->early_ns;
    values[METRIC_WALL] += request->early_ns;
    values[METRIC_CORRECTED_WALL] += request->early_ns;
    values[METRIC_RUNQUEUE] += request->early_ns - paused_ns;
    values[METRIC_GC] += paused_ns;
}

void closing_count(struct model *model, struct window *window, const uint64_t *meters,
                   size_t meter_count, struct measurement *measured)
{
    struct thread *thread = window->thread;
    struct window *outer = outer_of(window);
    struct slow_child child;
    struct reading end;
    struct tally *tally;
    uint64_t log_end = closing_take_reading(model, meters, meter_count, &end);
    unsigned missing = outages_during(&model->outages, window_start_ns(window), meters[METER_TIME]);

    end.meters[METER_CPU] += thread->sampled_ns;
    measure_window(&model->plans[thread->key.kind], &window->start, &end, measured);
    measured->values[METRIC_QUEUED] = window->queued_ns;
    if (window->queued_ns == QUEUE_UNKNOWN)
        metric_set_remove(&measured->present, METRIC_QUEUED);
    if (window->resumed)
        keep_costs_only(measured);
    if (missing)
        estimates_begin(window, &end, missing, measured);
    account_nesting(window, &end, measured);
    forks_measure(model, window, &end, measured);
    if (window->request)
        complete_request(window, &end, measured);
    if (measured->missing)
        estimates_finish(window, measured);
    DL_FOREACH(model->tallies, tally) {
        struct row *row = count_window(model, tally, thread, window, measured);

        if (model->activity && !tally->by_tag && (missing & DETAIL_SLICES))
            row_others(row)->incomplete = true;
        else if (model->activity && !tally->by_tag && !window->resumed)
            list_others(model, row, window, log_end);
    }
    child = (struct slow_child){window->row_tag, 1, measured->values[METRIC_WALL],
                                measured->values[METRIC_CPU]};
    if (outer)
        slow_children_add(children_of(outer), &child);
    if (thread->serves)
        forks_add_child(thread, outer, &child);
}

void closing_count_wall(struct model *model, struct window *window, uint64_t now_ns,
                        struct measurement *measured)
{
    struct thread ended = {.key = window->opener, .label = window->opener_label};
    const struct request *request = window->request;
    const struct thread *opener = (request ? request->reader : window->thread) ?: &ended;
    struct tally *tally;

    *measured = (struct measurement){.status = request ? request->status : 0, .shared = request};
    metric_set_add(&measured->present, METRIC_WALL);
    measured->values[METRIC_WALL] = metric_gain(window_start_ns(window), now_ns);
    measured->self_wall_ns = measured->values[METRIC_WALL];
    DL_FOREACH(model->tallies, tally) {
        if (!request) {
            tally_tag_counts(tally, window->tag)->sums[TAG_CROSSED]++;
            closing_take_back_unclosed(tally, window);
        }
        count_window(model, tally, opener, window, measured);
    }
}

void closing_pass_children(struct window *window)
{
    adopt_children(children_of(outer_of(window)), window);
}
