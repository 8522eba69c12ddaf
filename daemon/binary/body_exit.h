/* An instruction by which a function can end. */
#pragma once

#include "binary/processor.h"

enum exit_kind {
    EXIT_RETURN,
    EXIT_LOOP,    /* a jump to its own entry */
    EXIT_TAIL,    /* to the entry of the function at `target` */
    EXIT_OUTWARD, /* into another file, or through a pointer */
};

/* An emulated jump after which, if the flags are among `taken`, the function only returns. */
struct stand_in {
    struct step step;
    uint32_t taken; /* as in struct call_site */
    uint32_t depth; /* the bytes that the function holds of the stack there */
};

struct body_exit {
    struct step step;
    enum exit_kind kind;
    bool own; /* in the function's first piece, which no other function shares */
    /* If there are any, each call that ends here passes just one of them in that way. */
    struct stand_in *stand_ins;
    size_t stand_in_count;
};
