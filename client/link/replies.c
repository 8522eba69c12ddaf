#include "link/replies.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"

struct owner {
    struct region region;
    max_align_t reply[];
};

struct empty {
    RECORD;
};

/* clang-format off */
#define TYPE struct process
static const struct shape process_shape = SHAPE(
    REQUIRED(pid, AS_INT64), REQUIRED(comm, AS_TEXT), REQUIRED(exe, AS_TEXT),
    REQUIRED(runtime, AS_TEXT), REQUIRED(state, AS_TEXT), MEMBER(runtime_version, AS_TEXT),
    MEMBER(unit, AS_TEXT), MEMBER(rule, AS_TEXT), MEMBER(service, AS_TEXT),
    REQUIRED(attached, AS_BOOL), REQUIRED(whole_process, AS_BOOL),
    REQUIRED(events, AS_LIST, &string_shape), REQUIRED(functions, AS_LIST, &string_shape),
    REQUIRED(usdt, AS_LIST, &string_shape), REQUIRED(notes, AS_LIST, &string_shape),
    MEMBER(without, AS_LIST, .inner = &string_shape), MEMBER(without_reason, AS_TEXT),
    REQUIRED(probes, AS_INT64), REQUIRED(stepped_probes, AS_INT64), REQUIRED(markers, AS_INT64),
    REQUIRED(lost, AS_INT64), REQUIRED(ring_bytes, AS_INT64), REQUIRED(traced_ns, AS_INT64),
    REQUIRED(coverage, AS_AMOUNT), MEMBER(overhead, AS_AMOUNT), MEMBER(max_overhead, AS_AMOUNT),
    MEMBER(unavailable, AS_MAP, .inner = &named_text_shape));
#undef TYPE

#define TYPE struct history_state
static const struct shape history_shape = SHAPE(
    REQUIRED(state, AS_TEXT), MEMBER(reason, AS_TEXT), REQUIRED(bytes, AS_INT64),
    REQUIRED(max_bytes, AS_INT64), MEMBER(oldest_unix_ns, AS_INTEGER));
#undef TYPE

#define TYPE struct status
const struct shape status_shape = SHAPE(
    REQUIRED(version, AS_TEXT), REQUIRED(pid, AS_INT64), REQUIRED(uptime_ns, AS_INT64),
    REQUIRED(rss_bytes, AS_INT64), REQUIRED(clients, AS_INT64),
    REQUIRED(history, AS_RECORD, &history_shape), REQUIRED(processes, AS_LIST, &process_shape));
#undef TYPE

#define TYPE struct traceable
static const struct shape traceable_shape = SHAPE(
    REQUIRED(pid, AS_INT64), REQUIRED(uid, AS_INT64), REQUIRED(comm, AS_TEXT),
    REQUIRED(runtime, AS_TEXT), MEMBER(runtime_version, AS_TEXT), MEMBER(unit, AS_TEXT),
    MEMBER(container, AS_TEXT), MEMBER(refused, AS_TEXT), REQUIRED(markers, AS_LIST, &string_shape),
    REQUIRED(markers_unknown, AS_BOOL), MEMBER(listens, AS_COUNT));
#undef TYPE

#define TYPE struct traceables
const struct shape traceables_shape = {
    SHAPE_FIELDS(REQUIRED(processes, AS_LIST, &traceable_shape)), .changeable = true};
#undef TYPE

#define TYPE struct opened
const struct shape opened_shape = SHAPE(
    REQUIRED(span, AS_INT64), REQUIRED(process, AS_RECORD, &process_shape));
const struct shape attached_shape = SHAPE(REQUIRED(process, AS_RECORD, &process_shape));
#undef TYPE

#define TYPE struct empty
const struct shape empty_shape = SHAPE({0});
#undef TYPE
/* clang-format on */

void *reply_decode(struct region region, json_t *json, const struct shape *shape, char *problem,
                   size_t problem_size)
{
    struct owner *owner = memory_zeroed(1, sizeof(*owner) + shape->size);
    const char *amiss;

    owner->region = region;
    amiss = codec_decode(&owner->region, json, shape, false, owner->reply);
    if (!amiss)
        return owner->reply;
    snprintf(problem, problem_size, "perfd's reply is damaged: %s", amiss);
    reply_free(owner->reply);
    return NULL;
}

void reply_free(void *reply)
{
    struct owner *owner = reply ? (void *)((char *)reply - offsetof(struct owner, reply)) : NULL;

    if (owner)
        region_free(&owner->region);
    free(owner);
}

struct report *process_as_report(struct region *region, const struct process *process)
{
    return REGION_NEW(region, struct report, .pid = number_whole(process->pid),
                      .comm = process->comm, .exe = process->exe, .runtime = process->runtime,
                      .runtime_version = process->runtime_version, .coverage = process->coverage,
                      .overhead = process->overhead, .events = process->events,
                      .unavailable = process->unavailable, .notes = process->notes,
                      .region = region);
}

bool process_has_ended(const struct process *process)
{
    return strcmp(process->state, "ended") == 0;
}

bool process_is_haskell(const struct process *process)
{
    return strcmp(process->runtime, "ghc") == 0;
}
