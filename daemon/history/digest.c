#include "history/digest.h"

#include <stdio.h>

#include "support/clock.h"
#include "support/memory.h"

struct digest *digest_new(void)
{
    return memory_zeroed(1, sizeof(struct digest));
}

static void tag_free(struct digest_tag *tag)
{
    for (size_t i = 0; i < tag->metric_count; i++) {
        stat_clear(&tag->metrics[i].stat);
        free(tag->metrics[i].name);
    }
    for (size_t i = 0; i < tag->window_count; i++)
        free(tag->windows[i].json);
    free(tag->metrics);
    free(tag->text);
    free(tag);
}

void digest_free(struct digest *digest)
{
    if (!digest)
        return;
    HASH_RELEASE(digest->tags, tag_free);
    for (size_t i = 0; i < SOURCE_TEXTS; i++)
        free(digest->source[i]);
    for (size_t i = 0; i < digest->remark_count; i++) {
        free(digest->remarks[i].metric);
        free(digest->remarks[i].text);
    }
    free(digest);
}

void digest_free_list(struct digest *list)
{
    struct digest *digest, *next;

    DL_FOREACH_SAFE(list, digest, next)
        digest_free(digest);
}

size_t digest_bytes(const struct digest *digest)
{
    size_t bytes = sizeof(*digest);

    for (const struct digest_tag *tag = digest->tags; tag; tag = tag->hh.next) {
        bytes += sizeof(*tag) + tag->metric_count * sizeof(*tag->metrics);
        for (size_t i = 0; i < tag->metric_count; i++)
            bytes += stat_bytes(&tag->metrics[i].stat);
        for (size_t i = 0; i < tag->window_count; i++)
            bytes += strlen(tag->windows[i].json);
    }
    return bytes;
}

void digest_set_source(struct digest *digest, const char *const source[SOURCE_TEXTS])
{
    for (size_t i = 0; i < SOURCE_TEXTS; i++) {
        free(digest->source[i]);
        digest->source[i] = memory_copy_text(source[i]);
    }
}

void digest_cover(struct digest *digest, uint64_t first_unix_ns, uint64_t last_unix_ns)
{
    if (!digest->last_unix_ns || first_unix_ns < digest->first_unix_ns)
        digest->first_unix_ns = first_unix_ns;
    if (last_unix_ns > digest->last_unix_ns)
        digest->last_unix_ns = last_unix_ns;
}

void digest_cover_hour(struct digest *digest, uint64_t first_unix_ns, uint64_t last_unix_ns)
{
    uint64_t first_ns = metric_gain(digest->hour_unix_ns, first_unix_ns);
    uint64_t last_ns = metric_gain(digest->hour_unix_ns, last_unix_ns);

    if (last_ns > HOUR_NS)
        last_ns = HOUR_NS;
    digest_cover(digest, digest->hour_unix_ns + first_ns, digest->hour_unix_ns + last_ns);
    for (uint64_t second = first_ns / NS_PER_S; second * NS_PER_S < last_ns; second++)
        digest->seconds[second / 8] |= 1 << second % 8;
}

void digest_remark(struct digest *digest, const char *metric, const char *text)
{
    for (size_t i = 0; i < digest->remark_count; i++) {
        if (strcmp(digest->remarks[i].metric, metric) == 0 &&
            (*metric || strcmp(digest->remarks[i].text, text) == 0))
            return;
    }
    if (digest->remark_count < DIGEST_REMARKS_MAX)
        digest->remarks[digest->remark_count++] =
            (struct digest_remark){memory_copy_text(metric), memory_copy_text(text)};
}

struct digest_tag *digest_tag(struct digest *digest, const char *text)
{
    struct digest_tag *tag;

    HASH_FIND_STR(digest->tags, text, tag);
    if (!tag && HASH_COUNT(digest->tags) >= DIGEST_TAGS_MAX) {
        text = TAG_OVERFLOW;
        HASH_FIND_STR(digest->tags, text, tag);
    }
    if (!tag) {
        tag = memory_zeroed(1, sizeof(*tag));
        tag->text = memory_copy_text(text);
        HASH_ADD_KEYPTR(hh, digest->tags, tag->text, strlen(text), tag);
    }
    return tag;
}

struct digest_metric *digest_find_metric(const struct digest_tag *tag, const char *name,
                                         bool corrected)
{
    for (size_t i = 0; i < tag->metric_count; i++) {
        if (tag->metrics[i].corrected == corrected && strcmp(tag->metrics[i].name, name) == 0)
            return &tag->metrics[i];
    }
    return NULL;
}

struct digest_metric *digest_metric(struct digest_tag *tag, const char *name, const char *unit,
                                    bool corrected)
{
    struct digest_metric *metric = digest_find_metric(tag, name, corrected);

    if (metric || tag->metric_count == DIGEST_METRICS_MAX)
        return metric;
    tag->metrics = memory_resize(tag->metrics, tag->metric_count + 1, sizeof(*tag->metrics));
    metric = &tag->metrics[tag->metric_count++];
    *metric = (struct digest_metric){.name = memory_copy_text(name), .corrected = corrected};
    snprintf(metric->unit, sizeof(metric->unit), "%s", unit);
    return metric;
}

void digest_drop(struct digest_tag *tag, uint64_t wall_ns)
{
    if (wall_ns > tag->dropped_ns)
        tag->dropped_ns = wall_ns;
}

bool digest_admits(struct digest_tag *tag, uint64_t wall_ns)
{
    if (tag->window_count < SLOW_KEPT || wall_ns > tag->windows[SLOW_KEPT - 1].wall_ns)
        return true;
    digest_drop(tag, wall_ns);
    return false;
}

void digest_add_window(struct digest_tag *tag, struct digest_window window)
{
    size_t at;

    if (tag->window_count == SLOW_KEPT) {
        digest_drop(tag, tag->windows[--tag->window_count].wall_ns);
        free(tag->windows[tag->window_count].json);
    }
    for (at = tag->window_count++; at && tag->windows[at - 1].wall_ns < window.wall_ns; at--)
        tag->windows[at] = tag->windows[at - 1];
    tag->windows[at] = window;
}
