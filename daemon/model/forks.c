#include "model/forks.h"

#include <sys/param.h>

#include "model/crew.h"
#include "model/fork_list.h"
#include "model/threads.h"

void forks_spoil(struct window *window)
{
    crew_of(window)->incomplete = true;
}

/*
 * Accounts for what the thread has done outside windows since a reading of that, and returns it.
 * Windows that began meanwhile are left only what comes from now on.
 */
static struct cost take_outside(struct thread *thread, struct cost now, struct cost since)
{
    struct cost fresh = cost_less(cost_minus(now, thread->accounted), since);

    cost_add(&thread->accounted, fresh);
    for (struct worker *worker = thread->serves; worker; worker = worker->sibling)
        cost_limit(&worker->outside, since);
    for (struct window *window = window_innermost(thread);
         window && cost_limit(&window->outside, since);)
        window = window_before(window);
    return fresh;
}

static void bill(struct worker *worker, uint64_t time_ns)
{
    struct cost now = totals_at(worker->thread, time_ns), gain = cost_less(now, worker->from);
    struct crew *crew = worker->window->crew;

    cost_add(&worker->billed, gain);
    cost_add(&crew->billed, gain);
    cost_add(&crew->fresh, take_outside(worker->thread, now, worker->outside));
    worker->from = now;
}

static void set_part(struct worker *worker, struct window *part)
{
    if (worker->part)
        /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): it is in that list */
        DL_DELETE2(worker->part->crew->heirs, worker, part_prev, part_next);
    worker->part = part;
    if (part)
        DL_APPEND2(crew_of(part)->heirs, worker, part_prev, part_next);
}

size_t forks_claims(struct thread *thread, struct claim claims[THREAD_SERVED_MAX], bool others_only)
{
    size_t count = 0;

    for (const struct worker *worker = thread->serves; worker; worker = worker->sibling)
        claims[count++] = (struct claim){worker->window, worker->part, 0};
    for (struct window *window = thread->windows; window && !others_only; window = window->next) {
        struct claim *claim = claims;

        while (claim < claims + count && claim->window->tag != window->tag)
            claim++;
        if (claim == claims + THREAD_SERVED_MAX) {
            forks_spoil(window);
        } else if (claim < claims + count && window->part) {
            claim->part = window;
        } else {
            /* Only the overflow tag can stand for two windows of which neither includes the other.
             */
            if (claim < claims + count && claim->window->name.identity != window->name.identity)
                forks_spoil(claim->window);
            count += claim == claims + count;
            *claim = (struct claim){window, NULL, 0};
        }
    }
    return count;
}

static bool may_join(const struct model *model, const struct thread *thread,
                     const struct window *window)
{
    for (const struct window *own = thread->windows; own; own = own->next) {
        if (own->tag == window->tag && !own->part)
            return false;
    }
    return metric_set_has(&model->plans[window->opener.kind].wanted, METRIC_FORKS) &&
           !worker_for(thread, window->tag);
}

static void attach(struct model *model, struct worker *worker, struct thread *thread,
                   uint64_t time_ns)
{
    worker->thread = thread;
    worker->from = totals_at(thread, time_ns);
    worker->outside = cost_minus(worker->from, thread->accounted);
    worker->since_serial = model->last_window_serial;
    LL_APPEND2(thread->serves, worker, sibling);
}

static void join(struct model *model, struct thread *thread, struct claim claim, uint64_t time_ns)
{
    struct window *window = claim.window ?: claim.part;
    struct worker *worker, *other;
    size_t count;

    if (window && window->part)
        window = worker_for(window->thread, window->tag)->window;
    if (!window || !may_join(model, thread, window))
        return;
    LL_COUNT2(thread->serves, other, count, sibling);
    if (count == THREAD_SERVED_MAX || model->worker_count == PROCESS_WORKERS_MAX) {
        forks_spoil(window);
        return;
    }
    HASH_FIND_PTR(thread->rests, &window, worker);
    if (worker) {
        HASH_DELETE(hh, thread->rests, worker);
        DL_DELETE(window->crew->live, worker);
    } else {
        worker = memory_allocate(sizeof(*worker));
        *worker = (struct worker){
            .window = window, .thread = thread, .key = thread->key, .start_ns = time_ns};
        crew_of(window)->count++;
        model->worker_count++;
    }
    if (claim.offered_ns)
        worker->queued_ns += metric_gain(MAX(claim.offered_ns, worker->end_ns), time_ns);
    worker->rests = false;
    worker->end_ns = 0;
    set_part(worker, claim.part != window ? claim.part : NULL);
    DL_APPEND(window->crew->live, worker);
    attach(model, worker, thread, time_ns);
}

