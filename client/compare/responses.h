/* How the answers to HTTP requests changed. A route that fails is often fast, and no better. */
#pragma once

#include "compare/result.h"

/* Starts an entry of `changes` for the tag's share of 5xx, and of 4xx, if either side has any. */
void responses_pair(struct comparison *result, const struct side_tag *old,
                    const struct side_tag *new);

/* Once all is judged, takes `better` away from each tag whose answers changed, and says why in
 * `sentences`. */
void responses_qualify(struct comparison *result, struct strings *sentences);
