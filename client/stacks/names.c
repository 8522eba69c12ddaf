#include "stacks/names.h"

#include <uthash.h>

#include "stacks/demangle.h"
#include "stacks/haskell_symbol.h"
#include "stacks/ipe.h"
#include "stacks/mapped.h"
#include "stacks/plt.h"
#include "stacks/source.h"
#include "support/memory.h"

struct name_key {
    uint64_t address, role;
};

struct cached_name {
    struct name_key key;
    UT_hash_handle hh;
    size_t count;
    struct frame frames[];
};

static void forget_names(struct image_names *names)
{
    struct cached_name *entry = names->cache, *next;

    HASH_CLEAR(hh, names->cache);
    for (; entry; entry = next) {
        next = entry->hh.next;
        free(entry);
    }
}

void names_release(struct image_names *names)
{
    if (!names)
        return;
    forget_names(names);
    source_close(names->source);
    ipe_close(names->ipe);
    free(names);
}

static struct frame unknown_native(struct texts *texts, struct image *image)
{
    const char *slash = strrchr(image->path, '/');

    /* The kernel keeps no names for the inner functions of the vdso. */
    if (!slash)
        return (struct frame){.name = image->path, .kind = FRAME_NATIVE};
    image->names->met_unknown_native = true;
    return (struct frame){.name = texts_take(texts, memory_format("[unknown in %s]", slash + 1)),
                          .kind = FRAME_UNKNOWN};
}

static const char *readable(struct texts *texts, const char *symbol)
{
    return texts_take(texts, demangle_symbol(symbol));
}

static struct source *source_of(struct image *image)
{
    if (!image->names->source)
        image->names->source = source_open(image_dwarf(image));
    return image->names->source;
}

static size_t name_native(struct texts *texts, struct image *image, uint64_t address,
                          struct frame *frames)
{
    const char *symbol = symbols_find(image_symbols(image), address);
    struct plt_stub stub;
    uint64_t offset;

    frames[0] = (struct frame){.kind = FRAME_NATIVE};
    if (image_site(image, address).is_sigreturn)
        frames[0].name = "[signal]";
    else if (image_stg_gate(image, address, &offset))
        frames[0].name = "StgRun";
    else if (plt_find(image->file, address, &stub))
        frames[0].name =
            stub.target ? texts_take(texts, memory_format("%s@plt", readable(texts, stub.target)))
                        : "[plt]";
    else if (symbol && image->path[0] == '[' && symbol[0] != '_')
        /* Of its two names, the one that differs from that of its caller in libc. */
        frames[0].name = texts_take(texts, memory_format("__vdso_%s", symbol));
    if (frames[0].name)
        return 1;

    struct source_place places[SPACE_INLINED_MAX] = {0};
    size_t count = source_find(source_of(image), address, places);

    count += !count;
    if (symbol)
        places[count - 1].function = symbol;
    for (size_t i = 0; i < count; i++) {
        frames[i] = places[i].function ? (struct frame){.name = readable(texts, places[i].function),
                                                        .kind = FRAME_NATIVE}
                                       : unknown_native(texts, image);
        frames[i].source = places[i].file;
        frames[i].line = places[i].line;
    }
    return count;
}

/* A label has no size, and the code of a module without labels may follow it. So it reaches only
 * to another symbol of its own module. */
static const char *haskell_label(const struct symbols *symbols, uint64_t address)
{
    struct symbol_label label;

    if (!symbols_find_label(symbols, address, &label) || !label.next)
        return NULL;

    char *module = haskell_symbol_module(label.name), *next = haskell_symbol_module(label.next);
    bool is_bounded = module && next && strcmp(module, next) == 0;

    free(module);
    free(next);
    return is_bounded ? label.name : NULL;
}

static bool name_binding(struct texts *texts, const char *module, struct source_place place,
                         struct frame *frame)
{
    if (!module || !place.function[0])
        return false;
    frame->name = texts_take(texts, memory_format("%s.%s", module, place.function));
    frame->source = place.file && place.file[0] ? place.file : NULL;
    frame->line = place.line;
    return true;
}

