#include "stacks/space.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/clock.h"
#include "lib/hash.h"
#include "lib/memory.h"
#include "stacks/mappings.h"
#include "stacks/names.h"
#include "stacks/perf_map.h"

#define PAGE_BYTES 4096
#define PAGES_MAX 16384
#define SPACE_FILES_MAX 4096

struct space {
    struct process process;
    bool haskell;
    char *maps;            /* as last listed */
    bool has_new_mappings; /* since then */
    struct mappings mappings;
    uint64_t time_ns;     /* that look-ups are about; or 0 */
    struct image *images; /* newest first, with those that are mapped no more */
    size_t image_count;
    struct code_page *pages;

    struct perf_map perf_map;
    struct texts texts;
    bool met_unknown_jit, met_unmapped;
};

struct page_key {
    const struct elf_file *file;
    uint64_t address; /* the file's own */
};

/* A walk over a Haskell stack reads an info table for every frame. */
struct code_page {
    struct page_key key;
    size_t first, end; /* the part that the file has */
    UT_hash_handle hh;
    uint8_t bytes[PAGE_BYTES];
};

static int open_file(struct space *space, const struct mapping *mapping)
{
    if (space->image_count >= SPACE_FILES_MAX)
        return -EMFILE;
    if (mapping->path[0] == '/')
        return process_open_mapped(&space->process, mapping);
    /* A 32-bit process has another vdso. */
    return mapping->start > UINT32_MAX ? image_copy_vdso() : -ENOEXEC;
}

/* An open file keeps its inode, so no other can turn up under that number. */
static struct image *image_of(struct space *space, const struct mapping *mapping)
{
    struct image *image = space->images;

    if (mapping->path[0] != '/' && strcmp(mapping->path, "[vdso]") != 0)
        return NULL;
    while (image && (image->inode != mapping->inode || image->device != mapping->device))
        image = image->next;
    if (image && image->file && !image_has_changed(image))
        return image;

    struct image *known = image;

    /* A file that was missing or half written may be whole by now. */
    image = image_open(&space->process, mapping, open_file(space, mapping));
    if (known && !known->file && !image->file &&
        (image->error == -EMFILE || strcmp(known->path, image->path) == 0)) {
        image_close(image);
        return known;
    }
    image->has_haskell =
        space->haskell && image->file && process_runs_file(&space->process, image->file->fd);
    image->next = space->images;
    space->images = image;
    space->image_count++;
    return image;
}

static void open_mapping(struct space *space, struct known_mapping *known)
{
    const struct mapping *mapping = &known->mapping;
    struct mapped mapped = {.image = image_of(space, mapping)};
    uint64_t address = 0;

    /* Some JIT compilers write their code to a memfd or to shared memory. */
    if (mapped.image && (mapped.image->error == -ENOEXEC || mapped.image->error == -ENODEV ||
                         (mapped.image->error && strncmp(mapping->path, "/memfd:", 7) == 0)))
        mapped.image = NULL;
    mapped.is_readable = mapped.image && mapped.image->file &&
                         elf_file_code_address(mapped.image->file, mapping->offset,
                                               mapping->end - mapping->start, &address);
    mapped.bias = mapping->start - address;
    known->mapped = mapped;
    known->is_opened = true;
}

/* Steps through the last listing, and opens its files. `index` starts at 0. */
static const struct mapped *next_listed(struct space *space, size_t *index)
{
    while (*index < space->mappings.count) {
        struct known_mapping *known = &space->mappings.items[(*index)++];

        if (!mappings_is_in_last_listing(&space->mappings, known))
            continue;
        if (!known->is_opened)
            open_mapping(space, known);
        return &known->mapped;
    }
    return NULL;
}

