#include "model/pairing.h"

#include "support/memory.h"

#define OLDEST_SEARCHED 32 /* for one of the same tag to give up on */

struct window_name {
    uint64_t identity; /* of the tag's text, since the overflow tag stands for many */
    uint64_t instance;
};

struct window {
    struct window_name name;
    uint64_t serial;
    bool numbered;
    struct tag *tag;
    struct thread *thread; /* null once that has ended */
    struct thread_key opener;
    char *opener_label; /* only then */
    uint64_t loss_era;
    uint64_t log_position;
    struct cost in_windows; /* the thread's, less what windows inside this one added since */
    struct cost shared;     /* with an older window that closed during this one */
    struct slow_children *children; /* made for the first one, and kept when this is spare */
    struct window *prev, *next;
    struct window *older, *newer;
    UT_hash_handle hh;
    struct reading start;
};

static struct window_name name_of(const struct marker *marker)
{
    return (struct window_name){tag_identity(marker->tag, marker->tag_bytes), marker->instance};
}

static uint64_t take_reading(struct model *model, const struct thread *thread,
                             const uint64_t *meters, size_t meter_count, struct reading *reading)
{
    reading->markers = thread->markers;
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
    window->thread = NULL;
    window->tag->open--;
}

static struct window_view view_of(const struct window *window)
{
    return (struct window_view){window->serial, window->tag, window->opener,
                                window->thread ? window->thread->label : window->opener_label,
                                window->start.meters[METER_TIME]};
}

/* The children of the window around this one, or null if it is the outermost. */
static struct slow_children *siblings_of(struct window *window)
{
    struct window *parent = window->prev;

    if (window == window->thread->windows)
        return NULL;
    if (!parent->children)
        parent->children = memory_zeroed(1, sizeof(*parent->children));
    return parent->children;
}

static void adopt_children(struct slow_children *into, const struct window *window)
{
    for (size_t i = 0; into && window->children && i < window->children->count; i++)
        slow_children_add(into, &window->children->tags[i]);
}

/* What closed inside a later window that is still open, perhaps for good, is this one's too. */
__attribute__((noinline)) static void keep_slow(struct tally *tally, const struct row *row,
                                                const struct window *window,
                                                const struct sample *sample)
{
    struct window_view view = view_of(window);
    struct slow_children children = {0};

    for (const struct window *each = window->thread ? window : NULL; each; each = each->next)
        adopt_children(&children, each);
    slow_add(&tally->slow, row->slow, &view, sample, &children);
}

static inline struct row *count_window(struct tally *tally, const struct thread *thread,
                                       const struct window *window, const struct sample *sample)
{
    struct row *row = tally_add_window(tally, thread, window->tag, sample);

    if (slow_wants(&tally->slow, row->slow, window->start.meters[METER_TIME],
                   sample->values[METRIC_WALL]))
        keep_slow(tally, row, window, sample);
    return row;
}

/* `sample` is null unless the window has closed. */
static void release(struct model *model, struct window *window, const struct sample *sample)
{
    for (struct observer *observer = model->observers; observer; observer = observer->next) {
        struct window_view view = view_of(window);

        if (observer->closed)
            observer->closed(observer, &view, sample);
    }
    if (window->children) {
        if (window->thread && (!sample || !(sample->present & METRIC_BIT(METRIC_CPU))))
            adopt_children(siblings_of(window), window);
        window->children->count = 0;
    }
    if (window->thread)
        leave_thread(window, window->thread);
    if (window->numbered && model->numbered)
        HASH_DELETE(hh, model->numbered, window);
    DL_DELETE2(model->by_age, window, older, newer);
    model->window_count--;
    free(window->opener_label);
    LL_PREPEND(model->spare, window);
}

static void count_unclosed(struct model *model, const struct window *window)
{
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, window->tag)->unclosed++;
}

static void give_up(struct model *model, struct window *window)
{
    /* One whose thread has ended was counted then. */
    if (window->thread)
        count_unclosed(model, window);
    release(model, window, NULL);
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
        give_up(model, victim);
}

void pairing_start(struct model *model, struct thread *thread, const struct marker *marker,
                   const uint64_t *meters, size_t meter_count)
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
    window->thread = thread;
    window->opener = thread->key;
    window->opener_label = NULL;
    window->loss_era = model->loss_era;
    window->in_windows = thread->in_windows;
    window->shared = (struct cost){0};
    window->log_position = take_reading(model, thread, meters, meter_count, &window->start);

    window->tag->open++;
    thread->window_count++;
    model->window_count++;
    DL_APPEND(thread->windows, window);
    DL_APPEND2(model->by_age, window, older, newer);
    if (window->numbered)
        HASH_ADD(hh, model->numbered, name, sizeof(name), window);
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

static struct cost cost_less(struct cost a, struct cost b)
{
    return (struct cost){metric_gain(b.wall_ns, a.wall_ns), metric_gain(b.cpu_ns, a.cpu_ns),
                         metric_gain(b.alloc_bytes, a.alloc_bytes)};
}

static void cost_add(struct cost *into, struct cost more)
{
    into->wall_ns += more.wall_ns;
    into->cpu_ns += more.cpu_ns;
    into->alloc_bytes += more.alloc_bytes;
}

static struct cost cost_at(const struct reading *reading)
{
    return (struct cost){reading->meters[METER_TIME], reading->meters[METER_CPU],
                         reading->meters[METER_ALLOC]};
}

