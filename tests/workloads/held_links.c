/* For LD_PRELOAD: closing a BPF link takes for as long as the file $HELD_LINKS exists. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int close(int fd)
{
    const char *hold = getenv("HELD_LINKS");
    char path[32], kind[32] = "";

    snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
    if (hold && readlink(path, kind, sizeof(kind) - 1) > 0 &&
        strcmp(kind, "anon_inode:bpf_link") == 0) {
        while (access(hold, F_OK) == 0)
            usleep(10000);
    }
    return (int)syscall(SYS_close, fd);
}
