#include "model/calls.h"

#include <stdio.h>

#include "lib/memory.h"
#include "model/pairing.h"

#define FIRST_CAPACITY 4

struct call_name {
    UT_hash_handle hh;
    size_t bytes;
    char text[];
};

struct known_site {
    struct call_site site;
    const struct call_name *name; /* or null */
};

struct calls {
    struct known_table {
        uint32_t generation;
        struct known_site *sites;
        size_t count;
    } tables[CALLS_GENERATIONS]; /* the newest first */
    struct call_name *names;
    size_t capacity; /* of all threads' stacks */
};

/* A place on a thread's stacks. The one for signals counts as deeper, wherever it lies. */
struct depth {
    uint64_t stack_pointer;
    bool on_signal_stack;
};

struct open_call {
    struct depth depth;
    const struct call_name *name; /* null if it has no window, having begun unseen */
    uint32_t function;            /* in which a pair began */
    enum call_role went_by;       /* CALL_JUMP or CALL_LOOP until the entry that follows that */
};

/* One hit, and whom it concerns. */
struct turn {
    struct model *model;
    struct thread *thread;
    const struct call_name *name;
    struct depth depth;
    const uint64_t *meters;
    size_t meter_count;
};

static const struct call_name *intern(struct calls *calls, const char *text)
{
    struct call_name *name;

    HASH_FIND(hh, calls->names, text, strlen(text), name);
    if (!name && HASH_COUNT(calls->names) >= TAGS_MAX) {
        text = TAG_OVERFLOW;
        HASH_FIND(hh, calls->names, text, strlen(text), name);
    }
    if (name)
        return name;
    name = memory_zeroed(1, sizeof(*name) + strlen(text) + 1);
    name->bytes = strlen(text);
    memcpy(name->text, text, name->bytes);
    HASH_ADD_KEYPTR(hh, calls->names, name->text, name->bytes, name);
    return name;
}

void calls_add_table(struct model *model, const struct call_table *table)
{
    struct known_site *sites = memory_zeroed(table->site_count + 1, sizeof(*sites));
    struct calls *calls = model->calls ?: memory_zeroed(1, sizeof(*calls));

    model->calls = calls;
    for (size_t i = 0; i < table->site_count; i++) {
        size_t name = table->sites[i].name;

        sites[i].site = table->sites[i];
        if (name && name <= table->name_count)
            sites[i].name = intern(calls, table->names[name - 1]);
    }
    free(calls->tables[CALLS_GENERATIONS - 1].sites);
    memmove(calls->tables + 1, calls->tables, (CALLS_GENERATIONS - 1) * sizeof(*calls->tables));
    calls->tables[0] = (struct known_table){table->generation, sites, table->site_count};
}

/* Positive if `one` is the deeper. */
static int compare_depths(struct depth one, struct depth other)
{
    if (one.on_signal_stack != other.on_signal_stack)
        return one.on_signal_stack ? 1 : -1;
    return (one.stack_pointer < other.stack_pointer) - (one.stack_pointer > other.stack_pointer);
}

static struct marker marker_of(const struct call_name *name, struct depth depth)
{
    return (struct marker){
        .tag = name->text, .tag_bytes = name->bytes, .instance = depth.stack_pointer};
}

static void abandon(const struct turn *turn, const struct open_call *call, enum window_fate fate)
{
    if (call->name) {
        struct marker marker = marker_of(call->name, call->depth);

        pairing_abandon(turn->model, turn->thread, &marker, fate);
    }
}

static void end_window(const struct turn *turn, const struct call_name *name, struct depth depth)
{
    struct marker marker = marker_of(name, depth);

    pairing_end(turn->model, turn->thread, &marker, turn->meters, turn->meter_count);
}

static void remove_calls(struct call_stack *stack, size_t first, size_t count)
{
    stack->count -= count;
    memmove(stack->calls + first, stack->calls + first + count,
            (stack->count - first) * sizeof(*stack->calls));
}

static void make_room(const struct turn *turn, struct call_stack *stack)
{
    struct calls *calls = turn->model->calls;
    size_t more = stack->capacity ?: FIRST_CAPACITY;

    if (!stack->capacity ||
        (stack->capacity < CALLS_THREAD_MAX && calls->capacity + more <= CALLS_PROCESS_MAX)) {
        stack->capacity += more;
        calls->capacity += more;
        stack->calls = memory_resize(stack->calls, stack->capacity, sizeof(*stack->calls));
        return;
    }
    for (size_t i = 0; i < stack->count / 2; i++)
        abandon(turn, &stack->calls[i], FATE_EVICTED);
    remove_calls(stack, 0, stack->count / 2);
}

static struct open_call *push(const struct turn *turn, struct call_stack *stack,
                              const struct call_name *name, struct depth depth)
{
    if (stack->count == stack->capacity)
        make_room(turn, stack);
    stack->calls[stack->count] = (struct open_call){.depth = depth, .name = name};
    if (name) {
        struct marker marker = marker_of(name, depth);

        pairing_start(turn->model, turn->thread, &marker, turn->meters, turn->meter_count);
    }
    return &stack->calls[stack->count++];
}

/* Gives up on the calls that the thread can no longer be in. Returns the innermost at `depth`. */
static struct open_call *unwind_to(const struct turn *turn, struct depth depth)
{
    struct call_stack *stack = &turn->thread->calls;

    for (; stack->count; stack->count--) {
        struct open_call *call = &stack->calls[stack->count - 1];
        int order = compare_depths(call->depth, depth);

        if (order <= 0)
            return order == 0 ? call : NULL;
        abandon(turn, call, FATE_UNCLOSED);
    }
    return NULL;
}

/* Calls that tail calls have chained share a depth. Any other entry there shows that they are over.
 */
