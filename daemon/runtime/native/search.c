#include "runtime/native/search.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

#include "binary/processor.h"
#include "lib/file.h"
#include "lib/memory.h"
#include "lib/proc.h"
#include "runtime/native/matches.h"

#define NEAR_BYTES 16 /* compared on each side of a site: a hook's jump, or any instruction */
#define READ_BYTES (2 * NEAR_BYTES) /* so that a no-op that reaches into those is seen whole */

struct search {
    struct item_search {
        struct item_matches matches;
        bool searched; /* a file that it names is loaded */
        bool in_go;
        char stripped[64]; /* the file that it is meant for, if that has only its exports */
        char problem[FINDINGS_REASON_MAX]; /* why a file could not be searched in full */
    } items[WANTED_ITEMS_MAX];
    size_t function_count;
    struct searched_file {
        dev_t device;
        ino_t inode;
    } * files;
    size_t file_count;
};

struct search *search_new(void)
{
    return memory_zeroed(1, sizeof(struct search));
}

void search_free(struct search *search)
{
    if (search)
        free(search->files);
    free(search);
}

void search_find(const struct finder_input *input, struct findings *findings)
{
    functions_find(input, findings);
    pairs_find(input, findings);
}

static bool is_new(struct search *search, const struct stat *status)
{
    for (size_t i = 0; i < search->file_count; i++) {
        if (search->files[i].device == status->st_dev && search->files[i].inode == status->st_ino)
            return false;
    }
    search->files = memory_resize(search->files, search->file_count + 1, sizeof(*search->files));
    search->files[search->file_count++] = (struct searched_file){status->st_dev, status->st_ino};
    return true;
}

static void add_counts(struct item_matches *sum, const struct item_matches *more)
{
    if (!sum->refused)
        memcpy(sum->refusal, more->refusal, sizeof(sum->refusal));
    sum->found += more->found;
    sum->ends += more->ends;
    sum->refused += more->refused;
}

static void take_sites(struct findings *own, struct findings *findings, struct target *target)
{
    const char *name = matches_of(own)->names;

    findings->too_many_sites |= own->too_many_sites;
    findings->sites = memory_resize(findings->sites, findings->site_count + own->site_count + 1,
                                    sizeof(*findings->sites));
    for (size_t i = 0; i < own->site_count; i++) {
        struct site site = own->sites[i];

        site.call.name += site.call.name ? target->name_count : 0;
        site.call.stepped = site.stepped;
        findings->sites[findings->site_count++] = site;
    }
    for (size_t i = 0; own->site_count && i < matches_of(own)->name_count; i++) {
        target->names = memory_resize(target->names, target->name_count + 1, sizeof(char *));
        target->names[target->name_count++] = memory_copy_text(name);
        name += strlen(name) + 1;
    }
}

/*
 * Where a process has patched the code of its file, as a hook does, a site may lie inside an
 * instruction. What cannot be read has been unmapped meanwhile.
 */
static bool is_patched(int file_fd, int memory_fd, const struct mapping *mapping, uint64_t offset)
{
    uint64_t place = offset - mapping->offset, before = MIN(place, READ_BYTES);
    uint8_t file[2 * READ_BYTES], live[2 * READ_BYTES];
    ssize_t size = MIN(before + READ_BYTES, mapping->end - mapping->start - (place - before));

    size = pread(file_fd, file, size, (off_t)(offset - before));
    if (size <= 0 || pread(memory_fd, live, size, (off_t)(mapping->start + place - before)) != size)
        return false;
    for (size_t i = 0; i < (size_t)size && i < before + NEAR_BYTES;) {
        size_t skipped = PROCESSOR.traced_bytes(file + i, live + i, size - i);

        if (!skipped && file[i] != live[i] && i + NEAR_BYTES >= before)
            return true;
        i += skipped ?: 1;
    }
    return false;
}

/* Sites pair with each other, so all of the file's go. */
static void refuse_file(struct findings *own, const struct site *site, const char *reason)
{
    const char *name = site->call.name ? matches_of(own)->names : "code that a function jumps to";

    for (size_t i = 1; i < site->call.name; i++)
        name += strlen(name) + 1;
    for (size_t i = 0; i < WANTED_ITEMS_MAX; i++) {
        struct item_matches *item = &matches_of(own)->items[i];

        item->refused = item->found + item->ends;
        snprintf(item->refusal, sizeof(item->refusal), "%.80s %s; its file is left alone", name,
                 reason);
    }
    own->site_count = 0;
}

