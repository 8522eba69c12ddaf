#include "stacks/image.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/mman.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/hash.h"
#include "lib/memory.h"
#include "stacks/haskell_symbol.h"
#include "stacks/machine.h"
#include "stacks/plt.h"

struct cached_facts {
    uint64_t address;
    struct code_facts facts;
    UT_hash_handle hh;
};

/* A file's times lag by a tick or so. One in the future is from another clock, and says nothing. */
static uint64_t unchanged_since_ns(const struct stat *status)
{
    int64_t age_ns = clock_read_ns(CLOCK_REALTIME) -
                     (status->st_ctim.tv_sec * NS_PER_S + status->st_ctim.tv_nsec);
    int64_t now_ns = clock_read_ns(CLOCK_MONOTONIC);
    struct timespec tick;

    clock_getres(CLOCK_REALTIME_COARSE, &tick);
    return age_ns < 0 || age_ns > now_ns ? 0 : now_ns - age_ns + 2 * tick.tv_nsec;
}

struct image *image_open(const struct process *process, const struct mapping *mapping, int fd)
{
    struct image *image = memory_allocate(sizeof(*image));

    *image = (struct image){.process = process,
                            .path = memory_copy_text(mapping->path),
                            .device = mapping->device,
                            .inode = mapping->inode,
                            .error = fd < 0 ? fd : 0};
    if (fd < 0)
        return image;
    fstat(fd, &image->opened);
    if (!(image->file = elf_file_open(fd)))
        image->error = -ENOEXEC;
    else if (mapping->path[0] == '/')
        image->unchanged_since_ns = unchanged_since_ns(&image->opened);
    return image;
}

static void free_facts(struct cached_facts *entry)
{
    free((void *)entry->facts.rule);
    free(entry);
}

void image_close(struct image *image)
{
    HASH_RELEASE(image->facts, free_facts);
    symbols_clear(&image->symbols);
    if (image->eh_frame)
        dwarf_cfi_end(image->eh_frame);
    debug_info_release(&image->debug_info);
    elf_file_close(image->debug_file);
    elf_file_close(image->file);
    free(image->path);
    free(image);
}

int image_copy_vdso(void)
{
    const Elf64_Ehdr *header = (const Elf64_Ehdr *)getauxval(AT_SYSINFO_EHDR);

    if (!header)
        return -ENOENT;

    ssize_t bytes = header->e_shoff + header->e_shnum * header->e_shentsize;
    int fd = memfd_create("vdso", MFD_CLOEXEC);

    if (fd < 0)
        return -errno;
    if (write(fd, header, bytes) == bytes)
        return fd;
    close(fd);
    return -EIO;
}

bool image_has_changed(const struct image *image)
{
    struct stat now;

    return image->file && fstat(image->file->fd, &now) == 0 &&
           (now.st_size != image->opened.st_size ||
            now.st_mtim.tv_sec != image->opened.st_mtim.tv_sec ||
            now.st_mtim.tv_nsec != image->opened.st_mtim.tv_nsec);
}

static void load(struct image *image)
{
    GElf_Shdr header;

    if (image->is_loaded)
        return;
    image->is_loaded = true;
    if (!image->debug_file && !elf_file_section(image->file, ".debug_info", &header))
        image->debug_file = debug_info_find_file(image->process, image->file, image->path);
    symbols_read(&image->symbols, image->file, image->debug_file);
    if (!elf_file_section(image->file, ".eh_frame", &header) ||
        header.sh_size <= ELF_FILE_TABLE_BYTES_MAX)
        image->eh_frame = dwarf_getcfi_elf(image->file->elf);
    image->has_haskell |= image->symbols.mentions_ghc ||
                          elf_file_section(image->file, ".debug-ghc-link-info", &header);
}

const struct symbols *image_symbols(struct image *image)
{
    load(image);
    return &image->symbols;
}

Dwarf *image_dwarf(struct image *image)
{
    load(image);
    if (!image->has_read_debug_info) {
        image->has_read_debug_info = true;
        image->debug_info =
            debug_info_read(image->process, image->debug_file ? image->debug_file : image->file);
    }
    return image->debug_info.dwarf;
}

