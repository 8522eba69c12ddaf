#include "runtime/target.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/metric.h"

void target_free(struct target *target)
{
    if (!target)
        return;
    for (size_t i = 0; i < target->image_count; i++)
        site_image_clear(&target->images[i]);
    for (struct runtime *runtime = *target->runtimes, *next; runtime; runtime = next) {
        next = runtime->next;
        if (runtime->ops->clear)
            runtime->ops->clear(runtime);
        free(runtime);
    }
    for (size_t i = 0; i < target->name_count; i++)
        free(target->names[i]);
    free(target->names);
    free(target->calls);
    free(target->images);
    free(target);
}

void target_add_note(struct target *target, const char note[TARGET_NOTE_MAX])
{
    for (size_t i = 0; i < target->note_count; i++) {
        if (strcmp(target->notes[i], note) == 0)
            return;
    }
    if (target->note_count < TARGET_NOTES_MAX)
        memcpy(target->notes[target->note_count++], note, TARGET_NOTE_MAX);
    else
        strcpy(target->notes[TARGET_NOTES_MAX - 1], "there are further problems, too");
}

static const struct runtime unscanned = {.ops = &(const struct runtime_ops){.name = "native"}};

static const struct runtime *last_named(const struct target *target, bool even_if_refused)
{
    const struct runtime *last = target->runtimes[0];

    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->present && runtime->ops->name && (even_if_refused || !runtime->refused[0]))
            last = runtime;
    }
    return last;
}

const struct runtime *target_runtime(const struct target *target)
{
    return target ? last_named(target, true) : &unscanned;
}

const struct runtime *target_traced_runtime(const struct target *target)
{
    return target ? last_named(target, false) : &unscanned;
}

bool target_is_traceable(const struct target *target)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->traceable)
            return true;
    }
    return false;
}

unsigned target_detail(const struct target *target)
{
    unsigned detail = 0;

    for (size_t i = 0; i < target->image_count; i++) {
        for (size_t j = 0; j < target->images[i].site_count; j++)
            detail |= target->images[i].sites[j].detail;
    }
    return detail;
}

static const char *why_unmet(const struct runtime *runtime, unsigned needs)
{
    return runtime->traceable && runtime->ops->why_unmet ? runtime->ops->why_unmet(runtime, needs)
                                                         : NULL;
}

const char *target_why_unmet(const struct target *target, unsigned needs)
{
    const char *reason = NULL;

    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next)
        reason = reason ?: why_unmet(runtime, needs);
    return reason;
}

unsigned target_needs_met(const struct target *target, enum thread_kind kind)
{
    unsigned met = 0, unmet = 0;

    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (!(runtime->present || runtime->traceable) || runtime->ops->thread_kind != kind)
            continue;
        met |= runtime->ops->offers;
        for (unsigned need = 1; need; need <<= 1)
            unmet |= why_unmet(runtime, need) ? need : 0;
    }
    /* Where nothing collects, no collection goes unseen. */
    return (met | NEEDS_GC) & ~unmet;
}

int target_prepare(const struct target *target, struct kernel *kernel, int slot,
                   struct thread_table *threads)
{
    int error = 0;

    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (!error && runtime->traceable && runtime->ops->prepare)
            error = runtime->ops->prepare(runtime, kernel, slot, threads);
    }
    return error;
}

void target_attached(struct target *target, pid_t pid)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->traceable && runtime->ops->attached)
            runtime->ops->attached(target, pid);
    }
    /* The probes hold what they need, and a deploy should be able to delete the rest. */
    for (size_t i = 0; i < target->image_count; i++) {
        close(target->images[i].fd);
        target->images[i].fd = -1;
    }
}

void target_read_labels(const struct target *target, pid_t pid, runtime_label_found *found,
                        void *context)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->traceable && runtime->ops->read_labels)
            runtime->ops->read_labels(runtime, pid, found, context);
    }
}

bool target_read_text(const struct target *target, uint64_t address, char *text, size_t size)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->ops->read_text && runtime->ops->read_text(runtime, address, text, size))
            return true;
    }
    return false;
}

void target_add_notes(const struct target *target, const struct runtime_status *status,
                      runtime_note_found *add, void *context)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->present && runtime->ops->add_notes)
            runtime->ops->add_notes(runtime, status, add, context);
    }
    for (size_t i = 0; i < target->note_count; i++)
        add(context, "%s", target->notes[i]);
}

/* The losses may be those of a program that the process has since left. */
void target_add_loss_notes(const struct target *target, const struct runtime_losses *losses,
                           runtime_note_found *add, void *context)
{
    for (struct runtime *runtime = *target->runtimes; runtime; runtime = runtime->next) {
        if (runtime->ops->add_loss_notes)
            runtime->ops->add_loss_notes(losses, add, context);
    }
}
