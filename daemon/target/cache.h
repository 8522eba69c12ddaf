/* The findings in the files seen last. Any thread may call these. */
#pragma once

#include <sys/stat.h>

#include "target/findings.h"

#define CACHE_FILES_MAX 1024
#define CACHE_SITES_MAX 65536

/* Both take the file's status, that of the debug file used for it or null, and a question or null.
 */
bool cache_get(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct question *question, struct findings *copy);
void cache_put(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct question *question, const struct findings *findings);

bool cache_wants_slow_sites(const struct target_cache *cache);
