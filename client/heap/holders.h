/* The chains of references that lead to one kind of object, read without stopping the program. */
#pragma once

#include "heap/census.h"
#include "heap/holding.h"

#define HOLDERS_MEMORY_BYTES_MAX (2ULL << 30) /* or half of what the host has available */

/* Refuses at once a heap that is certain to be too large. Fails as the next does. */
int heap_holders_check_size(const struct heap_source *source,
                            const struct heap_holders_options *options, struct failure *failure);

/*
 * Returns 0 or, with a sentence in `failure`, -EAGAIN if major collections overtook every try,
 * -E2BIG past a limit, -ESRCH, -EINTR or -EBADMSG. Clear `holders` in any case.
 */
int heap_holders_read(const struct heap_source *source, struct space *space,
                      const struct heap_holders_options *options, struct heap_holders *holders,
                      struct failure *failure);

void heap_holders_clear(struct heap_holders *holders);
