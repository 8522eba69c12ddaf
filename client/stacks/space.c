#include "stacks/space.h"

#include <errno.h>
#include <sys/param.h>
#include <uthash.h>

#include "stacks/advice.h"
#include "stacks/mapped.h"
#include "stacks/names.h"
#include "support/memory.h"

#define PAGE_BYTES 4096
#define PAGES_MAX 16384

/* A walk over a Haskell stack reads an info table for every frame. */
struct code_page {
    uint64_t address;
    size_t first, end; /* the part that the file has */
    UT_hash_handle hh;
    uint8_t bytes[PAGE_BYTES];
};

static void forget_pages(struct space *space)
{
    struct code_page *page = space->pages, *next;

    HASH_CLEAR(hh, space->pages);
    for (; page; page = next) {
        next = page->hh.next;
        free(page);
    }
}

static int open_file(struct space *space, const struct process_mapping *mapping)
{
    if (space->image_count >= SPACE_FILES_MAX)
        return -EMFILE;
    if (mapping->path[0] == '/')
        return process_open_mapped(&space->process, mapping);
    /* A 32-bit process has another vdso. */
    return mapping->start > UINT32_MAX ? image_copy_vdso() : -ENOEXEC;
}

/* An open file keeps its inode, so no other can turn up under that number. */
static struct image *image_of(struct space *space, const struct process_mapping *mapping)
{
    struct image *image = space->images;

    if (mapping->path[0] != '/' && strcmp(mapping->path, "[vdso]") != 0)
        return NULL;
    while (image && (image->inode != mapping->inode || image->device != mapping->device))
        image = image->next;
    if (image && (image->file ? !image_has_changed(image) : !strcmp(image->path, mapping->path)))
        return image;
    image = image_open(&space->process, mapping, open_file(space, mapping));
    image->has_haskell =
        space->haskell && image->file && process_runs_file(&space->process, image->file->fd);
    image->next = space->images;
    space->images = image;
    space->image_count++;
    return image;
}

static void add_mapping(struct space *space, const struct process_mapping *mapping)
{
    struct mapped mapped = {.image = image_of(space, mapping)};
    size_t index = space->ranges.count;
    uint64_t address = 0;

    /* Some JIT compilers write their code to a memfd or to shared memory. */
    if (mapped.image && (mapped.image->error == -ENOEXEC || mapped.image->error == -ENODEV ||
                         (mapped.image->error && strncmp(mapping->path, "/memfd:", 7) == 0)))
        mapped.image = NULL;
    mapped.is_readable = mapped.image && mapped.image->file &&
                         elf_file_code_address(mapped.image->file, mapping->offset,
                                               mapping->end - mapping->start, &address);
    mapped.bias = mapping->start - address;
    ranges_add(&space->ranges, mapping->start, mapping->end, index);
    space->mapped = memory_resize(space->mapped, space->ranges.capacity, sizeof(mapped));
    space->mapped[index] = mapped;
}

static bool is_current(const struct space *space, const char *maps)
{
    if (!space->maps || strcmp(maps, space->maps) != 0)
        return false;
    /* A library can be unloaded, written over and loaded again just where it was. */
    for (size_t i = 0; i < space->ranges.count; i++)
        if (space->mapped[i].image && image_has_changed(space->mapped[i].image))
            return false;
    return true;
}

static bool has_jit_code(const struct space *space)
{
    for (size_t i = 0; i < space->ranges.count; i++)
        if (!space->mapped[i].is_readable)
            return true;
    return false;
}

void space_refresh(struct space *space)
{
    char *maps = process_read_maps(&space->process);
    struct process_mapping mapping;

    if (maps && !is_current(space, maps)) {
        free(space->maps);
        space->maps = memory_format("%s", maps);
        forget_pages(space);
        ranges_clear(&space->ranges);
        for (char *rest = maps; process_next_mapping(&rest, &mapping);)
            add_mapping(space, &mapping);
        ranges_sort(&space->ranges);
    }
    free(maps);
    if (has_jit_code(space))
        perf_map_refresh(&space->perf_map, &space->process, &space->texts);
}

int space_open(pid_t pid, bool haskell, struct space **result)
{
    struct space *space = memory_zeroed(1, sizeof(*space));
    int error = process_open(&space->process, pid);

    space->haskell = haskell;
    if (!error)
        space_refresh(space);
    if (!space->maps) {
        space_close(space);
        return error ? error : -ESRCH;
    }
    *result = space;
    return 0;
}

void space_close(struct space *space)
{
    if (!space)
        return;
    for (struct image *image = space->images, *next; image; image = next) {
        next = image->next;
        names_release(image->names);
        image_close(image);
    }
    advice_release(space->advice);
    forget_pages(space);
    perf_map_clear(&space->perf_map);
    texts_clear(&space->texts);
    ranges_clear(&space->ranges);
    process_close(&space->process);
    free(space->mapped);
    free(space->maps);
    free(space);
}

uint64_t space_program(const struct space *space)
{
    return space->process.program;
}

const struct mapped *space_find(const struct space *space, uint64_t address)
{
    const struct range *range = ranges_find(&space->ranges, address);

    return range ? &space->mapped[range->value] : NULL;
}

struct site space_site(struct space *space, uint64_t address)
{
    const struct mapped *mapped = space_find(space, address);

    if (mapped && mapped->is_readable)
        return image_site(mapped->image, address - mapped->bias);
    return (struct site){.kind = !mapped ? CODE_NONE : mapped->image ? CODE_NATIVE : CODE_JIT};
}

enum code_kind space_code_kind(struct space *space, uint64_t address)
{
    return space_site(space, address).kind;
}

static const struct code_page *page_of(struct space *space, uint64_t address)
{
    uint64_t start = address - address % PAGE_BYTES;
    struct code_page *page;

    HASH_FIND(hh, space->pages, &start, sizeof(start), page);
    if (page)
        return page;

    const struct mapped *mapped = space_find(space, address);
    const struct elf_file *file = mapped && mapped->is_readable ? mapped->image->file : NULL;
    const struct range *segment =
        file ? ranges_find(&file->segments, address - mapped->bias) : NULL;

    if (!segment)
        return NULL;
    if (HASH_COUNT(space->pages) == PAGES_MAX)
        forget_pages(space);

    uint64_t own = start - mapped->bias;

    page = memory_allocate(sizeof(*page));
    page->address = start;
    page->first = MIN(MAX(segment->start, own) - own, PAGE_BYTES);
    page->end = MIN(segment->end - own, PAGE_BYTES);
    if (!elf_file_read(file, own + page->first, page->bytes + page->first, page->end - page->first))
        page->end = 0;
    HASH_ADD(hh, space->pages, address, sizeof(start), page);
    return page;
}

bool space_read_code(struct space *space, uint64_t address, void *into, size_t bytes)
{
    for (size_t done = 0, part; done < bytes; done += part) {
        const struct code_page *page = page_of(space, address + done);
        size_t at = (address + done) % PAGE_BYTES;

        part = MIN(bytes - done, PAGE_BYTES - at);
        if (!page || at < page->first || at + part > page->end)
            return false;
        memcpy((char *)into + done, page->bytes + at, part);
    }
    return true;
}
