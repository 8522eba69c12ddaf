#include "target/matches.h"

#include <stdio.h>
#include <string.h>

#include "support/memory.h"

struct item_matches *matches_of_item(struct findings *findings, size_t index)
{
    if (!findings->matches) {
        findings->matches = memory_zeroed(1, sizeof(*findings->matches));
        findings->matches->bytes = sizeof(*findings->matches);
    }
    return &findings->matches->items[index];
}

uint16_t matches_add_name(struct findings *findings, const char *name)
{
    size_t bytes = strlen(name) + 1;
    struct matches *matches;

    matches_of_item(findings, 0);
    matches = memory_resize(findings->matches, findings->matches->bytes + bytes, 1);
    memcpy(matches->names + (matches->bytes - sizeof(*matches)), name, bytes);
    matches->bytes += bytes;
    findings->matches = matches;
    return ++matches->name_count;
}

void matches_refuse(struct findings *findings, size_t index, const char *name, const char *reason)
{
    struct item_matches *item = matches_of_item(findings, index);

    if (!item->refused++)
        snprintf(item->refusal, sizeof(item->refusal), "%.80s %s", name, reason);
}
