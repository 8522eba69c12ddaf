#include "history/digest.h"

#include "lib/clock.h"
#include "lib/memory.h"

static void tag_free(struct digest_tag *tag)
{
    figures_clear(&tag->figures);
    for (size_t i = 0; i < tag->window_count; i++)
        free(tag->windows[i].json);
    free(tag->text);
    free(tag);
}

void digest_free(struct digest *list)
{
    struct digest *digest, *next;

    DL_FOREACH_SAFE(list, digest, next) {
        HASH_RELEASE(digest->tags, tag_free);
        legend_clear(&digest->legend);
        health_clear(&digest->health);
        for (size_t i = 0; i < SOURCE_TEXTS; i++)
            free(digest->source[i]);
        for (size_t i = 0; i < digest->remark_count; i++) {
            free(digest->remarks[i].metric);
            free(digest->remarks[i].text);
        }
        free(digest);
    }
}

size_t digest_bytes(const struct digest *digest)
{
    size_t bytes = sizeof(*digest) + health_bytes(&digest->health);

    for (const struct digest_tag *tag = digest->tags; tag; tag = tag->hh.next) {
        bytes += sizeof(*tag) + figures_bytes(&tag->figures);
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
