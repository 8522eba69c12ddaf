#include "target/calls/piece.h"

#include <stdlib.h>

#include "support/memory.h"

bool piece_holds(const struct piece *piece, uint64_t address)
{
    return address >= piece->start && address < piece->end;
}

static int compare_address(const void *key, const void *item)
{
    uint64_t address = *(const uint64_t *)key, other = ((const struct step *)item)->address;

    return (address > other) - (address < other);
}

struct step *piece_step_at(const struct piece *piece, uint64_t address)
{
    if (!piece->steps)
        return NULL;
    return bsearch(&address, piece->steps, piece->count, sizeof(*piece->steps), compare_address);
}

bool piece_find_bounds(const struct code_file *file, uint64_t address, struct piece *piece)
{
    const struct frame_record *record = frames_find(file->frames, address);
    const struct name *name = record ? NULL : names_around(file->names, address);

    if (record)
        *piece = (struct piece){.start = record->start, .end = record->end, .record = record};
    else if (name)
        *piece = (struct piece){.start = name->address, .end = name->address + name->size};
    return (record || name) && piece_holds(piece, address);
}

static bool decode(const struct code_file *file, struct piece *piece, const uint8_t *bytes)
{
    step_decoder *decoder =
        file->binary->machine == EM_X86_64 ? step_decode_x86 : step_decode_arm64;
    struct frame_cursor cursor;
    size_t capacity = 0;
    struct step step;

    if (piece->record)
        frames_begin(file->frames, piece->record, &cursor);
    for (uint64_t at = piece->start; at < piece->end; at += step.length) {
        if (!decoder(&step, at, bytes + (at - piece->start), piece->end - at) || step.strange)
            return false;
        /* Its own address is that of code. */
        if (piece_holds(piece, step.operand) && (step.uses_memory || step.operand != piece->start))
            return false;
        step.framed = piece->record && frames_has_frame(&cursor, at);
        if (piece->count == capacity) {
            capacity = capacity ? 2 * capacity : 64;
            piece->steps = memory_resize(piece->steps, capacity, sizeof(step));
        }
        piece->steps[piece->count++] = step;
    }
    return true;
}

bool piece_decode(const struct code_file *file, struct piece *piece)
{
    uint64_t size = piece->end - piece->start;
    uint8_t *bytes = memory_zeroed(size + 1, 1);
    bool is_code =
        binary_read(file->binary, piece->start, bytes, size) == size && decode(file, piece, bytes);

    free(bytes);
    return is_code;
}