static const char *module_of(struct texts *texts, const struct ipe_place *entry)
{
    const char *slash = strrchr(entry->file, '/'), *base = slash ? slash + 1 : entry->file;

    if (!entry->is_imported)
        return entry->module;
    return texts_take(texts, memory_format("%.*s", (int)strcspn(base, "."), base));
}

/* GHC's own name for code that it made from no binding: "$wgo_s1Ab_info" reads "go_s1Ab". */
static const char *name_of_table(struct texts *texts, const struct ipe_place *entry)
{
    const char *name = entry->table + (strncmp(entry->table, "$w", 2) == 0 ? 2 : 0);
    int length = (int)(strlen(name) - strlen("_info"));

    if (length <= 0 || strncmp(name, "block_", 6) == 0)
        return NULL;
    return texts_take(texts, memory_format("%s.%.*s", entry->module, length, name));
}

static struct frame name_haskell(struct texts *texts, struct image *image, uint64_t address)
{
    const char *symbol = symbols_find(image_symbols(image), address);
    struct frame frame = {.kind = FRAME_HASKELL};
    struct plt_stub stub;
    uint64_t offset;

    if (image_stg_gate(image, address, &offset))
        symbol = "StgReturn";
    else if (!symbol && plt_find(image->file, address, &stub))
        symbol = stub.target;
    if (symbol && !(frame.name = texts_take(texts, haskell_symbol_decode(symbol))) &&
        strncmp(symbol, "_blk_", 5) != 0)
        return (struct frame){.name = texts_keep(texts, symbol), .kind = FRAME_RUNTIME};
    if (!image->names->ipe)
        image->names->ipe = ipe_open(image->file);

    struct source_place place;
    struct ipe_place entry;
    bool has_entry = ipe_find(image->names->ipe, address, &entry);

    if (has_entry &&
        name_binding(texts, module_of(texts, &entry),
                     (struct source_place){entry.binding, entry.file, entry.line}, &frame))
        return frame;

    const char *module =
        source_find_haskell(source_of(image), image_symbols(image), address, &place);

    if (name_binding(texts, module, place, &frame))
        return frame;
    if (!frame.name && (symbol = haskell_label(image_symbols(image), address)))
        frame.name = texts_take(texts, haskell_symbol_decode(symbol));
    if (!frame.name && has_entry)
        frame.name = name_of_table(texts, &entry);
    if (frame.name)
        return frame;
    image->names->met_unknown_haskell = true;
    return (struct frame){.name = "[unknown Haskell code]", .kind = FRAME_UNKNOWN};
}

static const struct cached_name *look_up(struct texts *texts, struct image *image,
                                         struct name_key key)
{
    struct frame frames[SPACE_INLINED_MAX];
    struct cached_name *entry;
    size_t count = 1;

    HASH_FIND(hh, image->names->cache, &key, sizeof(key), entry);
    if (entry)
        return entry;
    if (key.role == ADDRESS_HASKELL_FRAME || image_site(image, key.address).kind == CODE_HASKELL)
        frames[0] = name_haskell(texts, image, key.address);
    else
        count = name_native(texts, image, key.address, frames);
    if (HASH_COUNT(image->names->cache) == NAMES_CACHED_MAX)
        forget_names(image->names);
    entry = memory_allocate(sizeof(*entry) + count * sizeof(*frames));
    entry->key = key;
    entry->count = count;
    for (size_t i = 0; i < count; i++) {
        entry->frames[i] = frames[i];
        entry->frames[i].object = image->path;
    }
    HASH_ADD(hh, image->names->cache, key, sizeof(key), entry);
    return entry;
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
                  struct frame frames[SPACE_INLINED_MAX])
{
    address -= role == ADDRESS_RETURN;

    const struct mapped *mapped = space_find(space, address);
    struct image *image = mapped ? mapped->image : NULL;

    if (!image) {
        frames[0] = name_outside_files(space, address, mapped);
        return 1;
    }
    if (!image->names)
        image->names = memory_zeroed(1, sizeof(*image->names));
    if (!mapped->is_readable) {
        frames[0] = unknown_native(&space->texts, image);
        frames[0].object = image->path;
        return 1;
    }

    const struct cached_name *entry =
        look_up(&space->texts, image, (struct name_key){address - mapped->bias, role});

    memcpy(frames, entry->frames, entry->count * sizeof(*frames));
    return entry->count;
}
