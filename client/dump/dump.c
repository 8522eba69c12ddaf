#include "dump/dump.h"

#include <stdio.h>
#include <unistd.h>

static int compare_id(const void *id, const void *item)
{
    uint64_t wanted = *(const uint64_t *)id, found = ((const struct dump_thread *)item)->id;

    return (wanted > found) - (wanted < found);
}

struct dump_thread *dump_find(const struct dump *dump, uint64_t id)
{
    return dump->count
               ? bsearch(&id, dump->threads, dump->count, sizeof(*dump->threads), compare_id)
               : NULL;
}

uint64_t dump_add_place(uint64_t places, const struct frame *frame, uint64_t address)
{
    return frame->name[0] == '[' ? hash_mix(places, address) : places;
}

const struct dump_stack *dump_intern_stack(struct dump *dump, const struct frame *frames,
                                           size_t count, uint64_t places)
{
    struct dump_stack *stack;
    char *key = NULL;
    size_t bytes = 0;
    FILE *out = memory_checked(open_memstream(&key, &bytes));

    fwrite(&places, sizeof(places), 1, out);
    for (size_t i = 0; i < count; i++)
        fprintf(out, "%s%c%s:%u%c", frames[i].name, 0, frames[i].source ?: "", frames[i].line, 0);
    fclose(out);
    HASH_FIND(hh, dump->stacks, key, bytes, stack);
    if (!stack) {
        const char *kept = region_copy(&dump->region, key, bytes + 1);

        stack = region_allocate(&dump->region, sizeof(*stack) + count * sizeof(*frames));
        stack->index = dump->stack_count++;
        stack->places = places;
        stack->count = count;
        memcpy(stack->frames, frames, count * sizeof(*frames));
        HASH_ADD_KEYPTR(hh, dump->stacks, kept, bytes, stack);
    }
    free(key);
    return stack;
}

void dump_set_descriptor(struct dump *dump, struct dump_thread *thread, int descriptor)
{
    char path[64], target[PATH_MAX];
    ssize_t length;

    thread->descriptor = descriptor;
    if (thread > dump->threads && thread[-1].descriptor == descriptor) {
        thread->file = thread[-1].file;
        return;
    }
    snprintf(path, sizeof(path), "/proc/%d/fd/%d", dump->process.pid, descriptor);
    length = readlink(path, target, sizeof(target));
    thread->file = length > 0 ? region_format(&dump->region, "%.*s", (int)length, target) : NULL;
}

bool dump_read_memory(const struct dump *dump, uint64_t address, void *into, size_t bytes)
{
    return pread(dump->memory_fd, into, bytes, (off_t)address) == (ssize_t)bytes;
}

void dump_clear(struct dump *dump)
{
    HASH_CLEAR(hh, dump->stacks);
    region_free(&dump->region);
}
