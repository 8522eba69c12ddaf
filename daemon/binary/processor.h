/* What perfd knows of each processor's code. x86_64/ and arm64/ fill in one table each. */
#pragma once

#include <elf.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define PROCESSOR_CODE_BYTES_MAX 16

#define STEP_NO_REGISTER 32

enum step_flow {
    FLOW_ON,
    FLOW_CALL,
    FLOW_JUMP,
    FLOW_BRANCH, /* jumps, or goes on */
    FLOW_INDIRECT,
    FLOW_RETURN,
    FLOW_TRAP,
};

/* One instruction of either architecture, as far as it bears on where a function begins and ends.
 */
struct step {
    uint64_t address;
    uint64_t target;  /* of a direct call, jump or branch */
    uint64_t operand; /* an address that it names relative to itself, or 0 */
    uint64_t table;   /* from which an indirect jump takes its target by an index, or 0 */
    uint32_t taken;   /* as in struct call_site */
    uint32_t writes;  /* general registers, as bits */
    int32_t pushes;   /* the bytes by which it lowers the stack pointer, if it `keeps_depth` */
    uint8_t length;
    uint8_t flow;
    uint8_t jump_register;
    bool padding : 1;
    bool strange : 1;   /* no compiler emits it, so these bytes are likely data */
    bool probeable : 1; /* every kernel takes a probe here, and runs the instruction faithfully */
    bool emulated : 1;
    bool passable : 1;    /* its effect on the stack pointer is known, and it goes on at once */
    bool keeps_depth : 1; /* the stack pointer after it, or after its callee, is known */
    bool trivial : 1;     /* takes about a cycle, and at most reads the stack: it does no work */
    bool uses_memory : 1;
    bool sums : 1;      /* adds two registers, as for a table of offsets */
    bool stays : 1;     /* an indirect jump that is marked as a switch's */
    bool by_symbol : 1; /* an indirect jump through one fixed pointer */
    /* For the caller. */
    bool framed : 1; /* the unwind table says that the function has a frame here */
    bool reached : 1;
    bool jumped_to : 1;
};

static inline bool step_goes_on(const struct step *step)
{
    return step->flow == FLOW_ON || step->flow == FLOW_CALL || step->flow == FLOW_BRANCH;
}

static inline bool step_is_left_over(const struct step *step)
{
    return !step->reached && !step->padding && step->flow != FLOW_TRAP;
}

/* Some instructions, byte for byte. */
struct code_bytes {
    size_t size;
    uint8_t bytes[PROCESSOR_CODE_BYTES_MAX];
};

struct processor {
    uint16_t machine; /* as ELF names it */
    /* Returns false if the bytes are no instruction. */
    bool (*decode)(struct step *step, uint64_t address, const uint8_t *bytes, size_t size);
    struct code_bytes no_op;      /* its size is the alignment of all instructions */
    struct code_bytes breakpoint; /* the kernel's */
    struct code_bytes landing;    /* may start a function, and some kernels take no probe on it */
    struct code_bytes marker;     /* of perfmark.h */
    const char *marker_operand;   /* as its USDT note spells it */
    /* If so, a function's probes have no price: some kernels step through the calibration's no-op.
     */
    bool emulates_returns;
    /* How many bytes from here on a tracer may have changed, leaving every boundary in place. */
    size_t (*traced_bytes)(const uint8_t *file, const uint8_t *live, size_t size);
};

extern const struct processor processor_x86_64, processor_arm64;

/* The one that perfd runs on. */
#ifdef __aarch64__
#define PROCESSOR processor_arm64
#else
#define PROCESSOR processor_x86_64
#endif
