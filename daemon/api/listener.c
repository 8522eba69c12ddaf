#include "api/listener.h"

#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <stdio.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>
#include <unistd.h>

#include <systemd/sd-daemon.h>

static int clear_path(const struct sockaddr_un *address, struct failure *failure)
{
    const char *path = address->sun_path;
    struct stat status;
    int probe, error;

    if (lstat(path, &status) < 0)
        return 0;
    if (!S_ISSOCK(status.st_mode))
        return failure_set(failure, -EEXIST, "%s exists and is not a socket; choose another path",
                           path);
    probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (probe < 0)
        return failure_set(failure, -errno, "cannot make a socket: %s", strerror(errno));
    error = connect(probe, (const struct sockaddr *)address, sizeof(*address)) < 0 ? errno : 0;
    close(probe);
    if (error == 0 || error == EAGAIN)
        return failure_set(failure, -EADDRINUSE, "another perfd is already running on %s", path);
    if (error == ECONNREFUSED)
        unlink(path);
    return 0;
}

int listener_open(const char *path, bool private, struct failure *failure)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX}, copy;
    size_t length = strlen(path);
    mode_t mask;
    int fd, bound;

    if (!length || length >= sizeof(address.sun_path))
        return failure_set(failure, -ENAMETOOLONG, "the socket's path must have 1 to %zu bytes",
                           sizeof(address.sun_path) - 1);
    memcpy(address.sun_path, path, length);
    if (clear_path(&address, failure))
        return failure->code;
    copy = address;
    mkdir(dirname(copy.sun_path), 0755);

    fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0)
        return failure_set(failure, -errno, "cannot make a socket: %s", strerror(errno));
    mask = umask(private ? 0177 : 0111);
    bound = bind(fd, (const struct sockaddr *)&address, sizeof(address));
    umask(mask);
    if (bound < 0 || listen(fd, SOMAXCONN) < 0) {
        failure_set(failure, -errno, "cannot listen on %s: %s", path, strerror(errno));
        close(fd);
        return failure->code;
    }
    return fd;
}

int listener_inherit(char path[LISTENER_PATH_MAX])
{
    struct sockaddr_un address = {0};
    socklen_t bytes = sizeof(address);
    int fd = SD_LISTEN_FDS_START;

    if (sd_listen_fds(true) < 1 || sd_is_socket_unix(fd, SOCK_STREAM, true, NULL, 0) <= 0 ||
        getsockname(fd, (struct sockaddr *)&address, &bytes) < 0 ||
        fcntl(fd, F_SETFL, O_NONBLOCK) < 0)
        return -ENOENT;
    snprintf(path, LISTENER_PATH_MAX, "%.*s", (int)sizeof(address.sun_path), address.sun_path);
    return fd;
}
