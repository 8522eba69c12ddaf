/* Times of day as people type and read them, in local time unless they name a zone. */
#pragma once

#include <stdint.h>

#define MOMENT_FORMS                                                                               \
    "a time ago such as 30m, 2h or 3d, or now, today, yesterday, 14:00, 'yesterday 14:00', "       \
    "2026-03-01, '2026-03-01 14:00:30', 2026-03-01T14:00Z or a Unix time such as @1772373600"

struct moment {
    char text[40];
};

/* A day alone means its start. Returns 0 or -EINVAL, also for a time that the clocks skip. */
int moment_parse(const char *text, int64_t now_unix_ns, int64_t *unix_ns);

/* 2026-03-01 14:00:30, which moment_parse reads. */
struct moment moment_text(int64_t unix_ns);

/* The same with milliseconds. */
struct moment moment_exact(int64_t unix_ns);
