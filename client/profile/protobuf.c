#include "profile/protobuf.h"

#include <string.h>

#include "lib/memory.h"

enum wire_type {
    WIRE_VARINT = 0,
    WIRE_BYTES = 2,
};

static void append(struct message *message, const void *bytes, size_t size)
{
    if (size == 0)
        return;
    if (message->size + size > message->capacity) {
        message->capacity = (message->size + size) * 2;
        message->bytes = memory_resize(message->bytes, message->capacity, 1);
    }
    memcpy(message->bytes + message->size, bytes, size);
    message->size += size;
}

void protobuf_varint(struct message *message, uint64_t value)
{
    uint8_t bytes[10];
    size_t size = 0;

    for (; value >= 0x80; value >>= 7)
        bytes[size++] = value | 0x80;
    bytes[size++] = value;
    append(message, bytes, size);
}

void protobuf_number(struct message *message, unsigned field, uint64_t value)
{
    if (value) {
        protobuf_varint(message, field << 3 | WIRE_VARINT);
        protobuf_varint(message, value);
    }
}

static void put_bytes(struct message *message, unsigned field, const void *bytes, size_t size)
{
    protobuf_varint(message, field << 3 | WIRE_BYTES);
    protobuf_varint(message, size);
    append(message, bytes, size);
}

void protobuf_string(struct message *message, unsigned field, const char *text)
{
    put_bytes(message, field, text, strlen(text));
}

void protobuf_nest(struct message *message, unsigned field, struct message *inner)
{
    put_bytes(message, field, inner->bytes, inner->size);
    inner->size = 0;
}
