#include "runtime/ghc/x86_64/code.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "binary/frames.h"
#include "lib/memory.h"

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

void code_load(struct code *code, const struct binary *binary, uint64_t centre)
{
    const struct binary_segment *segment = binary_segment_at(binary, centre);

    *code = (struct code){.binary = binary, .work_left = memory_zeroed(1, sizeof(uint64_t))};
    *code->work_left = CODE_WORK_MAX;
    if (!segment || !segment->executable)
        return;
    code->start = centre - MIN(centre - segment->address, CODE_REACH_BYTES);

    size_t size = centre + CODE_REACH_BYTES - code->start;

    code->bytes = memory_zeroed(size, 1);
    code->end = code->start + binary_read(binary, code->start, code->bytes, size);
    find_functions(code);
}

void code_clear(struct code *code)
{
    free(code->bytes);
    free(code->functions);
    free(code->work_left);
    *code = (struct code){0};
}

bool code_spend(const struct code *code, uint64_t work)
{
    *code->work_left -= MIN(work, *code->work_left);
    return *code->work_left > 0;
}

bool code_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_BYTES_MAX];
    uint64_t offset;

    if (!code_spend(code, 1))
        return false;
    if (address >= code->start && address < code->end && code->end - address >= sizeof(bytes))
        return instruction_decode(instruction, address, code->bytes + (address - code->start),
                                  sizeof(bytes));
    return binary_code_offset(code->binary, address, &offset) &&
           instruction_decode(instruction, address, bytes,
                              binary_read(code->binary, address, bytes, sizeof(bytes)));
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

bool code_holds(const struct code *code, uint64_t address, const void *bytes, size_t size)
{
    return address >= code->start && address < code->end && size <= code->end - address &&
           memcmp(code->bytes + (address - code->start), bytes, size) == 0;
}

static bool could_name(const struct code *code, const struct function *function, uint64_t address)
{
    for (uint64_t at = function->start; at + sizeof(int32_t) <= function->end; at++) {
        int32_t field;

        memcpy(&field, code->bytes + (at - code->start), sizeof(field));
        if ((uint64_t)field == address || at + sizeof(field) + field == address)
            return true;
    }
    return false;
}

const struct function *code_next_user(const struct code *code, const struct function *previous,
                                      uint64_t address)
{
    for (size_t i = previous ? previous - code->functions + 1 : 0; i < code->function_count; i++) {
        const struct function *function = &code->functions[i];

        if (code_spend(code, (function->end - function->start) / 256) &&
            could_name(code, function, address))
            return function;
    }
    return NULL;
}
