#include "runtime/live_data.h"

#include <errno.h>
#include <sys/uio.h>
#include <unistd.h>

#include "lib/proc.h"

int live_data_open(pid_t pid)
{
    int fd = proc_open_memory(pid, true);

    return fd < 0 ? proc_open_memory(pid, false) : fd;
}

int live_data_read(int memory_fd, uint64_t address, void *buffer, size_t size)
{
    ssize_t length = pread(memory_fd, buffer, size, (off_t)address);

    if (length == 0)
        return -ESRCH;
    return length == (ssize_t)size ? 0 : -EFAULT;
}

int live_data_write(pid_t pid, int memory_fd, uint64_t address, const void *data, size_t size)
{
    struct iovec from = {(void *)data, size}, to = {(void *)address, size};
    ssize_t length = pwrite(memory_fd, data, size, (off_t)address);

    if (length < 0 && errno == EBADF) {
        length = process_vm_writev(pid, &from, 1, &to, 1, 0);
        /* Its main thread may have ended before the others. */
        if (length < 0 && errno == ESRCH) {
            pid_t tid = proc_live_thread(pid);

            if (tid < 0)
                return tid;
            length = process_vm_writev(tid, &from, 1, &to, 1, 0);
        }
    }
    if (length < 0)
        return -errno;
    return length == (ssize_t)size ? 0 : -ESRCH;
}