void forks_join(struct model *model, struct thread *thread, struct claim claim)
{
    join(model, thread, claim, thread->totals.wall_ns);
}

/*
 * Makes windows of the thread's parts of `whole`, which it no longer works for. They keep their
 * start if nobody was billed for it, and begin at `billed` otherwise.
 */
static void resume_parts(struct model *model, struct thread *thread, const struct window *whole,
                         const struct cost *billed)
{
    for (struct window *window = thread->windows; window; window = window->next) {
        if (!window->part || window->tag != whole->tag)
            continue;
        window->part = false;
        if (!billed) {
            if (window->crew)
                window->crew->incomplete = true;
            continue;
        }
        window->resumed = true;
        window->start.meters[METER_TIME] = billed->wall_ns;
        window->start.meters[METER_CPU] = billed->cpu_ns;
        window->start.meters[METER_ALLOC] = billed->alloc_bytes;
        window->in_windows = thread->in_windows;
        window->shared = (struct cost){0};
        window->outside = cost_minus(*billed, thread->accounted);
        window->loss_era = window_spans_loss(model, whole) ? whole->loss_era : window->loss_era;
    }
}

static void worker_free(struct model *model, struct worker *worker)
{
    waits_clear(&model->wait_bytes, &worker->waits);
    free(worker->label);
    free(worker->children);
    free(worker);
}

/* Takes a worker from its thread. */
static void detach(struct worker *worker)
{
    set_part(worker, NULL);
    if (worker->rests)
        HASH_DELETE(hh, worker->thread->rests, worker);
    else
        LL_DELETE2(worker->thread->serves, worker, sibling);
}

static void keep_label(struct worker *worker)
{
    if (!worker->label && worker->thread->label)
        worker->label = memory_copy_text(worker->thread->label);
}

/* For a detached worker whose thread ends. */
static void retire(struct model *model, struct worker *worker)
{
    struct crew *crew = worker->window->crew;
    struct worker *next;

    keep_label(worker);
    worker->thread = NULL;
    model->worker_count--;
    DL_DELETE(crew->live, worker);
    DL_APPEND(crew->ended, worker);
    crew->ended_count++;
    LL_FOREACH_SAFE(fork_list_trim(crew), worker, next)
        worker_free(model, worker);
}

void forks_leave(struct model *model, struct thread *thread, bool rests)
{
    struct worker *worker, *next;

    while (thread->serves) {
        /* The innermost window is the likeliest to close, so it accounts for the work. */
        for (worker = thread->serves; worker->sibling;)
            worker = worker->sibling;
        bill(worker, thread->totals.wall_ns);
        worker->end_ns = thread->totals.wall_ns;
        detach(worker);
        resume_parts(model, thread, worker->window, &worker->from);
        worker->rests = rests;
        if (rests)
            HASH_ADD_PTR(thread->rests, window, worker);
        else
            retire(model, worker);
    }
    if (rests)
        return;
    HASH_ITER(hh, thread->rests, worker, next) {
        detach(worker);
        retire(model, worker);
    }
}

/* The two threads count as one, which has the name of the runtime's. */
static void hand_over(struct model *model, struct thread *from, struct thread *to)
{
    while (from->serves) {
        struct worker *worker = from->serves;

        bill(worker, from->totals.wall_ns);
        from->serves = worker->sibling;
        resume_parts(model, from, worker->window, &worker->from);
        if (!may_join(model, to, worker->window)) {
            worker->end_ns = from->totals.wall_ns;
            set_part(worker, NULL);
            retire(model, worker);
            continue;
        }
        if (to->key.kind == THREAD_OS)
            keep_label(worker);
        else
            worker->key = to->key;
        attach(model, worker, to, to->totals.wall_ns);
    }
}

