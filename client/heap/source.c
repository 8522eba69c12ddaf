#include "heap/source.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/file.h"
#include "lib/ghc_heap.h"
#include "lib/maps.h"
#include "lib/memory.h"
#include "lib/proc.h"

#define PAGE_IS_PRESENT (1ULL << 63)
#define PAGE_IS_SWAPPED (1ULL << 62)
#define SPAN_PAGES 64
#define SPANS 16384
#define SPAN_LIFE_NS (500 * NS_PER_MS)
#define WAIT_US 200
#define DESCRIPTORS 256

/* Which of some neighbouring pages were swapped out. */
struct span {
    uint64_t first_page, swapped;
    int64_t expires_ns;
};

struct code_range {
    uint64_t start, end;
};

struct live_process {
    pid_t tid;
    int pagemap, directory; /* these stay with the program, whoever gets its pid */
    int64_t deadline_ns;
    uint64_t start, end, used_end;
    struct code_range *code;
    size_t code_count, code_capacity;
    struct span spans[SPANS];
    struct {
        bool known, is_eventfd;
        uint32_t number;
    } descriptors[DESCRIPTORS];
};

static bool has_ended(const struct live_process *process)
{
    uint64_t entry;

    return pread(process->pagemap, &entry, sizeof(entry), 0) == 0;
}

static int check_resident(struct live_process *process, uint64_t address)
{
    uint64_t page = address / HEAP_PAGE, first = page - page % SPAN_PAGES, entries[SPAN_PAGES];
    struct span *span = &process->spans[page / SPAN_PAGES % SPANS];
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC_COARSE);
    uint64_t bit = 1ULL << page % SPAN_PAGES;

    if (span->first_page == first && now_ns < span->expires_ns && !(span->swapped & bit))
        return 0;

    ssize_t got = pread(process->pagemap, entries, sizeof(entries), first * sizeof(*entries));

    if (got < (ssize_t)((page - first + 1) * sizeof(*entries)))
        return has_ended(process) ? -ESRCH : -EFAULT;
    *span = (struct span){first, 0, now_ns + SPAN_LIFE_NS};
    for (size_t i = 0; i < got / sizeof(*entries); i++)
        span->swapped |= entries[i] & PAGE_IS_SWAPPED ? 1ULL << i : 0;
    return span->swapped & bit ? -ENODATA : 0;
}

/* Unlike /proc/PID/mem, this call leaves alone what is protected or belongs to a device. */
static int read_pages(void *context, uint64_t address, size_t count, void *into)
{
    struct live_process *process = context;
    struct iovec local = {into, count * HEAP_PAGE}, remote = {(void *)address, local.iov_len};

    if (!address || address > INT64_MAX)
        return -EFAULT;
    for (size_t i = 0; i < count; i++) {
        int error = check_resident(process, address + i * HEAP_PAGE);

        if (error)
            return error;
    }

    ssize_t got = process_vm_readv(process->tid, &local, 1, &remote, 1, 0);
    int error = got < 0 ? -errno : -EFAULT;

    return got == (ssize_t)local.iov_len ? 0 : has_ended(process) ? -ESRCH : error;
}

static int page_states(void *context, uint64_t address, enum heap_page_state *states)
{
    const struct live_process *process = context;
    uint64_t entries[GHC_MEGABLOCK / HEAP_PAGE];

    if (pread(process->pagemap, entries, sizeof(entries), address / HEAP_PAGE * sizeof(*entries)) !=
        sizeof(entries))
        return -ESRCH;
    for (size_t i = 0; i < ARRAY_LENGTH(entries); i++)
        states[i] = entries[i] & PAGE_IS_PRESENT   ? HEAP_PAGE_RESIDENT
                    : entries[i] & PAGE_IS_SWAPPED ? HEAP_PAGE_SWAPPED
                                                   : HEAP_PAGE_ABSENT;
    return 0;
}

static int compare_to_range(const void *key, const void *item)
{
    const struct code_range *range = item;
    uint64_t address = *(const uint64_t *)key;

    return address < range->start ? -1 : address >= range->end;
}

static bool is_code(void *context, uint64_t address)
{
    const struct live_process *process = context;

    return process->code_count && bsearch(&address, process->code, process->code_count,
                                          sizeof(*process->code), compare_to_range);
}

static bool is_eventfd(void *context, uint32_t descriptor)
{
    struct live_process *process = context;
    __typeof__(*process->descriptors) *slot = &process->descriptors[descriptor % DESCRIPTORS];
    char path[32], target[32] = "";

    if (!slot->known || slot->number != descriptor) {
        snprintf(path, sizeof(path), "fd/%u", descriptor);
        slot->known = true;
        slot->number = descriptor;
        slot->is_eventfd = readlinkat(process->directory, path, target, sizeof(target) - 1) > 0 &&
                           strcmp(target, "anon_inode:[eventfd]") == 0;
    }
    return slot->is_eventfd;
}

static bool wait_briefly(void *context)
{
    const struct live_process *process = context;

    usleep(WAIT_US);
    return clock_read_ns(CLOCK_MONOTONIC) < process->deadline_ns;
}

/* A megablock's first descriptor points to its first block. */
static int check_megablock(struct live_process *process, uint64_t address)
{
    struct ghc_block blocks[HEAP_PAGE / sizeof(struct ghc_block)];
    int error = address % GHC_MEGABLOCK ? -ENOEXEC : read_pages(process, address, 1, blocks);

    if (error)
        return error == -EFAULT ? -ENOEXEC : error;
    return blocks[GHC_FIRST_BLOCK].start == address + GHC_FIRST_BLOCK * GHC_BLOCK ? 0 : -ENOEXEC;
}

