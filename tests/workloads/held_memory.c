/*
 * For LD_PRELOAD: reading one byte of a process's memory takes for as long as the file $HELD_MEMORY
 * exists, as it can for a page that is swapped out. A reader that waits adds a byte to that file.
 */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
ssize_t pread(int fd, void *buffer, size_t size, off_t offset)
{
    const char *hold = getenv("HELD_MEMORY");
    char path[32], name[64] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (hold && size == 1 && readlink(path, name, sizeof(name) - 1) > 0 && strstr(name, "/mem")) {
        int hold_fd = open(hold, O_WRONLY | O_APPEND);

        if (hold_fd >= 0 && write(hold_fd, "x", 1) == 1) {
            while (access(hold, F_OK) == 0)
                usleep(10000);
        }
        if (hold_fd >= 0)
            close(hold_fd);
    }
    return syscall(SYS_pread64, fd, buffer, size, offset);
}
