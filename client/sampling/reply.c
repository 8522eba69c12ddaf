#include "sampling/reply.h"

#include <string.h>

/* clang-format off */
#define TYPE struct profile_reply
const struct shape profile_reply_shape = SHAPE(
    REQUIRED(event, AS_TEXT), REQUIRED(unit, AS_TEXT), REQUIRED(interval_ns, AS_INT64));
#undef TYPE

#define TYPE struct open_window
static const struct shape open_shape = SHAPE(
    REQUIRED(tag, AS_TEXT), REQUIRED(id, AS_INT64), REQUIRED(start_ns, AS_INT64));
#undef TYPE

#define TYPE struct closed_window
static const struct shape closed_shape = SHAPE(
    REQUIRED(id, AS_INT64), MEMBER(wall_ns, AS_INTEGER));
#undef TYPE

#define TYPE struct piece
static const struct shape piece_shape = SHAPE(
    REQUIRED(address, AS_INT64), REQUIRED(end, AS_INT64), REQUIRED(bytes, AS_TEXT));
#undef TYPE

#define TYPE struct sample_facts
static const struct shape sample_shape = SHAPE(
    REQUIRED(time_ns, AS_INT64), REQUIRED(count, AS_INT64), REQUIRED(weight, AS_INT64),
    MEMBER(again, AS_BOOL), MEMBER(left, AS_INTEGER),
    MEMBER(tid, AS_INTEGER), MEMBER(program, AS_INTEGER),
    MEMBER(id, AS_INTEGER), MEMBER(kind, AS_TEXT), MEMBER(label, AS_TEXT), MEMBER(reason, AS_TEXT),
    MEMBER(registers, AS_TEXT), MEMBER(kernel, AS_BOOL), MEMBER(blocked, AS_BOOL),
    MEMBER(worker, AS_BOOL), MEMBER(gc, AS_BOOL), MEMBER(safe_call, AS_BOOL),
    MEMBER(after_break, AS_BOOL), MEMBER(windows, AS_LIST, MEMBER_OPTIONAL, &open_shape),
    MEMBER(native, AS_RECORD, MEMBER_OPTIONAL, &piece_shape),
    MEMBER(chunks, AS_LIST, MEMBER_OPTIONAL, &piece_shape));
#undef TYPE

#define TYPE struct earlier_wait
static const struct shape earlier_shape = SHAPE(
    REQUIRED(news, AS_TEXT), REQUIRED(time_ns, AS_INT64), MEMBER(id, AS_INTEGER),
    MEMBER(label, AS_TEXT), MEMBER(windows, AS_LIST, MEMBER_OPTIONAL, &open_shape));
#undef TYPE

#define TYPE struct new_mapping
static const struct shape mapping_shape = SHAPE(
    REQUIRED(line, AS_TEXT), REQUIRED(time_ns, AS_INT64));
#undef TYPE

#define TYPE struct new_mappings
static const struct shape mappings_shape = SHAPE(
    REQUIRED(added, AS_LIST, &mapping_shape), REQUIRED(until_ns, AS_INT64),
    MEMBER(gap_from_ns, AS_INTEGER), MEMBER(gap_until_ns, AS_INTEGER));
#undef TYPE

#define TYPE struct allocation_counts
static const struct shape allocation_shape = SHAPE(
    REQUIRED(watched_bytes, AS_INT64), REQUIRED(unwatched_bytes, AS_INT64),
    REQUIRED(billed_bytes, AS_INT64), REQUIRED(timed_bytes, AS_INT64));
#undef TYPE

#define TYPE struct samples_reply
#define TOTAL(name) MEMBER_AT(#name, totals.name, AS_INT64, MEMBER_REQUIRED)
const struct shape samples_reply_shape = SHAPE(
    REQUIRED(samples, AS_LIST, &sample_shape), REQUIRED(closed, AS_LIST, &closed_shape),
    REQUIRED(mappings, AS_RECORD, &mappings_shape), REQUIRED(runtime, AS_TEXT),
    REQUIRED(ended, AS_BOOL), MEMBER(allocation, AS_RECORD, MEMBER_OPTIONAL, &allocation_shape),
    REQUIRED(earlier, AS_LIST, &earlier_shape),
    TOTAL(unsampled_cpus), TOTAL(lost), TOTAL(lost_blocks), TOTAL(lost_markers), TOTAL(time_ns),
    TOTAL(covered_ns), TOTAL(pauses), TOTAL(without_wakeups_ns), TOTAL(without_slices_ns),
    TOTAL(without_forks_ns));
#undef TYPE
/* clang-format on */

bool sample_is_haskell(const struct sample_facts *facts)
{
    return facts->kind && strcmp(facts->kind, "haskell") == 0;
}
