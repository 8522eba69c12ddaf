/* Functions, inlined calls and lines from DWARF. Its texts live as long as the Dwarf. */
#pragma once

#include <elfutils/libdw.h>

#include "stacks/frame.h"
#include "stacks/symbols.h"

struct source;

struct source_place {
    const char *function; /* a symbol or a plain name; or NULL */
    const char *file;     /* or NULL */
    uint32_t line;
};

/* `dwarf` may be NULL. */
struct source *source_open(Dwarf *dwarf);
void source_close(struct source *source);

/* Whether some module was built by GHC with -g. */
bool source_has_haskell(const struct source *source);

/* Innermost first; the last is the function that was not inlined. Returns how many, maybe 0. */
size_t source_find(struct source *source, uint64_t address,
                   struct source_place places[FRAME_INLINED_MAX]);

/* Sets `function` to the binding that GHC made the code from, if it says. Returns the module's
 * name, which lives as long as `source`; or NULL. */
const char *source_find_haskell(struct source *source, const struct symbols *symbols,
                                uint64_t address, struct source_place *place);
