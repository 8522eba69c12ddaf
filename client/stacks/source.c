#include "stacks/source.h"

#include <ctype.h>
#include <dwarf.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "stacks/haskell_symbol.h"

#define NESTING_MAX 256

struct unit {
    Dwarf_Die die;
    bool is_haskell, is_indexed;
    struct ranges functions; /* to the offsets of their entries */
    char *module;
};

struct source {
    Dwarf *dwarf;
    struct unit *units;
    size_t count;
    struct ranges ranges; /* to indexes of `units` */
};

static void add_ranges(struct ranges *ranges, Dwarf_Die *die, uint64_t value)
{
    Dwarf_Addr base, start, end;

    /* A linker moves what it has discarded to address 0 or 1. */
    for (ptrdiff_t at = 0; (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
        if (start > 1 && start < end)
            ranges_add(ranges, start, end, value);
}

/* Some versions of GHC give a function the range of its first block, and the others only to
 * the entries below it. */
static void add_blocks(struct ranges *ranges, Dwarf_Die *parent, uint64_t value, int depth)
{
    Dwarf_Die die;

    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        if (depth < NESTING_MAX && dwarf_tag(&die) == DW_TAG_lexical_block) {
            add_ranges(ranges, &die, value);
            add_blocks(ranges, &die, value, depth + 1);
        }
    }
}

static void add_functions(struct unit *unit, Dwarf_Die *parent, int depth)
{
    Dwarf_Die die;

    for (int end = dwarf_child(parent, &die); !end; end = dwarf_siblingof(&die, &die)) {
        if (dwarf_tag(&die) == DW_TAG_subprogram) {
            add_ranges(&unit->functions, &die, dwarf_dieoffset(&die));
            if (unit->is_haskell)
                add_blocks(&unit->functions, &die, dwarf_dieoffset(&die), depth);
        }
        if (depth < NESTING_MAX && !unit->is_haskell)
            add_functions(unit, &die, depth + 1);
    }
}

struct source *source_open(Dwarf *dwarf)
{
    struct source *source = memory_zeroed(1, sizeof(*source));
    Dwarf_CU *cursor = NULL;
    Dwarf_Die die;
    size_t capacity = 0;
    uint8_t type;

    source->dwarf = dwarf;
    /* Asked for a skeleton's other half, libdw would open whatever path that names. */
    while (dwarf && dwarf_get_units(dwarf, cursor, &cursor, NULL, &type, &die, NULL) == 0) {
        if (type != DW_UT_compile)
            continue;
        source->units = memory_grow(source->units, source->count, &capacity, sizeof(struct unit));
        source->units[source->count] =
            (struct unit){.die = die, .is_haskell = dwarf_srclang(&die) == DW_LANG_Haskell};
        add_ranges(&source->ranges, &die, source->count++);
    }
    ranges_sort(&source->ranges);
    return source;
}

void source_close(struct source *source)
{
    if (!source)
        return;
    for (size_t i = 0; i < source->count; i++) {
        ranges_clear(&source->units[i].functions);
        free(source->units[i].module);
    }
    ranges_clear(&source->ranges);
    free(source->units);
    free(source);
}

bool source_has_haskell(const struct source *source)
{
    for (size_t i = 0; i < source->count; i++)
        if (source->units[i].is_haskell)
            return true;
    return false;
}

static struct unit *find_function(struct source *source, uint64_t address, Dwarf_Die *function)
{
    const struct range *range = ranges_find(&source->ranges, address);

    if (!range)
        return NULL;

    struct unit *unit = &source->units[range->value];

    if (!unit->is_indexed) {
        unit->is_indexed = true;
        add_functions(unit, &unit->die, 0);
        ranges_sort(&unit->functions);
    }
    range = ranges_find(&unit->functions, address);
    return range && dwarf_offdie(source->dwarf, range->value, function) ? unit : NULL;
}

static struct source_place line_of(struct unit *unit, uint64_t address)
{
    Dwarf_Line *row = dwarf_getsrc_die(&unit->die, address);
    int line;

    if (!row || dwarf_lineno(row, &line) != 0)
        return (struct source_place){0};
    return (struct source_place){.file = dwarf_linesrc(row, NULL, NULL), .line = MAX(line, 0)};
}

static struct source_place caller_of(struct unit *unit, Dwarf_Die *call)
{
    struct source_place place = {0};
    Dwarf_Attribute attribute;
    Dwarf_Files *files;
    Dwarf_Word number;

    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_file, &attribute), &number) == 0 &&
        dwarf_getsrcfiles(&unit->die, &files, NULL) == 0)
        place.file = dwarf_filesrc(files, number, NULL, NULL);
    if (dwarf_formudata(dwarf_attr(call, DW_AT_call_line, &attribute), &number) == 0)
        place.line = number;
    return place;
}

