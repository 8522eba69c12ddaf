/* The words by which the search narrows down arm64 code. */
#include <string.h>
#include <sys/param.h>

#include <perfd/ghc.h>

#include "runtime/ghc/arm64/decoder.h"
#include "runtime/ghc/arm64/large.h"
#include "runtime/ghc/arm64/sites.h"
#include "runtime/ghc/search/flow.h"
#include "runtime/ghc/sweep.h"

#define BASE 19
#define RET 0xd65f03c0
#define PAGE_BYTES 4096
#define READER_BYTES_MAX 12 /* before its load: adrp, and two that complete the address */

static uint32_t word_at(const uint8_t *bytes)
{
    uint32_t word;

    memcpy(&word, bytes, sizeof(word));
    return word;
}

static bool makes_number(uint32_t word)
{
    return (word & 0x7fe00000) == 0x52800000;
}

static bool sets(uint32_t word, int32_t number)
{
    return makes_number(word) && (int32_t)ARM64_BITS(word, 5, 16) == number;
}

static bool loads_field(uint32_t word, int32_t offset)
{
    return word >> 5 == (0xf9400000U | offset / 8 << 10 | BASE << 5) >> 5;
}

static bool matches(uint32_t word, uint32_t next, enum hint hint, int32_t number)
{
    switch (hint) {
    case HINT_USES_FIELD:
        return loads_field(word, number);
    case HINT_LOADS_FIELD:
        return loads_field(makes_number(word) ? next : word, number);
    case HINT_LOWERS_HP: /* sub x21, x21, what was loaded */
        return loads_field(word, number) && next == (0xcb0002b5 | ARM64_RD(word) << 16);
    case HINT_SETS_FIELD:
        return sets(word, number) && next >> 22 == 0x3e4 && ARM64_RN(next) == BASE; /* str */
    case HINT_CAPABILITY:
        return word >> 5 == (0xd1000000U | GHC_CAPABILITY_TABLE << 10 | BASE << 5) >> 5; /* sub */
    case HINT_SECOND_ARGUMENT:
        return sets(word, number) && ARM64_RD(word) == 1;
    case HINT_THIRD_ARGUMENT:
        return sets(word, number) && ARM64_RD(word) == 2;
    default:
        return word >> 26 == 0x25; /* bl */
    }
}

static uint64_t find(const struct code *code, uint64_t from, enum hint hint, int32_t number)
{
    for (uint64_t at = roundup(from, ARM64_BYTES); at + 2ULL * ARM64_BYTES <= code->end;
         at += ARM64_BYTES) {
        const uint8_t *bytes = code->bytes + (at - code->start);

        if (matches(word_at(bytes), word_at(bytes + ARM64_BYTES), hint, number))
            return at;
    }
    return 0;
}

/* What an add, a load or a store adds to a page; else a whole page. */
static uint64_t offset_in_page(uint32_t word)
{
    if (word >> 22 == 0x244)
        return ARM64_BITS(word, 10, 12);
    if ((word & 0x3b000000) == 0x39000000)
        return (uint64_t)ARM64_BITS(word, 10, 12) << (word >> 30);
    return PAGE_BYTES;
}

/* An address takes two instructions, which may lie far apart. */
static bool could_name(const struct code *code, const struct function *function, uint64_t address)
{
    bool has_page = false, has_offset = false;
    uint64_t pages[32] = {0};

    for (uint64_t at = function->start; at + ARM64_BYTES <= function->end; at += ARM64_BYTES) {
        uint32_t word = word_at(code->bytes + (at - code->start));
        uint64_t made = decoder_address(word, at), offset = offset_in_page(word);

        if (made == address || decoder_target(word, at) == address ||
            (offset < PAGE_BYTES && code_slot(code, pages[ARM64_RN(word)] + offset) == address))
            return true;
        if (made)
            pages[ARM64_RD(word)] = made;
        has_page |= made == address - address % PAGE_BYTES;
        has_offset |= offset == address % PAGE_BYTES;
    }
    return has_page && has_offset;
}

struct reader_search {
    const struct code *code;
    uint64_t start, size;
    bool found;
};

static void search_readers(void *context, uint64_t address, const uint8_t *bytes, size_t size)
{
    struct reader_search *search = context;

    for (size_t i = -address % ARM64_BYTES; i < size; i += ARM64_BYTES) {
        /* ldrb w0; ret */
        if ((word_at(bytes + i) & 0xffc0001f) != 0x39400000 ||
            word_at(bytes + i + ARM64_BYTES) != RET)
            continue;
        for (uint64_t back = ARM64_BYTES; back <= READER_BYTES_MAX; back += ARM64_BYTES) {
            SCOPED_FLOW flow =
                flow_block(search->code, address + i - back, 2ULL * READER_BYTES_MAX);
            const struct flow_step *load = flow_step_at(&flow, address + i);

            search->found |=
                load && value_as_address(load->effect.address) - search->start < search->size;
        }
    }
}

static bool returns_byte(const struct code *code, uint64_t start, uint64_t size)
{
    struct reader_search search = {code, start, size, false};

    sweep(code->binary, SWEEP_CODE, search_readers, &search);
    return search.found;
}

const struct dialect dialect_arm64 = {
    /* stp x29, x30, [sp, #-16]!; mov x29, sp; then likewise x16 and x17, and x19 and x20 */
    .in_run = {16,
               {0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x00, 0x91, 0xf0, 0x47, 0xbf, 0xa9, 0xf3, 0x53,
                0xbf, 0xa9}},
    .run_has_prologue = true,
    .oldest = "9.6",
    .result = C_ARG1,
    .relative_relocation = R_AARCH64_RELATIVE,
    .follows_slots = true,
    .decode = decoder_decode,
    .find = find,
    .could_name = could_name,
    .returns_byte = returns_byte,
    .find_large = large_find_arm64,
    .add_sites = sites_add,
};
