#include "census/holders.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "heap/holders.h"
#include "lib/file.h"
#include "report/notes.h"

#define NAMES_SUGGESTED 4
#define NAME_BYTES_SHOWN 80
#define MISSPELT_LETTERS 3 /* that a name has in a row in common with one that it may mean */

enum match {
    MATCH_EXACT,
    MATCH_UNQUALIFIED,
    MATCH_TYPE,
    MATCH_PART,
    MATCH_MISSPELT,
    MATCH_ANY
};

static bool matches(const struct census_kind *kind, const char *typed, enum match how)
{
    const char *name = kind->name;
    size_t length = strlen(name), typed_length = strlen(typed);
    const char *last = strrchr(name, '.') ?: name, *typed_last = strrchr(typed, '.') ?: typed;
    char letters[MISSPELT_LETTERS + 1];

    switch (how) {
    case MATCH_EXACT:
        return strcmp(name, typed) == 0;
    case MATCH_UNQUALIFIED:
        return length > typed_length && name[length - typed_length - 1] == '.' &&
               strcmp(name + length - typed_length, typed) == 0;
    case MATCH_TYPE:
        return strcmp(kind->type, typed) == 0;
    case MATCH_PART:
        return strcasestr(name, typed);
    case MATCH_MISSPELT:
        for (; strlen(typed_last) >= MISSPELT_LETTERS; typed_last++) {
            snprintf(letters, sizeof(letters), "%.*s", MISSPELT_LETTERS, typed_last);
            if (strcasestr(last, letters))
                return true;
        }
        return false;
    default:
        return true;
    }
}

/* The largest first, and none twice. */
static struct strings names_like(const struct census *census, const char *typed, enum match how)
{
    struct strings names = {0};

    list_each(kind, &census->kinds) {
        if (names.count < NAMES_SUGGESTED && matches(kind, typed, how))
            notes_add(census->region, &names, "%s", kind->name);
    }
    return names;
}

static const char *joined(struct region *region, const struct strings *names, size_t first)
{
    const char *text = "";

    for (size_t i = first; i < names->count; i++)
        text = region_format(region, "%s%s'%.*s'", text, i > first ? ", " : "", NAME_BYTES_SHOWN,
                             names->items[i]->text);
    return text;
}

static const char *choose_name(struct census *census, const char *typed, struct failure *failure)
{
    for (enum match how = MATCH_EXACT;; how++) {
        struct strings names = names_like(census, typed, how);

        if (!names.count && how != MATCH_ANY)
            continue;
        if (how >= MATCH_MISSPELT) {
            failure_set(failure, -ENOENT,
                        "no kind in the census, which leaves out young objects, has '%.*s' in its "
                        "name; %s %s",
                        NAME_BYTES_SHOWN, typed,
                        how == MATCH_ANY ? "the largest are" : "similar are",
                        joined(census->region, &names, 0));
            return NULL;
        }
        if (names.count > 1)
            notes_add(census->region, &census->notes,
                      "this is the largest kind that '%s' matches; the next are %s", typed,
                      joined(census->region, &names, 1));
        return names.items[0]->text;
    }
}

/* A host whose program leaks may be short of memory. If it runs out, perfctl is to go first. */
static uint64_t claim_memory(void)
{
    static const char key[] = "MemAvailable:", highest[] = "1000";
    SCOPED_FD score = open("/proc/self/oom_score_adj", O_WRONLY | O_CLOEXEC);
    char text[256];

    if (score >= 0)
        dprintf(score, "%s", highest);
    file_read_text(AT_FDCWD, "/proc/meminfo", text, sizeof(text));

    const char *line = strstr(text, key);

    return line ? MIN(strtoull(line + strlen(key), NULL, 10) * 1024 / 2, HOLDERS_MEMORY_BYTES_MAX)
                : HOLDERS_MEMORY_BYTES_MAX;
}

static struct holders_step *step_of(struct region *region, const struct holder_step *from)
{
    static const char *const types[] = {
        [HOLDER_THREAD] = "thread",    [HOLDER_TOP_LEVEL] = "top_level",
        [HOLDER_VARIABLE] = "unknown", [HOLDER_FRAME] = "frame",
        [HOLDER_THUNK] = "thunk",      [HOLDER_FUNCTION] = "function",
        [HOLDER_OBJECT] = "object",    [HOLDER_OMITTED] = "omitted",
    };
    struct holders_step *step = REGION_NEW(region, struct holders_step, .repeats = from->repeats);

    for (const struct holder_kind *kind = from->kinds; kind < from->kinds + from->kind_count;
         kind++)
        LIST_ADD_NEW(region, &step->kinds, .type = types[kind->type],
                     .name = kind->name ? region_format(region, "%s", kind->name) : NULL);
    return step;
}

static void keep(struct census *census, const char *name, const struct heap_holders *found)
{
    struct region *region = census->region;

    census->holders = (struct holders){.name = name,
                                       .total_bytes = number_whole(found->total_bytes),
                                       .untraced_bytes = number_whole(found->untraced_bytes),
                                       .omitted_chains = number_whole(found->other_chains),
                                       .omitted_bytes = number_whole(found->other_bytes),
                                       .chains.present = true,
                                       .present = true};
    for (const struct holder_chain *from = found->chains; from < found->chains + found->count;
         from++) {
        struct holders_chain *chain = REGION_NEW(
            region, struct holders_chain, .count = number_whole(from->count),
            .bytes = number_whole(from->bytes),
            .thread_id = from->thread_id ? number_whole(from->thread_id) : (struct number){0});

        for (size_t i = 0; i < from->step_count; i++)
            list_add(region, &chain->steps, step_of(region, &from->steps[i]));
        list_add(region, &census->holders.chains, chain);
    }
    if (found->missed_young)
        notes_add(region, &census->notes,
                  "young objects moved too often to be read whole, so the chains through them are "
                  "a sample");
}

int census_check_holders(pid_t pid, struct failure *failure)
{
    struct heap_holders_options options = {.memory_bytes_max = claim_memory()};
    struct heap_source source;
    int error = heap_source_open(pid, &source, failure);

    if (error)
        return error;
    error = heap_holders_check_size(&source, &options, failure);
    heap_source_close(&source);
    return error;
}

int census_add_holders(struct census *census, struct space *space, const char *typed, size_t chains,
                       struct progress *progress, struct failure *failure)
{
    struct heap_holders_options options = {.name = choose_name(census, typed, failure),
                                           .chains_max =
                                               MIN(chains ?: SIZE_MAX, CENSUS_CHAINS_SAVED),
                                           .memory_bytes_max = claim_memory(),
                                           .progress = progress_update,
                                           .context = progress};
    struct heap_source source;
    struct heap_holders found;
    int error = options.name
                    ? heap_source_open((pid_t)number_or_zero(census->pid), &source, failure)
                    : -ENOENT;

    if (error)
        return error;
    error = heap_holders_read(&source, space, &options, &found, failure);
    heap_source_close(&source);
    if (!error && !found.total_bytes)
        error = failure_set(failure, -ENOENT,
                            "the heap has no objects of '%.*s' that anything could hold",
                            NAME_BYTES_SHOWN, options.name);
    if (!error)
        keep(census, options.name, &found);
    heap_holders_clear(&found);
    return error;
}
