#include "link/private.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#include "lib/clock.h"
#include "lib/memory.h"
#include "link/connection.h"
#include "support/text.h"

/* Leaves room for our directory and the socket's name in a socket address. */
#define MAX_TMPDIR_BYTES 72

/* A path, or a bare name to look up on PATH. */
static char *find_perfd(void)
{
    static const char *const places[] = {"perfd", "../sbin/perfd"};
    char own[PATH_MAX] = "", *slash = NULL;

    if (readlink("/proc/self/exe", own, sizeof(own) - 1) > 0)
        slash = strrchr(own, '/');
    for (size_t i = 0; slash && i < ARRAY_LENGTH(places); i++) {
        char *path = memory_format("%.*s/%s", (int)(slash - own), own, places[i]);

        if (access(path, X_OK) == 0)
            return path;
        free(path);
    }
    return memory_format("perfd");
}

/* Starts perfd in its own process group, out of reach of the terminal's Ctrl-C and Ctrl-Z. */
static int spawn_perfd(char *const arguments[], pid_t *pid, int *its_input, int *its_output)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int input[2], output[2], error;
    sigset_t blocked;
    char *path;

    if (pipe2(input, O_CLOEXEC) < 0 || pipe2(output, O_CLOEXEC) < 0) {
        text_say("cannot start perfd: %s", strerror(errno));
        return -EMFILE;
    }
    /* With `stty tostop`, its log would otherwise stop it. */
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGTTOU);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &blocked);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, input[0], STDIN_FILENO);
    posix_spawn_file_actions_adddup2(&actions, output[1], STDOUT_FILENO);
    path = find_perfd();
    error = posix_spawnp(pid, path, &actions, &attributes, arguments, environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(input[0]);
    close(output[1]);
    if (error == ENOENT)
        text_say("no daemon runs, and there is no perfd to start beside perfctl, in ../sbin or on "
                 "PATH; install it");
    else if (error)
        text_say("cannot start %s: %s", path, strerror(error));
    free(path);
    if (error) {
        *pid = 0;
        close(input[1]);
        close(output[0]);
        return -ENOEXEC;
    }
    *its_input = input[1];
    *its_output = output[0];
    return 0;
}

static int await_ready(int output)
{
    int64_t deadline_ns = clock_deadline_ns(CONNECTION_TIMEOUT_SECONDS);
    struct pollfd readable = {.fd = output, .events = POLLIN};
    char line[8] = "";

    for (size_t used = 0; used < sizeof(line) - 1 && !strchr(line, '\n'); used++) {
        struct timespec left = clock_left(deadline_ns);

        if (ppoll(&readable, 1, &left, NULL) <= 0)
            return -ETIMEDOUT;
        if (read(output, line + used, 1) != 1)
            break;
    }
    return strcmp(line, "ready\n") == 0 ? 0 : -ESRCH;
}

int private_start(struct private_daemon *daemon)
{
    const char *parent = getenv("TMPDIR");
    int output, error;

    if (!parent || parent[0] != '/' || strlen(parent) > MAX_TMPDIR_BYTES)
        parent = "/tmp";
    *daemon = (struct private_daemon){.directory = memory_format("%s/perfctl-XXXXXX", parent)};
    if (!mkdtemp(daemon->directory)) {
        error = errno;
        text_say("cannot make a directory for a private perfd in %s: %s; set TMPDIR", parent,
                 strerror(error));
        return -error;
    }
    daemon->socket = memory_format("%s/perfd.sock", daemon->directory);
    error = spawn_perfd((char *[]){"perfd", "--private", "--socket", daemon->socket, NULL},
                        &daemon->pid, &daemon->lifeline, &output);
    if (error)
        return error;
    error = await_ready(output);
    close(output);
    if (error == -ETIMEDOUT) {
        text_say("a private perfd was not ready within %d s", CONNECTION_TIMEOUT_SECONDS);
        kill(daemon->pid, SIGKILL);
    } else if (error) {
        text_say("no daemon runs, and a private perfd could not start; see 'perfctl doctor'");
    }
    return error;
}

static void reap(pid_t pid)
{
    while (waitpid(pid, NULL, 0) < 0 && errno == EINTR)
        ;
}

void private_stop(struct private_daemon *daemon)
{
    if (daemon->pid > 0) {
        close(daemon->lifeline);
        /* A stopped daemon would never see the end of its input. */
        if (waitpid(daemon->pid, NULL, WNOHANG) == 0) {
            kill(daemon->pid, SIGCONT);
            reap(daemon->pid);
        }
    }
    if (daemon->socket) {
        unlink(daemon->socket);
        rmdir(daemon->directory);
    }
    free(daemon->socket);
    free(daemon->directory);
    *daemon = (struct private_daemon){0};
}

void *private_doctor(const struct shape *shape)
{
    int input, output;
    json_t *printed;
    void *result;
    pid_t pid;

    if (spawn_perfd((char *[]){"perfd", "--doctor", NULL}, &pid, &input, &output) < 0)
        return NULL;
    close(input);
    printed = json_loadfd(output, 0, NULL);
    close(output);
    reap(pid);
    result = reply_decode((struct region){0}, printed, shape, NULL, 0);
    json_decref(printed);
    if (!result)
        text_say("'perfd --doctor' gave no result; " CONNECTION_MISMATCH);
    return result;
}