/* StgRun saves C's registers and jumps into Haskell code. StgReturn follows and undoes that. */
const char *image_stg_run_name(const struct image *image, uint64_t address, uint64_t *offset)
{
    const size_t head = STG_RUN_HEAD_BYTES, before = STG_RUN_AND_RETURN_BYTES - 1;
    uint8_t code[STG_RUN_AND_RETURN_BYTES + STG_RUN_BYTES];

    if (!image->has_haskell || !elf_file_read(image->file, address - before, code, before + head))
        return NULL;
    for (size_t at = 0; at <= before; at++) {
        if (machine_is_stg_run(code + at)) {
            *offset = before - at;
            return *offset < STG_RUN_BYTES ? "StgRun" : "StgReturn";
        }
    }
    return NULL;
}

#ifdef __aarch64__

/* The call frame information knows nothing of the assembly, which sets the frame pointer. */
static struct rule *stg_run_rule(const struct image *image, uint64_t address, uint64_t offset)
{
    return offset < STG_RUN_FRAMED_AT ? rule_from_cfi(image->eh_frame, address) : NULL;
}

#else

/* StgRun's own call frame information is wrong in its prologue, which lowers rsp twice. */
static struct rule *stg_run_rule(const struct image *image, uint64_t address, uint64_t offset)
{
    const uint64_t saved_bytes = 0x30;
    uint32_t scratch_bytes = 0;

    if (offset >= STG_RUN_SAVES_AT)
        elf_file_read(image->file, address - offset + strlen(STG_RUN_START), &scratch_bytes,
                      sizeof(scratch_bytes));
    return rule_for_leaf(offset ? saved_bytes + scratch_bytes : 0);
}

#endif

static bool is_sigreturn(const struct image *image, uint64_t address)
{
    char code[sizeof(MACHINE_SIGRETURN) - 1];

    for (uint64_t back = 0; back <= MACHINE_SIGRETURN_SECOND; back += MACHINE_SIGRETURN_SECOND)
        if (elf_file_read(image->file, address - back, code, sizeof(code)) &&
            memcmp(code, MACHINE_SIGRETURN, sizeof(code)) == 0)
            return true;
    return false;
}

/* C has entries in .eh_frame. GHC writes none there, and with -g only in .debug_frame. */
static bool is_haskell_without_rule(const struct image *image, uint64_t address)
{
    const char *symbol = symbols_find(&image->symbols, address);

    return image->has_haskell && (!symbol || haskell_symbol_is_code(symbol));
}

static struct code_facts examine(struct image *image, uint64_t address)
{
    const struct code_facts haskell = {.kind = CODE_HASKELL};
    struct code_facts facts = {.kind = CODE_NATIVE};
    struct plt_stub stub;
    uint64_t offset;

    load(image);
    if (image_stg_run_name(image, address, &offset)) {
        if (offset >= STG_RUN_BYTES)
            return haskell;
        facts.rule = stg_run_rule(image, address, offset);
    } else if (plt_find(image->file, address, &stub)) {
        /* Haskell code jumps through stubs too, and leaves no return address. */
        if (image->has_haskell && stub.target && haskell_symbol_is_code(stub.target))
            return haskell;
        facts.rule = stub.pushed_bytes < 0 ? rule_from_cfi(image->eh_frame, address)
                                           : rule_for_leaf(stub.pushed_bytes);
    } else if (is_sigreturn(image, address)) {
        facts.is_sigreturn = true;
    } else if (!(facts.rule = rule_from_cfi(image->eh_frame, address))) {
        if (is_haskell_without_rule(image, address))
            return haskell;
        if (image_dwarf(image))
            facts.rule = rule_from_cfi(dwarf_getcfi(image_dwarf(image)), address);
    }
    return facts;
}

struct code_facts image_facts(struct image *image, uint64_t address)
{
    struct cached_facts *entry;

    HASH_FIND(hh, image->facts, &address, sizeof(address), entry);
    if (entry)
        return entry->facts;
    if (HASH_COUNT(image->facts) == IMAGE_FACTS_MAX)
        HASH_RELEASE(image->facts, free_facts);
    entry = memory_allocate(sizeof(*entry));
    entry->address = address;
    entry->facts = examine(image, address);
    HASH_ADD(hh, image->facts, address, sizeof(address), entry);
    return entry->facts;
}
