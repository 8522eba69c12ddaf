/* The code that a process has mapped: its files, and the names of their addresses. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#include "stacks/frame.h"

#define SPACE_INLINED_MAX 16

enum code_kind {
    CODE_NONE,    /* no executable mapping holds it */
    CODE_NATIVE,  /* compiled C, C++ or Rust, and the C of GHC's runtime */
    CODE_HASKELL, /* runs on a Haskell stack: compiled Haskell, and the Cmm of GHC's runtime */
    CODE_JIT,     /* in no file */
};

struct space;

/* One program of a process. Its files stay open, so it outlasts them and the process. With
 * `haskell`, the process is known to have GHC's runtime. Returns 0 or a negative errno. */
int space_open(pid_t pid, bool haskell, struct space **result);
void space_close(struct space *space);

/* Its names hold only for samples whose `program` is this. */
uint64_t space_program(const struct space *space);

/* Takes up what has been mapped since, and new lines of the perf map. Quick if nothing is new. */
void space_refresh(struct space *space);

enum code_kind space_code_kind(struct space *space, uint64_t address);

/* Reads mapped code, such as an info table, from its file. */
bool space_read_code(struct space *space, uint64_t address, void *into, size_t bytes);

enum address_role {
    ADDRESS_RUNNING,       /* the next instruction to run */
    ADDRESS_RETURN,        /* follows a call */
    ADDRESS_HASKELL_FRAME, /* the first word of a frame: it follows that frame's info table */
};

/* Writes at least one frame, innermost first, and returns how many: more where calls were
 * inlined. Their texts live as long as the space. */
size_t space_name(struct space *space, uint64_t address, enum address_role role,
                  struct frame frames[SPACE_INLINED_MAX]);

/* Sentences on the unknown frames that space_name has given, each with what would name them.
 * The list ends with NULL, and lives until the next call. */
const char *const *space_advice(struct space *space);
