#include "model/model.h"

#include "lib/memory.h"
#include "model/calls.h"
#include "model/forks.h"
#include "model/jobs.h"
#include "model/pairing.h"
#include "model/requests.h"
#include "model/routes.h"
#include "model/threads.h"

struct model *model_new(const struct spellings *spellings)
{
    struct model *model = memory_zeroed(1, sizeof(*model));

    model->spellings = spellings;
    model->routes = routes_new();
    return model;
}

void model_free(struct model *model)
{
    while (model->tallies)
        model_remove_tally(model, model->tallies);
    pairing_clear(model);
    jobs_clear(model);
    calls_clear(model);
    threads_clear(model);
    tag_table_clear(&model->window_tags);
    tag_table_clear(&model->point_tags);
    routes_free(model->routes);
    activity_free(model->activity);
    free(model->throttles.last);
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
    if (model->losing && !losing)
        requests_break_shared(model);
    model->loss_era += losing || model->losing;
    model->losing = losing;
    if (losing)
        pairing_note_gap(model, FATE_BROKEN);
}

void model_open_windows(struct model *model, struct thread_key key,
                        void (*visit)(void *context, const struct window_view *window),
                        void *context)
{
    const struct thread *thread = threads_find(model, key);

    if (thread)
        pairing_visit(thread, visit, context);
}

void model_served_windows(struct model *model, struct thread_key key,
                          void (*visit)(void *context, const struct window_view *window),
                          void *context)
{
    const struct thread *thread = threads_find(model, key);

    if (thread)
        forks_visit_served(thread, visit, context);
}

static void end_thread(struct model *model, struct thread *thread)
{
    forks_leave(model, thread, false);
    requests_end_thread(model, thread);
    pairing_end_thread(model, thread);
    calls_forget(model, thread);
    threads_remove(model, thread);
}

void model_thread_ended(struct model *model, struct thread_key key)
{
    struct thread *thread = threads_find(model, key);

    if (thread)
        end_thread(model, thread);
}

void model_thread_label(struct model *model, struct thread_key key, const char *label, bool weak)
{
    threads_set_label(model, threads_get_live(model, key), label, strlen(label), weak);
}

void model_thread_usage(struct model *model, struct thread_key key,
                        const struct thread_usage *usage, bool baseline)
{
    struct thread *thread = threads_get_live(model, key);

    if (thread && baseline)
        thread->usage = *usage;
    else if (thread)
        threads_set_usage(model, thread, usage);
}

void model_pause(struct model *model)
{
    struct thread *thread, *next;

    pairing_cut(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind == THREAD_OS)
            continue;
        if (!thread->usage.slices && HASH_COUNT(model->threads) > MODEL_IDLE_KEPT)
            end_thread(model, thread);
        else
            thread->usage = (struct thread_usage){0};
    }
    threads_reuse_runtime_ids(model);
}

void model_cut_requests(struct model *model)
{
    requests_cut(model);
}

void model_end_program(struct model *model)
{
    struct thread *thread, *next;

    pairing_clear(model);
    HASH_ITER(hh, model->threads, thread, next) {
        calls_forget(model, thread);
        if (thread->key.kind != THREAD_OS)
            end_thread(model, thread);
        else
            thread->label_is_name = true;
    }
    /* The next program numbers its runtime's threads afresh. */
    threads_reuse_runtime_ids(model);
}
