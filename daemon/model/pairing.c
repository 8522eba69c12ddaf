#include "model/pairing.h"

#include <sys/param.h>

#include "lib/memory.h"
#include "model/estimates.h"
#include "model/forks.h"
#include "model/threads.h"

#define OLDEST_SEARCHED 32 /* for one of the same tag to give up on */

static struct window_name name_of(const struct marker *marker)
{
    return (struct window_name){tag_identity(marker->tag, marker->tag_bytes), marker->instance};
}

static uint64_t take_reading(struct model *model, const uint64_t *meters, size_t meter_count,
                             struct reading *reading)
{
    memcpy(reading->meters, meters, meter_count * sizeof(*meters));
    memset(reading->meters + meter_count, 0, (METER_MAX - meter_count) * sizeof(*meters));
    if (model->activity)
        return activity_read(model->activity, meters[METER_TIME], &reading->process);
    reading->process = (struct process_usage){0};
    return 0;
}

static void leave_thread(struct window *window, struct thread *thread)
{
    DL_DELETE(thread->windows, window);
    thread->window_count--;
    thread->queue.state = QUEUE_CLOSE_MISSED; /* unless pairing_end goes on to mark it */
    window->thread = NULL;
    window->tag->open -= !window->request;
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
        forks_list(window, &forks);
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

/* `measured` is null unless the window has closed. */
static void release(struct model *model, struct window *window, const struct measurement *measured)
{
    bool closed_here =
        measured && (metric_set_has(&measured->present, METRIC_CPU) || measured->missing);

    for (struct observer *observer = model->observers; observer; observer = observer->next) {
        struct window_view view = window_view_of(window);

        if (observer->closed && !window->part)
            observer->closed(observer, &view, measured);
    }
    if (window->crew)
        forks_disband(model, window, closed_here);
    if (window->children) {
        if (window->thread && !closed_here)
            adopt_children(children_of(outer_of(window)), window);
        window->children->count = 0;
    }
    if (window->thread)
        leave_thread(window, window->thread);
    if (window->request) {
        window->tag->open--;
        connections_remove(model, window->request);
    }
    if (window->numbered && model->numbered)
        HASH_DELETE(hh, model->numbered, window);
    DL_DELETE2(model->by_age, window, older, newer);
    model->window_count--;
    if (window->waits.total_ns)
        waits_clear(&model->wait_bytes, &window->waits);
    free(window->opener_label);
    LL_PREPEND(model->spare, window);
}

static void count_unmeasured(struct model *model, const struct tag *tag, enum window_fate fate)
{
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, tag)->sums[TAG_UNCLOSED + fate]++;
}

/* A window whose thread has ended was counted as unclosed then. Returns whether it was here. */
static bool take_back_unclosed(struct tally *tally, const struct window *window)
{
    uint64_t *unclosed = &tally_tag_counts(tally, window->tag)->sums[TAG_UNCLOSED];

    if (window->thread || !*unclosed)
        return false;
    --*unclosed;
    return true;
}

void pairing_give_up(struct model *model, struct window *window, enum window_fate fate)
{
    struct tally *tally;

    DL_FOREACH(model->tallies, tally) {
        if (window->thread || window->request || take_back_unclosed(tally, window))
            tally_tag_counts(tally, window->row_tag)->sums[TAG_UNCLOSED + fate]++;
    }
    window->tag->ends_due += fate != FATE_UNCLOSED && !window->request;
    window->fate = fate;
    release(model, window, NULL);
}

/* Its end may be among the markers that were lost. */
static void give_up_waiting(struct model *model, struct window *window)
{
    pairing_give_up(model, window, window_spans_loss(model, window) ? FATE_BROKEN : FATE_UNCLOSED);
}

static void make_room(struct model *model, struct thread *thread, uint64_t identity)
{
    struct window *victim = model->window_count >= PROCESS_WINDOWS_MAX ? model->by_age : NULL;

    if (thread->window_count >= THREAD_WINDOWS_MAX) {
        struct window *window = victim = thread->windows;

        for (int left = OLDEST_SEARCHED; window && left; left--, window = window->next) {
            if (window->name.identity == identity) {
                victim = window;
                break;
            }
        }
    }
    if (victim)
        pairing_give_up(model, victim, FATE_EVICTED);
}

