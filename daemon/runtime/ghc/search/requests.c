/*
 * The calls of scheduleDoGC. Nearly every collection comes from the one that follows a slice, whose
 * end is probed already. Probes on the others therefore replace the one in stat_startGC.
 */
#include "runtime/ghc/search/steps.h"

#define RUNNING_TASK_AFTER_RET 16 /* bytes, in a capability */

/* A call, and the instructions that last set its second and third argument. */
struct request {
    struct instruction call, second, third;
};

static bool is_zeroing(const struct instruction *instruction)
{
    const struct operand *to = &instruction->operands[0], *from = &instruction->operands[1];

    if (instruction->operation == OP_XOR)
        return from->type == OPERAND_IS_REGISTER && from->base == to->base;
    return instruction->operation == OP_MOVE && from->type == OPERAND_IS_NUMBER && !from->number;
}

/* Whether some instruction of the function leads to an address from `first` to `last`. */
static bool leads_to(const struct code *code, const struct function *function, uint64_t first,
                     uint64_t last)
{
    struct instruction instruction;

    for (uint64_t at = function->start; at < function->end && code_decode(code, at, &instruction);
         at = instruction_end(&instruction)) {
        if (instruction.target >= first && instruction.target <= last)
            return true;
    }
    return false;
}

/* scheduleProcessInbox, which may follow a sleep, is alone in passing cap->running_task. */
static bool is_for_inbox(const struct analysis *analysis, const struct request *request)
{
    const struct operand *from = &request->second.operands[1];

    return request->second.operation == OP_MOVE && from->type == OPERAND_IS_MEMORY &&
           from->number ==
               GHC_CAPABILITY_TABLE + analysis->result->layout.reg_ret + RUNNING_TASK_AFTER_RET;
}

/* force_major comes after the Task, which the non-threaded runtime's compiler may have dropped. */
static bool follows_slice(const struct analysis *analysis, const struct function *function,
                          const struct request *request)
{
    uint64_t run = analysis->entries[ROUTINE_RUN];
    bool has_task =
        !is_zeroing(&request->second) && request->second.operands[1].type != OPERAND_IS_NUMBER;
    const struct instruction *force_major = has_task ? &request->third : &request->second;

    return request->second.address && is_zeroing(force_major) && !is_for_inbox(analysis, request) &&
           leads_to(analysis->code, function, run, run) &&
           !leads_to(analysis->code, function, force_major->address + 1, request->call.address);
}

static struct request request_at(const struct code *code, const struct function *function,
                                 uint64_t call)
{
    struct request request = {0};

    for (uint64_t at = function->start; at <= call && code_decode(code, at, &request.call);) {
        if (at == call)
            return request;
        at = instruction_end(&request.call);
        if (request.call.operation == OP_CALL || request.call.operation == OP_JUMP ||
            request.call.operation == OP_STOP)
            request = (struct request){0};
        if (request.call.registers_written & 1U << C_ARG2)
            request.second = request.call;
        if (request.call.registers_written & 1U << C_ARG3)
            request.third = request.call;
    }
    return (struct request){0};
}

size_t requests_find(const struct analysis *analysis, const uint64_t *all, size_t all_count,
                     uint64_t calls[REQUESTS_MAX])
{
    bool knows_inbox = analysis->absent[ROUTINE_START_WORKER], saves = false;
    size_t count = 0;

    if (all_count > REQUESTS_MAX)
        return 0;
    for (size_t i = 0; i < all_count; i++) {
        uint64_t call = all[i];
        const struct function *function = code_function_at(analysis->code, call);

        /* A linker may put exitScheduler far from the rest, for its section's name. */
        if (function) {
            struct request request = request_at(analysis->code, function, call);

            if (request.call.operation != OP_CALL)
                return 0;
            knows_inbox |= is_for_inbox(analysis, &request);
            if (follows_slice(analysis, function, &request)) {
                saves = true;
                continue;
            }
        }
        calls[count++] = call;
    }
    return knows_inbox && saves ? count : 0;
}
