#include "binary/frames.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"
#include "lib/rank.h"

#define ENCODING_RELATIVE 0x10
#define ENCODING_RELATIVE_INT32 0x1b
#define CIE_BYTES_MAX 256
#define RECORD_BYTES_MAX (1 << 20)
#define NO_REGISTER UINT64_MAX

/* What several records share: DWARF's common information entry. */
struct cie {
    uint64_t code_unit;
    int64_t data_unit;
    uint8_t encoding;
    bool has_handlers;
    struct frame_bytes program;
};

/* Past the end there are zeroes. */
static uint64_t take_fixed(struct frame_bytes *bytes, size_t size)
{
    uint64_t value = 0;

    if ((size_t)(bytes->end - bytes->at) < size) {
        bytes->at = bytes->end;
        return 0;
    }
    memcpy(&value, bytes->at, size);
    bytes->at += size;
    return value;
}

static uint64_t take_leb128(struct frame_bytes *bytes, bool is_signed)
{
    uint64_t value = 0, byte;
    unsigned shift = 0;

    do {
        byte = take_fixed(bytes, 1);
        value |= (byte & 0x7f) << shift;
        shift += 7;
    } while ((byte & 0x80) && shift < 64);
    return is_signed && (byte & 0x40) && shift < 64 ? value | UINT64_MAX << shift : value;
}

static struct frame_bytes take_block(struct frame_bytes *bytes, uint64_t size)
{
    struct frame_bytes block = *bytes;

    if (size < (uint64_t)(bytes->end - bytes->at))
        block.end = block.at + size;
    bytes->at = block.end;
    return block;
}

/* Gives 0 for the encodings that no compiler uses. */
static uint64_t take_pointer(struct frame_bytes *bytes, uint8_t encoding)
{
    if ((encoding & 7) == 0 || (encoding & 7) == 4)
        return take_fixed(bytes, 8);
    if ((encoding & 7) != 3)
        return 0;

    uint32_t value = take_fixed(bytes, 4);

    return encoding & 8 ? (uint64_t)(int64_t)(int32_t)value : value;
}

static struct frame_bytes entry_at(const struct frames *frames, size_t offset)
{
    struct frame_bytes rest = {frames->bytes + offset, frames->bytes + frames->size};

    return take_block(&rest, take_fixed(&rest, 4));
}

static bool read_cie(struct frame_bytes bytes, struct cie *cie)
{
    *cie = (struct cie){0};
    if (bytes.end - bytes.at > CIE_BYTES_MAX || take_fixed(&bytes, 4) != 0)
        return false;

    uint64_t version = take_fixed(&bytes, 1);
    struct frame_bytes letters =
        take_block(&bytes, strnlen((const char *)bytes.at, bytes.end - bytes.at) + 1);

    if ((version != 1 && version != 3) || take_fixed(&letters, 1) != 'z')
        return false;
    cie->code_unit = take_leb128(&bytes, false);
    cie->data_unit = (int64_t)take_leb128(&bytes, true);
    take_leb128(&bytes, false); /* the return address's column */

    struct frame_bytes data = take_block(&bytes, take_leb128(&bytes, false));

    for (uint64_t letter; (letter = take_fixed(&letters, 1));) {
        if (letter == 'R')
            cie->encoding = take_fixed(&data, 1);
        else if (letter == 'P')
            take_pointer(&data, take_fixed(&data, 1));
        else if (letter == 'L')
            cie->has_handlers = take_fixed(&data, 1) != 0xff;
        else if (letter != 'B' && letter != 'G') /* a signal's frame starts a byte early */
            return false;
    }
    cie->program = bytes;
    return (cie->encoding & 0xf0) == 0 || (cie->encoding & 0xf0) == ENCODING_RELATIVE;
}

static bool read_record(const struct frames *frames, size_t offset, struct frame_record *record,
                        struct cie *cie, struct frame_bytes *program)
{
    struct frame_bytes bytes = entry_at(frames, offset);
    uint64_t back = take_fixed(&bytes, 4), here = frames->address + offset + 8;

    if (!back || back > offset + 4 || bytes.end - bytes.at > RECORD_BYTES_MAX ||
        !read_cie(entry_at(frames, offset + 4 - back), cie))
        return false;
    record->offset = offset;
    record->start =
        take_pointer(&bytes, cie->encoding) + (cie->encoding & ENCODING_RELATIVE ? here : 0);
    record->end = record->start + take_pointer(&bytes, cie->encoding);
    record->has_handlers = cie->has_handlers;
    take_block(&bytes, take_leb128(&bytes, false));
    *program = bytes;
    return record->start < record->end;
}

/* Without section headers, .eh_frame_hdr tells where the records start, and they end themselves. */
static void read_without_section(struct frames *frames, const struct binary *binary)
{
    struct {
        uint8_t version, encoding, unused[2];
        int32_t distance;
    } header = {0};

    binary_read(binary, binary->unwind_table, &header, sizeof(header));
    frames->address = binary->unwind_table + 4 + header.distance;

    const struct binary_segment *segment = binary_segment_at(binary, frames->address);

    if (header.version != 1 || header.encoding != ENCODING_RELATIVE_INT32 || !segment)
        return;

    size_t size = MIN(segment->address + segment->memory_size - frames->address, FRAMES_BYTES_MAX);
    size_t end = 0;

    frames->bytes = memory_allocate(size);
    frames->size = binary_read(binary, frames->address, frames->bytes, size);
    for (struct frame_bytes entry = entry_at(frames, 0); entry.at < entry.end;
         entry = entry_at(frames, end))
        end = entry.end - frames->bytes;
    frames->size = end;
}

