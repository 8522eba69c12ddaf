/* Jansson trees that live in a region, which spares a malloc and a free for each value. */
#pragma once

#include <jansson.h>

#include "support/region.h"

/* Between these two, the values that Jansson makes go into the region. Afterwards they may be read
 * and shared while it lives, but not changed, and their first reference must not be dropped. */
void tree_begin(struct region *region);
void tree_end(void);

/* What has been made since tree_begin. */
size_t tree_bytes(void);
