#include "model/wakes.h"

#include "model/crew.h"
#include "model/threads.h"

/* The serial of the innermost window of `thread` that `waker` works or has worked for; or 0. */
static uint64_t note_wake(struct thread *waker, const struct thread *thread, uint64_t time_ns)
{
    struct worker *worker;
    uint64_t serial = 0;

    for (worker = waker->serves; worker; worker = worker->sibling) {
        if (worker->window->thread != thread)
            continue;
        worker->end_ns = time_ns;
        serial = worker->window->serial > serial ? worker->window->serial : serial;
    }
    for (const struct window *window = window_innermost(thread);
         waker->rests && window && window->serial > serial; window = window_before(window)) {
        HASH_FIND_PTR(waker->rests, &window, worker);
        serial = worker ? window->serial : serial;
    }
    return serial;
}

/* The waker's work for the innermost window that `thread` has open or works for too; or null. */
static const struct worker *work_beside(struct thread *waker, const struct thread *thread)
{
    const struct worker *found = NULL;

    for (const struct worker *worker = waker->serves; worker; worker = worker->sibling) {
        const struct worker *other = worker_for(thread, worker->window->tag);

        if (worker->window->thread == thread || (other && other->window == worker->window))
            found = worker;
    }
    for (const struct window *window = window_innermost(thread); waker->rests && window && !found;
         window = window_before(window))
        HASH_FIND_PTR(waker->rests, &window, found);
    return found;
}

/* Notes a wake-up by a thread that works for, or beside, the other. Returns it, or null. */
static const struct wake *keep_wake(struct model *model, struct thread *waker,
                                    struct thread *thread, uint64_t time_ns)
{
    const struct worker *worker = waker && thread ? work_beside(waker, thread) : NULL;
    struct wake *wake;
    struct cost cost;

    if (!worker)
        return NULL;
    cost = worker->billed;
    if (!worker->rests)
        cost_add(&cost, cost_less(totals_at(waker, time_ns), worker->from));
    wake = &thread->wakes[thread->wakes[0].waker != 0];
    waits_release(&model->wait_bytes, &wake->awaited);
    *wake = (struct wake){
        waker->key.id, note_wake(waker, thread, time_ns),
        waits_pass_on(&model->wait_bytes, &worker->waits, waker, cost, worker->queued_ns),
        worker->queued_ns + cost.wall_ns, waker->employer == thread->key.id};
    return wake;
}

void wakes_take_progress(struct model *model, uint64_t id, const uint64_t *values)
{
    struct thread *thread = threads_find(model, (struct thread_key){id, values[PROGRESS_KIND]});

    if (!thread)
        return;
    thread->totals = (struct cost){values[PROGRESS_TIME], values[PROGRESS_CPU] + thread->sampled_ns,
                                   values[PROGRESS_ALLOC]};
    thread->runs = values[PROGRESS_RUNNING];
    if (!values[PROGRESS_WOKEN])
        return;
    /* The waker may well have ended by the time that the other runs. */
    keep_wake(model, thread,
              threads_find(model, (struct thread_key){values[PROGRESS_WOKEN], THREAD_HASKELL}),
              values[PROGRESS_TIME]);
}

static const struct wake *find_wake(struct model *model, struct thread *thread,
                                    const uint64_t *values)
{
    struct thread_key waker = {values[WAITED_WAKER], THREAD_HASKELL};

    for (size_t i = 0; waker.id && i < ARRAY_LENGTH(thread->wakes); i++) {
        if (thread->wakes[i].waker == waker.id)
            return &thread->wakes[i];
    }
    return waker.id ? keep_wake(model, threads_find(model, waker), thread, values[WAITED_UNTIL])
                    : NULL;
}

static void add_wait(struct model *model, struct waits *waits, const struct wait_seen *seen,
                     uint64_t since_ns, bool for_forks)
{
    struct wait *wait = waits_add(&model->wait_bytes, waits, seen, since_ns, for_forks);

    if (wait)
        waits_copy_label(wait->waker_label,
                         threads_label_of(model, (struct thread_key){wait->waker, THREAD_HASKELL}));
}

void wakes_take_wait(struct model *model, struct thread *thread, struct wait_seen *seen)
{
    uint64_t cause = seen->values[WAITED_CAUSE];
    bool movable = cause == WAIT_BLOCKED_MVAR || cause == WAIT_BLOCKED_STM;
    const struct wake *wake = movable && (thread->windows || thread->serves)
                                  ? find_wake(model, thread, seen->values)
                                  : NULL;

    /* One that hands a pooled resource to its sibling is not what the sibling waits for. */
    seen->awaited = wake && wake->employed ? wake->awaited : NULL;
    seen->took_ns = wake ? wake->took_ns : 0;
    for (struct worker *worker = thread->serves; worker; worker = worker->sibling)
        add_wait(model, &worker->waits, seen, worker->from.wall_ns, false);
    for (struct window *window = thread->windows; window; window = window->next) {
        /* Its older windows were open too when it passed that one on. */
        bool for_forks = wake && window->serial <= wake->serial;

        if (for_forks) {
            struct crew *crew = crew_of(window);

            *(cause == WAIT_BLOCKED_MVAR ? &crew->mvar_ns : &crew->stm_ns) +=
                seen->values[WAITED_NS];
        }
        seen->awaited = for_forks ? wake->awaited : NULL;
        add_wait(model, &window->waits, seen, 0, for_forks);
    }
}
