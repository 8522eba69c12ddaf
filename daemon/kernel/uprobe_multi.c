#include "kernel/uprobe_multi.h"

#include <errno.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bpf/bpf.h>

/* bpf_attr's link_create, with its uprobe_multi member. */
struct link_request {
    uint32_t program_fd;
    uint32_t target_fd;
    uint32_t attach_type;
    uint32_t flags;
    uint64_t path;
    uint64_t offsets;
    uint64_t semaphore_offsets;
    uint64_t cookies;
    uint32_t count;
    uint32_t uprobe_flags;
    uint32_t pid;
    uint32_t padding;
};

int uprobe_multi_attach(int program_fd, const char *path, pid_t pid, const uint64_t *offsets,
                        const uint64_t *semaphores, const uint64_t *cookies, size_t count)
{
    struct link_request request = {
        .program_fd = program_fd,
        .attach_type = UPROBE_MULTI_ATTACH_TYPE,
        .path = (uintptr_t)path,
        .offsets = (uintptr_t)offsets,
        .semaphore_offsets = (uintptr_t)semaphores,
        .cookies = (uintptr_t)cookies,
        .count = count,
        .pid = pid,
    };
    int fd = syscall(SYS_bpf, BPF_LINK_CREATE, &request, sizeof(request));

    return fd < 0 ? -errno : fd;
}

bool uprobe_multi_works(void)
{
    static const struct bpf_insn return_zero[] = {
        {.code = BPF_ALU64 | BPF_MOV | BPF_K, .dst_reg = BPF_REG_0},
        {.code = BPF_JMP | BPF_EXIT},
    };
    LIBBPF_OPTS(bpf_prog_load_opts, options, .expected_attach_type = UPROBE_MULTI_ATTACH_TYPE);
    int program =
        bpf_prog_load(BPF_PROG_TYPE_KPROBE, NULL, "Dual MIT/GPL", return_zero, 2, &options);
    uint64_t offset = 0;
    bool works;

    if (program < 0)
        return false;
    /*
     * A kernel that has them gets as far as refusing the directory. The fix that widened the
     * filter from one thread to its process also began to refuse a negative pid before that.
     */
    works = uprobe_multi_attach(program, "/", 0, &offset, NULL, NULL, 1) == -EBADF &&
            uprobe_multi_attach(program, "/", -1, &offset, NULL, NULL, 1) == -EINVAL;
    close(program);
    return works;
}