void frames_load(struct frames *frames, const struct binary *binary)
{
    const struct binary_section *section = binary_section_named(binary, ".eh_frame");
    size_t capacity = 0;

    *frames = (struct frames){.loaded = true};
    if (!section) {
        read_without_section(frames, binary);
    } else if (section->size <= FRAMES_BYTES_MAX) {
        frames->address = section->address;
        frames->bytes = memory_allocate(section->size);
        frames->size = binary_read_section(binary, section, 0, frames->bytes, section->size);
    }
    for (size_t at = 0; at < frames->size; at = entry_at(frames, at).end - frames->bytes) {
        struct frame_record record;
        struct frame_bytes program;
        struct cie cie;

        if (!read_record(frames, at, &record, &cie, &program))
            continue;
        if (frames->count == FRAMES_RECORDS_MAX)
            break;
        frames->records = memory_grow(frames->records, frames->count, &capacity, sizeof(record));
        frames->records[frames->count++] = record;
    }
    if (frames->count)
        qsort(frames->records, frames->count, sizeof(*frames->records), binary_compare_addresses);
}

void frames_clear(struct frames *frames)
{
    free(frames->bytes);
    free(frames->records);
    *frames = (struct frames){0};
}

const struct frame_record *frames_find(const struct frames *frames, uint64_t address)
{
    size_t low = rank_of_address(frames->records, frames->count, sizeof(struct frame_record),
                                 offsetof(struct frame_record, start), address);

    return low && address < frames->records[low - 1].end ? &frames->records[low - 1] : NULL;
}

/* For the instructions that say where a register is kept. Returns false for an unknown one. */
static bool skip_operands(struct frame_bytes *program, uint8_t operation)
{
    /* A letter for each operand: a number or a block. */
    static const char *const operands[0x30] = {
        [0x00] = "",   [0x05] = "nn", [0x06] = "n",  [0x07] = "n",  [0x08] = "n",
        [0x09] = "nn", [0x10] = "nb", [0x11] = "nn", [0x14] = "nn", [0x15] = "nn",
        [0x16] = "nb", [0x2d] = "",   [0x2e] = "n",  [0x2f] = "nn"};
    const char *letters = operation >= 0xc0                    ? ""
                          : operation >= 0x80                  ? "n"
                          : operation < ARRAY_LENGTH(operands) ? operands[operation]
                                                               : NULL;

    for (const char *letter = letters; letter && *letter; letter++) {
        uint64_t number = take_leb128(program, false);

        if (*letter == 'b')
            take_block(program, number);
    }
    return letters != NULL;
}

/* The operations are DWARF's DW_CFA_*. Only the rule for the frame's base is kept. */
static void run_one(struct frame_cursor *cursor)
{
    struct frame_bytes *program = &cursor->program;
    uint8_t operation = take_fixed(program, 1);

    switch (operation >> 6 == 1 ? 0x40 : operation) {
    case 0x40: /* advance_loc */
        cursor->address += (operation & 0x3f) * cursor->code_unit;
        break;
    case 0x02: /* advance_loc1, 2 and 4 */
    case 0x03:
    case 0x04:
        cursor->address += take_fixed(program, 1U << (operation - 2)) * cursor->code_unit;
        break;
    case 0x0a: /* remember_state */
        cursor->failed = cursor->saved_count == FRAMES_SAVED_MAX;
        if (!cursor->failed)
            cursor->saved[cursor->saved_count++] = cursor->base;
        break;
    case 0x0b: /* restore_state */
        cursor->failed = cursor->saved_count == 0;
        if (!cursor->failed)
            cursor->base = cursor->saved[--cursor->saved_count];
        break;
    case 0x0c: /* def_cfa, def_cfa_sf */
    case 0x12:
        cursor->base.reg = take_leb128(program, false);
        /* fall through */
    case 0x0e: /* def_cfa_offset, def_cfa_offset_sf */
    case 0x13:
        cursor->base.offset = operation < 0x12
                                  ? take_leb128(program, false)
                                  : take_leb128(program, true) * (uint64_t)cursor->data_unit;
        break;
    case 0x0d: /* def_cfa_register */
        cursor->base.reg = take_leb128(program, false);
        break;
    case 0x0f: /* def_cfa_expression */
        take_block(program, take_leb128(program, false));
        cursor->base.reg = NO_REGISTER;
        break;
    default:
        cursor->failed = !skip_operands(program, operation);
    }
}

void frames_begin(const struct frames *frames, const struct frame_record *record,
                  struct frame_cursor *cursor)
{
    struct frame_bytes program;
    struct frame_record again;
    struct cie cie;

    *cursor = (struct frame_cursor){.failed = true};
    if (!read_record(frames, record->offset, &again, &cie, &program))
        return;
    *cursor = (struct frame_cursor){
        .program = cie.program, .code_unit = cie.code_unit, .data_unit = cie.data_unit};
    while (!cursor->failed && cursor->program.at < cursor->program.end)
        run_one(cursor);
    cursor->program = program;
    cursor->address = record->start;
}

bool frames_has_frame(struct frame_cursor *cursor, uint64_t address)
{
    /* By DWARF's numbers of the stack pointers. A call on x86-64 pushes its return address. */
    struct frame_base entry =
        PROCESSOR.machine == EM_X86_64 ? (struct frame_base){7, 8} : (struct frame_base){31, 0};

    while (!cursor->failed && cursor->address <= address &&
           cursor->program.at < cursor->program.end)
        run_one(cursor);
    return !cursor->failed &&
           (cursor->base.reg != entry.reg || cursor->base.offset != entry.offset);
}
