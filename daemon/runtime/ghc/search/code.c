#include "runtime/ghc/search/code.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "binary/frames.h"
#include "lib/memory.h"

#define RELOCATIONS_PER_READ 1024

static void find_functions(struct code *code)
{
    uint64_t taken_until = code->start;
    struct frames frames;
    size_t capacity = 0;

    frames_load(&frames, code->binary);
    for (size_t i = 0; i < frames.count; i++) {
        struct function function = {frames.records[i].start, frames.records[i].end};

        if (function.start < taken_until || function.end > code->end)
            continue;
        code->functions =
            memory_grow(code->functions, code->function_count, &capacity, sizeof(function));
        code->functions[code->function_count++] = function;
        taken_until = function.end;
    }
    frames_clear(&frames);
}

/* Some linkers leave a slot's value to its relocation alone. */
static void relocate_slots(struct code *code)
{
    const struct binary_section *table = binary_section_named(code->binary, ".rela.dyn");
    Elf64_Rela chunk[RELOCATIONS_PER_READ];
    size_t size;

    for (uint64_t at = 0;
         table && (size = binary_read_section(code->binary, table, at, chunk, sizeof(chunk)));
         at += size) {
        for (const Elf64_Rela *entry = chunk; entry < chunk + size / sizeof(*chunk); entry++) {
            uint64_t slot = (entry->r_offset - code->slots_start) / sizeof(*code->slots);

            if (slot < code->slot_count)
                code->slots[slot] =
                    entry->r_info == code->dialect->relative_relocation ? entry->r_addend : 0;
        }
    }
}

static void load_slots(struct code *code)
{
    const struct binary_section *table = binary_section_named(code->binary, ".got");

    if (!table || !table->size || table->size > CODE_SLOTS_BYTES_MAX)
        return;
    code->slots_start = table->address;
    code->slots = memory_zeroed(table->size, 1);
    code->slot_count = binary_read_section(code->binary, table, 0, code->slots, table->size) /
                       sizeof(*code->slots);
    relocate_slots(code);
}

void code_load(struct code *code, const struct binary *binary, const struct dialect *dialect,
               uint64_t centre)
{
    const struct binary_segment *segment = binary_segment_at(binary, centre);

    *code = (struct code){
        .binary = binary, .dialect = dialect, .work_left = memory_zeroed(1, sizeof(uint64_t))};
    *code->work_left = CODE_WORK_MAX;
    if (!segment || !segment->executable)
        return;
    code->start = centre - MIN(centre - segment->address, CODE_REACH_BYTES);

    size_t size = centre + CODE_REACH_BYTES - code->start;

    code->bytes = memory_zeroed(size, 1);
    code->end = code->start + binary_read(binary, code->start, code->bytes, size);
    find_functions(code);
    if (dialect->follows_slots)
        load_slots(code);
}

void code_clear(struct code *code)
{
    free(code->bytes);
    free(code->functions);
    free(code->work_left);
    free(code->slots);
    *code = (struct code){0};
}

bool code_spend(const struct code *code, uint64_t work)
{
    *code->work_left -= MIN(work, *code->work_left);
    return *code->work_left > 0;
}

size_t code_read(const struct code *code, uint64_t address, void *bytes, size_t size)
{
    uint64_t offset;

    if (address >= code->start && address < code->end && code->end - address >= size) {
        memcpy(bytes, code->bytes + (address - code->start), size);
        return size;
    }
    return binary_code_offset(code->binary, address, &offset)
               ? binary_read(code->binary, address, bytes, size)
               : 0;
}

uint64_t code_slot(const struct code *code, uint64_t address)
{
    uint64_t slot = (address - code->slots_start) / sizeof(*code->slots);

    return slot < code->slot_count && address % sizeof(*code->slots) == 0 ? code->slots[slot] : 0;
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    return code_spend(code, 1) && code->dialect->decode(code, address, instruction);
}

static int compare_with_function(const void *key, const void *element)
{
    const uint64_t *address = key;
    const struct function *function = element;

    return (*address >= function->end) - (*address < function->start);
}

const struct function *code_function_at(const struct code *code, uint64_t address)
{
    if (!code->function_count)
        return NULL;
    return bsearch(&address, code->functions, code->function_count, sizeof(*code->functions),
                   compare_with_function);
}

uint64_t code_search(const struct code *code, uint64_t from, const void *bytes, size_t size)
{
    from = MAX(from, code->start);
    if (from >= code->end)
        return 0;

    const uint8_t *found =
        memmem(code->bytes + (from - code->start), code->end - from, bytes, size);

    return found ? code->start + (found - code->bytes) : 0;
}

uint64_t code_find(const struct code *code, uint64_t from, enum hint hint, int32_t number)
{
    return code->dialect->find(code, MAX(from, code->start), hint, number);
}

bool code_holds(const struct code *code, uint64_t address, const void *bytes, size_t size)
{
    return address >= code->start && address < code->end && size <= code->end - address &&
           memcmp(code->bytes + (address - code->start), bytes, size) == 0;
}

const struct function *code_next_user(const struct code *code, const struct function *previous,
                                      uint64_t address)
{
    for (size_t i = previous ? previous - code->functions + 1 : 0; i < code->function_count; i++) {
        const struct function *function = &code->functions[i];

        if (code_spend(code, (function->end - function->start) / 256) &&
            code->dialect->could_name(code, function, address))
            return function;
    }
    return NULL;
}
