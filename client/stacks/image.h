/* One mapped executable or library, read when first needed. Addresses are the file's own. */
#pragma once

#include <sys/stat.h>

#include "stacks/address.h"
#include "stacks/debug_info.h"
#include "stacks/rule.h"
#include "stacks/symbols.h"

#define IMAGE_FACTS_MAX (1 << 18)

/* What has been learned of an image's names, by names.c. */
struct image_names {
    struct cached_name *cache;
    struct source *source;
    struct ipe *ipe;
    struct origins *origins;
    bool met_unknown_native, met_unknown_haskell;
};

struct image {
    const struct process *process;
    char *path;
    dev_t device; /* as in the maps */
    ino_t inode;
    struct stat opened;
    uint64_t unchanged_since_ns; /* by CLOCK_MONOTONIC, as it was opened */
    int error;                   /* why there is no file */
    struct elf_file *file;       /* or NULL */
    bool has_haskell;

    bool is_loaded;
    struct elf_file *debug_file; /* or NULL */
    struct symbols symbols;
    Dwarf_CFI *eh_frame;
    bool has_read_debug_info;
    struct debug_info debug_info;
    struct cached_facts *facts;

    struct image_names names;
    struct image *next;
};

/* Takes `fd`, which may be a negative errno. A file that is not ELF gives -ENOEXEC in `error`. */
struct image *image_open(const struct process *process, const struct mapping *mapping, int fd);
void image_close(struct image *image);

/* A descriptor of a copy of our own vdso, which every 64-bit process shares; or an errno. */
int image_copy_vdso(void);

/* Whether the file has been written to since it was opened. */
bool image_has_changed(const struct image *image);

/* These need an image that has a file. */
const struct symbols *image_symbols(struct image *image);
Dwarf *image_dwarf(struct image *image);
struct code_facts image_facts(struct image *image, uint64_t address);

/* "StgRun" or "StgReturn" if the address is in either, even without symbols; or NULL. */
const char *image_stg_run_name(const struct image *image, uint64_t address, uint64_t *offset);
