/* Debug information kept apart from its program, under the process's root or ours. */
#pragma once

#include <elfutils/libdw.h>

#include "lib/failure.h"
#include "stacks/elf_file.h"
#include "stacks/process.h"

/* Only a file that has the same build id or the linked checksum, and adds symbols or DWARF to
 * those of `file`; or NULL. */
struct elf_file *debug_info_find_file(const struct process *process, const struct elf_file *file,
                                      const char *path);

/* An ELF file in memory that has only the debug sections. */
struct inflated {
    Elf *elf; /* or NULL */
    char *bytes;
};

struct debug_info {
    Dwarf *dwarf; /* or NULL */
    /* What dwz has moved to a file that several programs share. */
    struct elf_file *shared_file;
    Dwarf *shared;
    struct inflated inflated, shared_inflated;
};

/* The DWARF of `file`, which must outlive it. */
struct debug_info debug_info_read(const struct process *process, const struct elf_file *file);
void debug_info_release(struct debug_info *info);

/* A debug file that the user names; NULL if it is of no use to any program. */
struct elf_file *debug_info_open_given(const char *path, struct failure *failure);

/* Whether it is of the same build as `file`. */
bool debug_info_belongs_to(const struct elf_file *given, const struct elf_file *file);

/* Says why it is not, and returns a negative errno. `program` may be NULL. */
int debug_info_explain_mismatch(const struct elf_file *given, const char *path,
                                const struct elf_file *program, struct failure *failure);
