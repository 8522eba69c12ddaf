/*
 * Reduces arm64's instructions to those of search/instruction.h. Of one that is not understood,
 * every register that its class can write counts as written.
 */
#include "runtime/ghc/arm64/decoder.h"

#define NOP 0xd503201f
#define ZERO_OR_SP 31
#define PAGE_MASK 0xfffULL

/* GHC keeps BaseReg, Sp, Hp, R1 and R2 in x19 to x23. */
static const uint8_t names[32] = {
    C_ARG1, C_ARG2, C_ARG3, C_ARG4, C_ARG5, C_ARG6, 0,  10, 11,       16,     17,
    18,     19,     20,     21,     22,     23,     24, 25, GHC_BASE, GHC_SP, GHC_HP,
    GHC_R1, GHC_R2, 15,     27,     28,     29,     30, 31, 26,       C_SP,
};

static int64_t signed_bits(uint32_t word, unsigned first, unsigned count)
{
    int64_t sign = 1LL << (count - 1);

    return (ARM64_BITS(word, first, count) ^ sign) - sign;
}

static uint8_t width_of(uint32_t word)
{
    return word >> 31 ? 8 : 4;
}

static struct operand number(int64_t value)
{
    return (struct operand){.type = OPERAND_IS_NUMBER, .number = value};
}

static struct operand reading(struct instruction *instruction, unsigned field, uint8_t size)
{
    if (field == ZERO_OR_SP)
        return number(0);
    instruction->registers_read |= 1U << names[field];
    return (struct operand){OPERAND_IS_REGISTER, names[field], size, .read = true};
}

static struct operand writing_or_sp(struct instruction *instruction, unsigned field, uint8_t size)
{
    instruction->registers_written |= 1U << names[field];
    return (struct operand){OPERAND_IS_REGISTER, names[field], size, .written = true};
}

static struct operand writing(struct instruction *instruction, unsigned field, uint8_t size)
{
    return field == ZERO_OR_SP ? (struct operand){0} : writing_or_sp(instruction, field, size);
}

static struct operand place(struct instruction *instruction, uint32_t word, int64_t offset,
                            uint8_t size)
{
    instruction->registers_read |= 1U << names[ARM64_RN(word)];
    return (struct operand){OPERAND_IS_MEMORY, names[ARM64_RN(word)], size, .number = offset};
}

static void assign(struct instruction *instruction, enum operation operation, struct operand into,
                   struct operand from)
{
    instruction->operation = operation;
    instruction->operands[0] = into;
    instruction->operands[1] = from;
}

uint64_t decoder_target(uint32_t word, uint64_t address)
{
    if ((word & 0x7c000000) == 0x14000000) /* b, bl */
        return address + ARM64_BYTES * signed_bits(word, 0, 26);
    if ((word & 0xff000000) == 0x54000000 || (word & 0x7e000000) == 0x34000000) /* b.cond, cbz */
        return address + ARM64_BYTES * signed_bits(word, 5, 19);
    if ((word & 0x7e000000) == 0x36000000) /* tbz */
        return address + ARM64_BYTES * signed_bits(word, 5, 14);
    return 0;
}

uint64_t decoder_address(uint32_t word, uint64_t address)
{
    uint64_t distance = 4 * signed_bits(word, 5, 19) + ARM64_BITS(word, 29, 2);

    if ((word & 0x1f000000) != 0x10000000)
        return 0;
    return word >> 31 ? (address & ~PAGE_MASK) + (distance << 12) : address + distance;
}

static void decode_control(struct instruction *instruction, uint32_t word)
{
    instruction->target = decoder_target(word, instruction->address);
    if (instruction->target) {
        instruction->operands[0] = number((int64_t)instruction->target);
        instruction->operation = word & 0x60000000 ? OP_BRANCH : word >> 31 ? OP_CALL : OP_JUMP;
    } else if ((word & 0xffdffc1f) == 0xd61f0000) { /* br, blr */
        instruction->operands[0] = reading(instruction, ARM64_RN(word), 8);
        instruction->operation = word & 1 << 21 ? OP_CALL : OP_JUMP;
    } else if (word == NOP) {
        instruction->operation = OP_NOP;
    } else if ((word & 0xffc00000) == 0xd5000000) { /* hints, barriers and system registers */
        writing(instruction, word & 1 << 21 ? ARM64_RD(word) : ZERO_OR_SP, 8);
    } else {
        instruction->operation = OP_STOP;
    }
}

