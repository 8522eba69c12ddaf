#include "heap/kinds.h"

#include <stdlib.h>
#include <string.h>

#include "heap/closures.h"
#include "lib/memory.h"
#include "stacks/haskell_symbol.h"
#include "stacks/space.h"

#define NAME_BYTES_MAX 1024

static struct heap_kind named(const char *name, enum heap_kind_type type)
{
    return (struct heap_kind){.name = memory_copy_text(name), .type = type};
}

static struct heap_kind of_constructor(struct heap_reader *reader, const struct ghc_way *way,
                                       uint64_t code)
{
    char text[NAME_BYTES_MAX];

    if (!heap_constructor_name(reader, way, code, text, sizeof(text)))
        return named("[unknown constructor]", HEAP_KIND_CONSTRUCTOR);

    /* An operator can have colons too, but it follows a dot. */
    char *colon = strchr(text, ':');

    if (!colon || colon == text || !colon[1] || colon[-1] == '.')
        return named(text, HEAP_KIND_CONSTRUCTOR);
    *colon = '\0';

    struct heap_kind kind = named(colon + 1, HEAP_KIND_CONSTRUCTOR);

    kind.package = memory_checked(strndup(text, haskell_symbol_package_length(text)));
    return kind;
}

static struct heap_kind of_compiled(struct space *space, uint64_t code, enum heap_kind_type type)
{
    struct frame frames[FRAME_INLINED_MAX] = {{.name = "[unknown Haskell code]"}};

    if (space)
        space_name(space, code, ADDRESS_HASKELL_FRAME, frames);
    return named(frames[0].name, type);
}

static struct heap_kind of_runtime(uint32_t closure)
{
    static const struct {
        enum ghc_closure first, last;
        const char *name;
        enum heap_kind_type type;
    } rows[] = {
        {GHC_THUNK_SELECTOR, GHC_THUNK_SELECTOR, "[field selector]", HEAP_KIND_THUNK},
        {GHC_BCO, GHC_BCO, "[bytecode]", HEAP_KIND_FUNCTION},
        {GHC_AP, GHC_AP, "[application]", HEAP_KIND_THUNK},
        {GHC_PAP, GHC_PAP, "[partial application]", HEAP_KIND_FUNCTION},
        {GHC_AP_STACK, GHC_AP_STACK, "[interrupted evaluation]", HEAP_KIND_THUNK},
        {GHC_IND, GHC_IND, "[evaluated thunk]", HEAP_KIND_OTHER},
        {GHC_BLACKHOLE, GHC_BLACKHOLE, "[evaluated thunk]", HEAP_KIND_OTHER},
        {GHC_BLACKHOLE + 1, GHC_TVAR - 1, "MVar#", HEAP_KIND_OTHER},
        {GHC_TVAR, GHC_TVAR, "TVar#", HEAP_KIND_OTHER},
        {GHC_ARR_WORDS, GHC_ARR_WORDS, "ByteArray#", HEAP_KIND_BYTES},
        {GHC_FIRST_ARRAY, GHC_LAST_ARRAY, "Array#", HEAP_KIND_ARRAY},
        {GHC_LAST_ARRAY + 1, GHC_LAST_ARRAY + 2, "MutVar#", HEAP_KIND_OTHER},
        {GHC_LAST_ARRAY + 3, GHC_LAST_ARRAY + 3, "Weak#", HEAP_KIND_OTHER},
        {GHC_TSO, GHC_TSO, "[thread]", HEAP_KIND_OTHER},
        {GHC_STACK, GHC_STACK, "[stack]", HEAP_KIND_STACK},
        {GHC_TREC_CHUNK, GHC_TREC_CHUNK, "[transaction]", HEAP_KIND_OTHER},
        {GHC_FIRST_SMALL_ARRAY, GHC_LAST_SMALL_ARRAY, "SmallArray#", HEAP_KIND_ARRAY},
        {GHC_COMPACT, GHC_COMPACT, "Compact#", HEAP_KIND_OTHER},
        {GHC_CONTINUATION, GHC_CONTINUATION, "[continuation]", HEAP_KIND_STACK},
    };

    for (size_t i = 0; i < ARRAY_LENGTH(rows); i++) {
        if (closure >= rows[i].first && closure <= rows[i].last)
            return named(rows[i].name, rows[i].type);
    }
    return named("[object of the runtime]", HEAP_KIND_OTHER);
}

void heap_kind_of_code(struct heap_reader *reader, const struct ghc_way *way, struct space *space,
                       uint64_t code, struct heap_kind *kind)
{
    uint32_t closure = heap_info(reader, code).type;

    if (closure >= GHC_CONSTR && closure <= GHC_CONSTR_NOCAF)
        *kind = of_constructor(reader, way, code);
    else if (closure >= GHC_FUN && closure <= GHC_THUNK_STATIC)
        *kind =
            of_compiled(space, code, closure < GHC_THUNK ? HEAP_KIND_FUNCTION : HEAP_KIND_THUNK);
    else
        *kind = of_runtime(closure);
}

void heap_kind_of_stretch(enum heap_stretch what, struct heap_kind *kind)
{
    static const char *const names[HEAP_STRETCHES] = {
        [HEAP_STRETCH_PINNED] = "[pinned blocks]",
        [HEAP_STRETCH_EVALUATED] = "[evaluated thunk]",
        [HEAP_STRETCH_UNUSED] = "[unused space]",
        [HEAP_STRETCH_SWAPPED] = "[swapped out]",
        [HEAP_STRETCH_NOT_UNDERSTOOD] = "[not understood]",
    };

    *kind = named(names[what], what == HEAP_STRETCH_PINNED ? HEAP_KIND_PINNED : HEAP_KIND_OTHER);
    /* The rest of an evaluated thunk joins the row that counts its start. */
    kind->count = what == HEAP_STRETCH_EVALUATED ? 0 : -1;
}

void heap_kind_clear(struct heap_kind *kind)
{
    free((char *)kind->name);
    free((char *)kind->package);
    *kind = (struct heap_kind){0};
}

int heap_kind_compare(const struct heap_kind *a, const struct heap_kind *b)
{
    int order = strcmp(a->name, b->name);

    if (!order)
        order = strcmp(a->package ? a->package : "", b->package ? b->package : "");
    return order ? order : (int)a->type - (int)b->type;
}

const char *heap_kind_type_name(enum heap_kind_type type)
{
    static const char *const names[] = {
        [HEAP_KIND_CONSTRUCTOR] = "constructor",
        [HEAP_KIND_THUNK] = "thunk",
        [HEAP_KIND_FUNCTION] = "function",
        [HEAP_KIND_ARRAY] = "array",
        [HEAP_KIND_BYTES] = "bytes",
        [HEAP_KIND_STACK] = "stack",
        [HEAP_KIND_PINNED] = "pinned",
        [HEAP_KIND_OTHER] = "other",
    };

    return names[type];
}
