#include "stacks/advice.h"

#include <stdlib.h>
#include <string.h>

#include "stacks/ipe.h"
#include "stacks/mapped.h"
#include "stacks/names.h"
#include "support/memory.h"

static char *advise_native(const struct image *image)
{
    if (!image->file)
        return memory_format("%s has no names because it could not be opened: %s. Root can open "
                             "any file that a process has mapped, even a deleted one.",
                             image->path, strerror(-image->error));
    if (image_has_changed(image))
        return memory_format("%s was written to while it was profiled.", image->path);
    if (!image->symbols.has_symtab)
        return memory_format("%s is stripped, and no debug file was found for it. To name its "
                             "functions, install its debug package (-dbgsym or -dbg on Debian), or "
                             "do not strip it.",
                             image->path);
    return memory_format("Some code of %s lies outside every symbol. Build it with -g, and give "
                         "functions written in assembly a .size.",
                         image->path);
}

static char *advise_haskell(const struct image *image)
{
    if (ipe_has_compressed(image->names->ipe))
        return memory_format("The -finfo-table-map tables of %s are compressed, and are not read. "
                             "Build it with -g, or with a GHC that does not compress them.",
                             image->path);
    if (!image->symbols.has_symtab)
        return memory_format("%s is stripped, so Haskell code in it has no name. Build it and its "
                             "libraries with -finfo-table-map (GHC 9.6 and later), which survives "
                             "stripping, or with -g and keep the symbols or a debug file.",
                             image->path);
    return memory_format("Some Haskell code in %s has no name: GHC names only exported functions. "
                         "Build the program and its libraries with -g, -finfo-table-map (GHC 9.6 "
                         "and later) or -fexpose-internal-symbols (9.2 and later).",
                         image->path);
}

static char *advise_jit(const struct space *space)
{
    static const char *const reasons[] = {
        [PERF_MAP_ABSENT] = ("does not exist. Node writes it with --perf-basic-prof, and Java with "
                             "jcmd PID Compiler.perfmap"),
        [PERF_MAP_READ] = "has no line for it",
        [PERF_MAP_UNREADABLE] = "is not a regular file that you can read",
        [PERF_MAP_FOREIGN] = "belongs to neither the process's user nor root",
        [PERF_MAP_TOO_LARGE] = "is too large to read",
    };

    return memory_format("Some JIT code has no name: the process's /tmp/perf-%d.map %s.",
                         space->process.inner_pid, reasons[space->perf_map.state]);
}

const char *const *space_advice(struct space *space)
{
    size_t count = 0;

    advice_release(space->advice);
    space->advice = memory_zeroed(2 * space->image_count + 3, sizeof(char *));
    for (const struct image *image = space->images; image; image = image->next) {
        if (image->names && image->names->met_unknown_haskell)
            space->advice[count++] = advise_haskell(image);
        if (image->names && image->names->met_unknown_native)
            space->advice[count++] = advise_native(image);
    }
    if (space->met_unknown_jit)
        space->advice[count++] = advise_jit(space);
    if (space->met_unmapped)
        space->advice[count] = memory_format("Some code was unmapped before it could be named.");
    return (const char *const *)space->advice;
}

void advice_release(char **advice)
{
    for (char **sentence = advice; sentence && *sentence; sentence++)
        free(*sentence);
    free(advice);
}
