#include "export/services.h"

#include "report/json.h"

/* clang-format off */
#define TYPE struct service_tag
static const struct shape tag_shape = SHAPE(
    MEMBER(tag, AS_TEXT, MEMBER_REQUIRED), MEMBER(points, AS_INTEGER),
    MEMBER(metrics, AS_MAP, .inner = &stats_shape),
    MEMBER(statuses, AS_MAP, .inner = &status_count_shape));

#undef TYPE
#define TYPE struct service_figures
static const struct shape service_shape = SHAPE(
    MEMBER(name, AS_TEXT, MEMBER_REQUIRED), MEMBER(tags, AS_LIST, .inner = &tag_shape),
    MEMBER(processes, AS_INTEGER), MEMBER(markers, AS_INTEGER), MEMBER(lost, AS_INTEGER),
    MEMBER(reduced, AS_INTEGER),
    MEMBER(unmatched_end, AS_INTEGER), MEMBER(unclosed, AS_INTEGER), MEMBER(cut, AS_INTEGER),
    MEMBER(broken, AS_INTEGER), MEMBER(evicted, AS_INTEGER), MEMBER(traced_ns, AS_INTEGER),
    MEMBER(covered_ns, AS_INTEGER), MEMBER(probe_ns, AS_INTEGER),
    MEMBER(health, AS_RECORD, .inner = &health_shape));

#undef TYPE
#define TYPE struct services
const struct shape services_shape = SHAPE(
    MEMBER(services, AS_LIST, MEMBER_REQUIRED, &service_shape));
/* clang-format on */
