#include "dump/describe.h"

#include <poll.h>

#include <perfd/system_calls.h>

#define DESCRIPTOR(call) [__NR_##call] = {#call, .takes_descriptor = true},
#define POLLED(call) [__NR_##call] = {#call, .polls = true},
#define OTHER(call) [__NR_##call] = {.name = #call},

static const struct {
    const char *name;
    bool takes_descriptor, polls;
} calls[] = {SYSTEM_CALL_ROWS(DESCRIPTOR, POLLED, OTHER)};

static bool is_one_of(const char *name, const char *const *names)
{
    while (*names && strcmp(*names, name) != 0)
        names++;
    return *names;
}

static bool is_known(long number)
{
    return (size_t)number < ARRAY_LENGTH(calls) && calls[number].name;
}

const char *describe_call_name(struct dump *dump, const struct task *task)
{
    return is_known(task->system_call)
               ? calls[task->system_call].name
               : region_format(&dump->region, "system call %ld", task->system_call);
}

enum heap_state describe_call(struct dump *dump, struct dump_thread *thread,
                              const struct task *task)
{
    static const char *const sleeps[] = {"nanosleep", "clock_nanosleep", NULL};
    static const char *const selects[] = {"select", "pselect6", NULL};
    static const char *const transfers[] = {
        "epoll_wait", "epoll_pwait", "io_uring_enter", "io_getevents", "sendfile", "splice", NULL};
    const uint64_t *arguments = task->arguments;
    struct pollfd polled;
    long number = task->system_call;

    if (number < 0)
        return HEAP_OTHER;
    thread->system_call = describe_call_name(dump, task);
    if (!is_known(number))
        return HEAP_OTHER;
    if (calls[number].takes_descriptor) {
        dump_set_descriptor(dump, thread, (int)arguments[0]);
        return HEAP_IO;
    }
    if (calls[number].polls) {
        if (arguments[1] == 1 && dump_read_memory(dump, arguments[0], &polled, sizeof(polled)) &&
            polled.fd >= 0)
            dump_set_descriptor(dump, thread, polled.fd);
        return arguments[1] ? HEAP_IO : HEAP_DELAY;
    }
    if (is_one_of(thread->system_call, selects))
        return arguments[0] ? HEAP_IO : HEAP_DELAY;
    return is_one_of(thread->system_call, sleeps)      ? HEAP_DELAY
           : is_one_of(thread->system_call, transfers) ? HEAP_IO
                                                       : HEAP_OTHER;
}

static void add_mark(struct frames *frames, const char *name)
{
    frames->items[frames->count++] = (struct frame){.name = name, .kind = FRAME_UNKNOWN};
}

uint64_t describe_stack(struct dump *dump, const struct task *task, struct frames *frames)
{
    enum unwind_end end = task->unwound.end;
    uint64_t places = 0;
    size_t i;

    frames->count = 0;
    for (i = 0; i < task->unwound.count && frames->count < FRAMES_DEPTH_MAX; i++) {
        struct frame *added = &frames->items[frames->count];

        frames->count +=
            space_name(dump->space, task->steps[i].address, task->steps[i].role, added);
        places = dump_add_place(places, added, task->steps[i].address);
    }
    if (i < task->unwound.count || end == UNWIND_TOO_DEEP || end == UNWIND_COPY_ENDS)
        add_mark(frames, FRAME_TOO_DEEP);
    else if (end == UNWIND_NO_RULE)
        add_mark(frames, FRAME_NO_CALLERS);
    return places;
}