/* A refusal leaves no sites, and so ends the check. */
static void check_mapping(int file_fd, int memory_fd, const struct mapping *mapping,
                          struct findings *own)
{
    for (const struct site *site = own->sites; site < own->sites + own->site_count; site++) {
        if (site->offset - mapping->offset >= mapping->end - mapping->start)
            continue;
        if (mapping->writable)
            refuse_file(own, site, "is in writable memory, where the kernel places no probe");
        else if (is_patched(file_fd, memory_fd, mapping, site->offset))
            refuse_file(
                own, site,
                "has been patched in memory, as by a hook, so that a probe could corrupt it");
    }
}

static void check_live_code(const struct mapped_file *file, struct findings *own)
{
    int memory_fd = proc_open_memory(file->tid, false), file_fd = file_reopen(file->path_fd);

    for (size_t i = 0; i < file->maps->count; i++) {
        const struct mapping *mapping = &file->maps->items[i];

        if (mapping->inode == file->mapping->inode &&
            strcmp(mapping->path, file->mapping->path) == 0)
            check_mapping(file_fd, memory_fd, mapping, own);
    }
    if (memory_fd >= 0)
        close(memory_fd);
    if (file_fd >= 0)
        close(file_fd);
}

int search_file(struct search *search, const struct runtime_scan *scan,
                const struct mapped_file *file, struct findings *findings)
{
    const struct wanted *wanted = scan->request->wanted;
    const struct mapping *mapping = file->mapping;
    struct question question = {.wanted = wanted, .find = search_find};
    uint32_t meant = 0;
    struct findings own;

    for (size_t i = 0; i < wanted->count; i++) {
        struct wanted_item item;

        wanted_get(wanted, i, &item);
        question.items |= (uint32_t)wanted_in_file(&item, mapping->path) << i;
        meant |= (uint32_t)(item.library[0] || file->is_program) << i;
    }
    if (!question.items || !is_new(search, &file->status))
        return 0;

    int result = cache_lookup(file, &question, &own);

    if (result < 0)
        return result;

    const struct matches *matches = own.details;

    if (own.site_count)
        check_live_code(file, &own);
    for (size_t i = 0; i < wanted->count; i++) {
        struct item_search *item = &search->items[i];

        if (!(question.items >> i & 1))
            continue;
        item->searched = true;
        item->in_go |= matches && matches->is_go && (meant >> i & 1);
        if (own.wants_symbols && (meant >> i & 1))
            snprintf(item->stripped, sizeof(item->stripped), "%s", strrchr(mapping->path, '/') + 1);
        if (own.is_partial && (!item->problem[0] || (meant >> i & 1)))
            snprintf(item->problem, sizeof(item->problem), "%.60s %.190s",
                     strrchr(mapping->path, '/') + 1, own.problem);
        if (matches)
            add_counts(&item->matches, &matches->items[i]);
    }
    if (matches) {
        search->function_count += matches->function_count;
        if (search->function_count <= TARGET_FUNCTIONS_MAX)
            take_sites(&own, findings, scan->target);
    }
    if (!findings->problem[0])
        memcpy(findings->problem, own.problem, sizeof(own.problem));
    findings_clear(&own);
    return 0;
}

static void explain_no_function(const struct item_search *found, const struct wanted_item *item,
                                const struct target *target, char cause[FINDINGS_REASON_MAX])
{
    const char *advice = target_runtime(target)->ops->func_advice;

    if (!found->searched)
        snprintf(cause, FINDINGS_REASON_MAX, "no file of that name has been loaded");
    else if (found->in_go && found->stripped[0])
        snprintf(cause, FINDINGS_REASON_MAX,
                 "%s is stripped, and is a Go program, whose calls cannot be traced",
                 found->stripped);
    else if (found->stripped[0])
        snprintf(cause, FINDINGS_REASON_MAX,
                 "no function matches; %s is stripped, so install its debug symbols%s",
                 found->stripped, advice && !item->library[0] ? advice : "");
    else
        snprintf(cause, FINDINGS_REASON_MAX,
                 "no function matches; it may have been inlined everywhere, or need its namespace, "
                 "as in '*::name'%s",
                 item->library[0] ? "" : ". For a library that comes later, write LIBRARY:SYMBOL");
}

