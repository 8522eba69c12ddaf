/* The part of a search that has to fit between two collections. */
#pragma once

#include "heap/search.h"

/* Does the tasks that there are now. Fails as search_look does. */
int search_window_run(struct search *search);

/* Call it before search_clear. */
void search_window_free(struct search_window *window);
