#include "model/jobs.h"

#include "lib/memory.h"
#include "model/forks.h"
#include "model/threads.h"

/* Finds a window for as long as it is open, and then the next around it that has its tag. */
struct window_ref {
    struct thread_key thread;
    const struct tag *tag;
    uint64_t serial; /* 0 for no window */
};

/* A thread's claims, in a form that may outlive them. */
struct offer {
    uint64_t handle;
    uint64_t thread, time_ns; /* who offered it and when; or 0 */
    size_t count;
    UT_hash_handle hh;
    struct window_ref claims[][2];
};

static struct window_ref ref_to(const struct window *window)
{
    return window ? (struct window_ref){window->opener, window->tag, window->serial}
                  : (struct window_ref){0};
}

static struct window *follow(struct model *model, const struct window_ref *ref)
{
    const struct thread *thread = ref->serial ? threads_find(model, ref->thread) : NULL;
    struct window *window = thread ? window_innermost(thread) : NULL;

    while (window && (window->tag != ref->tag || window->serial > ref->serial))
        window = window_before(window);
    return window;
}

/* With `others_only`, it leaves out the thread's own windows. */
static struct offer *offer_new(struct thread *thread, bool others_only)
{
    struct claim claims[THREAD_SERVED_MAX];
    size_t count = forks_claims(thread, claims, others_only);
    struct offer *offer = memory_zeroed(1, sizeof(*offer) + count * sizeof(*offer->claims));

    for (; offer->count < count; offer->count++) {
        offer->claims[offer->count][0] = ref_to(claims[offer->count].window);
        offer->claims[offer->count][1] = ref_to(claims[offer->count].part);
    }
    return offer;
}

static void work_for(struct model *model, struct thread *thread, const struct offer *offer)
{
    forks_leave(model, thread, true);
    for (size_t i = 0; offer && i < offer->count; i++)
        forks_join(model, thread,
                   (struct claim){follow(model, &offer->claims[i][0]),
                                  follow(model, &offer->claims[i][1]), offer->time_ns});
}

static void evict(struct model *model)
{
    struct offer *offer = model->offers;

    for (size_t i = 0; i < 2 * offer->count; i++) {
        const struct window *window = follow(model, &offer->claims[i / 2][i % 2]);

        if (window && window->serial > model->forgotten_serial)
            model->forgotten_serial = window->serial;
    }
    HASH_DELETE(hh, model->offers, offer);
    free(offer);
}

/* A job whose handle is unknown may be for any window whose handle was evicted. */
static void spoil_forgotten(struct model *model)
{
    for (struct window *window = model->by_age; window && window->serial <= model->forgotten_serial;
         window = window->newer) {
        if (window->thread)
            forks_spoil(window);
    }
    model->forgotten_serial = 0;
}

static void add_offer(struct model *model, struct thread *thread, uint64_t handle)
{
    struct offer *offer = offer_new(thread, false);

    if (HASH_COUNT(model->offers) == JOB_OFFERS_MAX)
        evict(model);
    offer->handle = handle;
    offer->thread = thread->key.id;
    offer->time_ns = thread->totals.wall_ns;
    /* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it misses that a deletion moves the head */
    HASH_ADD(hh, model->offers, handle, sizeof(offer->handle), offer);
}

void jobs_take(struct model *model, struct thread *thread, const struct job_hit *hit)
{
    struct offer *offer;

    HASH_FIND(hh, model->offers, &hit->handle, sizeof(hit->handle), offer);
    if (hit->action == JOB_OFFER && hit->handle) {
        if (offer)
            HASH_DELETE(hh, model->offers, offer);
        free(offer);
        add_offer(model, thread, hit->handle);
    } else if (hit->action == JOB_BEGIN) {
        thread->before_job = thread->before_job ?: offer_new(thread, true);
        if (!offer && hit->handle)
            spoil_forgotten(model);
        if (offer && offer->thread != thread->key.id)
            thread->employer = offer->thread;
        work_for(model, thread, offer);
    } else if (hit->action == JOB_END && thread->before_job) {
        work_for(model, thread, thread->before_job);
        free(thread->before_job);
        thread->before_job = NULL;
    }
}

void jobs_clear(struct model *model)
{
    HASH_RELEASE(model->offers, free);
}
