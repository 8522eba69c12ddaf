/* The part of a search that reads old objects at leisure. */
#pragma once

#include "heap/search.h"

/* Until nothing is left to read, or to find. Fails as search_look does. */
int search_run(struct search *search);
