#include "model/model.h"

#include "model/calls.h"
#include "model/pairing.h"
#include "model/threads.h"
#include "support/memory.h"

struct model *model_new(const struct config *config)
{
    struct model *model = memory_zeroed(1, sizeof(*model));

    model->config = config;
    return model;
}

static void thread_free(struct thread *thread)
{
    free(thread->label);
    free(thread);
}

void model_free(struct model *model)
{
    while (model->tallies)
        model_remove_tally(model, model->tallies);
    pairing_clear(model);
    calls_clear(model);
    HASH_RELEASE(model->threads, thread_free);
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++)
        free(model->recently_ended[i].label);
    tag_table_clear(&model->window_tags);
    tag_table_clear(&model->point_tags);
    activity_free(model->activity);
    free(model);
}

struct tally *model_add_tally(struct model *model)
{
    struct tally *tally = tally_new();

    DL_APPEND(model->tallies, tally);
    return tally;
}

void model_remove_tally(struct model *model, struct tally *tally)
{
    DL_DELETE(model->tallies, tally);
    tally_free(tally);
}

void model_expect_losses(struct model *model, bool losing)
{
    model->loss_era += losing || model->losing;
    model->losing = losing;
}

static struct thread *find_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = model->last_thread;

    if (!thread || thread->key.id != key.id || thread->key.kind != key.kind)
        HASH_FIND(hh, model->threads, &key, sizeof(key), thread);
    return model->last_thread = thread;
}

struct thread *model_get_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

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

struct thread *model_get_live_thread(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

    return thread || find_ended(model, key) ? thread : model_get_thread(model, key);
}

char *model_label_of(struct model *model, struct thread_key key)
{
    const struct thread *thread = find_thread(model, key);
    const struct ended_thread *ended = thread ? NULL : find_ended(model, key);

    return thread ? thread->label : ended ? ended->label : NULL;
}

void model_open_windows(struct model *model, struct thread_key key,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context)
{
    const struct thread *thread = find_thread(model, key);

    if (thread)
        pairing_visit(thread, visit, context);
}

void model_end_thread(struct model *model, struct thread *thread)
{
    struct ended_thread *ended =
        &model->recently_ended[model->ended_count++ % MODEL_RECENTLY_ENDED];
    struct tally *tally;

    pairing_end_thread(model, thread);
    calls_forget(model, thread);
    DL_FOREACH(model->tallies, tally)
        tally_end_thread(tally, thread);
    free(ended->label);
    *ended = (struct ended_thread){thread->key, thread->label};
    thread->label = NULL;
    model->last_thread = NULL;
    HASH_DELETE(hh, model->threads, thread);
    thread_free(thread);
}

void model_thread_ended(struct model *model, struct thread_key key)
{
    struct thread *thread = find_thread(model, key);

    if (thread)
        model_end_thread(model, thread);
}

void model_set_label(struct model *model, struct thread *thread, const char *text, size_t bytes,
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

void model_thread_label(struct model *model, struct thread_key key, const char *label, bool weak)
{
    model_set_label(model, model_get_live_thread(model, key), label, strlen(label), weak);
}

void model_set_usage(struct model *model, struct thread *thread, const struct thread_usage *usage)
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

void model_thread_usage(struct model *model, struct thread_key key,
                        const struct thread_usage *usage, bool baseline)
{
    struct thread *thread = model_get_live_thread(model, key);

    if (thread && baseline)
        thread->usage = *usage;
    else if (thread)
        model_set_usage(model, thread, usage);
}

/* What is reported of these ids from now on is news. */
static void forget_ended_haskell_threads(struct model *model)
{
    for (size_t i = 0; i < MODEL_RECENTLY_ENDED; i++) {
        if (model->recently_ended[i].key.kind == THREAD_HASKELL)
            model->recently_ended[i].key.kind = THREAD_KIND_COUNT;
    }
}

void model_pause(struct model *model)
{
    struct thread *thread, *next;

    pairing_cut(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind != THREAD_HASKELL)
            continue;
        if (!thread->usage.slices && HASH_COUNT(model->threads) > MODEL_IDLE_KEPT)
            model_end_thread(model, thread);
        else
            thread->usage = (struct thread_usage){0};
    }
    forget_ended_haskell_threads(model);
}

void model_end_program(struct model *model)
{
    struct thread *thread, *next;

    pairing_clear(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind == THREAD_HASKELL)
            model_end_thread(model, thread);
        else
            thread->label_is_name = true;
    }
    /* The next program numbers its Haskell threads afresh. */
    forget_ended_haskell_threads(model);
}
