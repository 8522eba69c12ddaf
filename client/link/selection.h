/* The processes that --pid, --unit or --comm names. */
#pragma once

#include "link/daemon.h"
#include "link/replies.h"

/* One of the two is set. */
struct selector {
    const char *unit;
    const char *comm;
    bool any_program; /* the options make windows without markers */
};

struct match {
    pid_t pid;
    char comm[64]; /* empty for --pid; holds the kernel's 15 bytes, each spelt out */
    bool ended;
    bool superseded; /* a later process has taken its pid, and a call by that reaches the later */
};

struct selection {
    size_t count;
    struct match items[];
};

bool selection_fits(const struct selector *selector, const struct process *process);

/* Whether a later one of those that Status lists has the same pid. */
bool selection_is_superseded(const struct status *status, const struct process *process);

/* The caller frees what these return. All but the first may say why they cannot, and return NULL.
 */

struct selection *selection_of_pid(pid_t pid);

/* The attached matches, ended ones too, oldest first. There may be none. */
struct selection *selection_attached(struct daemon *daemon, const struct selector *selector);

/* The running matches that can be traced. With `required`, that there is none is a failure. */
struct selection *selection_running(struct daemon *daemon, const struct selector *selector,
                                    bool required);

/* The attached matches that still run if there are any, else all that can be traced. */
struct selection *selection_to_measure(struct daemon *daemon, const struct selector *selector);

/* The running matches, with markers or without. That there is none is a failure. */
struct selection *selection_any(struct daemon *daemon, const struct selector *selector);

/* Says that no attached process fits. */
void selection_say_none_attached(const struct selector *selector);
