#include "model/tags.h"

#include <stdio.h>

#include "lib/memory.h"

#define CUT_MARK "...[cut %08x]"

uint64_t tag_identity(const char *text, size_t bytes)
{
    return hash_bytes(text, bytes < TAG_COMPARED_MAX ? bytes : TAG_COMPARED_MAX);
}

char *tag_shown(const char *text, size_t bytes)
{
    size_t kept = bytes, room = sizeof(CUT_MARK) + 8;
    char *shown;

    if (bytes > TAG_SHOWN_MAX) {
        kept = TAG_SHOWN_MAX;
        /* Not in the middle of a UTF-8 character. */
        while (kept > TAG_SHOWN_MAX - 3 && ((unsigned char)text[kept] & 0xc0) == 0x80)
            kept--;
    }
    shown = memory_zeroed(kept + (kept < bytes ? room : 1), 1);
    memcpy(shown, text, kept);
    if (kept < bytes)
        snprintf(shown + kept, room, CUT_MARK, (unsigned)tag_identity(text, bytes));
    return shown;
}

static struct tag *tag_new(uint64_t identity, const char *text, size_t bytes)
{
    struct tag *tag = memory_zeroed(1, sizeof(*tag));

    tag->identity = identity;
    tag->text = tag_shown(text, bytes);
    return tag;
}

static void tag_free(struct tag *tag)
{
    if (tag)
        free(tag->text);
    free(tag);
}

struct tag *tag_find(const struct tag_table *table, uint64_t identity)
{
    struct tag *tag;

    HASH_FIND_BYHASHVALUE(hh, table->tags, &identity, sizeof(identity), (unsigned)identity, tag);
    return tag;
}

struct tag *tag_intern(struct tag_table *table, uint64_t identity, const char *text, size_t bytes)
{
    struct tag *tag = tag_find(table, identity);

    if (tag)
        return tag;
    if (HASH_COUNT(table->tags) >= TAGS_MAX) {
        if (!table->overflow)
            table->overflow = tag_new(0, TAG_OVERFLOW, strlen(TAG_OVERFLOW));
        return table->overflow;
    }
    tag = tag_new(identity, text, bytes);
    HASH_ADD_BYHASHVALUE(hh, table->tags, identity, sizeof(identity), (unsigned)identity, tag);
    return tag;
}

void tag_table_clear(struct tag_table *table)
{
    HASH_RELEASE(table->tags, tag_free);
    tag_free(table->overflow);
    table->overflow = NULL;
}
