#include "dump/haskell.h"

#include <time.h>

#include "dump/cycles.h"
#include "dump/task.h"
#include "heap/source.h"
#include "heap/version.h"
#include "lib/proc.h"
#include "report/notes.h"
#include "sampling/frames.h"

#define SECOND_READING_AFTER_NS 100000000

/* Returns whether all of them are stopped. */
static bool mark_tasks(struct dump *dump)
{
    struct proc_thread *threads = NULL;
    struct task task;
    bool stopped = true;
    size_t count;

    if (proc_threads(dump->process.pid, &threads, &count) < 0)
        count = 0;
    for (size_t i = 0; i < count; i++) {
        if (!task_read_status(dump->process.pid, threads[i].tid, &task))
            continue;
        stopped &= task_is_stopped(&task);
        list_add(&dump->region, &dump->marks,
                 REGION_NEW(&dump->region, struct dump_mark, task.tid, task.switches));
    }
    free(threads);
    return stopped && dump->marks.count;
}

static void note_stopped(struct dump *dump)
{
    for (struct dump_thread *at = dump->threads; at < dump->threads + dump->count; at++) {
        if (at->state == HEAP_RUNNING) {
            at->state = HEAP_OTHER;
            at->stopped = true;
        }
    }
    notes_add(&dump->region, &dump->notes,
              "the process is stopped by a signal or a debugger, so no thread can go on");
}

int haskell_read(struct dump *dump, struct heap_threads *found, struct failure *failure)
{
    char note[HEAP_VERSION_NOTE_MAX];
    struct heap_source source;
    int error = heap_source_open(dump->process.pid, &source, failure);

    if (error)
        return error;

    bool stopped = mark_tasks(dump);

    error = heap_threads_read(&source, found, failure);
    heap_source_close(&source);
    if (error)
        return error;
    dump->haskell = true;
    dump->incomplete = found->incomplete != NULL;
    dump->threads = region_allocate(&dump->region, (found->count + 1) * sizeof(*dump->threads));
    for (; dump->count < found->count; dump->count++) {
        const struct heap_thread *from = &found->items[dump->count];
        struct dump_thread *thread = &dump->threads[dump->count];

        *thread = (struct dump_thread){
            .id = from->id,
            .label = from->label && *from->label ? from->label : NULL,
            .object = from->object,
            .tvars = from->tvars,
            .tvar_count = from->state == HEAP_STM ? from->tvar_count : 0,
            .awaited_id = from->other_id,
            .waited_ns = DUMP_UNKNOWN,
            .descriptor = DUMP_UNKNOWN,
            .state = from->state,
            .of_runtime = from->role != HEAP_ORDINARY,
            .moved = from->moved,
        };
        if (from->descriptor >= 0)
            dump_set_descriptor(dump, thread, from->descriptor);
    }
    if (stopped)
        note_stopped(dump);
    if (found->incomplete)
        notes_add(&dump->region, &dump->notes, "threads may be missing: %s", found->incomplete);
    if (heap_version_note(dump->process.pid, note))
        notes_add(&dump->region, &dump->notes, "%s", note);
    return 0;
}

/* The runtime's frames apply a function or catch an exception, and say nothing about a caller. */
static uint64_t name_frames(struct dump *dump, const struct heap_stack *stack, bool with_runtime,
                            struct frames *frames)
{
    static const char *const ends[] = {[HEAP_STACK_CUT] = FRAME_TOO_DEEP,
                                       [HEAP_STACK_MOVED] = "[moved while it was read]",
                                       [HEAP_STACK_UNREAD] = "[stack not readable]"};
    const char *end = ends[stack->end];
    uint64_t places = 0;

    frames->count = 0;
    for (size_t i = 0; i < stack->count; i++) {
        struct frame *added = &frames->items[frames->count];
        size_t count;

        if (frames->count >= FRAMES_DEPTH_MAX) {
            end = FRAME_TOO_DEEP;
            break;
        }
        count = space_name(dump->space, stack->addresses[i], ADDRESS_HASKELL_FRAME, added);
        if (with_runtime || added->kind != FRAME_RUNTIME) {
            frames->count += count;
            places = dump_add_place(places, added, stack->addresses[i]);
        }
    }
    if (end)
        frames->items[frames->count++] = (struct frame){.name = end, .kind = FRAME_UNKNOWN};
    return places;
}

void haskell_name_stacks(struct dump *dump, const struct heap_threads *found)
{
    const struct dump_stack **named = memory_zeroed(found->stack_count + 1, sizeof(void *));
    struct frames *frames = memory_allocate(sizeof(*frames));

    for (size_t i = 0; i < found->count; i++) {
        const struct heap_stack *stack = found->items[i].stack;

        if (!named[stack->index]) {
            uint64_t places = name_frames(dump, stack, dump->keeps_runtime_frames, frames);

            /* After a tail call, the runtime's frames are all that there is. */
            if (!frames->count)
                places = name_frames(dump, stack, true, frames);
            named[stack->index] = dump_intern_stack(dump, frames->items, frames->count, places);
        }
        dump->threads[i].stack = named[stack->index];
    }
    free(frames);
    free((void *)named);
}

struct readings {
    const struct dump *dump;
    const struct heap_threads *first;
    struct heap_threads second;
};

static int compare_id(const void *id, const void *item)
{
    uint64_t wanted = *(const uint64_t *)id, found = ((const struct heap_thread *)item)->id;

    return (wanted > found) - (wanted < found);
}

/* The collector may have moved the object between the readings. */
static bool still_waits(void *context, const struct dump_thread *thread)
{
    const struct readings *readings = context;
    const struct heap_thread *before = &readings->first->items[thread - readings->dump->threads];
    const struct heap_thread *after =
        readings->second.count ? bsearch(&thread->id, readings->second.items,
                                         readings->second.count, sizeof(*after), compare_id)
                               : NULL;

    return after && after->state == before->state && after->other_id == before->other_id &&
           after->stack->count == before->stack->count &&
           memcmp(after->stack->addresses, before->stack->addresses,
                  before->stack->count * sizeof(uint64_t)) == 0;
}

void haskell_find_deadlocks(struct dump *dump, const struct heap_threads *found)
{
    struct readings readings = {.dump = dump, .first = found};
    struct failure failure;

    cycles_find(dump);
    if (!dump->deadlocks.count)
        return;
    nanosleep(&(struct timespec){.tv_nsec = SECOND_READING_AFTER_NS}, NULL);
    if (heap_threads_of_process(dump->process.pid, &readings.second, &failure) < 0) {
        notes_add(&dump->region, &dump->notes,
                  "some threads seemed to wait for each other, but a second reading failed: %s",
                  failure.message);
        dump->deadlocks.count = 0;
    }
    cycles_confirm(dump, still_waits, &readings);
    heap_threads_clear(&readings.second);
}
