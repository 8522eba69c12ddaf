/* The map in which BPF keeps one process's Haskell threads. */
#pragma once

#include <stdint.h>

#include <perfd/state.h>

/* Returns a descriptor or a negative errno. Entries take memory only while they exist. */
int ghc_map_create(unsigned threads_max);

typedef void ghc_map_visit(void *context, uint64_t id, const struct ghc_thread *thread);

int ghc_map_read(int fd, ghc_map_visit *visit, void *context);
void ghc_map_delete(int fd, uint64_t id);
