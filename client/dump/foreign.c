/*
 * The runtime does not say which OS thread serves a call, so the two are joined by the call's site.
 * Just before a safe call, the code pushes the address at which the Haskell thread goes on. That
 * is the thread's top frame, and the C stack returns into the same code.
 *
 * An unsafe call leaves no trace in the heap: its thread seems to run. It is known by an OS thread
 * that slept in a call from Haskell code all through the reading, and belongs to no safe call.
 */
#include "dump/foreign.h"

#include "dump/describe.h"
#include "lib/proc.h"
#include "report/notes.h"

#define SITE_BYTES_MAX 384 /* from that push to the end of the call */
#define NEAR_BYTES 16384   /* a call may be this far from where its thread goes on */

struct tasks LIST_OF(struct task);

struct site {
    uint64_t continuation;
    struct LIST_OF(struct dump_thread) threads;
    struct tasks tasks;
    UT_hash_handle hh;
};

static struct site *site_at(struct site *sites, uint64_t continuation)
{
    struct site *site;

    HASH_FIND(hh, sites, &continuation, sizeof(continuation), site);
    return site;
}

static struct site *list_sites(struct dump *dump, const struct heap_threads *found)
{
    struct site *sites = NULL, *site;

    for (size_t i = 0; i < found->count; i++) {
        const struct heap_stack *stack = found->items[i].stack;

        if (dump->threads[i].state != HEAP_FOREIGN || !stack->count)
            continue;
        if (!(site = site_at(sites, stack->addresses[0]))) {
            site = REGION_NEW(&dump->region, struct site, .continuation = stack->addresses[0]);
            HASH_ADD(hh, sites, continuation, sizeof(site->continuation), site);
        }
        list_add(&dump->region, &site->threads, &dump->threads[i]);
    }
    return sites;
}

/* The address is an immediate, or relative to the end of the instruction. */
static struct site *site_before(struct dump *dump, struct site *sites, uint64_t return_address)
{
    struct site *site = NULL;
    int32_t operand;

    for (uint64_t end = return_address;
         !site && return_address - end < SITE_BYTES_MAX &&
         space_read_code(dump->space, end - sizeof(operand), &operand, sizeof(operand));
         end--)
        site = site_at(sites, (uint32_t)operand) ?: site_at(sites, end + operand);
    return site;
}

/* Returns those that sleep in a call from Haskell code, but from none of the sites. */
static struct tasks add_tasks(struct dump *dump, struct site *sites)
{
    struct tasks others = {0};
    struct proc_thread *threads = NULL;
    struct task task;
    size_t count;

    if (proc_threads(dump->process.pid, &threads, &count) < 0)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        struct site *site;

        if (!task_read(dump->process.pid, threads[i].tid, dump->memory_fd, dump->space, &task) ||
            !task.at_rest || task.unwound.end != UNWIND_HASKELL)
            continue;
        site = site_before(dump, sites, task.unwound.haskell_ip);
        list_add(&dump->region, site ? &site->tasks : &others,
                 region_copy(&dump->region, &task, sizeof(task)));
    }
    free(threads);
    return others;
}

static bool are_alike(const struct task *a, const struct task *b)
{
    bool alike = a->system_call == b->system_call && a->unwound.count == b->unwound.count &&
                 a->unwound.haskell_ip == b->unwound.haskell_ip;

    for (size_t i = 0; alike && i < a->unwound.count; i++)
        alike = a->steps[i].address == b->steps[i].address;
    return alike;
}

static void add_call(struct dump *dump, struct dump_thread *thread, const struct task *task,
                     struct frames *frames)
{
    uint64_t places = hash_mix(describe_stack(dump, task, frames), thread->stack->places);

    describe_call(dump, thread, task);
    frames->items[frames->count++] = (struct frame){.name = "[foreign call]"};
    for (size_t i = 0; i < thread->stack->count && frames->count < FRAMES_MAX; i++)
        frames->items[frames->count++] = thread->stack->frames[i];
    thread->stack = dump_intern_stack(dump, frames->items, frames->count, places);
}

