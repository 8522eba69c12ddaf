/* The sentences that qualify a result. */
#pragma once

#include "report/types.h"

/* Adds one, unless it is there. */
void notes_add(struct region *region, struct strings *notes, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
