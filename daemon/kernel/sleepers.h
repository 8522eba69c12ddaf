/* Since when OS threads have been off their CPUs, from what BPF keeps with each task. */
#pragma once

#include "kernel/kernel.h"

struct sleepers {
    int map_fd;
    uint32_t epoch;
    size_t epoch_offset, from_offset;
    char *entry; /* room for one; null if they cannot be read */
};

void sleepers_open(struct sleepers *sleepers, const struct kernel *kernel, uint32_t epoch);
void sleepers_close(struct sleepers *sleepers);

/*
 * 0 if the thread runs, or has hit no probe in that epoch. Before Linux 6.9, which can name a
 * thread by a descriptor, it is 0 for all but a process's main thread.
 */
uint64_t sleepers_since_ns(const struct sleepers *sleepers, pid_t tid);
