#include "link/inspected.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/proc.h"
#include "support/text.h"

#define PIDS_SHOWN 8

static void say_several(const struct selection *matches)
{
    struct region region = {0};
    const char *pids = "";

    for (size_t i = 0; i < matches->count && i < PIDS_SHOWN; i++)
        pids = region_format(&region, "%s%s%d", pids, i ? ", " : "", matches->items[i].pid);
    text_say("%zu processes match (%s%s); choose one with --pid", matches->count, pids,
             matches->count > PIDS_SHOWN ? ", ..." : "");
    region_free(&region);
}

static pid_t select_one(const struct selector *selector, const char *socket)
{
    struct selection *matches;
    struct daemon daemon;
    pid_t pid = 0;

    if (daemon_open(&daemon, socket, DAEMON_OR_PRIVATE) < 0)
        return 0;
    matches = selection_any(&daemon, selector);
    if (matches && matches->count > 1)
        say_several(matches);
    else if (matches)
        pid = matches->items[0].pid;
    free(matches);
    daemon_close(&daemon);
    return pid;
}

int inspected_open(pid_t pid, const struct selector *selector, const char *socket,
                   const char *action, struct identity *identity)
{
    pid_t group;
    int fd;

    if (!pid && !(pid = select_one(selector, socket)))
        return -ESRCH;
    group = proc_thread_group(pid);
    if (group > 0 && group != pid) {
        text_say("%d is a thread of process %d; give that", pid, group);
        return -EINVAL;
    }
    fd = proc_open_memory(pid, false);
    if (fd == -EACCES || fd == -EPERM) {
        text_say("not permitted to %s process %d: you could not ptrace it. Use sudo", action, pid);
        return fd;
    }
    if (identity_read(pid, identity) < 0)
        text_say("there is no process %d, or it has ended", pid);
    else if (!identity->exe[0])
        text_say("process %d runs no program: it is a kernel thread, or is ending", pid);
    else if (fd < 0)
        text_say("cannot read the memory of process %d: %s", pid, strerror(-fd));
    else
        return fd;
    if (fd >= 0)
        close(fd);
    return -ESRCH;
}

/* An address that is not mapped gives an error, and an address space that is gone gives nothing. */
bool inspected_is_gone(int memory_fd)
{
    char byte;

    return pread(memory_fd, &byte, 1, 0) == 0;
}
