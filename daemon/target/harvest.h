/* What all the files of a process hold of the functions and probes that were asked for. */
#pragma once

#include <sys/stat.h>

#include "target/maps.h"
#include "target/matches.h"

/* Set `request` and `maps`, and zero the rest. */
struct harvest {
    const struct target_request *request;
    const struct maps *maps;
    struct item_harvest {
        struct item_matches matches;
        bool searched; /* a file that it names is loaded */
        bool in_go;
        char stripped[64]; /* the file that it is meant for, if that has only its exports */
        char problem[TARGET_REASON_MAX]; /* why a file could not be searched in full */
    } items[WANTED_ITEMS_MAX];
    size_t function_count;
    struct harvested {
        dev_t device;
        ino_t inode;
    } * files;
    size_t file_count;
};

/*
 * Looks in a mapped file, unless it has before. Adds the sites to `findings`, which holds what any
 * scan finds in that file, and their tags to the target. The other arguments are lookup_findings'.
 */
int harvest_file(struct harvest *harvest, struct target_cache *cache, pid_t tid,
                 const struct mapping *mapping, int path_fd, const struct stat *status,
                 bool is_program, struct findings *findings, struct target *target);

/* Numbers the sites, and says in the target what is missing. Fails with -E2BIG. */
int harvest_finish(const struct harvest *harvest, pid_t pid, struct target *target,
                   struct failure *failure);

void harvest_clear(struct harvest *harvest);
