/*
 * Three things about linking place code. A package and a module are each in one piece. They come in
 * the same order in .text and in .data. And a package precedes those that it uses, so a reference
 * to something earlier stays within its package. A file that contradicts these gets no names.
 */
#include "stacks/origins.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "stacks/frame.h"
#include "stacks/haskell_symbol.h"
#include "stacks/instructions.h"
#include "stacks/machine.h"
#include "stacks/runtime_code.h"
#include "stacks/sections.h"
#include "stacks/units.h"

#define OWN_PACKAGE "main"
#define RUNTIME_PACKAGE "rts"
#define CLOSURES_MAX (1 << 23)
#define TAG_MASK 7ULL
#define NEIGHBOUR_BYTES 128 /* from the names of a module to its closure */
#define NEIGHBOUR_CODE_BYTES 65536
#define SRT_FIELDS_MAX 64 /* that are followed for one info table */

struct origins {
    struct units packages, modules; /* a module is "package:Module" */
    struct runtime_code runtime;
};

struct survey {
    struct origins *origins;
    const struct symbols *symbols;
    struct sections sections;
    /* Static closures by address. `end` is the highest code so far, `value` the lowest from here.
     */
    struct ranges closures;
    uint64_t haskell_end; /* the last mark of any Haskell package */
    uint64_t runtime_start;
};

/* Code that is linked no later than that data; or 0. */
static uint64_t code_before(const struct survey *survey, uint64_t data)
{
    size_t rank = ranges_rank(&survey->closures, data);

    return rank ? survey->closures.items[rank - 1].end : 0;
}

/* Code that is linked no earlier than that data; or UINT64_MAX. */
static uint64_t code_after(const struct survey *survey, uint64_t data)
{
    size_t rank = ranges_rank(&survey->closures, data - 1);

    return rank < survey->closures.count ? survey->closures.items[rank].value : UINT64_MAX;
}

static bool are_near(uint64_t code, uint64_t other)
{
    return code != other && MAX(code, other) - MIN(code, other) < NEIGHBOUR_CODE_BYTES;
}

/* Those whose code is in their own module. From 9.6, the code of a string is the runtime's. */
static void list_closures(struct survey *survey)
{
    const struct sections *sections = &survey->sections;
    const struct section *data = &sections->data;
    struct ranges *closures = &survey->closures;
    uint64_t highest = 0, previous = 0;
    size_t kept = 0;

    for (uint64_t at = roundup(data->start, 8); section_holds(data, at, 8); at += 8) {
        uint64_t code = section_word(data, at);
        enum table_kind kind = sections_table(sections, code);

        if (kind == TABLE_CONSTRUCTOR)
            at += 8 * (sections_pointers(sections, code) + section_int(&sections->text, code - 12));
        if (kind == TABLE_STATIC && code < survey->runtime_start && closures->count < CLOSURES_MAX)
            ranges_add(closures, at, 0, code);
    }
    /* A number can look like a closure, but then its code is far from that of its neighbours. */
    for (size_t i = 0; i < closures->count; i++) {
        struct range closure = closures->items[i];

        if (are_near(closure.value, previous) ||
            (i + 1 < closures->count && are_near(closure.value, closures->items[i + 1].value))) {
            closure.end = highest = MAX(highest, closure.value);
            closures->items[kept++] = closure;
        }
        previous = closure.value;
    }
    closures->count = kept;
    for (size_t i = kept; i > 1; i--)
        closures->items[i - 2].value =
            MIN(closures->items[i - 2].value, closures->items[i - 1].value);
}

/* `name` is "package:Module". */
static void mark(struct survey *survey, char *name, uint64_t from, uint64_t to)
{
    char *colon = strchr(name, ':');

    if (!colon || colon == name || !isupper((unsigned char)colon[1]))
        return;
    units_mark(&survey->origins->modules, name, from, to);
    *colon = '\0';
    units_mark(&survey->origins->packages, name, from, to);
    survey->haskell_end = MAX(survey->haskell_end, to);
}

static void mark_constructors(struct survey *survey)
{
    const struct section *text = &survey->sections.text;
    char name[SECTIONS_NAME_BYTES_MAX];

    for (uint64_t code = roundup(text->start, 8); section_holds(text, code, 1); code += 8) {
        const char *whole = sections_constructor(&survey->sections, code);
        const char *part = whole ? strchr(whole, ':') : NULL, *end = NULL;

        /* The constructor's own name can be an operator with dots, but then has no capital. */
        while (part && isupper((unsigned char)part[1]) && (part = strchr(part + 1, '.')))
            end = part;
        if (end) {
            snprintf(name, sizeof(name), "%.*s", (int)(end - whole), whole);
            mark(survey, name, code, code);
        }
    }
}

