/* An error on its way to the user: helpers describe it, and the caller logs or replies. */
#pragma once

#define FAILURE_MESSAGE_MAX 640

struct failure {
    int code; /* a negative errno, or 0 */
    char message[FAILURE_MESSAGE_MAX];
};

/* Records a sentence that names the cause and the cure. Returns `code`, a negative errno. */
int failure_set(struct failure *failure, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