struct window *pairing_start(struct model *model, struct thread *thread,
                             const struct marker *marker, const uint64_t *meters,
                             size_t meter_count)
{
    struct window_name name = name_of(marker);
    struct window *window;

    make_room(model, thread, name.identity);
    window = model->spare;
    if (window)
        model->spare = window->next;
    else
        window = memory_zeroed(1, sizeof(*window));

    window->name = name;
    window->serial = ++model->last_window_serial;
    window->numbered = marker->numbered;
    window->tag = tag_intern(&model->window_tags, name.identity, marker->tag, marker->tag_bytes);
    window->row_tag = window->tag;
    window->request = NULL;
    window->thread = thread;
    window->opener = thread->key;
    window->opener_label = NULL;
    window->loss_era = model->loss_era;
    window->in_windows = thread->in_windows;
    window->shared = (struct cost){0};
    window->queued_ns =
        thread->windows ? QUEUE_UNKNOWN : queue_measure(&thread->queue, meters, model->gap_end_ns);
    /* The queue must have begun after the last outage. */
    if (model->outages.until_ns && thread->key.kind != THREAD_OS &&
        window->queued_ns >
            metric_gain(MIN(model->outages.until_ns, meters[METER_TIME]), meters[METER_TIME]))
        window->queued_ns = QUEUE_UNKNOWN;
    window->log_position = take_reading(model, meters, meter_count, &window->start);
    window->start.meters[METER_CPU] += thread->sampled_ns;
    window->outside = cost_minus(cost_of(window->start.meters), thread->accounted);
    window->part = window->resumed = false;
    window->parent.serial = 0;
    window->virtual_start = model->progress
                                ? progress_time(model->progress, thread->key, meters[METER_TIME])
                                : (struct virtual_time){0};

    window->tag->open++;
    thread->window_count++;
    thread->paired_ns = meters[METER_TIME];
    model->window_count++;
    DL_APPEND(thread->windows, window);
    DL_APPEND2(model->by_age, window, older, newer);
    if (window->numbered)
        HASH_ADD(hh, model->numbered, name, sizeof(name), window);
    if (thread->serves)
        forks_window_opened(window);
    return window;
}

