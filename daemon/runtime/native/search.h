/* The search for what --func and --usdt name, through all the files of a process. */
#pragma once

#include "runtime/target.h"

struct search;

struct search *search_new(void);
void search_free(struct search *search);

/* Looks in a file, unless it has before. Adds the sites to `findings`, and their tags to the
 * target. */
int search_file(struct search *search, const struct runtime_scan *scan,
                const struct mapped_file *file, struct findings *findings);

/*
 * Numbers the sites, and says in the target what is missing. Returns whether anything makes
 * windows or may yet come with a library, or else -E2BIG.
 */
int search_finish(const struct search *search, const struct runtime_scan *scan,
                  struct failure *failure);

finder search_find;
