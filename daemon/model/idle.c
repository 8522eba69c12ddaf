#include "model/idle.h"

#include <sys/param.h>

#include "lib/memory.h"
#include "model/crew.h"
#include "model/forks.h"
#include "model/model.h"
#include "model/threads.h"

/* A window whose fork is forgotten loses its figures with forks, so far more of those are kept. */
#define WORKERS_KEPT_TIMES 8

static bool is_idle(const struct thread *thread, uint64_t now_ns)
{
    return thread->key.kind != THREAD_OS && !thread->windows && !thread->requests &&
           metric_gain(MAX(thread->totals.wall_ns, thread->noticed_ns), now_ns) >= IDLE_NS_MIN;
}

static int compare_worth(const void *a, const void *b)
{
    const struct thread *one = *(struct thread *const *)a, *other = *(struct thread *const *)b;

    if (!one->serves != !other->serves)
        return one->serves ? 1 : -1;
    if (!one->label != !other->label)
        return one->label ? 1 : -1;
    return (one->totals.wall_ns > other->totals.wall_ns) -
           (one->totals.wall_ns < other->totals.wall_ns);
}

size_t idle_choose(struct model *model, size_t kept, uint64_t now_ns, uint64_t **ids)
{
    size_t total = HASH_COUNT(model->threads), count = 0, chosen = 0;
    struct thread **idle = memory_zeroed(total + 1, sizeof(struct thread *));

    for (struct thread *thread = model->threads; thread; thread = thread->hh.next) {
        /* A label's record has no time. */
        if (!thread->totals.wall_ns && !thread->noticed_ns)
            thread->noticed_ns = now_ns;
        if (is_idle(thread, now_ns))
            idle[count++] = thread;
    }
    qsort(idle, count, sizeof(struct thread *), compare_worth);
    *ids = memory_zeroed(count + 1, sizeof(**ids));
    for (; chosen < count; chosen++) {
        if (total - chosen <= kept * (idle[chosen]->serves ? WORKERS_KEPT_TIMES : 1))
            break;
        (*ids)[chosen] = idle[chosen]->key.id;
    }
    free(idle);
    return chosen;
}

bool idle_forget(struct model *model, uint64_t id, uint64_t now_ns)
{
    struct thread *thread = threads_find(model, (struct thread_key){id, THREAD_HASKELL});

    if (!thread || !is_idle(thread, now_ns))
        return false;
    for (struct worker *worker = thread->serves; worker; worker = worker->sibling)
        forks_spoil(worker->window);
    model_thread_ended(model, thread->key);
    /* It may live on, so its later records must not be taken for those of an ended thread. */
    model->recently_ended[(model->ended_count - 1) % MODEL_RECENTLY_ENDED].key.kind =
        THREAD_KIND_COUNT;
    return true;
}
