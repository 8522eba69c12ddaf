#include "runtime/native/choice.h"

#include <fnmatch.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binary/demangle.h"
#include "lib/clock.h"
#include "lib/memory.h"

#define TAGS_KEPT_MAX (16 * TARGET_FUNCTIONS_MAX) /* with aliases */
#define UNTIMED_BYTES_MAX 8192 /* of names that are matched between two looks at the clock */

struct search {
    const struct names *names;
    const char *patterns[WANTED_ITEMS_MAX]; /* null for an item that is no function of this file */
    size_t pattern_count;
    struct verdict {
        uint32_t items;
        char *tag;
    } * verdicts; /* by name */
    size_t tag_count;
    int64_t deadline_ns; /* by this thread's CPU time */
    size_t untimed_bytes;
    bool gave_up;
};

/* The length of the name without what compilers append to the copies that they specialise. */
static size_t source_length(const char *text)
{
    static const char *const suffixes[] = {".isra.", ".constprop.", ".part.",       ".lto_priv.",
                                           ".llvm.", ".__uniq.",    ".specialized", ".localalias"};

    for (const char *dot = strchr(text, '.'); dot; dot = strchr(dot + 1, '.')) {
        for (size_t i = 0; i < ARRAY_LENGTH(suffixes); i++) {
            if (strncmp(dot, suffixes[i], strlen(suffixes[i])) == 0)
                return dot - text;
        }
    }
    return strlen(text);
}

/* The brackets of operator[] are not meant as a glob's. */
static bool fits(const char *pattern, const char *text)
{
    return strcmp(pattern, text) == 0 || fnmatch(pattern, text, 0) == 0;
}

static bool is_out_of_time(struct search *search, size_t bytes)
{
    search->untimed_bytes += bytes;
    if (search->untimed_bytes > UNTIMED_BYTES_MAX) {
        search->untimed_bytes = 0;
        search->gave_up = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) > search->deadline_ns;
    }
    return search->gave_up;
}

/*
 * Tells apart what has a function's name, but would add to its count. gcc inlines the start of some
 * functions and calls the rest. `delete` calls a destructor that calls the proper one.
 */
static const char *suffix_of(const char *symbol, const char *full)
{
    size_t length = strcspn(symbol, ".");

    if (strstr(symbol, ".part."))
        return ".part";
    if (strstr(full, "::~") && length > 4 && strncmp(symbol + length - 4, "D0Ev", 4) == 0)
        return ".delete";
    return "";
}

static void judge(void *context, const struct name *name, const char *brief, const char *full)
{
    struct search *search = context;
    struct verdict *verdict = &search->verdicts[name - search->names->items];
    char tag[NAME_BYTES_MAX + sizeof(".delete")];

    if (verdict->items || names_is_cold(name->text) ||
        is_out_of_time(search, strlen(full) + strlen(name->text)))
        return;
    for (size_t i = 0; i < search->pattern_count; i++) {
        const char *pattern = search->patterns[i];

        if (pattern && (fits(pattern, brief) || (full != brief && fits(pattern, full)) ||
                        fits(pattern, name->text)))
            verdict->items |= 1U << i;
    }
    if (!verdict->items || search->tag_count++ >= TAGS_KEPT_MAX)
        return;
    snprintf(tag, sizeof(tag), "%s%s", full, suffix_of(name->text, full));
    verdict->tag = memory_copy_text(tag);
}

static bool is_plainer(const char *one, const char *other)
{
    size_t ranks[2] = {strspn(one, "_") * NAME_BYTES_MAX + strlen(one),
                       strspn(other, "_") * NAME_BYTES_MAX + strlen(other)};

    return ranks[0] != ranks[1] ? ranks[0] < ranks[1] : strcmp(one, other) < 0;
}

/* Takes the names at one address. Returns the index of the next. */
static size_t choose_among(const struct search *search, size_t first, struct choice *choice)
{
    const struct name *names = search->names->items;
    struct chosen chosen = {0};
    size_t next = first;

    for (; next < search->names->count && names[next].address == names[first].address; next++) {
        chosen.items |= search->verdicts[next].items;
        if (search->verdicts[next].items &&
            (!chosen.name || is_plainer(names[next].text, chosen.name->text)))
            chosen.name = &names[next];
    }
    if (!chosen.name)
        return next;
    for (size_t i = 0; i < search->pattern_count; i++)
        choice->found[i] += chosen.items >> i & 1;
    if (choice->count < TARGET_FUNCTIONS_MAX) {
        chosen.tag =
            memory_copy_text(search->verdicts[chosen.name - names].tag ?: chosen.name->text);
        choice->functions[choice->count] = chosen;
    }
    choice->count++;
    return next;
}

void choice_make(const struct names *names, const struct question *question, uint64_t cpu_ns,
                 struct choice *choice)
{
    struct search search = {.names = names,
                            .pattern_count = question->wanted->count,
                            .deadline_ns = clock_read_ns(CLOCK_THREAD_CPUTIME_ID) + cpu_ns};

    for (size_t i = 0; i < search.pattern_count; i++) {
        struct wanted_item item;

        wanted_get(question->wanted, i, &item);
        search.patterns[i] = question->items >> i & 1 ? item.symbol : NULL;
    }
    search.verdicts = memory_zeroed(names->count + 1, sizeof(*search.verdicts));
    *choice = (struct choice){.demangle_error = demangle_names(names, judge, &search)};
    for (size_t i = 0; !search.gave_up && i < names->count; i++) {
        const struct name *name = &names->items[i];
        char source[NAME_BYTES_MAX];
        size_t length = source_length(name->text);

        memcpy(source, name->text, length);
        source[length] = '\0';
        judge(&search, name, source, source);
    }
    choice->gave_up = search.gave_up;
    for (size_t i = 0; !search.gave_up && i < names->count;)
        i = choose_among(&search, i, choice);
    for (size_t i = 0; i < names->count; i++)
        free(search.verdicts[i].tag);
    free(search.verdicts);
}

void choice_clear(struct choice *choice)
{
    for (size_t i = 0; i < choice->count && i < TARGET_FUNCTIONS_MAX; i++)
        free(choice->functions[i].tag);
}
