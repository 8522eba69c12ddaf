/* An untrusted ELF file. It is read and never mapped, so one that shrinks raises no SIGBUS. */
#pragma once

#include <gelf.h>
#include <stdbool.h>

#include "stacks/ranges.h"

#define ELF_FILE_SECTIONS_MAX 65536
#define ELF_FILE_TABLE_BYTES_MAX (1ULL << 30)
#define ELF_FILE_DWARF_BYTES_MAX (4ULL << 30)

struct elf_file {
    int fd;
    Elf *elf;
    struct ranges segments; /* by address, to their offset in the file */
};

/* Takes the descriptor. NULL unless it is a 64-bit file for this machine, within the limits. */
struct elf_file *elf_file_open(int fd);
void elf_file_close(struct elf_file *file);

/* The section of that name, if it has contents; or NULL. */
Elf_Scn *elf_file_section(const struct elf_file *file, const char *name, GElf_Shdr *header);
Elf_Data *elf_file_data(const struct elf_file *file, const char *name);

/* The size of the debug sections once they are decompressed. */
uint64_t elf_file_dwarf_bytes(const struct elf_file *file);

/* An address is the one that the file was linked for. */
bool elf_file_read(const struct elf_file *file, uint64_t address, void *into, size_t bytes);

/* A copy of a section with its pointers filled in, which the caller frees; or NULL. */
uint8_t *elf_file_load(const struct elf_file *file, const char *name, uint64_t bytes_max,
                       GElf_Shdr *header);

/* The address at which an executable mapping of that part of the file starts. */
bool elf_file_code_address(const struct elf_file *file, uint64_t offset, uint64_t bytes,
                           uint64_t *address);
