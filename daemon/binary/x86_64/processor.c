#include <Zydis/Zydis.h>
#include <stdlib.h>
#include <string.h>

#include <perfd/sites.h>

#include "binary/processor.h"
#include "binary/x86_64/decoded.h"

#define RSP_BIT (1U << 4)
#define FRAME_BYTES_MAX (1 << 20)

/* `code` is the low half of the opcode, whose lowest bit negates. */
static uint32_t taken_when(unsigned code)
{
    uint32_t taken = 0;

    for (unsigned flags = 0; flags < 32; flags++) {
        bool carry = flags & CALL_FLAG_CARRY, zero = flags & CALL_FLAG_ZERO;
        bool sign = flags & CALL_FLAG_SIGN, overflow = flags & CALL_FLAG_OVERFLOW;
        bool parity = flags & CALL_FLAG_PARITY, less = sign != overflow;
        const bool holds[] = {overflow, carry,  zero, carry || zero,
                              sign,     parity, less, less || zero};

        taken |= (uint32_t)(holds[code >> 1] != (code & 1)) << flags;
    }
    return taken;
}

static enum step_flow flow_of(const ZydisDecodedInstruction *decoded, bool direct)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_CALL:
        return FLOW_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return direct ? FLOW_JUMP : FLOW_INDIRECT;
    case ZYDIS_MNEMONIC_RET:
        return FLOW_RETURN;
    case ZYDIS_MNEMONIC_UD0:
    case ZYDIS_MNEMONIC_UD1:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
        return FLOW_TRAP;
    default:
        return direct ? FLOW_BRANCH : FLOW_ON;
    }
}

static bool is_plain(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_BINARY:
    case ZYDIS_CATEGORY_BITBYTE:
    case ZYDIS_CATEGORY_CMOV:
    case ZYDIS_CATEGORY_CONVERT:
    case ZYDIS_CATEGORY_DATAXFER:
    case ZYDIS_CATEGORY_LOGICAL:
    case ZYDIS_CATEGORY_LOGICAL_FP:
    case ZYDIS_CATEGORY_ROTATE:
    case ZYDIS_CATEGORY_SEMAPHORE:
    case ZYDIS_CATEGORY_SETCC:
    case ZYDIS_CATEGORY_SHIFT:
    case ZYDIS_CATEGORY_SSE:
    case ZYDIS_CATEGORY_X87_ALU:
        return decoded->opcode != 0x8e; /* a load of a segment register delays the step's trap */
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_LEA;
    }
}

/*
 * The kernel refuses some prefixes. It also goes by the opcode alone, so that it takes some vector
 * instructions for branches and an exchange with r8 for a no-op. Its call leaves out the shadow
 * stack. A no-op may be a USDT probe, whose semaphore every probe there must agree on.
 */
static bool is_probeable(const ZydisDecodedInstruction *decoded, const struct step *step)
{
    if (x86_has_refused_prefix(decoded, step->flow != FLOW_ON))
        return false;
    if (decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY || step->strange ||
        decoded->opcode_map > ZYDIS_OPCODE_MAP_0F)
        return false;
    if (step->flow == FLOW_ON)
        return decoded->mnemonic == ZYDIS_MNEMONIC_PUSH ||
               (is_plain(decoded) && decoded->opcode != 0x90);
    return step->flow != FLOW_CALL && step->flow != FLOW_TRAP && step->taken;
}

static void read_operand(struct step *step, const ZydisDecodedOperand *operand, uint64_t next)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER &&
        (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)) {
        step->writes |=
            (uint32_t)(1ULL << x86_general_register(operand->reg.value, STEP_NO_REGISTER));
    } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE && operand->imm.is_relative) {
        step->target = next + operand->imm.value.u;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY && !step->padding) {
        step->uses_memory |= operand->mem.type != ZYDIS_MEMOP_TYPE_AGEN;
        if (operand->mem.base == ZYDIS_REGISTER_RIP)
            step->operand = next + operand->mem.disp.value;
        else if (operand->mem.base == ZYDIS_REGISTER_NONE && operand->mem.scale == 8)
            step->table = operand->mem.disp.value;
    }
}

static void note_depth(struct step *step, const ZydisDecodedInstruction *decoded,
                       const ZydisDecodedOperand *operands)
{
    ZydisMnemonic name = decoded->mnemonic;
    bool names_rsp = operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                     operands[0].reg.value == ZYDIS_REGISTER_RSP;

    /* A call of the next instruction only pushes its address. */
    step->keeps_depth = !(step->writes & RSP_BIT) ||
                        (step->flow == FLOW_CALL && step->target != step->address + step->length);
    if (step->keeps_depth || decoded->operand_width != 64)
        return;
    if ((name == ZYDIS_MNEMONIC_PUSH || name == ZYDIS_MNEMONIC_POP) && !names_rsp) {
        step->keeps_depth = true;
        step->pushes = name == ZYDIS_MNEMONIC_PUSH ? 8 : -8;
    } else if ((name == ZYDIS_MNEMONIC_SUB || name == ZYDIS_MNEMONIC_ADD) && names_rsp &&
               operands[1].type == ZYDIS_OPERAND_TYPE_IMMEDIATE &&
               llabs(operands[1].imm.value.s) < FRAME_BYTES_MAX) {
        step->keeps_depth = true;
        step->pushes = (int32_t)operands[1].imm.value.s * (name == ZYDIS_MNEMONIC_SUB ? 1 : -1);
    }
}

