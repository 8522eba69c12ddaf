/* What an instruction that Zydis has decoded means to the processor and to the kernel's uprobes. */
#pragma once

#include <Zydis/Zydis.h>
#include <stdbool.h>
#include <stdint.h>

/* The number, from 0 for rax to 15, of the general register that `name` is or is part of; `none`
 * for any other register. */
static inline uint8_t x86_general_register(ZydisRegister name, uint8_t none)
{
    ZydisRegister whole = ZydisRegisterGetLargestEnclosing(ZYDIS_MACHINE_MODE_LONG_64, name);

    if (whole < ZYDIS_REGISTER_RAX || whole > ZYDIS_REGISTER_R15)
        return none;
    return whole - ZYDIS_REGISTER_RAX;
}

/* No probe is taken on a segment or lock prefix, nor on a jump with 16-bit operands. */
static inline bool x86_has_refused_prefix(const ZydisDecodedInstruction *decoded, bool jumps)
{
    for (size_t i = 0; i < decoded->raw.prefix_count; i++) {
        uint8_t prefix = decoded->raw.prefixes[i].value;

        if ((prefix & 0xe7) == 0x26 || prefix == 0xf0 || (prefix == 0x66 && jumps))
            return true;
    }
    return false;
}

/*
 * Whether every kernel emulates it, as in branch_setup_xol_ops and push_setup_xol_ops. All else is
 * single-stepped. Only jumps and branches count with a prefix.
 */
static inline bool x86_is_emulated(const ZydisDecodedInstruction *decoded)
{
    uint8_t opcode = decoded->opcode;

    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY ||
        x86_has_refused_prefix(decoded, true))
        return false;
    if (decoded->opcode_map != ZYDIS_OPCODE_MAP_DEFAULT)
        return decoded->opcode_map == ZYDIS_OPCODE_MAP_0F && (opcode & 0xf0) == 0x80;
    if ((opcode & 0xf8) == 0x50) /* push */
        return decoded->length == 1 ||
               (decoded->length == 2 && decoded->raw.prefixes[0].value == 0x41);
    if (opcode == 0x90 || opcode == 0xe8) /* nop, call */
        return !decoded->raw.prefix_count;
    return opcode == 0xe9 || opcode == 0xeb || (opcode & 0xf0) == 0x70;
}
