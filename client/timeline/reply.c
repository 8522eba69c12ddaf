#include "timeline/reply.h"

/* clang-format off */
#define TYPE struct record_reply
const struct shape record_reply_shape = SHAPE(
    REQUIRED(start_ns, AS_INT64), REQUIRED(start_unix_ns, AS_INT64));
#undef TYPE

#define TYPE struct entry_thread
static const struct shape thread_shape = SHAPE(
    REQUIRED(kind, AS_TEXT), REQUIRED(id, AS_INT64), MEMBER(label, AS_TEXT));
#undef TYPE

#define TYPE struct entry_parent
static const struct shape parent_shape = SHAPE(REQUIRED(id, AS_INT64));
#undef TYPE

#define TYPE struct entry
static const struct shape entry_shape = SHAPE(
    REQUIRED(kind, AS_TEXT), REQUIRED(start_ns, AS_INT64), REQUIRED(end_ns, AS_INT64),
    MEMBER(tag, AS_TEXT), MEMBER(cause, AS_TEXT),
    MEMBER(thread, AS_RECORD, MEMBER_OPTIONAL, &thread_shape), MEMBER(outer_start_ns, AS_INTEGER),
    MEMBER(id, AS_INTEGER), MEMBER(parent, AS_RECORD, MEMBER_OPTIONAL, &parent_shape),
    MEMBER(apart, AS_BOOL), MEMBER(scaled, AS_BOOL),
    MEMBER(status, AS_COUNT), MEMBER(values, AS_TEXT));
#undef TYPE

#define TYPE struct gap
static const struct shape gap_shape = SHAPE(
    REQUIRED(reason, AS_TEXT), REQUIRED(start_ns, AS_INT64), REQUIRED(end_ns, AS_INT64),
    REQUIRED(count, AS_INT64));
#undef TYPE

#define TYPE struct timeline_reply
const struct shape timeline_reply_shape = SHAPE(
    REQUIRED(now_ns, AS_INT64), REQUIRED(queued, AS_INT64), REQUIRED(ended, AS_BOOL),
    REQUIRED(gaps, AS_LIST, &gap_shape), REQUIRED(columns, AS_LIST, &string_shape),
    REQUIRED(entries, AS_LIST, &entry_shape));
#undef TYPE
/* clang-format on */