static const char *linkage_name(Dwarf_Die *die)
{
    Dwarf_Attribute attribute;
    const char *name = dwarf_formstring(dwarf_attr_integrate(die, DW_AT_linkage_name, &attribute));

    return name ? name
                : dwarf_formstring(dwarf_attr_integrate(die, DW_AT_MIPS_linkage_name, &attribute));
}

static bool enter(Dwarf_Die *scope, uint64_t address)
{
    Dwarf_Die die;

    for (int end = dwarf_child(scope, &die); !end; end = dwarf_siblingof(&die, &die)) {
        if (dwarf_tag(&die) != DW_TAG_subprogram && dwarf_haspc(&die, address) > 0) {
            *scope = die;
            return true;
        }
    }
    return false;
}

size_t source_find(struct source *source, uint64_t address,
                   struct source_place places[FRAME_INLINED_MAX])
{
    Dwarf_Die calls[NESTING_MAX + 1];
    struct unit *unit = find_function(source, address, &calls[0]);
    size_t depth = 1, count = 0;

    if (!unit)
        return 0;

    Dwarf_Die scope = calls[0];

    for (int i = 0; i < NESTING_MAX && enter(&scope, address); i++)
        if (dwarf_tag(&scope) == DW_TAG_inlined_subroutine)
            calls[depth++] = scope;

    struct source_place place = line_of(unit, address);

    while (depth--) {
        place.function = linkage_name(&calls[depth]);
        if (!place.function)
            place.function = dwarf_diename(&calls[depth]);
        /* Where there are too many, the innermost and the function itself are kept. */
        if (!depth || count < FRAME_INLINED_MAX - 1)
            places[count++] = place;
        place = caller_of(unit, &calls[depth]);
    }
    return count;
}

/* DWARF does not name the module, but the symbol of any of its functions does. */
static const char *module_of(struct unit *unit, const struct symbols *symbols)
{
    for (size_t i = 0; !unit->module && i < unit->functions.count; i++) {
        const char *symbol = symbols_find(symbols, unit->functions.items[i].end - 1);

        if (symbol && strncmp(symbol, "ZCMain_", 7) != 0)
            unit->module = haskell_symbol_module(symbol);
    }
    return unit->module;
}

/* Code from no binding is named by a label: "c2NI" up to GHC 9.0, then "L71337". */
static bool is_label(Dwarf_Die *function, const char *name)
{
    if (dwarf_hasattr(function, DW_AT_MIPS_linkage_name))
        return name[0] == 'c' && strlen(name) <= 6 && !strpbrk(name, "._'") &&
               strpbrk(name, "0123456789ABCDEFGHIJKLMNOPQRSTUVWXYZ");
    return name[0] == 'L' && isdigit((unsigned char)name[1]);
}

const char *source_find_haskell(struct source *source, const struct symbols *symbols,
                                uint64_t address, struct source_place *place)
{
    Dwarf_Die function;
    struct unit *unit = find_function(source, address, &function);

    *place = (struct source_place){0};
    if (!unit || !unit->is_haskell)
        return NULL;

    const char *name = dwarf_diename(&function);

    if (!name || is_label(&function, name))
        return NULL;
    *place = line_of(unit, address);
    place->function = name;
    return module_of(unit, symbols);
}
