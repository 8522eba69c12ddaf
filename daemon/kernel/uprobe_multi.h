/* uprobe_multi links, which libbpf 1.1 and Linux 6.1's headers do not know. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#define UPROBE_MULTI_ATTACH_TYPE 48

/* Whether the kernel has them, with a pid filter that covers every thread of a process. */
bool uprobe_multi_works(void);

/* Returns the link's descriptor or a negative errno. `semaphores` are offsets in the file, or 0. */
int uprobe_multi_attach(int program_fd, const char *path, pid_t pid, const uint64_t *offsets,
                        const uint64_t *semaphores, const uint64_t *cookies, size_t count);
