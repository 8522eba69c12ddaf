/* What a mapped file holds: remembered from the files seen last, or else scanned. Any thread may
 * call these. */
#pragma once

#include <sys/stat.h>

#include "lib/maps.h"
#include "runtime/findings.h"

#define CACHE_ENTRIES_MAX (1024 * RUNTIME_COUNT) /* a file has one for each runtime */
#define CACHE_SITES_MAX 65536

/* Remembers what files hold, by identity, size and change time. */
struct target_cache;

struct target_cache *target_cache_new(void);
void target_cache_free(struct target_cache *cache);

/* Both take the file's status, and that of the debug file used for it or null. */
bool cache_get(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct question *question, struct findings *copy);
void cache_put(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct question *question, const struct findings *findings);

/* A mapping of code in a process that is being scanned. */
struct mapped_file {
    struct target_cache *cache;
    pid_t tid;               /* a live thread of the process */
    const struct maps *maps; /* all of its code */
    const struct mapping *mapping;
    int path_fd; /* from maps_locate */
    struct stat status;
    bool is_program;
};

/* Scans the file if need be, with its debug file if that helps. On success, clear `findings`. */
int cache_lookup(const struct mapped_file *file, const struct question *question,
                 struct findings *findings);
