#include "top/totals.h"

#include "report/health.h"
#include "report/responses.h"

/* clang-format off */
#define TYPE struct metric_sum
static const struct shape sum_shape = SHAPE(
    REQUIRED(count, AS_INT64), REQUIRED(total, AS_INT64));
#undef TYPE

#define TYPE struct tag_totals
static const struct shape tag_shape = SHAPE(
    REQUIRED(tag, AS_TEXT), REQUIRED(id, AS_INT64), REQUIRED(metrics, AS_MAP, &sum_shape),
    REQUIRED(histogram, AS_HISTOGRAM), MEMBER(reduced, AS_RECORD, .inner = &reduced_shape),
    MEMBER(statuses, AS_MAP, .inner = &status_count_shape));
#undef TYPE

#define TYPE struct totals
const struct shape totals_shape = SHAPE(
    REQUIRED(start_unix_ns, AS_INT64), REQUIRED(traced_ns, AS_INT64), REQUIRED(blind_ns, AS_INT64),
    REQUIRED(cpu_ns, AS_INT64), REQUIRED(markers, AS_INT64), REQUIRED(lost, AS_INT64),
    REQUIRED(tags, AS_LIST, &tag_shape), MEMBER(health, AS_RECORD, .inner = &health_shape));
#undef TYPE
/* clang-format on */

static struct tag_totals *copy_tag(struct region *region, const struct tag_totals *tag)
{
    struct tag_totals *copy =
        REGION_NEW(region, struct tag_totals, region_format(region, "%s", tag->tag), .id = tag->id,
                   .histogram = tag->histogram, .reduced = tag->reduced);

    copy->reduced.source = NULL;
    responses_add(region, &copy->statuses, &tag->statuses, false);
    copy->histogram.items = region_copy(region, tag->histogram.items,
                                        tag->histogram.count * sizeof(struct histogram_bucket));
    list_each(sum, &tag->metrics)
        list_add(region, &copy->metrics,
                 REGION_NEW(region, struct metric_sum, region_format(region, "%s", sum->name),
                            .count = sum->count, .total = sum->total));
    return copy;
}

struct totals *totals_copy(struct region *region, const struct totals *totals)
{
    struct totals *copy = region_copy(region, totals, sizeof(*totals));

    copy->source = NULL;
    copy->health = health_copy(region, &totals->health);
    copy->tags = (typeof(copy->tags)){0};
    list_each(tag, &totals->tags)
        list_add(region, &copy->tags, copy_tag(region, tag));
    return copy;
}
