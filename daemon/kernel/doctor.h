/* What this host offers perfd, and how to mend what it lacks. Needs no privileges. */
#pragma once

#include <stddef.h>

struct check {
    const char *name;
    enum check_state {
        CHECK_OK,
        CHECK_WARNING, /* perfd works, with fewer or noisier figures */
        CHECK_FAILED   /* perfd cannot trace */
    } state;
    char detail[256];
    char cure[256]; /* empty if there is nothing to mend */
};

#define DOCTOR_CHECKS_MAX 16

/* Returns the number of checks filled in. */
size_t doctor_examine(struct check checks[DOCTOR_CHECKS_MAX]);
