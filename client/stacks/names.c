#include "stacks/names.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"
#include "stacks/haskell_symbol.h"
#include "stacks/ipe.h"
#include "stacks/origins.h"
#include "stacks/plt.h"
#include "stacks/source.h"

struct name_key {
    uint64_t address, role;
};

struct cached_name {
    struct name_key key;
    UT_hash_handle hh;
    size_t count;
    struct frame frames[];
};

void names_release(struct image_names *names)
{
    HASH_RELEASE(names->cache, free);
    source_close(names->source);
    ipe_close(names->ipe);
    origins_close(names->origins);
}

static struct frame unknown_native(struct texts *texts, struct image *image)
{
    const char *slash = strrchr(image->path, '/');

    /* The kernel keeps no names for the inner functions of the vdso. */
    if (!slash)
        return (struct frame){.name = image->path, .kind = FRAME_NATIVE};
    image->names.met_unknown_native = true;
    return (struct frame){.name = texts_take(texts, memory_format("[unknown in %s]", slash + 1)),
                          .kind = FRAME_UNKNOWN};
}

static const char *readable(struct texts *texts, const char *symbol)
{
    return texts_take(texts, symbols_readable_name(symbol));
}

static struct source *source_of(struct image *image)
{
    if (!image->names.source)
        image->names.source = source_open(image_dwarf(image));
    return image->names.source;
}

static struct origins *origins_of(struct image *image)
{
    if (!image->names.origins)
        image->names.origins = origins_open(image->file, image_symbols(image));
    return image->names.origins;
}

static struct frame unnamed_native(struct texts *texts, struct image *image, uint64_t address)
{
    struct frame frame = unknown_native(texts, image);
    const char *part =
        image->has_haskell ? origins_find_runtime(origins_of(image), address, true) : NULL;

    return part ? (struct frame){.name = part, .kind = FRAME_RUNTIME} : frame;
}

static struct frame unnamed_haskell(struct texts *texts, struct image *image, uint64_t address)
{
    const char *part = origins_find_runtime(origins_of(image), address, false);

    if (part)
        return (struct frame){.name = part, .kind = FRAME_RUNTIME};

    char *origin = origins_find_haskell(origins_of(image), address);
    struct frame frame = {.name = "[unknown Haskell code]", .kind = FRAME_UNKNOWN};

    image->names.met_unknown_haskell = true;
    if (origin)
        frame = (struct frame){.name = texts_take(texts, memory_format("[in %s]", origin)),
                               .kind = FRAME_HASKELL};
    free(origin);
    return frame;
}

static size_t name_native(struct texts *texts, struct image *image, uint64_t address,
                          struct frame *frames)
{
    const char *symbol = symbols_find(image_symbols(image), address);
    struct plt_stub stub;
    uint64_t offset;

    frames[0] = (struct frame){.kind = FRAME_NATIVE};
    if (image_facts(image, address).is_sigreturn)
        frames[0].name = "[signal]";
    else if (image_stg_run_name(image, address, &offset))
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

    struct source_place places[FRAME_INLINED_MAX] = {0};
    size_t count = source_find(source_of(image), address, places);

    count += !count;
    if (symbol)
        places[count - 1].function = symbol;
    for (size_t i = 0; i < count; i++) {
        frames[i] = places[i].function ? (struct frame){.name = readable(texts, places[i].function),
                                                        .kind = FRAME_NATIVE}
                                       : unnamed_native(texts, image, address);
        frames[i].source = places[i].file;
        frames[i].line = places[i].line;
    }
    return count;
}

/* A label has no size, and the code of a module without labels may follow it. So it reaches only
 * to another symbol of its own module. */
static const char *haskell_label(const struct symbols *symbols, uint64_t address)
{
    const char *following, *label = symbols_find_label(symbols, address, &following);

    if (!label || !following)
        return NULL;

    char *module = haskell_symbol_module(label), *next = haskell_symbol_module(following);
    bool is_bounded = module && next && strcmp(module, next) == 0;

    free(module);
    free(next);
    return is_bounded ? label : NULL;
}

static bool name_binding(struct texts *texts, const char *module, struct source_place place,
                         struct frame *frame)
{
    if (!module || !place.function[0])
        return false;
    frame->name = texts_take(texts, haskell_symbol_of_binding(module, place.function));
    frame->source = place.file && place.file[0] ? place.file : NULL;
    frame->line = place.line;
    return true;
}

static const char *module_of(struct texts *texts, const struct ipe_place *entry)
{
    const char *base = basename(entry->file);

    if (!entry->is_imported)
        return entry->module;
    return texts_take(texts, memory_format("%.*s", (int)strcspn(base, "."), base));
}

static struct frame name_haskell(struct texts *texts, struct image *image, uint64_t address)
{
    const char *symbol = symbols_find(image_symbols(image), address);
    struct frame frame = {.kind = FRAME_HASKELL};
    struct plt_stub stub;
    uint64_t offset;

    if (image_stg_run_name(image, address, &offset))
        symbol = "StgReturn";
    else if (!symbol && plt_find(image->file, address, &stub))
        symbol = stub.target;
    if (symbol && !(frame.name = texts_take(texts, haskell_symbol_decode(symbol))) &&
        strncmp(symbol, "_blk_", 5) != 0)
        return (struct frame){.name = texts_keep(texts, symbol), .kind = FRAME_RUNTIME};
    if (!image->names.ipe)
        image->names.ipe = ipe_open(image->file);

