#include "kernel/table.h"

#include <errno.h>
#include <stdbool.h>
#include <stdlib.h>

#include <bpf/bpf.h>

#include "lib/memory.h"

#define BATCH 256

int table_create(size_t entry_bytes, unsigned entries_max)
{
    LIBBPF_OPTS(bpf_map_create_opts, options, .map_flags = BPF_F_NO_PREALLOC);

    return bpf_map_create(BPF_MAP_TYPE_HASH, "perfd_table", sizeof(uint64_t), entry_bytes,
                          entries_max, &options);
}

int table_read(int fd, size_t entry_bytes, table_visit *visit, void *context)
{
    char *entries = memory_zeroed(BATCH, entry_bytes);
    uint64_t ids[BATCH], position = 0;
    int error = 0;

    for (bool first = true; !error; first = false) {
        uint32_t count = BATCH;

        /* The last batch comes with ENOENT. */
        error = bpf_map_lookup_batch(fd, first ? NULL : &position, &position, ids, entries, &count,
                                     NULL);
        for (uint32_t i = 0; (!error || error == -ENOENT) && i < count; i++)
            visit(context, ids[i], entries + i * entry_bytes);
    }
    free(entries);
    return error == -ENOENT ? 0 : error;
}

void table_delete(int fd, uint64_t id)
{
    bpf_map_delete_elem(fd, &id);
}
