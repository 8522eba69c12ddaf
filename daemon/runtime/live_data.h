/* The data of a running process. `memory_fd` comes from proc_open_memory. All calls can block. */
#pragma once

#include <stdint.h>
#include <sys/types.h>

/* Opens the memory for writing if that is allowed, and else for reading. */
int live_data_open(pid_t pid);

/* All of it, or else -ESRCH if the program has ended, or -EFAULT. */
int live_data_read(int memory_fd, uint64_t address, void *buffer, size_t size);

/*
 * Without CAP_DAC_OVERRIDE, another user's memory does not open for writing. The write then goes by
 * process id, so it must come straight after a read through `memory_fd`, which shows that the
 * program is still the same.
 */
int live_data_write(pid_t pid, int memory_fd, uint64_t address, const void *data, size_t size);
