#include "target/harvest.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "support/memory.h"
#include "target/live_code.h"
#include "target/lookup.h"

static bool is_new(struct harvest *harvest, const struct stat *status)
{
    for (size_t i = 0; i < harvest->file_count; i++) {
        if (harvest->files[i].device == status->st_dev && harvest->files[i].inode == status->st_ino)
            return false;
    }
    harvest->files =
        memory_resize(harvest->files, harvest->file_count + 1, sizeof(*harvest->files));
    harvest->files[harvest->file_count++] = (struct harvested){status->st_dev, status->st_ino};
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

static void take_sites(const struct findings *own, struct findings *findings, struct target *target)
{
    const char *name = own->matches->names;

    findings->too_many_sites |= own->too_many_sites;
    findings->sites = memory_resize(findings->sites, findings->site_count + own->site_count + 1,
                                    sizeof(*findings->sites));
    for (size_t i = 0; i < own->site_count; i++) {
        struct site site = own->sites[i];

        site.call.name += site.call.name ? target->name_count : 0;
        site.call.stepped = site.stepped;
        findings->sites[findings->site_count++] = site;
    }
    for (size_t i = 0; own->site_count && i < own->matches->name_count; i++) {
        target->names = memory_resize(target->names, target->name_count + 1, sizeof(char *));
        target->names[target->name_count++] = memory_copy_text(name);
        name += strlen(name) + 1;
    }
}

/* Sites pair with each other, so all of the file's go. */
static void refuse_file(struct findings *own, const struct site *site, const char *reason)
{
    const char *name = site->call.name ? own->matches->names : "code that a function jumps to";

    for (size_t i = 1; i < site->call.name; i++)
        name += strlen(name) + 1;
    for (size_t i = 0; i < WANTED_ITEMS_MAX; i++) {
        struct item_matches *item = &own->matches->items[i];

        item->refused = item->found + item->ends;
        snprintf(item->refusal, sizeof(item->refusal), "%.80s %s; its file is left alone", name,
                 reason);
    }
    own->site_count = 0;
}

int harvest_file(struct harvest *harvest, struct target_cache *cache, pid_t tid,
                 const struct mapping *mapping, int path_fd, const struct stat *status,
                 bool is_program, struct findings *findings, struct target *target)
{
    const struct wanted *wanted = harvest->request->wanted;
    struct question question = {.wanted = wanted};
    uint32_t meant = 0;
    struct findings own;

    for (size_t i = 0; i < wanted->count; i++) {
        struct wanted_item item;

        wanted_get(wanted, i, &item);
        question.items |= (uint32_t)wanted_in_file(&item, mapping->path) << i;
        meant |= (uint32_t)(item.library[0] || is_program) << i;
    }
    if (!question.items || !is_new(harvest, status))
        return 0;

    int result = lookup_findings(cache, tid, mapping, path_fd, status, &question, &own);

    if (result < 0)
        return result;
    if (own.site_count) {
        const char *reason;
        const struct site *site = live_code_check(tid, harvest->maps, mapping, path_fd, own.sites,
                                                  own.site_count, &reason);

        if (site)
            refuse_file(&own, site, reason);
    }
    for (size_t i = 0; i < wanted->count; i++) {
        struct item_harvest *item = &harvest->items[i];

        if (!(question.items >> i & 1))
            continue;
        item->searched = true;
        item->in_go |= own.is_go && (meant >> i & 1);
        if (own.wants_symbols && (meant >> i & 1))
            snprintf(item->stripped, sizeof(item->stripped), "%s", strrchr(mapping->path, '/') + 1);
        if (own.is_partial && (!item->problem[0] || (meant >> i & 1)))
            snprintf(item->problem, sizeof(item->problem), "%.60s %.190s",
                     strrchr(mapping->path, '/') + 1, own.problem);
        if (own.matches)
            add_counts(&item->matches, &own.matches->items[i]);
    }
    if (own.matches) {
        harvest->function_count += own.matches->function_count;
        if (harvest->function_count <= TARGET_FUNCTIONS_MAX)
            take_sites(&own, findings, target);
    }
    if (!findings->problem[0])
        memcpy(findings->problem, own.problem, sizeof(own.problem));
    findings_clear(&own);
    return 0;
}

static void explain_no_function(const struct item_harvest *found, const struct wanted_item *item,
                                const struct target *target, char cause[TARGET_REASON_MAX])
{
    if (!found->searched)
        snprintf(cause, TARGET_REASON_MAX, "no file of that name has been loaded");
    else if (found->in_go && found->stripped[0])
        snprintf(cause, TARGET_REASON_MAX,
                 "%s is stripped, and is a Go program, whose calls cannot be traced",
                 found->stripped);
    else if (found->stripped[0])
        snprintf(cause, TARGET_REASON_MAX,
                 "no function matches; %s is stripped, so install its debug symbols%s",
                 found->stripped,
                 target->ghc && !item->library[0]
                     ? ". They name C functions: mark Haskell code with traceEventIO"
                     : "");
    else
        snprintf(cause, TARGET_REASON_MAX,
                 "no function matches; it may have been inlined everywhere, or need its namespace, "
                 "as in '*::name'%s",
                 item->library[0] ? "" : ". For a library that comes later, write LIBRARY:SYMBOL");
}

/* Returns whether the item makes windows. `cause` says what it lacks, or stays empty. */
static bool judge(const struct item_harvest *found, const struct wanted_item *item,
                  const struct target *target, char cause[TARGET_REASON_MAX])
{
    const struct item_matches *matches = &found->matches;
    bool is_pair = item->kind == WANTED_PAIR;

    if (found->problem[0] && !matches->found)
        snprintf(cause, TARGET_REASON_MAX, "%s", found->problem);
    else if (is_pair && !(matches->found && matches->ends))
        snprintf(cause, TARGET_REASON_MAX,
                 "no loaded file has the probe %s; `readelf -n FILE` lists a file's probes",
                 matches->found ? item->end : item->start);
    else if (!matches->found)
        explain_no_function(found, item, target, cause);
    else if (matches->refused && (is_pair || matches->found == 1))
        snprintf(cause, TARGET_REASON_MAX, "%s", matches->refusal);
    else if (matches->refused)
        snprintf(cause, TARGET_REASON_MAX, "%u of %u functions cannot be traced; for one, %s",
                 matches->refused, matches->found, matches->refusal);
    return is_pair ? !cause[0] : matches->refused < matches->found;
}

static int refuse_count(const struct harvest *harvest, pid_t pid, const struct target *target,
                        struct failure *failure)
{
    const struct wanted *wanted = harvest->request->wanted;
    struct wanted_item item;
    const char *widest = "";
    uint32_t most = 0;

    for (size_t i = 0; i < wanted->count; i++) {
        wanted_get(wanted, i, &item);
        if (item.kind == WANTED_FUNCTION && harvest->items[i].matches.found > most) {
            most = harvest->items[i].matches.found;
            widest = item.text;
        }
    }
    return failure_set(failure, -E2BIG,
                       "--func matches %zu functions in process %d (%s), and the limit is %d; "
                       "narrow '%.200s', which matches %u, or name a file as in LIBRARY:SYMBOL",
                       harvest->function_count, pid, target->comm, TARGET_FUNCTIONS_MAX, widest,
                       most);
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

int harvest_finish(const struct harvest *harvest, pid_t pid, struct target *target,
                   struct failure *failure)
{
    const struct wanted *wanted = harvest->request->wanted;

    if (harvest->function_count > TARGET_FUNCTIONS_MAX)
        return refuse_count(harvest, pid, target, failure);
    number_sites(target);
    target->function_count = harvest->function_count;
    for (size_t i = 0; i < wanted->count; i++) {
        char cause[TARGET_REASON_MAX] = "", note[TARGET_NOTE_MAX];
        bool is_awaited = !harvest->items[i].searched && harvest->request->awaits_libraries;
        struct wanted_item item;

        wanted_get(wanted, i, &item);

        bool works = judge(&harvest->items[i], &item, target, cause);

        target->has_wanted |= works || is_awaited;
        if (!cause[0])
            continue;
        snprintf(note, sizeof(note), "--%s %.120s: %s", item.kind == WANTED_PAIR ? "usdt" : "func",
                 item.text, cause);
        target_add_note(target, note);
        if (!works && !is_awaited && !target->unmet[0])
            memcpy(target->unmet, note, sizeof(note));
    }
    return 0;
}

void harvest_clear(struct harvest *harvest)
{
    free(harvest->files);
    harvest->files = NULL;
    harvest->file_count = 0;
}