void forks_take_fork(struct model *model, uint64_t parent_id, const uint64_t *values)
{
    struct thread *parent =
        threads_find(model, (struct thread_key){parent_id, values[FORK_PARENT_KIND]});
    struct thread_key key = {values[FORK_CHILD], values[FORK_CHILD_KIND]};
    struct thread *child = threads_find(model, key);
    struct claim claims[THREAD_SERVED_MAX];
    size_t count = parent ? forks_claims(parent, claims, values[FORK_IN_PLACE]) : 0;

    if (child == parent)
        return;
    /* The end of an earlier thread with that id may have been lost. */
    if (child && (values[FORK_IN_PLACE] || child->totals.wall_ns != values[FORK_TIME]))
        forks_leave(model, child, false);
    else if (!child && count)
        child = threads_get(model, key);
    if (child) {
        child->totals = (struct cost){values[FORK_TIME], values[FORK_CHILD_CPU], 0};
        child->runs = values[FORK_IN_PLACE];
        child->employer = parent && values[FORK_IN_PLACE] ? parent->employer : parent_id;
    }
    if (child && count && values[FORK_IN_PLACE]) {
        hand_over(model, parent, child);
        return;
    }
    for (size_t i = 0; i < count; i++) {
        if (child)
            forks_join(model, child, claims[i]);
        else
            forks_spoil(claims[i].window);
    }
}

void forks_window_opened(struct window *window)
{
    const struct window *before = window_before(window);

    while (before && before->part)
        before = window_before(before);
    for (struct worker *worker = window->thread->serves; worker; worker = worker->sibling) {
        const struct window *served = worker->window;

        window->part |=
            served->tag == window->tag && served->name.identity == window->name.identity;
        if ((!before || before->serial <= worker->since_serial) &&
            served->serial > window->parent.serial)
            window->parent =
                (struct window_parent){served->serial, served->opener, window_start_ns(served)};
    }
}

static void move_wait(uint64_t *values, enum metric cause, uint64_t waited_ns)
{
    waited_ns = MIN(waited_ns, values[cause]);
    values[cause] -= waited_ns;
    values[METRIC_BLOCKED_FORKS] += waited_ns;
}

static void add_crew(struct crew *crew, uint64_t end_ns, struct measurement *measured)
{
    uint64_t *values = measured->values;

    crew->closed_ns = end_ns;
    for (struct worker *worker = crew->live; worker; worker = worker->next) {
        if (!worker->rests)
            bill(worker, end_ns);
    }
    measured->new_cpu_ns += crew->fresh.cpu_ns;
    measured->new_alloc_bytes += crew->fresh.alloc_bytes;
    values[METRIC_CPU_WITH_FORKS] += crew->billed.cpu_ns;
    values[METRIC_ALLOC_WITH_FORKS] += crew->billed.alloc_bytes;
    values[METRIC_FORKS] = crew->count;
}

void forks_measure(struct model *model, struct window *window, const struct reading *end,
                   struct measurement *measured)
{
    static const enum metric metrics[] = {METRIC_CPU_WITH_FORKS, METRIC_ALLOC_WITH_FORKS,
                                          METRIC_FORKS, METRIC_BLOCKED_FORKS};
    struct cost fresh = take_outside(window->thread, cost_of(end->meters), window->outside);
    uint64_t *values = measured->values;
    struct crew *crew = window->crew;

    cost_limit(&fresh, (struct cost){0, values[METRIC_CPU], values[METRIC_ALLOC]});
    measured->new_cpu_ns = fresh.cpu_ns;
    measured->new_alloc_bytes = fresh.alloc_bytes;
    values[METRIC_CPU_WITH_FORKS] = values[METRIC_CPU];
    values[METRIC_ALLOC_WITH_FORKS] = values[METRIC_ALLOC];
    values[METRIC_FORKS] = values[METRIC_BLOCKED_FORKS] = 0;
    if (crew)
        add_crew(crew, end->meters[METER_TIME], measured);
    measured->forks_unknown =
        (end->meters[METER_LOST_FORKS] != window->start.meters[METER_LOST_FORKS] ||
         (crew && (crew->incomplete || window_spans_loss(model, window)))) &&
        metric_set_has(&measured->present, METRIC_FORKS);
    if (measured->forks_unknown) {
        for (size_t i = 0; i < ARRAY_LENGTH(metrics); i++)
            metric_set_remove(&measured->present, metrics[i]);
    } else if (crew && metric_set_has(&measured->present, METRIC_BLOCKED_FORKS)) {
        move_wait(values, METRIC_BLOCKED_MVAR, crew->mvar_ns);
        move_wait(values, METRIC_BLOCKED_STM, crew->stm_ns);
    }
}

