/* What a mapped file holds: from the cache, or by scanning it, with its debug file if need be. */
#pragma once

#include <sys/stat.h>

#include "target/findings.h"
#include "target/maps.h"

/* `path_fd` comes from maps_locate, and `status` is its. `question` may be null. On success, clear
 * `findings`. */
int lookup_findings(struct target_cache *cache, pid_t tid, const struct mapping *mapping,
                    int path_fd, const struct stat *status, const struct question *question,
                    struct findings *findings);
