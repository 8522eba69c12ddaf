#include "causal/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "support/text.h"

/* Windows that were open at the start end unpaired, too. */
#define UNPAIRED_SHARE_MAX 0.05
#define UNPAIRED_ALWAYS_ALLOWED 16
#define SHARED_SHARE_MAX 0.5
#define DOUBTFUL_SHARE_MAX 0.05

/* Where an address lies. */
struct place {
    const char *address; /* in hex */
    const char *line;    /* NULL if it has none, or is in a marker */
    bool in_marker;
};

/* A window or a line, and how often it was seen running. */
struct busy {
    const char *name;
    int64_t ticks;
    const struct causal_tag *window;
    json_t *addresses; /* of a line: the busiest */
};
struct busy_list LIST_OF(struct busy);

static double by_ticks(const void *busy, const void *context)
{
    (void)context;
    return (double)((const struct busy *)busy)->ticks;
}

static int by_name(const void *left, const void *right)
{
    return strcmp(((const struct busy *)left)->name, ((const struct busy *)right)->name);
}

static double by_address_ticks(const void *address, const void *context)
{
    (void)context;
    return (double)((const struct causal_address *)address)->ticks;
}

static struct candidate *find(struct candidates *candidates, const char *name, bool may_add)
{
    for (int i = 0; i < candidates->count; i++) {
        if (strcmp(candidates->list[i].name, name) == 0)
            return &candidates->list[i];
    }
    if (!may_add || candidates->count == CANDIDATES_MAX)
        return NULL;
    candidates->list[candidates->count].name = memory_copy_text(name);
    return &candidates->list[candidates->count++];
}

static const char *refusal_of(const struct causal_tag *window)
{
    double ticks = (double)window->ticks;

    if (window->request)
        return "a request's route is settled only as it ends, so it can be the progress but no "
               "candidate; try its handler with --func or a marker";
    if ((double)window->unpaired >
        UNPAIRED_ALWAYS_ALLOWED + UNPAIRED_SHARE_MAX * (double)window->completions)
        return "it often ends on another thread or not at all, so what runs inside it is unknown";
    if ((double)window->doubtful_ticks > DOUBTFUL_SHARE_MAX * ticks)
        return "some of its windows have not ended though later ones have, as when an exception "
               "skips the end, so what runs inside it is unknown";
    if ((double)window->shared_ticks > SHARED_SHARE_MAX * ticks)
        return "it runs on a capability that several Haskell threads share, and those cannot be "
               "delayed apart; give each busy thread its own, with +RTS -N and forkOn";
    return ticks ? NULL : "no thread was seen running inside it";
}

void candidates_take_windows(struct candidates *candidates, const struct candidates_reply *reply)
{
    struct region *region = &candidates->region;
    struct busy_list windows = {0};

    region_free(region);
    candidates->left_out = (struct named_texts){0};
    candidates->ticks = reply->ticks;
    list_each(tag, &reply->tags)
        if (tag->window)
            LIST_ADD_NEW(region, &windows, tag->tag, tag->ticks, tag, NULL);
    list_sort(&windows, by_ticks, by_name, NULL);
    list_each(busy, &windows) {
        const char *refusal = refusal_of(busy->window);
        struct candidate *candidate = find(candidates, busy->name, !refusal);

        if (!candidate) {
            LIST_ADD_NEW(region, &candidates->left_out, region_format(region, "%s", busy->name),
                         refusal
                             ?: region_format(region, "only the %d busiest windows are tried",
                                              CANDIDATES_MAX));
            continue;
        }
        candidate->tag = busy->window->id;
        candidate->ticks = busy->ticks;
        candidate->refusal = refusal;
    }
}

static bool is_library_source(const char *path)
{
    return strncmp(path, "/usr/include/", 13) == 0 || strncmp(path, "/usr/lib/", 9) == 0 ||
           strncmp(path, "/rustc/", 7) == 0;
}

/*
 * Code that was inlined from a system header counts for the line that called it. The time in
 * markers is the probes' own, and counts for none.
 */
static void locate(struct region *region, struct place *place, struct space *space,
                   uint64_t address)
{
    struct frame frames[FRAME_INLINED_MAX];
    size_t count = space_name(space, address, ADDRESS_RUNNING, frames), at = 0;
    char *path;

    while (at + 1 < count && frames[at].source && is_library_source(frames[at].source))
        at++;
    place->in_marker = frames[0].source && strcmp(basename(frames[0].source), "perfmark.h") == 0;
    if (place->in_marker || !frames[at].source || !frames[at].line)
        return;
    path = text_escape(frames[at].source);
    place->line = region_format(region, "%s:%u", path, frames[at].line);
    free(path);
}

static const struct place *place_of(struct candidates *candidates, struct space *space,
                                    int64_t address)
{
    struct region *region = &candidates->region;
    struct place *place;
    char key[24];

    snprintf(key, sizeof(key), "%llx", (long long)address);
    place = list_find(&candidates->places, key);
    if (!place) {
        place = list_obtain(region, &candidates->places, region_format(region, "%s", key));
        locate(region, place, space, address);
    }
    return place;
}

/* Lists the lines, busiest first. The caller owns their addresses. */
static void group_by_line(struct candidates *candidates, struct candidates_reply *reply,
                          struct space *space, struct region *region, struct busy_list *lines)
{
    list_sort(&reply->addresses, by_address_ticks, NULL, NULL);
    list_each(address, &reply->addresses) {
        const struct place *place = place_of(candidates, space, address->address);
        struct busy *line;

        if (!place->line) {
            candidates->lineless_ticks += place->in_marker ? 0 : address->ticks;
            continue;
        }
        line = list_obtain(region, lines, place->line);
        line->ticks += address->ticks;
        line->addresses = line->addresses ?: json_array();
        if (json_array_size(line->addresses) < CANDIDATE_ADDRESSES_MAX)
            json_array_append_new(line->addresses, json_integer(address->address));
    }
    list_sort(lines, by_ticks, by_name, NULL);
}

void candidates_take_lines(struct candidates *candidates, struct candidates_reply *reply,
                           struct space *space)
{
    struct busy_list lines = {0};
    struct region region = {0};

    candidates->ticks = reply->ticks;
    candidates->lineless_ticks = 0;
    candidates->lines_left_out = 0;
    space_refresh(space);
    group_by_line(candidates, reply, space, &region, &lines);
    list_each(line, &lines) {
        bool busy = (double)line->ticks >=
                    LINE_SHARE_MIN * (double)(candidates->ticks - candidates->lineless_ticks);
        struct candidate *candidate = find(candidates, line->name, busy);

        if (!candidate) {
            candidates->lines_left_out += busy;
            json_decref(line->addresses);
            continue;
        }
        json_decref(candidate->addresses);
        candidate->addresses = line->addresses;
        candidate->ticks = line->ticks;
    }
    region_free(&region);
}

uint32_t candidates_eligible(const struct candidates *candidates)
{
    uint32_t eligible = 0;

    for (int i = 0; i < candidates->count; i++)
        eligible |= (uint32_t)!candidates->list[i].refusal << i;
    return eligible;
}

void candidates_clear(struct candidates *candidates)
{
    for (int i = 0; i < candidates->count; i++) {
        free(candidates->list[i].name);
        json_decref(candidates->list[i].addresses);
    }
    region_free(&candidates->region);
}
