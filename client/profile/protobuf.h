/* As much of the Protocol Buffers wire format as pprof needs. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Starts zeroed. The owner frees `bytes`. */
struct message {
    uint8_t *bytes;
    size_t size, capacity;
};

/* A number with no field, for the body of a packed list. */
void protobuf_varint(struct message *message, uint64_t value);

/* Leaves out 0, which is every number's default. */
void protobuf_number(struct message *message, unsigned field, uint64_t value);

void protobuf_string(struct message *message, unsigned field, const char *text);

/* Adds `inner`, a message or a packed list, and empties it for the next. */
void protobuf_nest(struct message *message, unsigned field, struct message *inner);
