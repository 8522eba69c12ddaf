/*
 * A byte in a process, 0 or 1, without which a runtime sends no markers. perfd sets it only on
 * request, and for as long as it traces. All of these can block.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* Opens the process's memory for the other two. Gives -1 if that fails, or the address is 0. */
int marker_switch_open(pid_t pid, uint64_t address);

/* Fails if the address is 0, or the byte is not 0 or 1. */
int marker_switch_get(int memory_fd, uint64_t address, bool *enabled);

/* Writes that one byte, after checking it as marker_switch_get does. */
int marker_switch_set(pid_t pid, int memory_fd, uint64_t address, bool enabled);