static void decode_bit_field(struct instruction *instruction, uint32_t word)
{
    unsigned rotation = ARM64_BITS(word, 16, 6), top = ARM64_BITS(word, 10, 6);
    struct operand into = writing(instruction, ARM64_RD(word), width_of(word));
    struct operand from = reading(instruction, ARM64_RN(word), 4);
    bool inserts = ARM64_BITS(word, 29, 2) == 1;

    if (inserts)
        reading(instruction, ARM64_RD(word), 8);
    else if (!rotation && top == 31) /* sxtw, uxtw */
        assign(instruction, OP_MOVE, into, from);
    else if (word >> 29 == 6 && top + 1 == rotation)
        assign(instruction, OP_SHIFT_LEFT, into, number(63 - top));
}

static void decode_with_number(struct instruction *instruction, uint32_t word)
{
    unsigned into = ARM64_RD(word), operation = ARM64_BITS(word, 29, 2);
    uint8_t width = width_of(word);

    if ((word & 0x1f000000) == 0x10000000) { /* adr, adrp */
        assign(instruction, OP_MOVE, writing(instruction, into, 8),
               number((int64_t)decoder_address(word, instruction->address)));
    } else if ((word & 0x1f800000) == 0x11000000) { /* add, sub */
        int64_t amount = ARM64_BITS(word, 10, 12) << (word & 1 << 22 ? 12 : 0);

        assign(instruction, OP_LOAD_ADDRESS,
               (operation & 1 ? writing : writing_or_sp)(instruction, into, width),
               place(instruction, word, operation & 2 ? -amount : amount, 0));
    } else if ((word & 0x1f800000) == 0x12800000 && operation != 3) { /* movn, movz */
        uint64_t value = (uint64_t)ARM64_BITS(word, 5, 16) << 16 * ARM64_BITS(word, 21, 2);

        assign(instruction, OP_MOVE, writing(instruction, into, width),
               number((int64_t)(operation ? value : ~value)));
    } else if ((word & 0x1f800000) == 0x12800000) { /* movk */
        reading(instruction, into, width);
        writing(instruction, into, width);
    } else if ((word & 0x1f800000) == 0x13000000) {
        decode_bit_field(instruction, word);
    } else {
        reading(instruction, ARM64_RN(word), width);
        (operation == 3 ? writing : writing_or_sp)(instruction, into, width);
    }
}

static void decode_with_registers(struct instruction *instruction, uint32_t word)
{
    uint8_t width = width_of(word);
    struct operand second = reading(instruction, ARM64_BITS(word, 16, 5), width);

    reading(instruction, ARM64_RN(word), width);
    if ((word & 0x7fe0ffe0) == 0x2a0003e0) /* mov */
        assign(instruction, OP_MOVE, writing(instruction, ARM64_RD(word), width), second);
    else if ((word & 0x3fe00000) == 0x0b200000) /* add and sub with extension */
        writing_or_sp(instruction, ARM64_RD(word), width);
    else if ((word & 0x1fe00000) != 0x1a400000) /* ccmp has flags there */
        writing(instruction, ARM64_RD(word), width);
}

static void decode_vector(struct instruction *instruction, uint32_t word)
{
    unsigned conversion = ARM64_BITS(word, 16, 3);
    bool converts = ((word & 0x5f20fc00) == 0x1e200000 || (word & 0x5f200000) == 0x1e000000) &&
                    conversion != 2 && conversion != 3 && conversion != 7;

    if (converts || (word & 0xbfe0ec00) == 0x0e002c00) /* smov, umov */
        writing(instruction, ARM64_RD(word), 8);
}

static void transfer(struct instruction *instruction, uint32_t word, unsigned field,
                     struct operand memory, bool loads)
{
    bool is_vector = word & 1 << 26;
    struct operand other = {0};

    memory.read = loads;
    memory.written = !loads;
    if (!is_vector)
        other = loads ? writing(instruction, field, 8) : reading(instruction, field, memory.size);
    assign(instruction, OP_MOVE, loads ? other : memory, loads ? memory : other);
}

static void advance(struct instruction *instruction, uint32_t word, int64_t amount)
{
    instruction->advance = (int16_t)amount;
    if (amount)
        instruction->registers_written |= 1U << names[ARM64_RN(word)];
}

static bool is_pair(uint32_t word)
{
    return (word & 0x3a000000) == 0x28000000;
}

static void decode_half(struct instruction *instruction, uint32_t word)
{
    bool loads = word & 1 << 22, is_last = instruction->address % ARM64_BYTES;
    uint8_t size = word & 1 << 26 ? 4 << (word >> 30) : width_of(word);
    unsigned mode = ARM64_BITS(word, 23, 2);
    int64_t distance = signed_bits(word, 15, 7) * size;
    /* A load into its own base comes last. */
    bool is_upper = is_last != (loads && ARM64_RD(word) == ARM64_RN(word));

    instruction->length = ARM64_BYTES / 2;
    transfer(instruction, word, is_upper ? ARM64_BITS(word, 10, 5) : ARM64_RD(word),
             place(instruction, word, (mode == 1 ? 0 : distance) + (is_upper ? size : 0), size),
             loads);
    if (is_last && mode & 1)
        advance(instruction, word, distance);
}