/* Returns whether the item makes windows. `cause` says what it lacks, or stays empty. */
static bool judge(const struct item_search *found, const struct wanted_item *item,
                  const struct target *target, char cause[FINDINGS_REASON_MAX])
{
    const struct item_matches *matches = &found->matches;
    bool is_pair = item->kind == WANTED_PAIR;

    if (found->problem[0] && !matches->found)
        snprintf(cause, FINDINGS_REASON_MAX, "%s", found->problem);
    else if (is_pair && !(matches->found && matches->ends))
        snprintf(cause, FINDINGS_REASON_MAX,
                 "no loaded file has the probe %s; `readelf -n FILE` lists a file's probes",
                 matches->found ? item->end : item->start);
    else if (!matches->found)
        explain_no_function(found, item, target, cause);
    else if (matches->refused && (is_pair || matches->found == 1))
        snprintf(cause, FINDINGS_REASON_MAX, "%s", matches->refusal);
    else if (matches->refused)
        snprintf(cause, FINDINGS_REASON_MAX, "%u of %u functions cannot be traced; for one, %s",
                 matches->refused, matches->found, matches->refusal);
    return is_pair ? !cause[0] : matches->refused < matches->found;
}

static int refuse_count(const struct search *search, const struct runtime_scan *scan,
                        struct failure *failure)
{
    const struct wanted *wanted = scan->request->wanted;
    struct wanted_item item;
    const char *widest = "";
    uint32_t most = 0;

    for (size_t i = 0; i < wanted->count; i++) {
        wanted_get(wanted, i, &item);
        if (item.kind == WANTED_FUNCTION && search->items[i].matches.found > most) {
            most = search->items[i].matches.found;
            widest = item.text;
        }
    }
    return failure_set(failure, -E2BIG,
                       "--func matches %zu functions in process %d (%s), and the limit is %d; "
                       "narrow '%.200s', which matches %u, or name a file as in LIBRARY:SYMBOL",
                       search->function_count, scan->pid, scan->target->comm, TARGET_FUNCTIONS_MAX,
                       widest, most);
}

static void number_sites(struct target *target)
{
    for (size_t i = 0; i < target->image_count; i++) {
        const struct image *image = &target->images[i];

        for (struct site *site = image->sites; site < image->sites + image->site_count; site++) {
            if (site->kind != SITE_CALL)
                continue;
            site->index = target->call_count++;
            target->calls = memory_resize(target->calls, target->call_count, sizeof(site->call));
            target->calls[site->index] = site->call;
        }
    }
}

/* An item's library has been unloaded. What was said of it then still holds for its figures. */
static void repeat_notes(const struct target *earlier, const char *start, struct target *target)
{
    for (size_t i = 0; i < earlier->note_count; i++) {
        if (strncmp(earlier->notes[i], start, strlen(start)) == 0)
            target_add_note(target, earlier->notes[i]);
    }
}

int search_finish(const struct search *search, const struct runtime_scan *scan,
                  struct failure *failure)
{
    struct target *target = scan->target;
    const struct wanted *wanted = scan->request->wanted;
    const struct target *earlier = scan->request->earlier;
    bool has_wanted = false;

    target->met = earlier ? earlier->met : 0;
    if (search->function_count > TARGET_FUNCTIONS_MAX)
        return refuse_count(search, scan, failure);
    number_sites(target);
    target->function_count = search->function_count;
    for (size_t i = 0; i < wanted->count; i++) {
        char cause[FINDINGS_REASON_MAX] = "", note[TARGET_NOTE_MAX];
        bool is_awaited = !search->items[i].searched && scan->request->awaits_libraries;
        struct wanted_item item;

        wanted_get(wanted, i, &item);

        bool works = judge(&search->items[i], &item, target, cause);

        has_wanted |= works || is_awaited;
        target->met |= (uint32_t)works << i;
        if (!cause[0])
            continue;

        int length =
            snprintf(note, sizeof(note),
                     "--%s %.120s: ", item.kind == WANTED_PAIR ? "usdt" : "func", item.text);

        if (!search->items[i].matches.found && earlier && (earlier->met >> i & 1)) {
            repeat_notes(earlier, note, target);
            continue;
        }
        snprintf(note + length, sizeof(note) - length, "%s", cause);
        target_add_note(target, note);
        if (!works && !is_awaited && !target->unmet[0])
            memcpy(target->unmet, note, sizeof(note));
    }
    return has_wanted;
}
