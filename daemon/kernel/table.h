/* A BPF hash map of one process, by 64-bit ids such as those of a runtime's threads. */
#pragma once

#include <stddef.h>
#include <stdint.h>

/* Returns a descriptor or a negative errno. Entries take memory only while they exist. */
int table_create(size_t entry_bytes, unsigned entries_max);

typedef void table_visit(void *context, uint64_t id, const void *entry);

/* `entry_bytes` must be a multiple of 8. */
int table_read(int fd, size_t entry_bytes, table_visit *visit, void *context);
void table_delete(int fd, uint64_t id);
