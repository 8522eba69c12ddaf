/* What a probed instruction means. Shared by the code that finds sites and the BPF programs. */
#pragma once

#include <linux/types.h>

#include <perfd/runtimes.h>

/* Those of the native runtime. Each other runtime numbers its own from RUNTIME_FIRST_KIND. */
enum site_kind {
    /* perfmark.h. The operand is the text. */
    SITE_MARK_START,
    SITE_MARK_END,
    SITE_MARK_POINT,
    SITE_MARK_LABEL,
    /* For --func and --usdt. In place of an operand it has the index of its struct call_site. */
    SITE_CALL,
    /* The dynamic loader's _dl_debug_state: the set of libraries is changing. */
    SITE_LOADER,
    /* perfmark.h, in the order of enum job_action. The operand is the handle. */
    SITE_JOB_OFFER,
    SITE_JOB_BEGIN,
    SITE_JOB_END,
};

enum call_role {
    CALL_NONE,
    CALL_RETURN,
    CALL_LOOP,  /* a jump to the function's own entry */
    CALL_JUMP,  /* a tail call of a function that has sites */
    CALL_LEAVE, /* of any other */
    CALL_PAIR_START,
    CALL_PAIR_END,
};

/* The processor's flags, in one order for both architectures. */
enum call_flag {
    CALL_FLAG_OVERFLOW = 1 << 0,
    CALL_FLAG_CARRY = 1 << 1,
    CALL_FLAG_ZERO = 1 << 2,
    CALL_FLAG_SIGN = 1 << 3,
    CALL_FLAG_PARITY = 1 << 4,
};

#define CALL_ALWAYS 0xffffffffU

/* What a SITE_CALL means. Of the BPF programs, only those of a causal profile read it. */
struct call_site {
    __u32 taken;    /* a bit for each value of the flags with which it plays its role */
    __u32 depth;    /* how far the stack pointer has gone down since the entry */
    __u32 function; /* of a pair's site: tells the functions that hold them apart */
    __u16 name;     /* of its windows, counting from 1; 0 in a function that has none */
    __u8 role;
    __u8 enters; /* a call begins here, before the role is played */
    __u8 stepped;
};

/* The register that holds a site's operand. */
enum site_operand {
    OPERAND_ARG1,       /* first C argument: rdi, x0 */
    OPERAND_ARG2,       /* second C argument: rsi, x1 */
    OPERAND_OF_RUNTIME, /* from here on, each runtime numbers its own */
};