static bool is_current(struct space *space, const char *maps)
{
    const struct mapped *mapped;

    if (!space->maps || space->has_new_mappings || strcmp(maps, space->maps) != 0)
        return false;
    /* A library can be unloaded, written over and loaded again just where it was. */
    for (size_t i = 0; (mapped = next_listed(space, &i));)
        if (mapped->image && image_has_changed(mapped->image))
            return false;
    return true;
}

void space_refresh(struct space *space)
{
    struct period when = {.from_ns = clock_read_ns(CLOCK_MONOTONIC)};
    char *maps = process_read_maps(&space->process);
    const struct mapped *mapped;
    bool has_jit_code = false;

    when.until_ns = clock_read_ns(CLOCK_MONOTONIC);
    if (maps && !is_current(space, maps)) {
        free(space->maps);
        space->maps = memory_copy_text(maps);
        space->has_new_mappings = false;
        mappings_list(&space->mappings, maps, when);
    }
    free(maps);
    for (size_t i = 0; (mapped = next_listed(space, &i));)
        has_jit_code |= !mapped->is_readable;
    if (has_jit_code)
        perf_map_refresh(&space->perf_map, &space->process, &space->texts);
}

/* Its file is opened only if a sample needs it. */
void space_add_mapping(struct space *space, const char *line, uint64_t time_ns)
{
    char *copy = memory_copy_text(line), *rest = copy;
    struct mapping mapping;

    if (process_next_mapping(&rest, &mapping))
        mappings_add(&space->mappings, &mapping, time_ns);
    free(copy);
    space->has_new_mappings = true;
}

void space_add_gap(struct space *space, uint64_t from_ns, uint64_t until_ns)
{
    mappings_add_gap(&space->mappings, (struct period){from_ns, until_ns});
    space->has_new_mappings = true;
}

void space_set_recorded_until(struct space *space, uint64_t time_ns)
{
    space->mappings.recorded.until_ns = time_ns;
}

void space_hand_over(struct space *from, struct space *to)
{
    mappings_clear(&to->mappings);
    to->mappings = from->mappings;
    from->mappings = (struct mappings){0};
    for (size_t i = 0; i < to->mappings.count; i++)
        to->mappings.items[i].is_opened = false;
    to->has_new_mappings = true;
    space_refresh(to);
}

