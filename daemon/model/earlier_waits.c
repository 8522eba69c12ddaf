#include "model/earlier_waits.h"

#include "lib/memory.h"
#include "model/threads.h"

struct known_thread {
    uint64_t id;
    UT_hash_handle hh;
};

void earlier_waits_clear(struct earlier_waits *waits)
{
    HASH_RELEASE(waits->listed, free);
    waits->takes_left = 0;
    waits->watching = false;
}

void earlier_waits_begin(struct earlier_waits *waits, uint64_t time_ns)
{
    earlier_waits_clear(waits);
    waits->watching = true;
    /* The first brings perfctl this news, and it reads the heap before the second. */
    waits->takes_left = 2;
    sample_queue_earlier(waits->queue, "begin", time_ns, NULL);
}

static void write_news(struct earlier_waits *waits, const char *news, uint64_t id, uint64_t time_ns)
{
    if (!waits->watching)
        return;
    if (*waits->queued_bytes + waits->queue->earlier.bytes < EARLIER_QUEUE_BYTES) {
        sample_queue_earlier(waits->queue, news, time_ns, &id);
        return;
    }
    sample_queue_earlier(waits->queue, "lost", time_ns, NULL);
    earlier_waits_clear(waits);
}

void earlier_waits_end(struct earlier_waits *waits, uint64_t time_ns)
{
    const struct thread *thread = waits->queue->model->threads;

    for (; thread && waits->watching; thread = thread->hh.next) {
        if (thread->key.kind == THREAD_HASKELL &&
            (thread->label || thread->windows || thread->serves || thread->requests))
            write_news(waits, "waited", thread->key.id, time_ns);
    }
    if (waits->watching)
        sample_queue_earlier(waits->queue, "end", time_ns, NULL);
    earlier_waits_clear(waits);
}

static void write_first_news(struct earlier_waits *waits, const char *news, uint64_t id,
                             uint64_t time_ns)
{
    struct known_thread *known;

    if (waits->takes_left) {
        HASH_FIND(hh, waits->listed, &id, sizeof(id), known);
        if (known)
            return;
        known = memory_zeroed(1, sizeof(*known));
        known->id = id;
        HASH_ADD(hh, waits->listed, id, sizeof(id), known);
    }
    write_news(waits, news, id, time_ns);
}

void earlier_waits_ran(struct earlier_waits *waits, uint64_t id, uint64_t time_ns)
{
    write_first_news(waits, "ran", id, time_ns);
}

/* Once the heap has been read, a thread that was waiting there is seen to run before it blocks. */
void earlier_waits_blocked(struct earlier_waits *waits, uint64_t id, uint64_t time_ns)
{
    if (waits->takes_left)
        write_first_news(waits, "blocked", id, time_ns);
}

void earlier_waits_split(struct earlier_waits *waits, uint64_t id, uint64_t time_ns)
{
    write_news(waits, "waited", id, time_ns);
}

void earlier_waits_taken(struct earlier_waits *waits)
{
    if (waits->takes_left && !--waits->takes_left)
        HASH_RELEASE(waits->listed, free);
}
