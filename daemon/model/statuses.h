/* How many responses had each HTTP status. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* A status below this stands for a class, so 4 is any of 400 to 499. */
#define STATUS_CLASSES 10
#define STATUS_MAX 999

/* All zeroes is an empty one. */
struct statuses {
    size_t count;
    struct status_count {
        unsigned status;
        uint64_t count;
    } * list; /* in rising order of status */
};

/* `status` is from 1 to STATUS_MAX. Returns by how many bytes the list has grown. */
size_t statuses_add(struct statuses *statuses, unsigned status, uint64_t count);

/* Whether there are some and all are 3xx or 4xx, as for what a scanner asks. */
bool statuses_all_refused(const struct statuses *statuses);

static inline unsigned status_class(unsigned status)
{
    return status < STATUS_CLASSES ? status : status / 100;
}