/* What epilogues are made of: they set the result, restore registers and free the frame. */
static bool is_trivial(const ZydisDecodedInstruction *decoded, const ZydisDecodedOperand *operands)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
    case ZYDIS_MNEMONIC_LEA:
    case ZYDIS_MNEMONIC_LEAVE:
    case ZYDIS_MNEMONIC_VZEROUPPER:
        return true;
    case ZYDIS_MNEMONIC_POP:
    case ZYDIS_MNEMONIC_ADD:
    case ZYDIS_MNEMONIC_SUB:
    case ZYDIS_MNEMONIC_NEG:
    case ZYDIS_MNEMONIC_CMP:
    case ZYDIS_MNEMONIC_CDQE:
        break;
    default:
        if (decoded->meta.category != ZYDIS_CATEGORY_DATAXFER &&
            decoded->meta.category != ZYDIS_CATEGORY_LOGICAL &&
            decoded->meta.category != ZYDIS_CATEGORY_SETCC &&
            decoded->meta.category != ZYDIS_CATEGORY_CMOV)
            return false;
    }
    for (const ZydisDecodedOperand *operand = operands; operand < operands + decoded->operand_count;
         operand++) {
        if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY &&
            (operand->mem.base != ZYDIS_REGISTER_RSP || operand->mem.index != ZYDIS_REGISTER_NONE ||
             (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)))
            return false;
    }
    return true;
}

static void note_passing(struct step *step, const ZydisDecodedInstruction *decoded,
                         const ZydisDecodedOperand *operands)
{
    bool vector = decoded->encoding != ZYDIS_INSTRUCTION_ENCODING_LEGACY;

    step->passable = step->flow == FLOW_ON && !(step->writes & RSP_BIT) &&
                     (is_plain(decoded) || vector || decoded->mnemonic == ZYDIS_MNEMONIC_NOP ||
                      decoded->mnemonic == ZYDIS_MNEMONIC_ENDBR64);
    note_depth(step, decoded, operands);
    step->passable |= decoded->mnemonic == ZYDIS_MNEMONIC_SUB && step->pushes > 0;
    step->trivial = is_trivial(decoded, operands);
}

static bool decode(struct step *step, uint64_t address, const uint8_t *bytes, size_t size)
{
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    *step = (struct step){
        .address = address,
        .length = decoded.length,
        .taken = CALL_ALWAYS,
        .jump_register = STEP_NO_REGISTER,
        .padding =
            decoded.mnemonic == ZYDIS_MNEMONIC_NOP || decoded.mnemonic == ZYDIS_MNEMONIC_INT3,
        .stays = decoded.attributes & ZYDIS_ATTRIB_HAS_NOTRACK,
    };
    for (size_t i = 0; i < decoded.operand_count; i++)
        read_operand(step, &operands[i], address + decoded.length);
    step->flow = flow_of(&decoded, decoded.raw.imm[0].is_relative);
    step->strange = decoded.meta.branch_type == ZYDIS_BRANCH_TYPE_FAR ||
                    decoded.meta.category == ZYDIS_CATEGORY_IO ||
                    decoded.meta.category == ZYDIS_CATEGORY_IOSTRINGOP ||
                    (bytes[0] == 0 && bytes[1] == 0) ||
                    ((decoded.attributes & ZYDIS_ATTRIB_IS_PRIVILEGED) && step->flow != FLOW_TRAP);
    if (step->flow == FLOW_BRANCH) {
        unsigned row = decoded.opcode_map == ZYDIS_OPCODE_MAP_0F ? 0x80 : 0x70;

        step->taken = (decoded.opcode & 0xf0) == row ? taken_when(decoded.opcode & 0xf) : 0;
    }
    if (step->flow == FLOW_INDIRECT && operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER)
        step->jump_register = x86_general_register(operands[0].reg.value, STEP_NO_REGISTER);
    step->by_symbol = step->flow == FLOW_INDIRECT && step->operand;
    step->sums = decoded.mnemonic == ZYDIS_MNEMONIC_ADD &&
                 operands[0].type == ZYDIS_OPERAND_TYPE_REGISTER &&
                 operands[1].type == ZYDIS_OPERAND_TYPE_REGISTER;
    step->probeable = is_probeable(&decoded, step);
    step->emulated = x86_is_emulated(&decoded);
    note_passing(step, &decoded, operands);
    return true;
}

static size_t traced_bytes(const uint8_t *file, const uint8_t *live, size_t size)
{
    /* The kernel rewrites a probed long no-op into a call. */
    static const uint8_t five[] = {0x0f, 0x1f, 0x44, 0, 0};
    static const uint8_t ten[] = {0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};

    if (size >= sizeof(ten) && memcmp(file, ten, sizeof(ten)) == 0)
        return sizeof(ten);
    if (size >= sizeof(five) && memcmp(file, five, sizeof(five)) == 0)
        return sizeof(five);
    return live[0] == 0xcc;
}

const struct processor processor_x86_64 = {
    .machine = EM_X86_64,
    .decode = decode,
    .no_op = {1, {0x90}},
    .breakpoint = {1, {0xcc}},
    .landing = {4, {0xf3, 0x0f, 0x1e, 0xfa}}, /* endbr64 */
    .marker = {11, {0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0}},
    .marker_operand = "8@%rdi",
    .traced_bytes = traced_bytes,
};