static void decode_single(struct instruction *instruction, uint32_t word)
{
    unsigned operation = ARM64_BITS(word, 22, 2), mode = ARM64_BITS(word, 10, 2);
    bool is_vector = word & 1 << 26;
    uint8_t size = is_vector && operation & 2 ? 16 : 1 << (word >> 30);
    struct operand memory = place(instruction, word, signed_bits(word, 12, 9), size);

    if (!is_vector && size == 8 && operation == 2) /* prfm */
        return;
    if (word & 1 << 24) {
        memory.number = (int64_t)ARM64_BITS(word, 10, 12) * size;
    } else if (word & 1 << 21) {
        memory.indexed = true;
        reading(instruction, ARM64_BITS(word, 16, 5), 8);
    } else if (mode & 1) {
        advance(instruction, word, memory.number);
        memory.number = mode == 1 ? 0 : memory.number;
    }
    transfer(instruction, word, ARM64_RD(word), memory, is_vector ? operation & 1 : operation);
}

static void decode_access(struct instruction *instruction, uint32_t word)
{
    bool is_ldapr = (word & 0x3ffffc00) == 0x38bfc000;

    if (is_pair(word)) {
        decode_half(instruction, word);
    } else if ((word & 0x3fbf7c00) == 0x089f7c00 || is_ldapr) { /* ldar, stlr */
        transfer(instruction, word, ARM64_RD(word), place(instruction, word, 0, 1 << (word >> 30)),
                 is_ldapr || word & 1 << 22);
    } else if ((word & 0x3a000000) == 0x38000000 &&
               ((word & 0x01200000) != 0x00200000 || ARM64_BITS(word, 10, 2) == 2)) {
        decode_single(instruction, word);
    } else {
        writing(instruction, ARM64_RD(word), 8);
        writing(instruction, ARM64_BITS(word, 10, 5), 8);
        writing(instruction, ARM64_BITS(word, 16, 5), 8);
        if ((word & 0xbe800000) == 0x0c800000) /* of several vectors, and it moves its base */
            writing_or_sp(instruction, ARM64_RN(word), 8);
    }
}

static bool read_word(const struct code *code, uint64_t address, uint32_t *word)
{
    return address % ARM64_BYTES == 0 &&
           code_read(code, address, word, sizeof(*word)) == sizeof(*word);
}

/* For erratum 843419 of the Cortex-A53, linkers move a load or store away, between two jumps. */
static uint32_t without_detour(const struct code *code, uint64_t address, uint32_t word)
{
    uint64_t away = word >> 26 == 5 ? decoder_target(word, address) : 0;
    uint32_t moved, back;

    if (away && (address & PAGE_MASK) <= 2ULL * ARM64_BYTES && read_word(code, away, &moved) &&
        (moved & 0x3b000000) == 0x39000000 && read_word(code, away + ARM64_BYTES, &back) &&
        back >> 26 == 5 && decoder_target(back, away + ARM64_BYTES) == address + ARM64_BYTES)
        return moved;
    return word;
}

bool decoder_takes_probe(const struct code *code, uint64_t address, bool *emulated)
{
    struct step step;
    uint32_t word;

    if (!read_word(code, address, &word) ||
        !processor_arm64.decode(&step, address, (const uint8_t *)&word, sizeof(word)))
        return false;
    *emulated = step.emulated;
    /* An emulated call would upset a shadow stack, but GHC's code cannot run with one. */
    return step.probeable || (step.flow == FLOW_CALL && step.target);
}

bool decoder_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    uint64_t within = address % ARM64_BYTES;
    bool emulated = false;
    uint32_t word;

    if (!read_word(code, address - within, &word) ||
        (within && (within != ARM64_BYTES / 2 || !is_pair(word))))
        return false;
    word = without_detour(code, address, word);
    *instruction =
        (struct instruction){.address = address, .length = ARM64_BYTES, .result = C_ARG1};
    instruction->emulated = decoder_takes_probe(code, address, &emulated) && emulated;
    if ((word & 0x1c000000) == 0x14000000)
        decode_control(instruction, word);
    else if ((word & 0x1c000000) == 0x10000000)
        decode_with_number(instruction, word);
    else if ((word & 0x0e000000) == 0x0a000000)
        decode_with_registers(instruction, word);
    else if ((word & 0x0e000000) == 0x0e000000)
        decode_vector(instruction, word);
    else if ((word & 0x0a000000) == 0x08000000)
        decode_access(instruction, word);
    else /* no instruction, as in an info table, or one of SVE or SME */
        instruction->operation = OP_STOP;
    return true;
}
