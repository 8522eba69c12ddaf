#include "target/ghc/unwind.h"

#include <stdlib.h>
#include <string.h>

#include "support/memory.h"

#define BUFFER_BYTES 16384

/* The start of a record. With `common` 0 it holds what several functions' records share. */
struct record {
    uint32_t length; /* of what follows; 0 ends the list */
    uint32_t common; /* the distance from this field back to the shared record */
    int32_t start;   /* from this field's address */
    uint32_t size;
};

struct reader {
    const struct binary *binary;
    uint64_t buffer_address;
    size_t buffer_size;
    uint8_t buffer[BUFFER_BYTES];
    uint64_t last_common;
    bool last_is_plain;
};

/* Without section headers, .eh_frame_hdr tells where the records start, and they end themselves. */
static uint64_t locate(const struct binary *binary, uint64_t *end)
{
    const struct binary_section *section = binary_section_named(binary, ".eh_frame");
    struct {
        uint8_t version, encoding, unused[2];
        int32_t distance;
    } header = {0};

    *end = section ? section->address + section->size : UINT64_MAX;
    if (section)
        return section->address;
    binary_read(binary, binary->unwind_table, &header, sizeof(header));
    if (header.version != 1 || header.encoding != 0x1b)
        return UINT64_MAX;
    return binary->unwind_table + 4 + header.distance;
}

static bool read_record(struct reader *reader, uint64_t address, struct record *record)
{
    if (address - reader->buffer_address + sizeof(*record) > reader->buffer_size) {
        reader->buffer_address = address;
        reader->buffer_size = binary_read(reader->binary, address, reader->buffer, BUFFER_BYTES);
        if (reader->buffer_size < sizeof(*record))
            return false;
    }
    memcpy(record, reader->buffer + (address - reader->buffer_address), sizeof(*record));
    return record->length != 0 && record->length != UINT32_MAX;
}

/* Whether the shared record is that of plain C on x86-64, which gives addresses as we read them. */
static bool is_plain(struct reader *reader, uint64_t common)
{
    static const uint8_t plain[] = {0, 0, 0, 0, 1, 'z', 'R', 0, 1, 0x78, 0x10, 1, 0x1b};
    uint8_t bytes[sizeof(plain)] = {0};

    if (common != reader->last_common) {
        binary_read(reader->binary, common + sizeof(uint32_t), bytes, sizeof(bytes));
        reader->last_common = common;
        reader->last_is_plain = memcmp(bytes, plain, sizeof(plain)) == 0;
    }
    return reader->last_is_plain;
}

static int compare_functions(const void *left, const void *right)
{
    const struct function *a = left, *b = right;

    return (a->start > b->start) - (a->start < b->start);
}

static size_t put_in_order(struct function *functions, size_t count)
{
    size_t kept = 0;

    qsort(functions, count, sizeof(*functions), compare_functions);
    for (size_t i = 0; i < count; i++) {
        if (kept == 0 || functions[i].start >= functions[kept - 1].end)
            functions[kept++] = functions[i];
    }
    return kept;
}

size_t unwind_functions(const struct binary *binary, uint64_t start, uint64_t end,
                        struct function **functions)
{
    struct reader reader = {.binary = binary};
    size_t count = 0, capacity = 1024;
    struct record record;
    uint64_t records_end;

    *functions = memory_resize(NULL, capacity, sizeof(**functions));
    for (uint64_t at = locate(binary, &records_end);
         at < records_end && count < UNWIND_FUNCTIONS_MAX && read_record(&reader, at, &record);
         at += sizeof(record.length) + record.length) {
        uint64_t entry = at + offsetof(struct record, start) + record.start;

        if (!record.common || entry < start || entry >= end || !record.size ||
            record.size > end - entry ||
            !is_plain(&reader, at + offsetof(struct record, common) - record.common))
            continue;
        if (count == capacity) {
            capacity *= 2;
            *functions = memory_resize(*functions, capacity, sizeof(**functions));
        }
        (*functions)[count++] = (struct function){entry, entry + record.size};
    }
    return put_in_order(*functions, count);
}
