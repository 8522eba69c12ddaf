/*
 * Haskell threads that blocked before perfd watched have sent no stack. They are read from the
 * heap, and perfd says how long each went on waiting. See EarlierWait in io.perfd.varlink.
 */
#pragma once

#include "heap/threads.h"
#include "sampling/collected.h"
#include "sampling/frames.h"

/* All zeroes but for the first three. */
struct earlier {
    struct filter *filter;
    struct collected *collected;
    pid_t pid;
    int64_t begin_ns, read_ns; /* when perfd began to watch, and the reading ended; or 0 */
    int64_t slowest_read_ns;
    struct heap_threads found;
    struct waiter *waiters; /* by id */
    size_t count;
};

/* After the news "begin". If it cannot, it leaves a note. If it can, call earlier_name next. */
bool earlier_read(struct earlier *earlier, int64_t begin_ns);

/* `frames` is only room to work in. */
void earlier_name(struct earlier *earlier, struct space *space, struct frames *frames);

void earlier_take(struct earlier *earlier, const struct earlier_wait *wait);

/* Waits whose end perfd has not told are not counted. */
void earlier_finish(struct earlier *earlier);
