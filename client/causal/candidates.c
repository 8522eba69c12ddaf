#include "causal/candidates.h"

#include <stdlib.h>
#include <string.h>

#include "support/field.h"
#include "support/memory.h"
#include "support/text.h"

/* Windows that were open at the start end unpaired, too. */
#define UNPAIRED_SHARE_MAX 0.05
#define UNPAIRED_ALWAYS_ALLOWED 16
#define SHARED_SHARE_MAX 0.5
#define DOUBTFUL_SHARE_MAX 0.05

static double by_ticks(const json_t *element, const void *context)
{
    (void)context;
    return field_number(element, "ticks");
}

static int by_name(const json_t *left, const json_t *right)
{
    return strcmp(field_text(left, "tag"), field_text(right, "tag"));
}

static struct candidate *find(struct candidates *candidates, const char *name, bool may_add)
{
    for (int i = 0; i < candidates->count; i++) {
        if (strcmp(candidates->list[i].name, name) == 0)
            return &candidates->list[i];
    }
    if (!may_add || candidates->count == CANDIDATES_MAX)
        return NULL;
    candidates->list[candidates->count].name = memory_format("%s", name);
    return &candidates->list[candidates->count++];
}

static const char *refusal_of(const json_t *window)
{
    double ticks = field_number(window, "ticks");

    if (field_number(window, "unpaired") >
        UNPAIRED_ALWAYS_ALLOWED + UNPAIRED_SHARE_MAX * field_number(window, "completions"))
        return "it often ends on another thread or not at all, so what runs inside it is unknown";
    if (field_number(window, "doubtful_ticks") > DOUBTFUL_SHARE_MAX * ticks)
        return "some of its windows have not ended though later ones have, as when an exception "
               "skips the end, so what runs inside it is unknown";
    if (field_number(window, "shared_ticks") > SHARED_SHARE_MAX * ticks)
        return "it runs on a capability that several Haskell threads share, and those cannot be "
               "delayed apart; give each busy thread its own, with +RTS -N and forkOn";
    return ticks ? NULL : "no thread was seen running inside it";
}

void candidates_take_windows(struct candidates *candidates, const json_t *reply)
{
    json_t *tags = json_copy(json_object_get(reply, "tags"));
    const json_t *window;
    size_t i;

    json_decref(candidates->left_out);
    candidates->left_out = json_object();
    candidates->ticks = field_integer(reply, "ticks");
    field_sort(tags, (struct field_order){by_ticks, by_name, NULL});
    json_array_foreach(tags, i, window) {
        const char *name = field_text(window, "tag"), *refusal = refusal_of(window);
        struct candidate *candidate;

        if (!field_true(window, "window"))
            continue;
        candidate = find(candidates, name, !refusal);
        if (!candidate) {
            json_object_set_new(
                candidates->left_out, name,
                refusal ? json_string(refusal)
                        : json_sprintf("only the %d busiest windows are tried", CANDIDATES_MAX));
            continue;
        }
        candidate->tag = field_integer(window, "id");
        candidate->ticks = field_integer(window, "ticks");
        candidate->refusal = refusal;
    }
    json_decref(tags);
}

static bool is_library_source(const char *path)
{
    return strncmp(path, "/usr/include/", 13) == 0 || strncmp(path, "/usr/lib/", 9) == 0 ||
           strncmp(path, "/rustc/", 7) == 0;
}

static bool is_marker_source(const char *path)
{
    const char *slash = strrchr(path, '/');

    return strcmp(slash ? slash + 1 : path, "perfmark.h") == 0;
}

/*
 * Code that was inlined from a system header counts for the line that called it. The time in
 * markers is the probes' own, and counts for none.
 */
static json_t *name_line(struct space *space, uint64_t address)
{
    struct frame frames[SPACE_INLINED_MAX];
    size_t count = space_name(space, address, ADDRESS_RUNNING, frames), at = 0;
    json_t *name;
    char *path;

    while (at + 1 < count && frames[at].source && is_library_source(frames[at].source))
        at++;
    if (frames[0].source && is_marker_source(frames[0].source))
        return json_false();
    if (!frames[at].source || !frames[at].line)
        return json_null();
    path = text_escape(frames[at].source);
    name = json_sprintf("%s:%u", path, frames[at].line);
    free(path);
    return name;
}

static const json_t *line_of(struct candidates *candidates, struct space *space, json_int_t address)
{
    char key[24];

    snprintf(key, sizeof(key), "%llx", address);
    if (!json_object_get(candidates->lines, key))
        json_object_set_new(candidates->lines, key, name_line(space, address));
    return json_object_get(candidates->lines, key);
}

/* Returns the lines, busiest first, each with its ticks and its busiest addresses. */
static json_t *group_by_line(struct candidates *candidates, const json_t *reply,
                             struct space *space)
{
    json_t *addresses = json_copy(json_object_get(reply, "addresses"));
    json_t *by_line = json_object(), *lines = json_array(), *line;
    const json_t *address;
    const char *name;
    size_t i;

    field_sort(addresses, (struct field_order){by_ticks, by_name, NULL});
    json_array_foreach(addresses, i, address) {
        const json_t *place = line_of(candidates, space, field_integer(address, "address"));

        if (json_is_null(place))
            candidates->lineless_ticks += field_integer(address, "ticks");
        if (!(name = json_string_value(place)))
            continue;
        line = field_object(by_line, name);
        field_add(line, address, "ticks");
        if (json_array_size(field_array(line, "addresses")) < CANDIDATE_ADDRESSES_MAX)
            json_array_append(field_array(line, "addresses"), json_object_get(address, "address"));
    }
    json_object_foreach(by_line, name, line) {
        json_object_set_new(line, "tag", json_string(name));
        json_array_append(lines, line);
    }
    field_sort(lines, (struct field_order){by_ticks, by_name, NULL});
    json_decref(by_line);
    json_decref(addresses);
    return lines;
}

void candidates_take_lines(struct candidates *candidates, const json_t *reply, struct space *space)
{
    json_t *lines, *line;
    size_t i;

    if (!candidates->lines)
        candidates->lines = json_object();
    candidates->ticks = field_integer(reply, "ticks");
    candidates->lineless_ticks = 0;
    candidates->lines_left_out = 0;
    space_refresh(space);
    lines = group_by_line(candidates, reply, space);
    json_array_foreach(lines, i, line) {
        bool busy = field_number(line, "ticks") >=
                    LINE_SHARE_MIN * (double)(candidates->ticks - candidates->lineless_ticks);
        struct candidate *candidate = find(candidates, field_text(line, "tag"), busy);

        if (!candidate) {
            candidates->lines_left_out += busy;
            continue;
        }
        json_decref(candidate->addresses);
        candidate->addresses = json_incref(json_object_get(line, "addresses"));
        candidate->ticks = field_integer(line, "ticks");
    }
    json_decref(lines);
}

void candidates_refuse_all(struct candidates *candidates, const char *refusal)
{
    for (int i = 0; i < candidates->count; i++)
        candidates->list[i].refusal = refusal;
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
    json_decref(candidates->left_out);
    json_decref(candidates->lines);
}
