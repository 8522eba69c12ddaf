#include "stacks/texts.h"

#include <stdlib.h>
#include <string.h>

#include "lib/hash.h"
#include "lib/memory.h"

struct kept_text {
    UT_hash_handle hh;
    char text[];
};

const char *texts_keep(struct texts *texts, const char *text)
{
    struct kept_text *kept;

    if (!text)
        return NULL;

    size_t length = strlen(text);

    HASH_FIND(hh, texts->table, text, length, kept);
    if (!kept) {
        kept = memory_allocate(sizeof(*kept) + length + 1);
        memcpy(kept->text, text, length + 1);
        HASH_ADD_KEYPTR(hh, texts->table, kept->text, length, kept);
    }
    return kept->text;
}

const char *texts_take(struct texts *texts, char *text)
{
    const char *kept = texts_keep(texts, text);

    free(text);
    return kept;
}

void texts_clear(struct texts *texts)
{
    HASH_RELEASE(texts->table, free);
}
