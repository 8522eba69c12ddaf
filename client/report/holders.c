#include "report/holders.h"

/* clang-format off */
#define TYPE struct holders_kind
static const struct shape kind_shape = SHAPE(
    REQUIRED(type, AS_TEXT),
    MEMBER(name, AS_TEXT, MEMBER_NULLABLE));
#undef TYPE

#define TYPE struct holders_step
static const struct shape step_shape = SHAPE(
    REQUIRED(kinds, AS_LIST, &kind_shape),
    MEMBER(repeats, AS_BOOL, MEMBER_NULLABLE));
#undef TYPE

#define TYPE struct holders_chain
static const struct shape chain_shape = SHAPE(
    REQUIRED(bytes, AS_COUNT),
    REQUIRED(count, AS_COUNT),
    MEMBER(thread_id, AS_COUNT, MEMBER_NULLABLE),
    REQUIRED(steps, AS_LIST, &step_shape));
#undef TYPE

#define TYPE struct holders
const struct shape holders_shape = SHAPE(
    REQUIRED(name, AS_TEXT),
    REQUIRED(total_bytes, AS_COUNT),
    REQUIRED(untraced_bytes, AS_COUNT),
    REQUIRED(omitted_chains, AS_COUNT),
    REQUIRED(omitted_bytes, AS_COUNT),
    REQUIRED(chains, AS_LIST, &chain_shape));
#undef TYPE
/* clang-format on */
