#include "support/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/memory.h"

struct replacement {
    char *target;
    char *temporary;
    int fd;
};

static bool is_stream(const char *path)
{
    struct stat file, own;

    if (stat(path, &file) < 0)
        return false;
    for (int fd = STDOUT_FILENO; fd <= STDERR_FILENO; fd++)
        if (fstat(fd, &own) == 0 && own.st_dev == file.st_dev && own.st_ino == file.st_ino)
            return true;
    return !S_ISREG(file.st_mode) && !S_ISDIR(file.st_mode);
}

static mode_t default_mode(void)
{
    mode_t mask = umask(0);

    umask(mask);
    return 0666 & ~mask;
}

/* Needs replacement_close whatever it returns. */
static int replacement_open(struct replacement *file, const char *path)
{
    char *resolved = realpath(path, NULL);
    const char *slash;
    struct stat old;
    bool exists;

    *file = (struct replacement){resolved ? resolved : memory_format("%s", path), NULL, -1};
    exists = stat(file->target, &old) == 0;
    if (!exists && (errno != ENOENT || !*path))
        return -errno;
    if (exists && S_ISDIR(old.st_mode))
        return -EISDIR;
    if (exists && access(file->target, W_OK) < 0)
        return -errno;
    slash = strrchr(file->target, '/');
    file->temporary = memory_format("%.*s.perfctl-XXXXXX",
                                    slash ? (int)(slash - file->target) + 1 : 0, file->target);
    file->fd = mkostemp(file->temporary, O_CLOEXEC);
    if (file->fd < 0 || fchmod(file->fd, exists ? old.st_mode & 0777 : default_mode()) < 0)
        return -errno;
    return 0;
}

static void replacement_close(struct replacement *file, bool renamed)
{
    if (file->fd >= 0) {
        close(file->fd);
        if (!renamed)
            unlink(file->temporary);
    }
    free(file->temporary);
    free(file->target);
}

static int write_all(int fd, const char *data, size_t size)
{
    while (size > 0) {
        ssize_t written = write(fd, data, size);

        if (written < 0 && errno != EINTR)
            return -errno;
        if (written > 0) {
            data += written;
            size -= written;
        }
    }
    return 0;
}

int output_check(const char *path)
{
    struct replacement file;
    int error;

    if (is_stream(path))
        return access(path, W_OK) < 0 ? -errno : 0;
    error = replacement_open(&file, path);
    replacement_close(&file, false);
    return error;
}

int output_write(const char *path, const char *data, size_t size)
{
    struct replacement file;
    int error;

    if (is_stream(path)) {
        int fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);

        if (fd < 0)
            return -errno;
        error = write_all(fd, data, size);
        close(fd);
        return error;
    }
    error = replacement_open(&file, path);
    if (!error)
        error = write_all(file.fd, data, size);
    if (!error && (fsync(file.fd) < 0 || rename(file.temporary, file.target) < 0))
        error = -errno;
    replacement_close(&file, !error);
    return error;
}
