#include "profile/profile.h"

#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"
#include "support/text.h"

/* What profile_new makes first. The stack of one such frame has the same index. */
enum placeholder {
    NO_STACK,
    TOO_MANY_FRAMES,
    TOO_MANY_STACKS,
    PLACEHOLDERS,
};

struct text {
    UT_hash_handle hh;
    char *escaped;
    char raw[];
};

static char *escape_within_limit(const char *raw)
{
    bool longer = strnlen(raw, PROFILE_TEXT_MAX + 1) > PROFILE_TEXT_MAX;
    char *cut = memory_format("%.*s%s", PROFILE_TEXT_MAX, raw, longer ? "..." : "");
    char *escaped = text_escape(cut);

    free(cut);
    return escaped;
}

/* Gives NULL for no text or an empty one. Fails if the text is new and `may_add` is false. */
static bool intern_text(struct profile *profile, const char *raw, bool may_add, const char **result)
{
    size_t length = raw ? strnlen(raw, PROFILE_TEXT_MAX + 1) : 0;
    struct text *text;

    *result = NULL;
    if (length == 0)
        return true;
    HASH_FIND(hh, profile->texts, raw, length, text);
    if (!text) {
        if (!may_add)
            return false;
        text = memory_zeroed(1, sizeof(*text) + length);
        memcpy(text->raw, raw, length);
        text->escaped = escape_within_limit(raw);
        HASH_ADD_KEYPTR(hh, profile->texts, text->raw, length, text);
    }
    *result = text->escaped;
    return true;
}

/* Returns SET_NONE for a new frame that there is no room for. */
static uint32_t intern_frame(struct profile *profile, const struct frame *frame)
{
    bool room = profile->locations.count < PLACEHOLDERS + PROFILE_FRAMES_MAX;
    const char *name = frame->name && *frame->name ? frame->name : "[unknown]";
    struct function function = {.kind = frame->kind};
    struct location location = {.line = frame->line};

    if (!intern_text(profile, name, room, &function.name) ||
        !intern_text(profile, frame->object, room, &function.object) ||
        !intern_text(profile, frame->source, room, &location.source))
        return SET_NONE;
    location.function = set_intern(&profile->functions, &function, room ? SET_NONE : 0);
    return set_intern(&profile->locations, &location, room ? SET_NONE : 0);
}

struct profile *profile_new(void)
{
    static const char *const names[PLACEHOLDERS] = {
        [NO_STACK] = "[no stack]",
        [TOO_MANY_FRAMES] = "[too many frames]",
        [TOO_MANY_STACKS] = "[too many stacks]",
    };
    struct profile *profile = memory_zeroed(1, sizeof(*profile));

    profile->functions = SET_OF_KEYS(struct function);
    profile->locations = SET_OF_KEYS(struct location);
    profile->nodes = SET_OF_KEYS(struct node);
    profile->threads = SET_OF(struct thread, amount);
    profile->entries = SET_OF(struct entry, amount);
    profile->nodes_max = PLACEHOLDERS + PROFILE_STACK_NODES_MAX;
    profile->entries_max = PROFILE_ENTRIES_MAX;
    for (int i = 0; i < PLACEHOLDERS; i++)
        profile_stack(profile, &(struct frame){.name = names[i], .kind = FRAME_UNKNOWN}, 1);
    profile_thread(profile,
                   &(struct profile_thread){.pid = OTHER_THREADS_PID, .label = "[other threads]"});
    return profile;
}

static void free_text(struct text *text)
{
    free(text->escaped);
    free(text);
}

void profile_free(struct profile *profile)
{
    HASH_RELEASE(profile->texts, free_text);
    set_free(&profile->functions);
    set_free(&profile->locations);
    set_free(&profile->nodes);
    set_free(&profile->threads);
    set_free(&profile->entries);
    free(profile);
}

uint32_t profile_stack(struct profile *profile, const struct frame *frames, size_t count)
{
    uint32_t stack = SET_NONE;

    if (count == 0)
        return NO_STACK;
    while (count-- > 0) {
        struct node node = {stack, intern_frame(profile, &frames[count])};

        if (node.location == SET_NONE) {
            profile->frames_full = true;
            node.location = TOO_MANY_FRAMES;
        }
        stack = set_intern(&profile->nodes, &node, profile->nodes_max);
        if (stack == SET_NONE) {
            profile->stacks_full = true;
            return TOO_MANY_STACKS;
        }
    }
    return stack;
}

uint32_t profile_thread(struct profile *profile, const struct profile_thread *thread)
{
    struct thread key = {.id = thread->id, .pid = thread->pid, .haskell = thread->haskell};
    uint32_t index = SET_NONE, limit = 1 + PROFILE_THREADS_MAX;

    if (intern_text(profile, thread->label, profile->threads.count < limit, &key.label))
        index = set_intern(&profile->threads, &key, limit);
    return index == SET_NONE ? OTHER_THREADS : index;
}

void profile_add(struct profile *profile, uint32_t thread, uint32_t stack, uint64_t samples,
                 uint64_t weight)
{
    struct entry key = {.thread = thread, .stack = stack};
    struct amount amount = {samples, weight};
    uint32_t index;

    if (!amount_any(amount))
        return;
    index = set_intern(&profile->entries, &key, profile->entries_max);
    if (index == SET_NONE) {
        profile->stacks_full = true;
        key.stack = TOO_MANY_STACKS;
        index = set_intern(&profile->entries, &key, SET_NONE);
    }
    amount_add(&((struct entry *)profile->entries.records)[index].amount, amount);
    amount_add(&((struct thread *)profile->threads.records)[thread].amount, amount);
    amount_add(&profile->amount, amount);
}

void profile_scale(struct profile *profile, int pid, double factor)
{
    for (uint32_t i = 0; i < profile->entries.count; i++) {
        struct entry *entry = (struct entry *)profile->entries.records + i;
        struct thread *thread = (struct thread *)profile->threads.records + entry->thread;
        uint64_t before = entry->amount.weight;

        if (thread->pid != pid)
            continue;
        entry->amount.weight = (uint64_t)((double)before * factor);
        thread->amount.weight += entry->amount.weight - before;
        profile->amount.weight += entry->amount.weight - before;
    }
}

struct amount *profile_by_stack(const struct profile *profile)
{
    struct amount *amounts = memory_zeroed(profile->nodes.count, sizeof(*amounts));

    for (uint32_t i = 0; i < profile->entries.count; i++)
        amount_add(&amounts[entry_at(profile, i)->stack], entry_at(profile, i)->amount);
    return amounts;
}

static int compare_threads(const void *left, const void *right, void *profile)
{
    uint32_t a = *(const uint32_t *)left, b = *(const uint32_t *)right;

    return descending(thread_at(profile, a)->amount.weight, thread_at(profile, b)->amount.weight)
               ?: descending(b, a);
}

uint32_t *profile_by_thread(const struct profile *profile)
{
    uint32_t *order = memory_zeroed(profile->threads.count + 1, sizeof(*order)), count = 0;

    for (uint32_t i = 0; i < profile->threads.count; i++)
        if (amount_any(thread_at(profile, i)->amount))
            order[count++] = i;
    qsort_r(order, count, sizeof(*order), compare_threads, (void *)profile);
    order[count] = SET_NONE;
    return order;
}
