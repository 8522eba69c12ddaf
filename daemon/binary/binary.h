/*
 * An ELF file, read piece by piece and never mapped: it may be huge, damaged, or cut short while
 * we read. An address is one that the linker gave; the process adds its load bias.
 */
#pragma once

#include <libelf.h>

#include "binary/processor.h"
#include "lib/debug_file.h"

#define BINARY_SEGMENTS_MAX 32
#define BINARY_SECTIONS_MAX 4096
#define BINARY_NOTES_BYTES_MAX (16 << 20)

/* A loaded segment. `size` bytes come from the file, and zeros fill it up to `memory_size`. */
struct binary_segment {
    uint64_t address, offset, size, memory_size;
    bool executable, writable;
};

struct binary_section {
    char name[24];
    uint32_t type, link;
    uint64_t flags, address, offset, size;
};

struct binary {
    int fd; /* borrowed */
    Elf *elf;
    uint64_t size;
    bool fixed_address; /* neither a shared library nor a position-independent program */
    bool has_interpreter;
    bool has_text_relocations; /* the loader changes its code */
    uint64_t unwind_table;     /* the address of .eh_frame_hdr, or 0 */
    struct binary_segment segments[BINARY_SEGMENTS_MAX];
    size_t segment_count;
    struct binary_section *sections;
    size_t section_count;
    char build_id[BUILD_ID_SIZE]; /* in hex, or empty */
};

/*
 * Fails with -ENOEXEC if the file is not ELF, -EOPNOTSUPP if it is not for this machine, and
 * -EBADMSG if it is damaged or over the limits. Close the binary after a failure too.
 */
int binary_open(struct binary *binary, int fd);
void binary_close(struct binary *binary);

/* For qsort and bsearch, on structs whose first member is a uint64_t. */
int binary_compare_addresses(const void *left, const void *right);

/* Null if there is none. */
const struct binary_segment *binary_segment_at(const struct binary *binary, uint64_t address);
const struct binary_section *binary_section_named(const struct binary *binary, const char *name);
const struct binary_section *binary_code_section_at(const struct binary *binary, uint64_t address);
/* `type` is SHT_SYMTAB or SHT_DYNSYM. The table's `link` is a valid section. */
const struct binary_section *binary_symbol_table(const struct binary *binary, uint32_t type);

/* Where in the file the code at `address` is. False if that is not in an executable segment. */
bool binary_code_offset(const struct binary *binary, uint64_t address, uint64_t *offset);

/* Both return how many bytes they read: fewer at the end of the segment or section. */
size_t binary_read(const struct binary *binary, uint64_t address, void *buffer, size_t size);
size_t binary_read_section(const struct binary *binary, const struct binary_section *section,
                           uint64_t position, void *buffer, size_t size);

/* Whether the file has those instructions at `address`. */
bool binary_holds(const struct binary *binary, uint64_t address, const struct code_bytes *code);

typedef void binary_note_found(void *context, const char *description, size_t size);

/* Reports the notes of one owner and type. Fails with -EBADMSG if it could not read them all. */
int binary_notes(const struct binary *binary, const char *owner, uint32_t type,
                 binary_note_found *found, void *context);

void binary_read_debug_link(const struct binary *binary, struct debug_link *link);

/* Whether the file is the debug file of the very build that has this link. */
bool binary_is_debug_file(int fd, const struct debug_link *link);
