/* The strings of lib/packed.h as a report's structs. Both return false if the text is damaged. */
#pragma once

#include "report/types.h"

bool unpack_buckets(struct region *region, const char *text, struct buckets *buckets);

/* Fills a struct stats with just what the object in its place would have given. */
bool unpack_stats(struct region *region, const char *text, void *record);
