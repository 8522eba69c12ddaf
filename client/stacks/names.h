/* The frames that an address of one image stands for, from all its sources of names. */
#pragma once

#include "report/notes.h"
#include "stacks/frame.h"
#include "stacks/image.h"
#include "stacks/texts.h"

#define NAMES_CACHED_MAX (1 << 18)

/* The image must have a file. Writes at least one frame, innermost first, and returns how many. */
size_t names_find(struct texts *texts, struct image *image, uint64_t address,
                  enum address_role role, struct frame frames[FRAME_INLINED_MAX]);

/* The frame for code of the image that cannot be read. */
struct frame names_unknown(struct texts *texts, struct image *image);

/* Adds what would name the frames of the image that had no name. */
void names_advise(const struct image *image, struct region *region, struct strings *notes);

void names_release(struct image_names *names);
