/* The processes that --unit or --comm names. */
#pragma once

#include "link/daemon.h"

/* True on an ended process whose pid a later one has taken. A call by that pid reaches the later.
 */
#define SELECTION_SUPERSEDED "superseded"

/* One of the two is set. */
struct selector {
    const char *unit;
    const char *comm;
};

/* Whether a Process or a Candidate fits. */
bool selection_fits(const struct selector *selector, const json_t *process);

/* These return a new array, or say why they cannot and return NULL. */

/* The attached matches, ended ones too, oldest first. It may be empty. */
json_t *selection_attached(struct daemon *daemon, const struct selector *selector);

/* The running matches that can be traced. With `required`, that there is none is a failure. */
json_t *selection_running(struct daemon *daemon, const struct selector *selector, bool required);

/* The running matches, with markers or without. That there is none is a failure. */
json_t *selection_any(struct daemon *daemon, const struct selector *selector);

/* Says that no attached process fits. */
void selection_say_none_attached(const struct selector *selector);
