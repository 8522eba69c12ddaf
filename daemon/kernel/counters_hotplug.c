#include "kernel/counters_hotplug.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/netlink.h>
#include <sys/socket.h>
#include <unistd.h>

#include "lib/memory.h"

#define KERNEL_UEVENTS 1 /* the multicast group; udev repeats them on another */
#define WORD(a, b, c, d) ((unsigned)(a) << 24 | (b) << 16 | (c) << 8 | (d))

int counters_hotplug_open(void)
{
    /* A uevent begins with its action, as in "online@/devices/system/cpu/cpu1". */
    struct sock_filter code[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, WORD('o', 'n', 'l', 'i'), 2, 0),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, WORD('o', 'f', 'f', 'l'), 1, 0),
        BPF_STMT(BPF_RET | BPF_K, 0),
        BPF_STMT(BPF_RET | BPF_K, ~0U),
    };
    struct sock_fprog filter = {.len = ARRAY_LENGTH(code), .filter = code};
    struct sockaddr_nl address = {.nl_family = AF_NETLINK, .nl_groups = KERNEL_UEVENTS};
    int fd = socket(AF_NETLINK, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, NETLINK_KOBJECT_UEVENT);

    if (fd < 0)
        return -1;
    if (setsockopt(fd, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof(filter)) < 0 ||
        bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
        close(fd);
        return -1;
    }
    return fd;
}

/* The text is of no interest, and so neither is an overflow: the caller examines every CPU. */
void counters_hotplug_drain(int fd)
{
    char byte;

    while (recv(fd, &byte, sizeof(byte), 0) >= 0 || errno == ENOBUFS)
        continue;
}