void forks_add_child(const struct thread *thread, const struct window *outer,
                     const struct slow_child *child)
{
    for (struct worker *worker = thread->serves; worker; worker = worker->sibling) {
        if (outer && outer->serial > worker->since_serial)
            continue;
        if (!worker->children)
            worker->children = memory_zeroed(1, sizeof(*worker->children));
        slow_children_add(worker->children, child);
    }
}

/* The window with its tag that is next outside it on its thread. */
static struct window *outer_of(const struct window *window)
{
    struct window *outer = window_before(window);

    while (outer && outer->tag != window->tag)
        outer = window_before(outer);
    return outer;
}

/* A part's heirs go to the nearest part that it is itself inside. */
static void pass_heirs(struct window *window, struct window *outer)
{
    const struct worker *own = window->part ? worker_for(window->thread, window->tag) : NULL;
    struct window *part = outer ?: own ? own->part : NULL;

    while (window->crew->heirs)
        set_part(window->crew->heirs, part);
}

static void crew_free(struct model *model, struct window *window)
{
    struct worker *worker, *next;

    DL_FOREACH_SAFE(window->crew->ended, worker, next)
        worker_free(model, worker);
    free(window->crew);
    window->crew = NULL;
}

static void dismiss(struct model *model, struct worker *worker)
{
    detach(worker);
    DL_DELETE(worker->window->crew->live, worker);
    model->worker_count--;
    worker_free(model, worker);
}

/* What a thread works for once `window` has gone, if no window is around that. */
static struct claim successor(const struct worker *worker)
{
    struct window *part = worker->part;
    const struct worker *whole = part && part->part ? worker_for(part->thread, part->tag) : NULL;

    /* Should the part's thread not have moved on yet, the part has lost this one's work. */
    if (whole && whole->window == worker->window) {
        part->crew->incomplete = true;
        return (struct claim){0};
    }
    return (struct claim){NULL, part, 0};
}

void forks_disband(struct model *model, struct window *window, bool measured)
{
    struct window *outer = outer_of(window);
    struct crew *crew = window->crew;
    struct worker *worker, *next;

    if (outer && !measured && !window->part)
        forks_spoil(outer);
    DL_FOREACH_SAFE(crew->live, worker, next) {
        struct thread *thread = worker->thread;
        struct claim claim = outer ? (struct claim){outer, worker->part, 0} : successor(worker);
        struct cost billed = worker->from;
        bool rests = worker->rests;

        dismiss(model, worker);
        if (rests)
            continue;
        join(model, thread, claim, measured ? crew->closed_ns : thread->totals.wall_ns);
        worker = worker_for(thread, window->tag);
        if (!worker)
            resume_parts(model, thread, window, measured ? &billed : NULL);
        else if (!measured)
            worker->window->crew->incomplete = true;
    }
    pass_heirs(window, outer);
    crew_free(model, window);
}

void forks_clear(struct model *model)
{
    for (struct window *window = model->by_age; window; window = window->newer) {
        struct worker *live = window->crew ? window->crew->live : NULL, *worker, *next;

        window->part = false;
        DL_FOREACH_SAFE(live, worker, next)
            dismiss(model, worker);
    }
}

void forks_visit_served(const struct thread *thread,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context)
{
    for (const struct worker *worker = thread->serves; worker; worker = worker->sibling) {
        struct window_view view = window_view_of(worker->window);

        visit(context, &view);
    }
}

void forks_visit_workers(const struct crew *crew,
                         void (*visit)(void *context, struct thread_key thread), void *context)
{
    for (const struct worker *worker = crew ? crew->live : NULL; worker; worker = worker->next) {
        if (!worker->rests)
            visit(context, worker->key);
    }
}
