/*
 * The runtime does not say which OS thread serves a call, so the two are joined by the call's site.
 * Just before a safe call, the code pushes the address at which the Haskell thread goes on. That
 * is the thread's top frame, and the C stack returns into the same code.
 */
#include "dump/foreign.h"

#include "dump/describe.h"
#include "lib/proc.h"

#define SITE_BYTES_MAX 384 /* from that push to the end of the call */

struct site {
    uint64_t continuation;
    struct LIST_OF(struct dump_thread) threads;
    struct LIST_OF(struct task) tasks;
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

static void add_tasks(struct dump *dump, struct site *sites)
{
    struct proc_thread *threads = NULL;
    struct task task;
    size_t count;

    if (proc_threads(dump->process.pid, &threads, &count) < 0)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        struct site *site;

        if (task_read(dump->process.pid, threads[i].tid, dump->memory_fd, dump->space, &task) &&
            task.at_rest && task.unwound.end == UNWIND_HASKELL &&
            (site = site_before(dump, sites, task.unwound.haskell_ip)))
            list_add(&dump->region, &site->tasks, region_copy(&dump->region, &task, sizeof(task)));
    }
    free(threads);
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
    describe_call(dump, thread, task);
    describe_stack(dump, task, frames);
    frames->items[frames->count++] = (struct frame){.name = "[foreign call]"};
    for (size_t i = 0; i < thread->stack->count && frames->count < FRAMES_MAX; i++)
        frames->items[frames->count++] = thread->stack->frames[i];
    thread->stack = dump_intern_stack(dump, frames->items, frames->count);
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
        if (!own && site->threads.count > 1) {
            thread->descriptor = DUMP_UNKNOWN;
            thread->file = NULL;
        }
    }
}

void foreign_add_calls(struct dump *dump, const struct heap_threads *found)
{
    struct site *sites = list_sites(dump, found);
    struct frames *frames = memory_allocate(sizeof(*frames));

    if (sites)
        add_tasks(dump, sites);
    for (const struct site *site = sites; site; site = site->hh.next)
        join_site(dump, site, frames);
    HASH_CLEAR(hh, sites);
    free(frames);
}