static void forget_descriptor(struct dump_thread *thread)
{
    thread->descriptor = DUMP_UNKNOWN;
    thread->file = NULL;
}

/* Where all of a site's OS threads do the same, it does not matter which is whose. */
static void join_site(struct dump *dump, const struct site *site, struct frames *frames)
{
    bool alike = site->tasks.count == site->threads.count &&
                 !list_any(task, &site->tasks, !are_alike(task, site->tasks.items[0]));

    list_each(thread, &site->threads) {
        const struct task *own = NULL;

        if (thread->tid)
            list_each(task, &site->tasks)
                own = task->tid == thread->tid ? task : own;
        if (own || alike)
            add_call(dump, thread, own ?: site->tasks.items[0], frames);
        if (!own && site->threads.count > 1)
            forget_descriptor(thread);
    }
}

/* Sets the frames to those of the Haskell code that made the call. */
static void name_caller(struct dump *dump, const struct task *task, struct frames *frames)
{
    frames->count =
        space_name(dump->space, task->unwound.haskell_ip, ADDRESS_RETURN, frames->items);
}

static bool is_unsafe(struct dump *dump, const struct site *sites, const struct task *task,
                      struct frames *frames)
{
    if (task_is_stopped(task) || task->system_call == TASK_NO_CALL ||
        !list_any(mark, &dump->marks, mark->tid == task->tid && mark->switches == task->switches))
        return false;
    for (const struct site *site = sites; site; site = site->hh.next) {
        if (site->tasks.count < site->threads.count &&
            site->continuation - task->unwound.haskell_ip + NEAR_BYTES < 2UL * NEAR_BYTES)
            return false;
    }
    /* C without rules for unwinding looks like Haskell code, but has no Haskell name. */
    name_caller(dump, task, frames);
    return frames->items[0].kind == FRAME_HASKELL;
}

static void add_unsafe_call(struct dump *dump, struct dump_thread *thread, const struct task *task,
                            struct frames *frames)
{
    name_caller(dump, task, frames);
    frames->items[frames->count++] =
        (struct frame){.name = FRAME_NO_CALLERS, .kind = FRAME_UNKNOWN};
    thread->stack = dump_intern_stack(dump, frames->items, frames->count, 0);
    add_call(dump, thread, task, frames);
}

static void note_unsafe(struct dump *dump, const struct task *task, struct frames *frames)
{
    name_caller(dump, task, frames);
    notes_add(&dump->region, &dump->notes,
              "an unsafe foreign call from %s is waiting in %s; until it returns, its capability "
              "runs no other thread, and no collection can start",
              frames->items[0].name, describe_call_name(dump, task));
}

/* Each task is that of a running thread, so if there are as many, none of those really runs. */
static void join_unsafe(struct dump *dump, const struct tasks *tasks, size_t running,
                        struct frames *frames)
{
    bool alike = !list_any(task, tasks, !are_alike(task, tasks->items[0]));

    list_each(task, tasks)
        note_unsafe(dump, task, frames);
    if (tasks->count != running)
        return;
    for (struct dump_thread *at = dump->threads; at < dump->threads + dump->count; at++) {
        if (at->state != HEAP_RUNNING)
            continue;
        at->state = HEAP_FOREIGN;
        at->unsafe = true;
        if (alike)
            add_unsafe_call(dump, at, tasks->items[0], frames);
        if (running > 1)
            forget_descriptor(at);
    }
}

void foreign_add_calls(struct dump *dump, const struct heap_threads *found)
{
    struct site *sites = list_sites(dump, found);
    struct frames *frames = memory_allocate(sizeof(*frames));
    struct tasks others = {0};
    size_t running = 0;

    for (size_t i = 0; i < dump->count; i++)
        running += dump->threads[i].state == HEAP_RUNNING;
    if (sites || running)
        others = add_tasks(dump, sites);
    for (const struct site *site = sites; site; site = site->hh.next)
        join_site(dump, site, frames);
    list_keep(task, &others, running && !dump->incomplete && is_unsafe(dump, sites, task, frames));
    if (others.count && others.count <= running)
        join_unsafe(dump, &others, running, frames);
    HASH_CLEAR(hh, sites);
    free(frames);
}
