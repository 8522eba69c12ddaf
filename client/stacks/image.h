/* One mapped executable or library, read when first needed. Addresses are the file's own. */
#pragma once

#include <sys/stat.h>

#include "stacks/debug_file.h"
#include "stacks/rule.h"
#include "stacks/symbols.h"

#define IMAGE_SITES_MAX (1 << 18)

/* What unwinding needs to know of one address. */
struct site {
    enum code_kind kind;
    bool is_sigreturn;
    const struct rule *rule; /* or NULL; lives until the next site is asked for */
};

struct image {
    const struct process *process;
    char *path;
    dev_t device; /* as in the maps */
    ino_t inode;
    struct stat opened;
    int error;             /* why there is no file */
    struct elf_file *file; /* or NULL */
    bool has_haskell;

    bool is_loaded;
    struct elf_file *debug_file; /* or NULL */
    struct symbols symbols;
    Dwarf_CFI *eh_frame;
    bool has_read_debug_info;
    struct debug_info debug_info;
    struct cached_site *sites;

    struct image_names *names; /* names.c's */
    struct image *next;
};

/* Takes `fd`, which may be a negative errno. A file that is not ELF gives -ENOEXEC in `error`. */
struct image *image_open(const struct process *process, const struct process_mapping *mapping,
                         int fd);
void image_close(struct image *image);

/* A descriptor of a copy of our own vdso, which every 64-bit process shares; or an errno. */
int image_copy_vdso(void);

/* Whether the file has been written to since it was opened. */
bool image_has_changed(const struct image *image);

/* These need an image that has a file. */
const struct symbols *image_symbols(struct image *image);
Dwarf *image_dwarf(struct image *image);
struct site image_site(struct image *image, uint64_t address);

/* "StgRun" or "StgReturn" if the address is in either, even without symbols; or NULL. */
const char *image_stg_gate(const struct image *image, uint64_t address, uint64_t *offset);