/*
 * A window's own cost is what the windows that opened and closed inside it have not accounted
 * for. That needs no parent, so a window that never closes spoils nothing around it.
 */
static void account_nesting(struct window *window, const struct reading *end, struct sample *sample)
{
    struct thread *thread = window->thread;
    struct cost whole = {sample->values[METRIC_WALL], sample->values[METRIC_CPU],
                         sample->values[METRIC_ALLOC]};
    struct cost own = cost_less(whole, cost_less(thread->in_windows, window->in_windows));
    struct cost added = cost_less(own, window->shared);

    cost_add(&thread->in_windows, added);
    for (struct window *later = window->next; later; later = later->next) {
        /* It overlaps this one, which is therefore not inside it. */
        struct cost inside = cost_less(cost_less(thread->in_windows, added), later->in_windows);

        later->shared = cost_less(cost_less(cost_at(end), cost_at(&later->start)), inside);
        cost_add(&later->in_windows, added);
    }
    sample->self_wall_ns = own.wall_ns;
    sample->self_cpu_ns = own.cpu_ns;
    sample->new_cpu_ns = added.cpu_ns;
    sample->new_alloc_bytes = added.alloc_bytes;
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
            other_relabel(other, model_label_of(model, entry->thread));
        }
    }
}

static void close_window(struct model *model, struct window *window, const uint64_t *meters,
                         size_t meter_count)
{
    struct thread *thread = window->thread;
    struct slow_children *siblings = siblings_of(window);
    struct sample sample;
    struct reading end;
    struct tally *tally;
    uint64_t log_end = take_reading(model, thread, meters, meter_count, &end);

    metrics_subtract(&model->plans[thread->key.kind], &window->start, &end, &sample);
    account_nesting(window, &end, &sample);
    DL_FOREACH(model->tallies, tally) {
        struct row *row = count_window(tally, thread, window, &sample);

        if (model->activity && !tally->by_tag)
            list_others(model, row, window, log_end);
    }
    if (siblings)
        slow_children_add(siblings, &(struct slow_child){window->tag, 1, sample.values[METRIC_WALL],
                                                         sample.values[METRIC_CPU]});
    release(model, window, &sample);
}

/* Two threads' meters have only the time in common. The window goes to the one that opened it. */
static void close_elsewhere(struct model *model, struct window *window, uint64_t now_ns)
{
    struct thread ended = {.key = window->opener, .label = window->opener_label};
    struct sample sample = {.present = METRIC_BIT(METRIC_WALL)};
    struct tally *tally;

    sample.values[METRIC_WALL] = metric_gain(window->start.meters[METER_TIME], now_ns);
    sample.self_wall_ns = sample.values[METRIC_WALL];
    DL_FOREACH(model->tallies, tally) {
        struct tag_counts *counts = tally_tag_counts(tally, window->tag);

        counts->crossed++;
        if (!window->thread && counts->unclosed)
            counts->unclosed--;
        count_window(tally, window->thread ? window->thread : &ended, window, &sample);
    }
    release(model, window, &sample);
}

void pairing_end(struct model *model, struct thread *thread, const struct marker *marker,
                 const uint64_t *meters, size_t meter_count)
{
    struct window_name name = name_of(marker);
    struct window *window = find_innermost(thread, name, marker->numbered);
    struct tally *tally;
    struct tag *tag;

    if (window) {
        close_window(model, window, meters, meter_count);
        return;
    }
    if (marker->numbered)
        HASH_FIND(hh, model->numbered, &name, sizeof(name), window);
    if (window && !model->losing && window->loss_era == model->loss_era) {
        close_elsewhere(model, window, meters[METER_TIME]);
        return;
    }
    if (window)
        give_up(model, window);
    tag = tag_intern(&model->window_tags, name.identity, marker->tag, marker->tag_bytes);
    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, tag)->unmatched_end++;
}

void pairing_abandon(struct model *model, struct thread *thread, const struct marker *marker)
{
    struct window *window = find_innermost(thread, name_of(marker), marker->numbered);

    if (window)
        give_up(model, window);
}

void pairing_visit(const struct thread *thread,
                   void (*visit)(void *context, const struct window_view *window), void *context)
{
    for (const struct window *window = thread->windows; window; window = window->next) {
        struct window_view view = view_of(window);

        visit(context, &view);
    }
}

void pairing_give_up(struct model *model, struct thread *thread)
{
    struct window *window, *next;

    DL_FOREACH_SAFE(thread->windows, window, next)
        give_up(model, window);
}

void pairing_end_thread(struct model *model, struct thread *thread)
{
    struct window *window, *next;

    DL_FOREACH_SAFE(thread->windows, window, next) {
        if (!window->numbered) {
            give_up(model, window);
            continue;
        }
        count_unclosed(model, window);
        window->opener_label = thread->label ? memory_copy_text(thread->label) : NULL;
        leave_thread(window, thread);
    }
}

void pairing_cut(struct model *model)
{
    struct tally *tally;

    while (model->by_age) {
        if (model->by_age->thread) {
            DL_FOREACH(model->tallies, tally)
                tally_tag_counts(tally, model->by_age->tag)->cut++;
        }
        release(model, model->by_age, NULL);
    }
}

void pairing_clear(struct model *model)
{
    struct window *window, *next;

    while (model->by_age)
        give_up(model, model->by_age);
    LL_FOREACH_SAFE(model->spare, window, next) {
        free(window->children);
        free(window);
    }
    model->spare = NULL;
}
