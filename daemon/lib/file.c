#include "lib/file.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

void file_close(const int *fd)
{
    int error = errno;

    if (*fd >= 0)
        close(*fd);
    errno = error;
}

bool file_is_own(int fd, size_t *bytes)
{
    struct stat status;

    if (fstat(fd, &status) < 0)
        return false;
    *bytes = status.st_size;
    return S_ISREG(status.st_mode) && status.st_uid == geteuid() && !(status.st_mode & 022);
}

int file_reopen(int path_fd)
{
    struct stat status;
    char path[32];

    /* To open a FIFO or a device can block, or have effects. */
    if (fstat(path_fd, &status) < 0 || !S_ISREG(status.st_mode))
        return -ENODEV;
    snprintf(path, sizeof(path), "/proc/self/fd/%d", path_fd);

    /* O_NONBLOCK: do not wait for the holder of a lease. */
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);

    return fd < 0 ? -errno : fd;
}

int file_reopen_and_close(int path_fd)
{
    SCOPED_FD fd = path_fd;

    return fd < 0 ? fd : file_reopen(fd);
}

int file_open_under(int root_fd, const char *path, bool follow_links)
{
    struct open_how how = {.flags = O_PATH | O_CLOEXEC,
                           .resolve = RESOLVE_NO_MAGICLINKS |
                                      (root_fd == AT_FDCWD ? 0 : RESOLVE_IN_ROOT) |
                                      (follow_links ? 0 : RESOLVE_NO_SYMLINKS)};
    int path_fd = (int)syscall(__NR_openat2, root_fd, path, &how, sizeof(how));

    return file_reopen_and_close(path_fd < 0 ? -errno : path_fd);
}

int file_read_text(int directory_fd, const char *path, char *text, size_t size)
{
    SCOPED_FD fd = openat(directory_fd, path, O_RDONLY | O_CLOEXEC);
    ssize_t length = fd < 0 ? -1 : read(fd, text, size - 1);

    text[length > 0 ? length : 0] = '\0';
    return length < 0 ? -errno : 0;
}

bool file_read_line(const char *path, char *line, size_t size)
{
    file_read_text(AT_FDCWD, path, line, size);
    line[strcspn(line, "\n")] = '\0';
    return line[0];
}
