#include "kernel/sleepers.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>
#include <bpf/btf.h>

#include "lib/file.h"
#include "lib/memory.h"

#ifndef PIDFD_THREAD
#define PIDFD_THREAD O_EXCL
#endif

/* Adds the member's offset, and returns its type; or 0, which has no members. */
static uint32_t enter_member(const struct btf *btf, uint32_t type_id, const char *name,
                             size_t *offset)
{
    const struct btf_type *type = btf__type_by_id(btf, type_id);

    for (int i = 0; type && btf_is_struct(type) && i < btf_vlen(type); i++) {
        const struct btf_member *member = &btf_members(type)[i];

        if (strcmp(btf__name_by_offset(btf, member->name_off), name) == 0) {
            *offset += btf_member_bit_offset(type, i) / 8;
            return member->type;
        }
    }
    return 0;
}

/* struct os_thread is BPF's own, so its layout comes from the map. */
void sleepers_open(struct sleepers *sleepers, const struct kernel *kernel, uint32_t epoch)
{
    struct bpf_map_info map = {0};
    uint32_t bytes = sizeof(map), absence;
    struct btf *btf;

    *sleepers = (struct sleepers){.map_fd = kernel_map_fd(kernel, "os_threads"), .epoch = epoch};
    if (bpf_obj_get_info_by_fd(sleepers->map_fd, &map, &bytes) < 0 ||
        !(btf = btf__load_from_kernel_by_id(map.btf_id)))
        return;
    absence = enter_member(btf, map.btf_value_type_id, "absence", &sleepers->from_offset);
    if (enter_member(btf, absence, "from_ns", &sleepers->from_offset) &&
        enter_member(btf, map.btf_value_type_id, "epoch", &sleepers->epoch_offset))
        sleepers->entry = memory_allocate(map.value_size);
    btf__free(btf);
}

void sleepers_close(struct sleepers *sleepers)
{
    free(sleepers->entry);
}

static int open_task(pid_t tid)
{
    int fd = (int)syscall(SYS_pidfd_open, tid, PIDFD_THREAD);

    return fd >= 0 ? fd : (int)syscall(SYS_pidfd_open, tid, 0);
}

uint64_t sleepers_since_ns(const struct sleepers *sleepers, pid_t tid)
{
    SCOPED_FD task = sleepers->entry ? open_task(tid) : -1;
    uint64_t from_ns;
    uint32_t epoch;

    if (task < 0 || bpf_map_lookup_elem(sleepers->map_fd, &task, sleepers->entry) < 0)
        return 0;
    memcpy(&epoch, sleepers->entry + sleepers->epoch_offset, sizeof(epoch));
    memcpy(&from_ns, sleepers->entry + sleepers->from_offset, sizeof(from_ns));
    return epoch == sleepers->epoch ? from_ns : 0;
}