static bool is_closure_of(const struct sections *sections, uint64_t closure, const char *ending)
{
    const char *name = sections_constructor(sections, section_word(&sections->data, closure));

    return name && strncmp(name, "ghc-", 4) == 0 && strlen(name) > strlen(ending) &&
           strcmp(name + strlen(name) - strlen(ending), ending) == 0;
}

static const char *module_field(const struct sections *sections, uint64_t closure, uint64_t field)
{
    uint64_t name = section_word(&sections->data, closure + 8 * field) & ~TAG_MASK;

    if (closure - name > NEIGHBOUR_BYTES || !is_closure_of(sections, name, ".Types.TrNameS"))
        return NULL;
    return sections_string(sections, section_word(&sections->data, name + 8));
}

/* Every module describes itself in a closure, for Typeable. Call stacks name modules too, but they
 * are inlined into others. */
static void mark_descriptions(struct survey *survey)
{
    const struct sections *sections = &survey->sections;
    char name[2 * SECTIONS_NAME_BYTES_MAX];

    for (uint64_t at = roundup(sections->data.start, 8); section_holds(&sections->data, at, 8);
         at += 8) {
        const char *package = module_field(sections, at, 1), *module;

        if (package && (module = module_field(sections, at, 2)) &&
            is_closure_of(sections, at, ".Types.Module")) {
            snprintf(name, sizeof(name), "%s:%s", package, module);
            mark(survey, name, code_after(survey, at), code_before(survey, at));
        }
    }
}

static void mark_symbols(struct survey *survey)
{
    const struct ranges *sized = &survey->symbols->sized;

    for (size_t i = 0; i < sized->count; i++) {
        const struct range *range = &sized->items[i];
        char *name = haskell_symbol_unit(symbols_name(survey->symbols, range));

        if (name)
            mark(survey, name, range->start, range->end - 1);
        free(name);
    }
}

/* GHC links the program's own modules, then the C function `main`, then the packages. */
static void mark_own_package(struct survey *survey, uint64_t entry)
{
    const struct section *text = &survey->sections.text;
    uint64_t main = instructions_main(&survey->sections, entry);

    if (main && section_holds(text, main, 1))
        units_mark(&survey->origins->packages, OWN_PACKAGE,
                   code_after(survey, survey->sections.data.start), main);
}

/* The runtime is the exception: it refers to base, which comes before it. */
static void tie_if_backward(struct survey *survey, uint64_t from, uint64_t to)
{
    if (to < from && from < survey->runtime_start)
        units_tie(&survey->origins->packages, to, from);
}

/* Top-level code that has no symbol cannot be referred to from another module. */
static void refer_to_code(struct survey *survey, uint64_t from, uint64_t code)
{
    tie_if_backward(survey, from, code);
    if (survey->symbols->has_symtab && code < survey->runtime_start &&
        !symbols_has(survey->symbols, code))
        units_tie(&survey->origins->modules, from, code);
}

static void refer_to_closure(struct survey *survey, uint64_t from, uint64_t closure)
{
    uint64_t code = section_word(&survey->sections.data, closure & ~TAG_MASK);
    enum table_kind kind = sections_table(&survey->sections, code);

    if (kind == TABLE_STATIC)
        refer_to_code(survey, from, code);
    else if (kind == TABLE_CONSTRUCTOR)
        tie_if_backward(survey, from, code_after(survey, closure & ~TAG_MASK));
}

/* An SRT lists the closures that some code uses, and other SRTs, which are its module's own. */
static void follow_srt(struct survey *survey, uint64_t code)
{
    const struct sections *sections = &survey->sections;
    uint64_t queue[SRT_FIELDS_MAX] = {code + section_int(&sections->text, code - 4)};

    for (size_t i = 0, count = 1; i < count; i++) {
        uint64_t table = section_word(&sections->data, queue[i]);

        refer_to_closure(survey, code, queue[i]);
        /* Only the runtime's constructors head an SRT. */
        if (!survey->symbols->has_symtab || table < survey->runtime_start ||
            sections_table(sections, table) != TABLE_CONSTRUCTOR)
            continue;
        for (uint64_t field = sections_pointers(sections, table); field && count < SRT_FIELDS_MAX;
             field--)
            queue[count++] = section_word(&sections->data, queue[i] + 8 * field) & ~TAG_MASK;
    }
}

