#include "support/output.h"

#include <errno.h>
#include <fcntl.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <zlib.h>

#include "lib/memory.h"

#define BUFFER_BYTES (128 << 10)

struct output {
    char *target, *temporary;
    int fd;        /* of the temporary file, or -1 if the output is a stream */
    bool nameless; /* its temporary name is not yet linked */
    gzFile writer;
    int error;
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

static int open_temporary(struct output *file, const char *path)
{
    const char *slash;
    struct stat old;
    bool exists;

    file->target = realpath(path, NULL) ?: memory_copy_text(path);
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

static void close_temporary(struct output *file, bool renamed)
{
    if (file->fd >= 0) {
        close(file->fd);
        if (!renamed)
            unlink(file->temporary);
    }
    free(file->temporary);
    free(file->target);
}

int output_check(const char *path)
{
    struct output file = {.fd = -1};
    int error;

    if (is_stream(path))
        return access(path, W_OK) < 0 ? -errno : 0;
    error = open_temporary(&file, path);
    close_temporary(&file, false);
    return error;
}

static char *descriptor_path(int fd)
{
    return memory_format("/proc/self/fd/%d", fd);
}

/* A file that is long in the making has no name, if it can, so that kill -9 leaves nothing. */
static bool make_nameless(struct output *file)
{
    const char *slash = strrchr(file->target, '/');
    char *directory =
        memory_format("%.*s.", slash ? (int)(slash - file->target) + 1 : 0, file->target);
    int fd = open(directory, O_TMPFILE | O_WRONLY | O_CLOEXEC, 0600);
    char *path = descriptor_path(fd);
    struct stat named;
    bool made = fd >= 0 && access(path, F_OK) == 0 && fstat(file->fd, &named) == 0 &&
                fchmod(fd, named.st_mode & 0777) == 0 && unlink(file->temporary) == 0;

    if (fd >= 0)
        close(made ? file->fd : fd);
    if (made)
        file->fd = fd;
    free(path);
    free(directory);
    return made;
}

static int give_name(const struct output *file)
{
    char *path = descriptor_path(file->fd);
    int error = linkat(AT_FDCWD, path, AT_FDCWD, file->temporary, AT_SYMLINK_FOLLOW) ? -errno : 0;

    free(path);
    return error;
}

/* Returns a descriptor of the writer's own, or a negative errno. */
static int open_destination(struct output *output, const char *path)
{
    int fd, error;

    if (is_stream(path)) {
        fd = open(path, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY);
    } else {
        error = open_temporary(output, path);
        if (error || !output->temporary)
            return error ? error : -EIO;
        output->nameless = make_nameless(output);
        fd = fcntl(output->fd, F_DUPFD_CLOEXEC, 0);
    }
    return fd < 0 ? -errno : fd;
}

int output_open(const char *path, bool gzip, struct output **result)
{
    struct output *output = memory_zeroed(1, sizeof(*output));
    int fd;

    output->fd = -1;
    fd = open_destination(output, path);
    if (fd < 0) {
        output_abandon(output);
        return fd;
    }
    /* The fastest level, since the data's source may not wait. T writes it as it is. */
    output->writer = memory_checked(gzdopen(fd, gzip ? "w1" : "wT"));
    gzbuffer(output->writer, BUFFER_BYTES);
    *result = output;
    return 0;
}

int output_append(struct output *output, const char *data, size_t size)
{
    errno = 0;
    if (!output->error && gzfwrite(data, 1, size, output->writer) != size)
        output->error = errno ? -errno : -EIO;
    return output->error;
}

int output_finish(struct output *output)
{
    int error = output->error;

    errno = 0;
    if (gzclose(output->writer) != Z_OK && !error)
        error = errno ? -errno : -EIO;
    if (!error && output->fd >= 0 && fsync(output->fd) < 0)
        error = -errno;
    if (!error && output->nameless)
        error = give_name(output);
    if (!error && output->fd >= 0 && rename(output->temporary, output->target) < 0)
        error = -errno;
    close_temporary(output, !error);
    free(output);
    return error;
}

void output_abandon(struct output *output)
{
    if (output->writer)
        gzclose(output->writer);
    close_temporary(output, false);
    free(output);
}

int output_write(const char *path, const char *data, size_t size)
{
    struct output *output = NULL;
    int error = output_open(path, false, &output);

    if (!output)
        return error;
    output_append(output, data, size);
    return output_finish(output);
}
