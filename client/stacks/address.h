/* What can be said of one address in a process's code. */
#pragma once

#include <stdbool.h>

enum address_role {
    ADDRESS_RUNNING,       /* the next instruction to run */
    ADDRESS_RETURN,        /* follows a call */
    ADDRESS_HASKELL_FRAME, /* the first word of a frame: it follows that frame's info table */
};

enum code_kind {
    CODE_NONE,    /* no executable mapping is known to hold it */
    CODE_NATIVE,  /* compiled C, C++ or Rust, and the C of GHC's runtime */
    CODE_HASKELL, /* runs on a Haskell stack: compiled Haskell, and the Cmm of GHC's runtime */
    CODE_JIT,     /* in no file */
};

/* What unwinding needs to know of one address. */
struct code_facts {
    enum code_kind kind;
    bool is_sigreturn;
    const struct rule *rule; /* or NULL; lives until the next facts are asked for */
};
