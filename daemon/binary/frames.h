/* From .eh_frame, which strip leaves in place: the bounds of functions, and where they have frames.
 */
#pragma once

#include "binary/binary.h"

#define FRAMES_BYTES_MAX (128 << 20)
#define FRAMES_RECORDS_MAX (1 << 21)
#define FRAMES_SAVED_MAX 8

struct frame_bytes {
    const uint8_t *at, *end;
};

/* One function, or one part of it that the compiler has moved elsewhere. */
struct frame_record {
    uint64_t start, end;
    uint32_t offset;   /* in the section */
    bool has_handlers; /* exceptions can land in it */
};

/* All zeroes is an empty one. */
struct frames {
    uint8_t *bytes;
    size_t size;
    uint64_t address;
    bool loaded;
    struct frame_record *records; /* by address */
    size_t count;
};

/* A record's instructions, run as far as some address. */
struct frame_cursor {
    struct frame_bytes program;
    uint64_t address;
    uint64_t code_unit;
    int64_t data_unit;
    struct frame_base {
        uint64_t reg, offset;
    } base, saved[FRAMES_SAVED_MAX];
    size_t saved_count;
    bool failed;
};

/* What cannot be read is left out. */
void frames_load(struct frames *frames, const struct binary *binary);
void frames_clear(struct frames *frames);

/* Null if no record covers the address. */
const struct frame_record *frames_find(const struct frames *frames, uint64_t address);

void frames_begin(const struct frames *frames, const struct frame_record *record,
                  struct frame_cursor *cursor);

/* Whether the stack is known to be other than at a function's entry. Addresses must not go down. */
bool frames_has_frame(struct frame_cursor *cursor, uint64_t address);
