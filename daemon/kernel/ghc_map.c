#include "kernel/ghc_map.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include <bpf/bpf.h>

#include "support/memory.h"

#define BATCH 256

int ghc_map_create(unsigned threads_max)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);

    return bpf_map_create(BPF_MAP_TYPE_HASH, "perfd_ghc", sizeof(uint64_t),
                          sizeof(struct ghc_thread), threads_max, &options);
}

int ghc_map_read(int fd, ghc_map_visit *visit, void *context)
{
    struct ghc_thread *threads = memory_zeroed(BATCH, sizeof(*threads));
    uint64_t ids[BATCH], position = 0;
    int error = 0;

    for (bool first = true; !error; first = false) {
        uint32_t count = BATCH;

        /* The last batch comes with ENOENT. */
        error = bpf_map_lookup_batch(fd, first ? NULL : &position, &position, ids, threads, &count,
                                     NULL);
        for (uint32_t i = 0; (!error || error == -ENOENT) && i < count; i++)
            visit(context, ids[i], &threads[i]);
    }
    free(threads);
    return error == -ENOENT ? 0 : error;
}

void ghc_map_delete(int fd, uint64_t id)
{
    bpf_map_delete_elem(fd, &id);
}
