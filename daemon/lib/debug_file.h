/* Separate debug files, in the places where gdb looks for them. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* By build id, then three by name; each under the process's root, then under ours. */
#define DEBUG_FILE_PLACES 8
#define DEBUG_FILE_CRC_BYTES_MAX (4ULL << 30)
#define BUILD_ID_SIZE 129

/* How a binary names its debug file. Either text may be empty. */
struct debug_link {
    char build_id[BUILD_ID_SIZE]; /* in hex */
    char name[NAME_MAX + 1];
    uint32_t crc;
};

/* Writes a build id in hex. One that is too long counts as none. */
void debug_file_spell_id(char hex[BUILD_ID_SIZE], const void *id, size_t bytes);

/* Takes the name and checksum from the bytes of a .gnu_debuglink section, if they are sound. */
void debug_file_parse_link(struct debug_link *link, const char *section, size_t bytes);

/*
 * Opens the regular file in one of the places, or returns a negative errno. `path` is the binary's,
 * and `root_fd` is the root directory of the process that maps it, or negative.
 */
int debug_file_open(int root_fd, const char *path, const struct debug_link *link, size_t place);

/* Whether a file with that build id is the linked one: by id if the link has one, else by CRC. */
bool debug_file_matches(int fd, const char *build_id, const struct debug_link *link);
