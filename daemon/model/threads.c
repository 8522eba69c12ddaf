#include "model/threads.h"

#include "lib/memory.h"

static void thread_free(struct thread *thread)
{
    free(thread->label);
    free(thread->before_job);
    free(thread);
}

struct thread *threads_find(struct model *model, struct thread_key key)
{
    struct thread **recent = &model->recent_threads[key.id % MODEL_RECENT_THREADS];

    if (!*recent || (*recent)->key.id != key.id || (*recent)->key.kind != key.kind)
        HASH_FIND(hh, model->threads, &key, sizeof(key), *recent);
    return *recent;
}

struct thread *threads_get(struct model *model, struct thread_key key)
{
    struct thread *thread = threads_find(model, key);

    if (!thread && HASH_COUNT(model->threads) < MODEL_THREADS_MAX) {
        thread = memory_zeroed(1, sizeof(*thread));
        thread->key = key;
        thread->serial = ++model->last_serial;
        HASH_ADD(hh, model->threads, key, sizeof(key), thread);
    }
    return thread;
}

static const struct ended_thread *find_ended(const struct model *model, struct thread_key key)
{
    for (uint64_t age = 1; age <= MODEL_RECENTLY_ENDED && age <= model->ended_count; age++) {
        const struct ended_thread *ended =
            &model->recently_ended[(model->ended_count - age) % MODEL_RECENTLY_ENDED];

        if (ended->key.id == key.id && ended->key.kind == key.kind)
            return ended;
    }
    return NULL;
}

struct thread *threads_get_live(struct model *model, struct thread_key key)
{
    struct thread *thread = threads_find(model, key);

    return thread || find_ended(model, key) ? thread : threads_get(model, key);
}

char *threads_label_of(struct model *model, struct thread_key key)
{
    const struct thread *thread = threads_find(model, key);
    const struct ended_thread *ended = thread ? NULL : find_ended(model, key);

    return thread ? thread->label : ended ? ended->label : NULL;
}

void threads_set_label(struct model *model, struct thread *thread, const char *text, size_t bytes,
                       bool weak)
{
    struct tally *tally;

    if (!thread || (weak && thread->label && !thread->label_is_name))
        return;
    free(thread->label);
    thread->label = bytes ? tag_shown(text, bytes) : NULL;
    thread->label_is_name = weak;
    DL_FOREACH(model->tallies, tally)
        tally_relabel(tally, thread);
}

void threads_set_usage(struct model *model, struct thread *thread, const struct thread_usage *usage)
{
    struct thread_usage gain = {metric_gain(thread->usage.slices, usage->slices),
                                metric_gain(thread->usage.cpu_ns, usage->cpu_ns),
                                metric_gain(thread->usage.alloc_bytes, usage->alloc_bytes)};
    struct tally *tally;

    if (!gain.slices && !gain.cpu_ns && !gain.alloc_bytes)
        return;
    thread->usage.slices += gain.slices;
    thread->usage.cpu_ns += gain.cpu_ns;
    thread->usage.alloc_bytes += gain.alloc_bytes;
    DL_FOREACH(model->tallies, tally)
        tally_add_usage(tally, thread, &gain);
}

void threads_forget_wakes(struct model *model, struct thread *thread)
{
    for (size_t i = 0; i < ARRAY_LENGTH(thread->wakes); i++) {
        waits_release(&model->wait_bytes, &thread->wakes[i].awaited);
        thread->wakes[i] = (struct wake){0};
    }
}

void threads_remove(struct model *model, struct thread *thread)
{
    struct ended_thread *ended =
        &model->recently_ended[model->ended_count++ % MODEL_RECENTLY_ENDED];
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_end_thread(tally, thread);
    free(ended->label);
    *ended = (struct ended_thread){thread->key, thread->label};
    thread->label = NULL;
    threads_forget_wakes(model, thread);
    model->recent_threads[thread->key.id % MODEL_RECENT_THREADS] = NULL;
    HASH_DELETE(hh, model->threads, thread);
    thread_free(thread);
}

void threads_reuse_runtime_ids(struct model *model)
{
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++) {
        if (model->recently_ended[i].key.kind != THREAD_OS)
            model->recently_ended[i].key.kind = THREAD_KIND_COUNT;
    }
}

void threads_clear(struct model *model)
{
    for (struct thread *thread = model->threads; thread; thread = thread->hh.next)
        threads_forget_wakes(model, thread);
    HASH_RELEASE(model->threads, thread_free);
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++)
        free(model->recently_ended[i].label);
}