    struct source_place place;
    struct ipe_place entry;
    bool has_entry = ipe_find(image->names.ipe, address, &entry);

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
        frame.name = texts_take(texts, haskell_symbol_of_table(entry.module, entry.table));
    return frame.name ? frame : unnamed_haskell(texts, image, address);
}

static const struct cached_name *look_up(struct texts *texts, struct image *image,
                                         struct name_key key)
{
    struct frame frames[FRAME_INLINED_MAX];
    struct cached_name *entry;
    size_t count = 1;

    HASH_FIND(hh, image->names.cache, &key, sizeof(key), entry);
    if (entry)
        return entry;
    if (key.role == ADDRESS_HASKELL_FRAME || image_facts(image, key.address).kind == CODE_HASKELL)
        frames[0] = name_haskell(texts, image, key.address);
    else
        count = name_native(texts, image, key.address, frames);
    /* Names are read when first needed, and so may have come from the file's next contents. */
    if (image_has_changed(image)) {
        frames[0] = unknown_native(texts, image);
        count = 1;
    }
    if (HASH_COUNT(image->names.cache) == NAMES_CACHED_MAX)
        HASH_RELEASE(image->names.cache, free);
    entry = memory_allocate(sizeof(*entry) + count * sizeof(*frames));
    entry->key = key;
    entry->count = count;
    for (size_t i = 0; i < count; i++) {
        entry->frames[i] = frames[i];
        entry->frames[i].object = image->path;
    }
    HASH_ADD(hh, image->names.cache, key, sizeof(key), entry);
    return entry;
}

size_t names_find(struct texts *texts, struct image *image, uint64_t address,
                  enum address_role role, struct frame frames[FRAME_INLINED_MAX])
{
    const struct cached_name *entry = look_up(texts, image, (struct name_key){address, role});

    memcpy(frames, entry->frames, entry->count * sizeof(*frames));
    return entry->count;
}

struct frame names_unknown(struct texts *texts, struct image *image)
{
    struct frame frame = unknown_native(texts, image);

    frame.object = image->path;
    return frame;
}

static const char *advice_for_native(const struct image *image, struct region *region)
{
    if (image->error == -ENOENT)
        return region_format(region,
                             "%s has no names because it was deleted or replaced before it could "
                             "be opened. Root can open such a file for as long as it is mapped.",
                             image->path);
    if (!image->file)
        return region_format(region,
                             "%s has no names because it could not be opened: %s. Root can open "
                             "any file that a process has mapped, even a deleted one.",
                             image->path, strerror(-image->error));
    if (image_has_changed(image))
        return region_format(region, "%s was written to while it was profiled.", image->path);
    if (!image->symbols.has_symtab)
        return region_format(region,
                             "%s is stripped, and no debug file was found for it. To name its "
                             "functions, install its debug package (-dbgsym or -dbg on Debian), or "
                             "give an unstripped copy with --debug-file.",
                             image->path);
    if (image->debug_info.dwarf)
        return region_format(region,
                             "Some code of %s lies outside every symbol, as the start-up code that "
                             "the compiler adds does. Functions written in assembly need a .size.",
                             image->path);
    return region_format(region,
                         "Some code of %s lies outside every symbol. Build it with -g, and give "
                         "functions written in assembly a .size.",
                         image->path);
}

static const char *advice_for_haskell(const struct image *image, struct region *region)
{
    if (ipe_has_compressed(image->names.ipe))
        return region_format(region,
                             "The -finfo-table-map tables of %s are compressed, and are not read. "
                             "Build it with -g, or with a GHC that does not compress them.",
                             image->path);
    if (ipe_has_tables(image->names.ipe))
        return region_format(
            region,
            "Some Haskell code in %s has no name, though the file has info table "
            "maps. They leave out GHC's runtime, libraries that were built "
            "without them, and the last function of each module.%s",
            image->path,
            image->symbols.has_symtab ? "" : " The file is stripped; its symbols would name more.");
    if (source_has_haskell(image->names.source))
        return region_format(region,
                             "Some Haskell code in %s has no name, though the file has DWARF. That "
                             "leaves out libraries that were built without it, and code that GHC "
                             "made from no binding.",
                             image->path);
    if (!image->symbols.has_symtab)
        return region_format(region,
                             "%s is stripped, so its Haskell functions have no names. Install "
                             "its debug package, or give an "
                             "unstripped copy with --debug-file. Or build it and its "
                             "libraries with -finfo-table-map (GHC 9.6 and later), which survives "
                             "stripping, or with -g and keep the symbols or a debug file.",
                             image->path);
    return region_format(region,
                         "Some Haskell code in %s has no name: GHC names only exported functions. "
                         "Build the program and its libraries with -g, -finfo-table-map (GHC 9.6 "
                         "and later) or -fexpose-internal-symbols (9.2 and later).",
                         image->path);
}

void names_advise(const struct image *image, struct region *region, struct strings *notes)
{
    /* The advice for a stripped Haskell program holds for its C too. */
    bool covered = image->names.met_unknown_haskell && !image->symbols.has_symtab &&
                   !ipe_has_tables(image->names.ipe) && !image_has_changed(image);

    if (image->names.met_unknown_haskell)
        notes_add(region, notes, "%s", advice_for_haskell(image, region));
    if (image->names.met_unknown_native && !covered)
        notes_add(region, notes, "%s", advice_for_native(image, region));
}
