/* Tells apart the objects in groups of blocks. */
#pragma once

#include "heap/groups.h"

struct heap_scan;

/* Keeps its arguments. */
struct heap_scan *heap_scan_new(struct heap_reader *reader, const struct heap_runtime *runtime,
                                const struct heap_visitor *visitor, struct heap_findings *findings);

/* Gives the visitor what is left, and frees the scan. */
void heap_scan_finish(struct heap_scan *scan);

void heap_scan_groups(struct heap_scan *scan, const struct heap_groups *groups);