static void enter(const struct turn *turn, struct depth depth)
{
    struct open_call *call = unwind_to(turn, depth);
    enum call_role came_by = call ? call->went_by : CALL_NONE;

    if (call)
        call->went_by = CALL_NONE;
    for (; call && came_by == CALL_NONE; call = unwind_to(turn, depth)) {
        abandon(turn, call, FATE_UNCLOSED);
        turn->thread->calls.count--;
    }
    if (turn->name && came_by != CALL_LOOP)
        push(turn, &turn->thread->calls, turn->name, depth);
}

static void count_left(struct model *model, const struct call_name *name)
{
    char text[TAG_SHOWN_MAX + 1];
    size_t bytes = snprintf(text, sizeof(text), "%.*s" CALLS_LEFT_SUFFIX,
                            (int)(sizeof(text) - sizeof(CALLS_LEFT_SUFFIX)), name->text);
    struct tag *tag = tag_intern(&model->point_tags, tag_identity(text, bytes), text, bytes);
    struct tally *tally;

    DL_FOREACH(model->tallies, tally)
        tally_tag_counts(tally, tag)->sums[TAG_POINTS]++;
}

static void finish(const struct turn *turn, enum call_role role)
{
    bool has_closed = false;

    for (const struct open_call *call; (call = unwind_to(turn, turn->depth));) {
        if (call->name)
            end_window(turn, call->name, call->depth);
        if (call->name && role == CALL_LEAVE)
            count_left(turn->model, call->name);
        has_closed |= call->name != NULL;
        turn->thread->calls.count--;
    }
    if (!has_closed && turn->name && role == CALL_RETURN)
        end_window(turn, turn->name, turn->depth);
}

static void jump(const struct turn *turn, enum call_role role)
{
    struct open_call *call = unwind_to(turn, turn->depth);

    if (!call && role == CALL_LOOP)
        call = push(turn, &turn->thread->calls, NULL, turn->depth);
    if (call)
        call->went_by = role;
}

/* Gives up on the pair's windows that began deeper than the hit, by `least` as compare_depths has
 * it. */
static void unwind_pair(const struct turn *turn, int least)
{
    struct call_stack *stack = &turn->thread->pairs;

    for (size_t i = stack->count; i--;) {
        if (stack->calls[i].name != turn->name)
            continue;
        if (compare_depths(stack->calls[i].depth, turn->depth) < least)
            break;
        abandon(turn, &stack->calls[i], FATE_UNCLOSED);
        remove_calls(stack, i, 1);
    }
}

/* The two probes can be in different functions. Where they are not, the depth names the window. */
static void end_pair(const struct turn *turn, uint32_t function)
{
    struct call_stack *stack = &turn->thread->pairs;
    struct depth depth = turn->depth;

    for (size_t i = stack->count; i--;) {
        if (stack->calls[i].name == turn->name && stack->calls[i].function == function &&
            compare_depths(stack->calls[i].depth, depth) == 0) {
            unwind_pair(turn, 1);
            break;
        }
    }
    for (size_t i = stack->count; i--;) {
        if (stack->calls[i].name == turn->name) {
            depth = stack->calls[i].depth;
            remove_calls(stack, i, 1);
            break;
        }
    }
    end_window(turn, turn->name, depth);
}

static void act(const struct turn *turn, const struct call_site *site)
{
    enum call_role role = site->role;

    if (role == CALL_RETURN || role == CALL_LEAVE) {
        finish(turn, role);
    } else if (role == CALL_JUMP || role == CALL_LOOP) {
        jump(turn, role);
    } else if (role == CALL_PAIR_START && turn->name) {
        unwind_pair(turn, 0);
        push(turn, &turn->thread->pairs, turn->name, turn->depth)->function = site->function;
    } else if (role == CALL_PAIR_END && turn->name) {
        end_pair(turn, site->function);
    }
}

static const struct known_site *find_site(const struct model *model, uint32_t generation,
                                          size_t index)
{
    for (size_t i = 0; model->calls && i < CALLS_GENERATIONS; i++) {
        const struct known_table *table = &model->calls->tables[i];

        if (table->generation == generation)
            return index < table->count ? &table->sites[index] : NULL;
    }
    return NULL;
}

const struct call_site *calls_describe(const struct model *model, uint32_t generation, size_t index,
                                       const char **name)
{
    const struct known_site *known = find_site(model, generation, index);

    *name = known && known->name ? known->name->text : NULL;
    return known ? &known->site : NULL;
}

bool calls_take(struct model *model, struct thread *thread, const struct call_hit *hit,
                const uint64_t *meters, size_t meter_count)
{
    const struct known_site *known = find_site(model, hit->generation, hit->site);

    if (!known)
        return false;

    const struct call_site *site = &known->site;
    struct turn turn = {model,       thread,
                        known->name, {hit->stack_pointer + site->depth, hit->on_signal_stack},
                        meters,      meter_count};

    if (site->enters)
        enter(&turn, turn.depth);
    if (site->taken >> hit->flags % 32 & 1)
        act(&turn, site);
    return true;
}

void calls_forget(struct model *model, struct thread *thread)
{
    if (model->calls)
        model->calls->capacity -= thread->calls.capacity + thread->pairs.capacity;
    free(thread->calls.calls);
    free(thread->pairs.calls);
    thread->calls = thread->pairs = (struct call_stack){0};
}

void calls_clear(struct model *model)
{
    for (struct thread *thread = model->threads; thread; thread = thread->hh.next)
        calls_forget(model, thread);
    if (!model->calls)
        return;
    for (size_t i = 0; i < CALLS_GENERATIONS; i++)
        free(model->calls->tables[i].sites);
    HASH_RELEASE(model->calls->names, free);
    free(model->calls);
    model->calls = NULL;
}
