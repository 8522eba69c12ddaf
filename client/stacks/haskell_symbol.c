#include "stacks/haskell_symbol.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

#define TUPLE_FIELDS_MAX 64

struct parts {
    char *copy;
    const char *package, *module, *name, *unique;
};

static bool ends_with(const char *text, const char *end)
{
    size_t length = strlen(text);

    return length > strlen(end) && strcmp(text + length - strlen(end), end) == 0;
}

static size_t suffix_length(const char *symbol)
{
    static const char *const suffixes[] = {"_con_info", "_con_entry", "_info", "_entry",
                                           "_slow",     "_ret",       "_fast"};

    for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++)
        if (ends_with(symbol, suffixes[i]))
            return strlen(suffixes[i]);
    return 0;
}

bool haskell_symbol_is_code(const char *symbol)
{
    /* These few functions of the runtime are C. */
    if (strncmp(symbol, "stg_exit", 8) == 0 || strncmp(symbol, "stg_sig_", 8) == 0)
        return false;
    if (strncmp(symbol, "stg_", 4) == 0 || strncmp(symbol, "__stg_", 6) == 0 ||
        strncmp(symbol, "_blk_", 5) == 0 || strcmp(symbol, "StgReturn") == 0 ||
        ends_with(symbol, "zh"))
        return true;

    char *module = haskell_symbol_module(symbol);
    bool has_module = module;

    free(module);
    return has_module;
}

static bool split(const char *symbol, struct parts *parts)
{
    size_t suffix = suffix_length(symbol), count = 0;
    bool is_local = symbol[0] == '_';
    char *fields[4];

    *parts = (struct parts){0};
    if (!suffix || strncmp(symbol, "stg_", 4) == 0)
        return false;
    parts->copy = memory_checked(strndup(symbol + is_local, strlen(symbol) - is_local - suffix));
    for (char *rest = parts->copy; rest && count < 4;)
        fields[count++] = strsep(&rest, "_");
    if (count != 3 && (is_local || count != 2))
        return false;
    parts->package = is_local ? NULL : count == 3 ? fields[0] : "main";
    parts->module = fields[is_local ? 0 : count - 2];
    parts->name = fields[is_local ? 1 : count - 1];
    /* A unique that starts with "r" is of a top-level name, which no other in the module has. */
    parts->unique = is_local && fields[2][0] != 'r' ? fields[2] : NULL;
    return isupper((unsigned char)parts->module[0]) && parts->name[0];
}

static void put_code_point(FILE *out, unsigned long point)
{
    int more = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;

    fputc((int)((more ? 0xff80 >> more : 0) | point >> 6 * more) & 0xff, out);
    while (more--)
        fputc((int)(0x80 | (point >> 6 * more & 0x3f)), out);
}

/* z3bbU is a character by its number, Z3T a tuple and Z3H an unboxed one. Returns what follows. */
static const char *put_numbered(FILE *out, const char *code)
{
    char *end;
    unsigned long number = strtoul(code + 1, &end, code[0] == 'z' ? 16 : 10);

    if (code[0] == 'z') {
        if (*end != 'U' || !number || number > 0x10ffff)
            return NULL;
        put_code_point(out, number);
        return end + 1;
    }
    if ((*end != 'T' && *end != 'H') || number > TUPLE_FIELDS_MAX)
        return NULL;
    fputs(*end == 'H' ? "(#" : "(", out);
    for (unsigned long i = 1; i < number; i++)
        fputc(',', out);
    fputs(*end == 'H' ? "#)" : ")", out);
    return end + 1;
}

static bool put_decoded(FILE *out, const char *code)
{
    static const char *const letters[] = {"abcdeghilmnpqrstuvz", "LRMNCZ"};
    static const char *const meanings[] = {"&|^$=>#.<-!+'\\/*_%z", "()[]:Z"};

    while (code && *code) {
        int upper = *code == 'Z';
        const char *letter;

        if (!upper && *code != 'z') {
            fputc(*code++, out);
        } else if (code[1] && (letter = strchr(letters[upper], code[1]))) {
            fputc(meanings[upper][letter - letters[upper]], out);
            code += 2;
        } else {
            code = isdigit((unsigned char)code[1]) ? put_numbered(out, code) : NULL;
        }
    }
    return code;
}

/* GHC splits `f` into a wrapper and the worker `$wf`, which it may specialise to `$s$wf`. No name
 * in the source has a letter after a dollar sign. */
static char *drop_worker_marks(char *name)
{
    for (char *mark = name; (mark = strstr(mark, "$w"));)
        memmove(mark, mark + 2, strlen(mark + 2) + 1);
    return name;
}

static char *decode(const char *symbol, bool with_name)
{
    struct parts parts;
    char *text = NULL;
    size_t length;
    FILE *out = memory_checked(open_memstream(&text, &length));
    bool valid = split(symbol, &parts) && put_decoded(out, parts.module);

    if (valid && with_name) {
        fputc('.', out);
        valid = put_decoded(out, parts.name);
        if (parts.unique)
            fprintf(out, "_%s", parts.unique);
    }
    fclose(out);
    free(parts.copy);
    if (valid)
        return drop_worker_marks(text);
    free(text);
    return NULL;
}

char *haskell_symbol_decode(const char *symbol)
{
    return decode(symbol, true);
}

char *haskell_symbol_of_binding(const char *module, const char *binding)
{
    return drop_worker_marks(memory_format("%s.%s", module, binding));
}

char *haskell_symbol_of_table(const char *module, const char *table)
{
    if (!ends_with(table, "_info") || strncmp(table, "block_", 6) == 0)
        return NULL;

    char *name = haskell_symbol_of_binding(module, table), *unique;

    *strrchr(name, '_') = '\0';
    /* As in a symbol, a top-level name needs no unique. */
    if ((unique = strrchr(name, '_')) && unique[1] == 'r' && isdigit((unsigned char)unique[2]))
        *unique = '\0';
    return name;
}

char *haskell_symbol_module(const char *symbol)
{
    return decode(symbol, false);
}

char *haskell_symbol_unit(const char *symbol)
{
    struct parts parts;
    char *text = NULL;
    size_t length;
    FILE *out = memory_checked(open_memstream(&text, &length));
    bool valid = split(symbol, &parts) && parts.package && put_decoded(out, parts.package) &&
                 fputc(':', out) && put_decoded(out, parts.module);

    fclose(out);
    free(parts.copy);
    if (valid)
        return text;
    free(text);
    return NULL;
}

/* No word of a package's name is a number. */
size_t haskell_symbol_package_length(const char *unit)
{
    for (const char *dash = unit; (dash = strchr(dash, '-')); dash++) {
        size_t digits = strspn(dash + 1, "0123456789.");

        if (digits && (dash[1 + digits] == '-' || !dash[1 + digits]))
            return dash - unit;
    }
    return strlen(unit);
}
