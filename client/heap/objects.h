/* Every object of the old generations, and all large and pinned ones, in the order of addresses. */
#pragma once

#include "heap/runtime.h"
#include "heap/visitor.h"

/* Finds the runtime and its layout. Returns 0, -EAGAIN, -ESRCH, -ENODATA or -EBADMSG. */
int heap_objects_prepare(struct heap_reader *reader, struct heap_runtime *runtime);

/*
 * One pass, which starts once no major collection is under way. Returns 0, -EAGAIN if one overtook
 * it (forget what was visited), -EINTR or -ESRCH. `began` gets the moment of its start: addresses
 * hold for as long as heap_stood_still says so of heap_first_old.
 */
int heap_objects_visit(struct heap_reader *reader, const struct heap_runtime *runtime,
                       const struct heap_visitor *visitor, struct heap_moment *began);