typedef void mapping_fn(struct live_process *process, const struct mapping *mapping, void *context);

static int read_maps(struct live_process *process, mapping_fn *take, void *context)
{
    int fd = openat(process->directory, "maps", O_RDONLY | O_CLOEXEC);
    struct mapping mapping;
    char *line = NULL;
    size_t size = 0;

    if (fd < 0)
        return -errno;

    FILE *file = memory_checked(fdopen(fd, "r"));

    while (getline(&line, &size, file) > 0) {
        if (maps_parse(line, &mapping))
            take(process, &mapping, context);
    }
    free(line);
    fclose(file);
    return 0;
}

static void look_for_heap(struct live_process *process, const struct mapping *mapping,
                          void *context)
{
    int *result = context;

    if (mapping->inode)
        return;
    if (*result == 0) {
        process->end = mapping->start == process->end ? mapping->end : process->end;
    } else if (mapping->writable) {
        int error = check_megablock(process, mapping->start);

        /* Swapped memory is taken for a heap only where the runtime asks for that. */
        if (error == -ENODATA && mapping->start != GHC_USUAL_HEAP)
            error = -ENOEXEC;
        *result = error && *result == -ENODATA ? *result : error;
        process->start = mapping->start;
        process->end = mapping->end;
    }
}

static int find_heap(struct live_process *process)
{
    int result = -ESRCH, error = read_maps(process, look_for_heap, &result);

    return error ? error : result;
}

/* The largest part of the heap that cannot be written is the one that has not been needed yet. */
static void note_mapping(struct live_process *process, const struct mapping *mapping, void *context)
{
    uint64_t *unused_bytes = context;

    if (mapping->executable) {
        process->code = memory_grow(process->code, process->code_count, &process->code_capacity,
                                    sizeof(*process->code));
        process->code[process->code_count++] = (struct code_range){mapping->start, mapping->end};
    } else if (!mapping->writable && mapping->start >= process->start &&
               mapping->start < process->end && mapping->end - mapping->start > *unused_bytes) {
        *unused_bytes = mapping->end - mapping->start;
        process->used_end = mapping->start;
    }
}

static int survey(void *context, struct heap_extent *extent)
{
    struct live_process *process = context;
    uint64_t unused_bytes = 0;
    char text[128];

    process->code_count = 0;
    process->used_end = process->end;
    process->deadline_ns = clock_deadline_ns(HEAP_PATIENCE_S);
    if (read_maps(process, note_mapping, &unused_bytes) ||
        file_read_text(process->directory, "statm", text, sizeof(text)) < 0 || has_ended(process))
        return -ESRCH;
    extent->used_end = process->used_end;
    extent->rss_bytes = strtoull(text + strcspn(text, " "), NULL, 10) * HEAP_PAGE;
    return 0;
}

static int open_files(struct live_process *process, pid_t pid)
{
    pid_t tid = proc_live_thread(pid);
    char path[64];

    if (tid < 0)
        return tid;
    process->tid = tid;
    snprintf(path, sizeof(path), "/proc/%d/task/%d", pid, tid);
    if ((process->directory = open(path, O_PATH | O_CLOEXEC)) < 0 ||
        (process->pagemap = openat(process->directory, "pagemap", O_RDONLY | O_CLOEXEC)) < 0)
        return -errno;
    return 0;
}

int heap_source_open(pid_t pid, struct heap_source *source, struct failure *failure)
{
    struct live_process *process = memory_zeroed(1, sizeof(*process));

    process->pagemap = process->directory = -1;
    process->deadline_ns = clock_deadline_ns(HEAP_PATIENCE_S);
    *source = (struct heap_source){read_pages, is_eventfd, wait_briefly, process,    0,
                                   0,          survey,     is_code,      page_states};

    int error = open_files(process, pid);

    if (!error)
        error = sysconf(_SC_PAGESIZE) == HEAP_PAGE ? find_heap(process) : -ENOEXEC;
    source->start = process->start;
    source->end = process->end;
    if (!error)
        return 0;
    heap_source_close(source);
    switch (error) {
    case -ENOEXEC:
        return failure_set(failure, error, "process %d has no Haskell heap", pid);
    case -ENODATA:
        return failure_set(failure, error,
                           "the heap of process %d is swapped out, and is not read back in", pid);
    case -ENOENT:
    case -ESRCH:
        return failure_set(failure, -ESRCH, "process %d has ended", pid);
    case -EPERM:
    case -EACCES:
        return failure_set(failure, -EACCES,
                           "reading the memory of process %d needs the right to ptrace it; "
                           "run this as root",
                           pid);
    default:
        return failure_set(failure, error, "cannot read the memory of process %d: %s", pid,
                           strerror(-error));
    }
}

void heap_source_close(struct heap_source *source)
{
    struct live_process *process = source->context;
    const int descriptors[] = {process->pagemap, process->directory};

    for (size_t i = 0; i < ARRAY_LENGTH(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    free(process->code);
    free(process);
}

int heap_source_blame_memory(struct failure *failure, int error)
{
    return failure_set(failure, error,
                       "the process's memory makes no sense as a heap of GHC 8.10 to 9.12; "
                       "it may be starting, ending or corrupt");
}