static struct window *find_innermost(const struct thread *thread, struct window_name name,
                                     bool numbered)
{
    struct window *window = thread->windows;

    for (uint32_t left = thread->window_count; left; left--) {
        window = window->prev;
        if (window->name.identity == name.identity && window->name.instance == name.instance &&
            window->numbered == numbered)
            return window;
    }
    return NULL;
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

static void close_window(struct model *model, struct window *window, const uint64_t *meters,
                         size_t meter_count)
{
    struct thread *thread = window->thread;
    struct window *outer = outer_of(window);
    struct slow_child child;
    struct measurement measured;
    struct reading end;
    struct tally *tally;
    uint64_t log_end = take_reading(model, meters, meter_count, &end);
    unsigned missing = outages_during(&model->outages, window_start_ns(window), meters[METER_TIME]);

    end.meters[METER_CPU] += thread->sampled_ns;
    measure_window(&model->plans[thread->key.kind], &window->start, &end, &measured);
    measured.values[METRIC_QUEUED] = window->queued_ns;
    if (window->queued_ns == QUEUE_UNKNOWN)
        metric_set_remove(&measured.present, METRIC_QUEUED);
    if (window->resumed)
        keep_costs_only(&measured);
    if (missing)
        estimates_begin(window, &end, missing, &measured);
    account_nesting(window, &end, &measured);
    forks_measure(model, window, &end, &measured);
    if (window->request)
        complete_request(window, &end, &measured);
    if (measured.missing)
        estimates_finish(window, &measured);
    DL_FOREACH(model->tallies, tally) {
        struct row *row = count_window(model, tally, thread, window, &measured);

        if (model->activity && !tally->by_tag && (missing & DETAIL_SLICES))
            row_others(row)->incomplete = true;
        else if (model->activity && !tally->by_tag && !window->resumed)
            list_others(model, row, window, log_end);
    }
    child = (struct slow_child){window->row_tag, 1, measured.values[METRIC_WALL],
                                measured.values[METRIC_CPU]};
    if (outer)
        slow_children_add(children_of(outer), &child);
    if (thread->serves)
        forks_add_child(thread, outer, &child);
    release(model, window, &measured);
    thread->queue = queue_mark_close(meters);
    thread->paired_ns = meters[METER_TIME];
}

/* Two threads' meters have only the time in common. The window goes to the one that opened it. */
static void close_elsewhere(struct model *model, struct window *window, uint64_t now_ns)
{
    struct thread ended = {.key = window->opener, .label = window->opener_label};
    const struct request *request = window->request;
    const struct thread *opener = (request ? request->reader : window->thread) ?: &ended;
    struct measurement measured = {.status = request ? request->status : 0, .shared = request};
    struct tally *tally;

    metric_set_add(&measured.present, METRIC_WALL);
    measured.values[METRIC_WALL] = metric_gain(window_start_ns(window), now_ns);
    measured.self_wall_ns = measured.values[METRIC_WALL];
    DL_FOREACH(model->tallies, tally) {
        if (!request) {
            tally_tag_counts(tally, window->tag)->sums[TAG_CROSSED]++;
            take_back_unclosed(tally, window);
        }
        count_window(model, tally, opener, window, &measured);
    }
    release(model, window, &measured);
}

void pairing_close(struct model *model, struct window *window, const uint64_t *meters,
                   size_t meter_count)
{
    if (window->thread)
        close_window(model, window, meters, meter_count);
    else
        close_elsewhere(model, window, meters[METER_TIME]);
}

void pairing_detach(struct model *model, struct window *window)
{
    struct thread *thread = window->thread;

    if (window->crew)
        forks_disband(model, window, false);
    window->opener_label = thread->label ? memory_copy_text(thread->label) : NULL;
    leave_thread(window, thread);
}

static void count_lone_end(struct model *model, struct tag *tag, uint64_t now_ns)
{
    struct tally *tally;

    if (tag->ends_due) {
        tag->ends_due--;
        DL_FOREACH(model->tallies, tally)
            tally_tag_counts(tally, tag)->sums[TAG_LATE_ENDS]++;
    } else if (model->gap_end_ns && metric_gain(model->gap_end_ns, now_ns) < GAP_REACH_NS) {
        count_unmeasured(model, tag, model->gap_fate);
    } else {
        DL_FOREACH(model->tallies, tally)
            tally_tag_counts(tally, tag)->sums[TAG_UNMATCHED_END]++;
    }
}

void pairing_end(struct model *model, struct thread *thread, const struct marker *marker,
                 const uint64_t *meters, size_t meter_count)
{
    struct window_name name = name_of(marker);
    struct window *window = find_innermost(thread, name, marker->numbered);
    struct tag *tag;

    if (!window && thread->absorbed &&
        (marker->of_request || name.identity == thread->absorbed_identity)) {
        thread->absorbed--;
        return;
    }
    if (!window && marker->numbered)
        HASH_FIND(hh, model->numbered, &name, sizeof(name), window);
    if (model->progress && !(window && window->part))
        progress_count(model->progress, thread->key, marker, meters[METER_TIME],
                       window ? window->virtual_start : (struct virtual_time){0});
    if (window && !window->part && window->thread == thread) {
        close_window(model, window, meters, meter_count);
        return;
    }
    if (window && window->part) {
        bool own = window->thread == thread;

        release(model, window, NULL);
        if (own)
            thread->queue = queue_mark_close(meters);
        return;
    }
    if (window && !window_spans_loss(model, window)) {
        close_elsewhere(model, window, meters[METER_TIME]);
        return;
    }
    if (window)
        pairing_give_up(model, window, FATE_BROKEN);
    tag = tag_intern(&model->window_tags, name.identity, marker->tag, marker->tag_bytes);
    count_lone_end(model, tag, meters[METER_TIME]);
    thread->queue = queue_mark_close(meters);
}

void pairing_abandon(struct model *model, struct thread *thread, const struct marker *marker,
                     enum window_fate fate)
{
    struct window *window = find_innermost(thread, name_of(marker), marker->numbered);

    if (window)
        pairing_give_up(model, window, fate);
}

void pairing_visit(const struct thread *thread,
                   void (*visit)(void *context, const struct window_view *window), void *context)
{
    for (const struct window *window = thread->windows; window; window = window->next) {
        struct window_view view = window_view_of(window);

        if (!window->part)
            visit(context, &view);
    }
}

void pairing_break(struct model *model, struct thread *thread)
{
    struct window *window, *next;

    if (thread->queue.state == QUEUE_CLOSED)
        thread->queue.state = QUEUE_CLOSE_MISSED;
    DL_FOREACH_SAFE(thread->windows, window, next)
        pairing_give_up(model, window, FATE_BROKEN);
}

void pairing_note_gap(struct model *model, enum window_fate fate)
{
    model->gap_fate = fate;
    model->gap_end_ns = MODEL_GAP_OPEN;
}

void pairing_end_thread(struct model *model, struct thread *thread)
{
    struct window *window, *next;

    DL_FOREACH_SAFE(thread->windows, window, next) {
        if (!window->numbered || window_spans_loss(model, window)) {
            give_up_waiting(model, window);
            continue;
        }
        count_unmeasured(model, window->tag, FATE_UNCLOSED);
        pairing_detach(model, window);
    }
}

void pairing_cut(struct model *model)
{
    forks_clear(model);
    while (model->by_age)
        pairing_give_up(model, model->by_age, FATE_CUT);
    pairing_note_gap(model, FATE_CUT);
}

void pairing_clear(struct model *model)
{
    struct window *window, *next;

    forks_clear(model);
    while (model->by_age)
        give_up_waiting(model, model->by_age);
    LL_FOREACH_SAFE(model->spare, window, next) {
        free(window->children);
        free(window);
    }
    model->spare = NULL;
}