void space_set_time(struct space *space, uint64_t time_ns)
{
    space->time_ns = space->mappings.recorded.until_ns ? time_ns : 0;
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

int space_use_debug_file(struct space *space, const char *path, struct failure *failure)
{
    struct elf_file *given = path ? debug_info_open_given(path, failure) : NULL;
    const struct elf_file *program = NULL;

    if (!given)
        return path ? failure->code : 0;
    for (struct image *image = space->images; image; image = image->next) {
        if (!image->file || image->is_loaded || image->debug_file)
            continue;
        if (debug_info_belongs_to(given, image->file)) {
            image->debug_file = given;
            return 0;
        }
        if (process_runs_file(&space->process, image->file->fd))
            program = image->file;
    }
    debug_info_explain_mismatch(given, path, program, failure);
    elf_file_close(given);
    return failure->code;
}

void space_close(struct space *space)
{
    if (!space)
        return;
    for (struct image *image = space->images, *next; image; image = next) {
        next = image->next;
        names_release(&image->names);
        image_close(image);
    }
    HASH_RELEASE(space->pages, free);
    perf_map_clear(&space->perf_map);
    texts_clear(&space->texts);
    mappings_clear(&space->mappings);
    process_close(&space->process);
    free(space->maps);
    free(space);
}

uint64_t space_program(const struct space *space)
{
    return space->process.program;
}

/* NULL if no executable mapping is known to hold the address. */
static const struct mapped *find_mapped(struct space *space, uint64_t address)
{
    struct known_mapping *known = mappings_find(&space->mappings, address, space->time_ns);

    if (!known)
        return NULL;
    if (!known->is_opened)
        open_mapping(space, known);
    /* The file that has this inode now may not be the one that ran. */
    if (space->time_ns && known->mapped.image &&
        space->time_ns < known->mapped.image->unchanged_since_ns)
        return NULL;
    return &known->mapped;
}

struct code_facts space_facts(struct space *space, uint64_t address)
{
    const struct mapped *mapped = find_mapped(space, address);

    if (mapped && mapped->is_readable)
        return image_facts(mapped->image, address - mapped->bias);
    return (struct code_facts){.kind = !mapped         ? CODE_NONE
                                       : mapped->image ? CODE_NATIVE
                                                       : CODE_JIT};
}

static struct frame name_outside_files(struct space *space, uint64_t address, bool is_mapped)
{
    const char *name = is_mapped ? perf_map_find(&space->perf_map, address) : NULL;

    if (name)
        return (struct frame){.name = name, .kind = FRAME_JIT};
    *(is_mapped ? &space->met_unknown_jit : &space->met_unmapped) = true;
    return (struct frame){.name = is_mapped ? "[unknown JIT code]" : "[unknown]",
                          .kind = FRAME_UNKNOWN};
}

size_t space_name(struct space *space, uint64_t address, enum address_role role,
                  struct frame frames[FRAME_INLINED_MAX])
{
    address -= role == ADDRESS_RETURN;

    const struct mapped *mapped = find_mapped(space, address);

    if (mapped && mapped->is_readable)
        return names_find(&space->texts, mapped->image, address - mapped->bias, role, frames);
    frames[0] = mapped && mapped->image ? names_unknown(&space->texts, mapped->image)
                                        : name_outside_files(space, address, mapped);
    return 1;
}

void space_advise(const struct space *space, struct region *region, struct strings *notes)
{
    static const char *const reasons[] = {
        [PERF_MAP_ABSENT] = ("does not exist. Node writes it with --perf-basic-prof, and Java with "
                             "jcmd PID Compiler.perfmap"),
        [PERF_MAP_READ] = "has no line for it",
        [PERF_MAP_UNREADABLE] = "is not a regular file that you can read",
        [PERF_MAP_FOREIGN] = "belongs to neither the process's user nor root",
        [PERF_MAP_TOO_LARGE] = "is too large to read",
    };

    for (const struct image *image = space->images; image; image = image->next)
        names_advise(image, region, notes);
    if (space->met_unknown_jit)
        notes_add(region, notes, "Some JIT code has no name: the process's /tmp/perf-%d.map %s.",
                  space->process.inner_pid, reasons[space->perf_map.state]);
    if (space->met_unmapped)
        notes_add(
            region, notes,
            "Some code has no name because it is not known what was mapped there at the "
            "time: its file changed before it could be read, or the host mapped code faster than "
            "perfd could follow.");
}

static const struct code_page *page_of(struct space *space, uint64_t address)
{
    uint64_t start = address - address % PAGE_BYTES;
    const struct mapped *mapped = find_mapped(space, address);
    struct code_page *page;

    if (!mapped || !mapped->is_readable)
        return NULL;

    const struct elf_file *file = mapped->image->file;
    struct page_key key;

    memset(&key, 0, sizeof(key));
    key.file = file;
    key.address = start - mapped->bias;
    HASH_FIND(hh, space->pages, &key, sizeof(key), page);
    if (page)
        return page;

    const struct range *segment = ranges_find(&file->segments, address - mapped->bias);

    if (!segment)
        return NULL;
    if (HASH_COUNT(space->pages) == PAGES_MAX)
        HASH_RELEASE(space->pages, free);

    uint64_t own = key.address;

    page = memory_allocate(sizeof(*page));
    page->key = key;
    page->first = MIN(MAX(segment->start, own) - own, PAGE_BYTES);
    page->end = MIN(segment->end - own, PAGE_BYTES);
    if (!elf_file_read(file, own + page->first, page->bytes + page->first, page->end - page->first))
        page->end = 0;
    HASH_ADD(hh, space->pages, key, sizeof(key), page);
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
