#include "runtime/native/matches.h"

#include <stdio.h>
#include <string.h>

struct matches *matches_of(struct findings *findings)
{
    return findings_details(findings, sizeof(struct matches));
}

uint16_t matches_add_name(struct findings *findings, const char *name)
{
    size_t bytes = strlen(name) + 1, used = findings->details_bytes ?: sizeof(struct matches);
    struct matches *matches = findings_details(findings, used + bytes);

    memcpy(matches->names + (used - sizeof(*matches)), name, bytes);
    return ++matches->name_count;
}

void matches_refuse(struct findings *findings, size_t index, const char *name, const char *reason)
{
    struct item_matches *item = &matches_of(findings)->items[index];

    if (!item->refused++)
        snprintf(item->refusal, sizeof(item->refusal), "%.80s %s", name, reason);
}
