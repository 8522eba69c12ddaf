#include "model/fork_list.h"

#include <stdio.h>

#include "model/crew.h"

#define ENDED_MAX (2 * SLOW_FORKS_MAX)

struct choice {
    const struct worker *costliest[SLOW_FORKS_MAX]; /* in order; the last place is spare */
    size_t count;
    const struct worker *last;
};

static void choose_among(struct choice *choice, const struct worker *worker)
{
    for (; worker; worker = worker->next) {
        size_t at = choice->count;

        for (; at && choice->costliest[at - 1]->billed.cpu_ns < worker->billed.cpu_ns; at--)
            choice->costliest[at] = choice->costliest[at - 1];
        choice->costliest[at] = worker;
        choice->count += choice->count < SLOW_FORKS_MAX - 1;
        if (worker->end_ns > (choice->last ? choice->last->end_ns : 0))
            choice->last = worker;
    }
}

static bool is_costliest(const struct choice *choice, const struct worker *worker)
{
    for (size_t i = 0; i < choice->count; i++) {
        if (choice->costliest[i] == worker)
            return true;
    }
    return false;
}

void fork_list_make(const struct window *window, struct slow_forks *forks)
{
    struct choice choice = {0};

    choose_among(&choice, window->crew->ended);
    choose_among(&choice, window->crew->live);
    if (choice.last && !is_costliest(&choice, choice.last))
        choice.costliest[choice.count++] = choice.last;
    for (forks->count = 0; forks->count < choice.count; forks->count++) {
        const struct worker *worker = choice.costliest[forks->count];
        const char *label =
            worker->label || !worker->thread ? worker->label : worker->thread->label;
        struct slow_fork *fork = &forks->threads[forks->count];

        *fork = (struct slow_fork){.thread = worker->key,
                                   .start_ns = worker->start_ns,
                                   .end_ns = worker->end_ns ?: window->crew->closed_ns,
                                   .cpu_ns = worker->billed.cpu_ns,
                                   .alloc_bytes = worker->billed.alloc_bytes,
                                   .last = worker == choice.last,
                                   .unfinished = !worker->end_ns};
        snprintf(fork->label, sizeof(fork->label), "%s", label ?: "");
        fork->longest = waits_main(&worker->waits);
        if (worker->children)
            fork->children = *worker->children;
    }
}

struct worker *fork_list_trim(struct crew *crew)
{
    struct worker *dropped = NULL, *worker, *next;
    struct choice choice = {0};

    if (crew->ended_count <= ENDED_MAX)
        return NULL;
    choose_among(&choice, crew->ended);
    DL_FOREACH_SAFE(crew->ended, worker, next) {
        if (worker == choice.last || is_costliest(&choice, worker))
            continue;
        DL_DELETE(crew->ended, worker);
        crew->ended_count--;
        LL_PREPEND(dropped, worker);
    }
    return dropped;
}
