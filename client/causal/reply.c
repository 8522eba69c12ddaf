#include "causal/reply.h"

static const struct shape completion_shape = BARE_SHAPE(struct completion, count, AS_INT64);

/* clang-format off */
#define TYPE struct causal_tag
static const struct shape tag_shape = SHAPE(
    REQUIRED(tag, AS_TEXT), REQUIRED(id, AS_INT64), REQUIRED(completions, AS_INT64),
    REQUIRED(unpaired, AS_INT64), REQUIRED(ticks, AS_INT64), REQUIRED(shared_ticks, AS_INT64),
    REQUIRED(doubtful_ticks, AS_INT64), REQUIRED(window, AS_BOOL), REQUIRED(request, AS_BOOL));
#undef TYPE

#define TYPE struct causal_address
static const struct shape address_shape = SHAPE(
    REQUIRED(address, AS_INT64), REQUIRED(ticks, AS_INT64));
#undef TYPE

#define TYPE struct candidates_reply
const struct shape candidates_reply_shape = SHAPE(
    REQUIRED(tags, AS_LIST, &tag_shape), REQUIRED(addresses, AS_LIST, &address_shape),
    REQUIRED(ticks, AS_INT64), REQUIRED(lost_ticks, AS_INT64), REQUIRED(collector_ticks, AS_INT64),
    REQUIRED(gc_ns, AS_INT64), REQUIRED(crowded_ns, AS_INT64), REQUIRED(tags_missed, AS_BOOL),
    REQUIRED(threads_missed, AS_BOOL), REQUIRED(realtime_spared, AS_BOOL),
    REQUIRED(realtime_marked, AS_BOOL), REQUIRED(ended, AS_BOOL));
#undef TYPE

#define TYPE struct outcome
const struct shape outcome_shape = SHAPE(
    REQUIRED(state, AS_TEXT), REQUIRED(virtual_ns, AS_INT64), REQUIRED(delay_ns, AS_INT64),
    REQUIRED(progress, AS_INT64), REQUIRED(latency_ns, AS_INT64), REQUIRED(latencies, AS_INT64),
    REQUIRED(ticks, AS_INT64), REQUIRED(chosen_ticks, AS_INT64), REQUIRED(indebted_ticks, AS_INT64),
    REQUIRED(forgiven_ns, AS_INT64), REQUIRED(outside_wakes, AS_INT64),
    REQUIRED(throttles, AS_INT64), REQUIRED(completions, AS_LIST, &completion_shape));
#undef TYPE
/* clang-format on */
