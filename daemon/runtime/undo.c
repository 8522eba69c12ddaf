#include "runtime/undo.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <perfd/state.h>

#include "runtime/marker_switch.h"

/* It comes with a descriptor of the process's memory, or else empties the slot. */
struct message {
    uint32_t slot;
    pid_t pid;
    uint64_t address;
};

union control {
    char bytes[CMSG_SPACE(sizeof(int))];
    struct cmsghdr header;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static int socket_fd = -1;
static pid_t undo_pid;

/* In a session of its own and deaf to signals, it outlives whatever is sent to perfd's group. */
static int start(void)
{
    posix_spawn_file_actions_t actions;
    posix_spawnattr_t attributes;
    int ends[2], error;
    sigset_t all;

    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
        return -errno;
    sigfillset(&all);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &all);
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);
    error = posix_spawn(&undo_pid, "/proc/self/exe", &actions, &attributes,
                        (char *[]){UNDO_NAME, NULL}, (char *[]){NULL});
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        socket_fd = ends[0];
    return -error;
}

/* For one that has died before perfd. */
static void reap(void)
{
    if (socket_fd < 0)
        return;
    close(socket_fd);
    socket_fd = -1;
    waitpid(undo_pid, NULL, 0);
}

static int send_message(struct message message, int fd)
{
    union control control = {.header = {.cmsg_len = CMSG_LEN(sizeof(fd)),
                                        .cmsg_level = SOL_SOCKET,
                                        .cmsg_type = SCM_RIGHTS}};
    struct iovec content = {&message, sizeof(message)};
    struct msghdr packet = {.msg_iov = &content,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = fd < 0 ? 0 : sizeof(control)};

    memcpy(CMSG_DATA(&control.header), &fd, sizeof(fd));
    return sendmsg(socket_fd, &packet, MSG_NOSIGNAL) < 0 ? -errno : 0;
}

int undo_remember(int slot, pid_t pid, int memory_fd, uint64_t address)
{
    struct message message = {slot, pid, address};
    int error;

    pthread_mutex_lock(&lock);
    error = socket_fd < 0 ? -EPIPE : send_message(message, memory_fd);
    if (error == -EPIPE || error == -ECONNRESET) {
        reap();
        error = start() ?: send_message(message, memory_fd);
    }
    pthread_mutex_unlock(&lock);
    return error;
}

void undo_forget(int slot)
{
    pthread_mutex_lock(&lock);
    if (socket_fd >= 0)
        send_message((struct message){.slot = slot}, -1);
    pthread_mutex_unlock(&lock);
}

/* False once perfd has gone. `*fd` is -1 if the message has none. */
static bool receive_message(struct message *message, int *fd)
{
    union control control = {0};
    struct iovec content = {message, sizeof(*message)};
    struct msghdr packet = {.msg_iov = &content,
                            .msg_iovlen = 1,
                            .msg_control = &control,
                            .msg_controllen = sizeof(control)};

    if (TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &packet, 0)) != sizeof(*message))
        return false;
    *fd = -1;
    if (packet.msg_controllen >= CMSG_LEN(sizeof(*fd)))
        memcpy(fd, CMSG_DATA(&control.header), sizeof(*fd));
    return message->slot < PROCESS_SLOTS;
}

/* The memory of a program that has ended or called exec reads as nothing, and is left alone. */
int undo_main(void)
{
    static struct entry {
        pid_t pid;
        int memory_fd;
        uint64_t address; /* 0 in an empty slot */
    } switches[PROCESS_SLOTS];
    struct message message;
    int fd;

    syscall(__NR_close_range, STDERR_FILENO + 1, ~0U, 0);
    prctl(PR_SET_NAME, UNDO_NAME);
    while (receive_message(&message, &fd)) {
        if (switches[message.slot].address)
            close(switches[message.slot].memory_fd);
        switches[message.slot] = (struct entry){message.pid, fd, fd < 0 ? 0 : message.address};
    }
    for (const struct entry *entry = switches; entry < switches + PROCESS_SLOTS; entry++) {
        if (entry->address)
            marker_switch_set(entry->pid, entry->memory_fd, entry->address, false);
    }
    return EXIT_SUCCESS;
}