/* Info tables lie between instructions, so it tries every byte, and believes only a reference that
 * leads exactly to an info table or a closure. */
static void follow_code(struct survey *survey)
{
    const struct sections *sections = &survey->sections;
    const struct section *text = &sections->text;

    for (size_t i = 0; i + 4 <= text->size && text->start + i < survey->runtime_start; i++) {
        uint64_t at = text->start + i, target;

        if (at % MACHINE_GHC_CODE_ALIGNMENT == 0 && sections_table(sections, at) >= TABLE_STATIC)
            follow_srt(survey, at);
        if ((target = instructions_jump(text, at))) {
            if (sections_table(sections, target) == TABLE_STATIC)
                refer_to_code(survey, at, target);
        } else if ((target = instructions_operand(sections, at))) {
            enum table_kind kind = sections_table(sections, target);

            if (kind == TABLE_INNER && target < survey->runtime_start) {
                units_tie(&survey->origins->modules, at, target);
                tie_if_backward(survey, target, at);
            }
            if (kind == TABLE_NONE)
                refer_to_closure(survey, at, target);
            else
                tie_if_backward(survey, at, target);
        }
    }
}

static void follow_data(struct survey *survey)
{
    const struct sections *sections = &survey->sections;
    const struct section *data = &sections->data;

    for (uint64_t at = roundup(data->start, 8); section_holds(data, at, 8); at += 8) {
        uint64_t closure = at, code = section_word(data, at);
        enum table_kind kind = sections_table(sections, code);

        if (kind != TABLE_CONSTRUCTOR && kind != TABLE_STATIC)
            continue;
        for (uint64_t left = sections_pointers(sections, code); left; left--) {
            uint64_t target = section_word(data, at += 8) & ~TAG_MASK;

            if (kind == TABLE_STATIC)
                refer_to_closure(survey, code, target);
            else if (target < closure && section_holds(data, target, 8))
                tie_if_backward(survey, code_before(survey, closure), code_after(survey, target));
        }
    }
}

struct origins *origins_open(const struct elf_file *file, const struct symbols *symbols)
{
    struct origins *origins = memory_zeroed(1, sizeof(*origins));
    struct survey survey = {.origins = origins, .symbols = symbols, .runtime_start = UINT64_MAX};
    GElf_Ehdr header;

    if (!gelf_getehdr(file->elf, &header))
        return origins;
    sections_read(&survey.sections, file);
    mark_constructors(&survey);
    mark_symbols(&survey);
    runtime_code_find(&origins->runtime, &survey.sections, survey.haskell_end, header.e_entry);
    if (origins->runtime.end) {
        survey.runtime_start = origins->runtime.start;
        units_mark(&origins->packages, RUNTIME_PACKAGE, origins->runtime.start,
                   origins->runtime.end - 1);
    }
    list_closures(&survey);
    mark_descriptions(&survey);
    mark_own_package(&survey, header.e_entry);
    units_seal(&origins->packages);
    units_seal(&origins->modules);
    origins->modules.is_scattered |= origins->packages.is_scattered;
    follow_code(&survey);
    follow_data(&survey);
    /* A backward reference between two packages shows that they were linked in another order. */
    units_settle(&origins->packages, !origins->packages.has_crossing_ties);
    units_settle(&origins->modules, true);
    ranges_clear(&survey.closures);
    sections_clear(&survey.sections);
    return origins;
}

void origins_close(struct origins *origins)
{
    if (!origins)
        return;
    units_clear(&origins->packages);
    units_clear(&origins->modules);
    runtime_code_clear(&origins->runtime);
    free(origins);
}

char *origins_find_haskell(const struct origins *origins, uint64_t address)
{
    const char *module = units_find(&origins->modules, address);
    const char *package = units_find(&origins->packages, address);

    if (module)
        return memory_copy_text(strchr(module, ':') + 1);
    if (!package || strcmp(package, RUNTIME_PACKAGE) == 0)
        return NULL;
    return memory_format("%.*s", (int)haskell_symbol_package_length(package), package);
}

const char *origins_find_runtime(const struct origins *origins, uint64_t address, bool is_c)
{
    const struct runtime_code *runtime = &origins->runtime;
    const char *package = units_find(&origins->packages, address);

    if (is_c && address >= runtime->scheduler_start && address < runtime->scheduler_end)
        return FRAME_IN_SCHEDULER;
    if (is_c && ranges_find(&runtime->moved, address))
        return FRAME_IN_RUNTIME;
    return package && strcmp(package, RUNTIME_PACKAGE) == 0 ? FRAME_IN_RUNTIME : NULL;
}
