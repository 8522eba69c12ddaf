/* Separate debug files, in the places where gdb looks for them. */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "target/binary.h"

/* By build id, then three by name; under the process's root, then under ours. */
#define DEBUG_FILE_PLACES 8
#define DEBUG_FILE_CRC_BYTES_MAX (4ULL << 30)

/* How a binary names its debug file. Either text may be empty. */
struct debug_link {
    char build_id[BINARY_BUILD_ID_SIZE];
    char name[NAME_MAX + 1];
    uint32_t crc;
};

void debug_file_read_link(const struct binary *binary, struct debug_link *link);

/* Opens the regular file in one of the places, if any. `path` is the binary's, `tid` maps it. */
int debug_file_open(pid_t tid, const char *path, const struct debug_link *link, size_t place);

/* Whether the file is of that very build: by build id if the binary has one, else by checksum. */
bool debug_file_matches(int fd, const struct debug_link *link);
