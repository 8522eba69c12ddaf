#include "runtime/ghc/x86_64/instruction.h"

#include <Zydis/Zydis.h>

#include "binary/x86_64/decoded.h"

static uint32_t register_bit(ZydisRegister name)
{
    return (uint32_t)(1ULL << x86_general_register(name, NO_REGISTER));
}

static enum operation classify(const ZydisDecodedInstruction *decoded)
{
    switch (decoded->mnemonic) {
    case ZYDIS_MNEMONIC_NOP:
        return OP_NOP;
    case ZYDIS_MNEMONIC_MOV:
    case ZYDIS_MNEMONIC_MOVZX:
    case ZYDIS_MNEMONIC_MOVSX:
    case ZYDIS_MNEMONIC_MOVSXD:
        return OP_MOVE;
    case ZYDIS_MNEMONIC_XCHG:
        return OP_EXCHANGE;
    case ZYDIS_MNEMONIC_LEA:
        return OP_LOAD_ADDRESS;
    case ZYDIS_MNEMONIC_ADD:
        return OP_ADD;
    case ZYDIS_MNEMONIC_SUB:
        return OP_SUBTRACT;
    case ZYDIS_MNEMONIC_XOR:
        return OP_XOR;
    case ZYDIS_MNEMONIC_SHL:
        return OP_SHIFT_LEFT;
    case ZYDIS_MNEMONIC_PUSH:
        return OP_PUSH;
    case ZYDIS_MNEMONIC_POP:
        return OP_POP;
    case ZYDIS_MNEMONIC_CALL:
        return OP_CALL;
    case ZYDIS_MNEMONIC_JMP:
        return OP_JUMP;
    case ZYDIS_MNEMONIC_RET:
    case ZYDIS_MNEMONIC_UD2:
    case ZYDIS_MNEMONIC_HLT:
    case ZYDIS_MNEMONIC_INT3:
        return OP_STOP;
    default:
        return decoded->meta.category == ZYDIS_CATEGORY_COND_BR ? OP_BRANCH : OP_OTHER;
    }
}

static struct operand reduce(const ZydisDecodedOperand *operand, uint64_t next_address)
{
    struct operand reduced = {
        .size = operand->size / 8,
        .read = operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ,
        .written = operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE,
    };

    if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        ZydisRegister name = operand->reg.value;
        bool high_byte = name >= ZYDIS_REGISTER_AH && name <= ZYDIS_REGISTER_BH;

        reduced.base = x86_general_register(name, NO_REGISTER);
        if (reduced.base != NO_REGISTER && !high_byte)
            reduced.type = OPERAND_IS_REGISTER;
    } else if (operand->type == ZYDIS_OPERAND_TYPE_IMMEDIATE) {
        reduced.type = OPERAND_IS_NUMBER;
        reduced.number =
            (int64_t)(operand->imm.value.u + (operand->imm.is_relative ? next_address : 0));
    } else if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        reduced.type = OPERAND_IS_MEMORY;
        reduced.base = x86_general_register(operand->mem.base, NO_REGISTER);
        reduced.indexed = operand->mem.index != ZYDIS_REGISTER_NONE ||
                          operand->mem.segment == ZYDIS_REGISTER_FS ||
                          operand->mem.segment == ZYDIS_REGISTER_GS;
        reduced.number = operand->mem.disp.value;
        if (operand->mem.base == ZYDIS_REGISTER_RIP)
            reduced.number += (int64_t)next_address;
    }
    return reduced;
}

static void note_registers(struct instruction *instruction, const ZydisDecodedOperand *operand)
{
    if (operand->type == ZYDIS_OPERAND_TYPE_MEMORY) {
        instruction->registers_read |= register_bit(operand->mem.base);
        instruction->registers_read |= register_bit(operand->mem.index);
    } else if (operand->type == ZYDIS_OPERAND_TYPE_REGISTER) {
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            instruction->registers_read |= register_bit(operand->reg.value);
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_WRITE)
            instruction->registers_written |= register_bit(operand->reg.value);
    }
}

bool instruction_decode(const struct code *code, uint64_t address, struct instruction *instruction)
{
    uint8_t bytes[INSTRUCTION_BYTES_MAX];
    size_t size = code_read(code, address, bytes, sizeof(bytes));
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    ZydisDecodedInstruction decoded;
    ZydisDecoder decoder;

    ZydisDecoderInit(&decoder, ZYDIS_MACHINE_MODE_LONG_64, ZYDIS_STACK_WIDTH_64);
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    *instruction = (struct instruction){
        .address = address,
        .operation = classify(&decoded),
        .length = decoded.length,
        .result = X86_RAX,
        .emulated = x86_is_emulated(&decoded),
    };
    if (instruction->operation == OP_NOP)
        return true;
    for (size_t i = 0; i < decoded.operand_count; i++) {
        note_registers(instruction, &operands[i]);
        if (i < 2 && i < decoded.operand_count_visible)
            instruction->operands[i] = reduce(&operands[i], instruction_end(instruction));
    }
    if (instruction->operands[0].type == OPERAND_IS_NUMBER && operands[0].imm.is_relative)
        instruction->target = instruction->operands[0].number;
    return true;
}
