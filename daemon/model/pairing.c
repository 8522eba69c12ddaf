#include "model/pairing.h"

#include <sys/param.h>

#include "lib/memory.h"
#include "model/closing.h"
#include "model/forks.h"

#define OLDEST_SEARCHED 32 /* for one of the same tag to give up on */

static struct window_name name_of(const struct marker *marker)
{
    return (struct window_name){tag_identity(marker->tag, marker->tag_bytes), marker->instance};
}

static void leave_thread(struct window *window, struct thread *thread)
{
    DL_DELETE(thread->windows, window);
    thread->window_count--;
    thread->queue.state = QUEUE_CLOSE_MISSED; /* unless pairing_end goes on to mark it */
    window->thread = NULL;
    window->tag->open -= !window->request;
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
            closing_pass_children(window);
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

void pairing_give_up(struct model *model, struct window *window, enum window_fate fate)
{
    struct tally *tally;

    DL_FOREACH(model->tallies, tally) {
        if (window->thread || window->request || closing_take_back_unclosed(tally, window))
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
    window->log_position = closing_take_reading(model, meters, meter_count, &window->start);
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

static void close_elsewhere(struct model *model, struct window *window, uint64_t now_ns)
{
    struct measurement measured;

    closing_count_wall(model, window, now_ns, &measured);
    release(model, window, &measured);
}

void pairing_close(struct model *model, struct window *window, const uint64_t *meters,
                   size_t meter_count)
{
    struct thread *thread = window->thread;
    struct measurement measured;

    if (!thread) {
        close_elsewhere(model, window, meters[METER_TIME]);
        return;
    }
    closing_count(model, window, meters, meter_count, &measured);
    release(model, window, &measured);
    thread->queue = queue_mark_close(meters);
    thread->paired_ns = meters[METER_TIME];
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
        pairing_close(model, window, meters, meter_count);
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
