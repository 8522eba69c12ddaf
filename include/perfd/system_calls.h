/* The system calls in which threads often sleep, and what their first argument is. */
#pragma once

#include <asm/unistd.h>

/* clang-format off */
#ifdef __NR_poll
#define OLD_SYSTEM_CALL_ROWS(DESCRIPTOR, POLLED, OTHER)                                            \
    POLLED(poll) OTHER(select) OTHER(epoll_wait) OTHER(open) OTHER(pause) OTHER(vfork)             \
    OTHER(stat) OTHER(rename) OTHER(unlink)
#else
#define OLD_SYSTEM_CALL_ROWS(DESCRIPTOR, POLLED, OTHER)
#endif

#define SYSTEM_CALL_ROWS(DESCRIPTOR, POLLED, OTHER)                                                \
    OLD_SYSTEM_CALL_ROWS(DESCRIPTOR, POLLED, OTHER)                                                \
    DESCRIPTOR(read) DESCRIPTOR(readv) DESCRIPTOR(pread64) DESCRIPTOR(preadv) DESCRIPTOR(preadv2)  \
    DESCRIPTOR(write) DESCRIPTOR(writev) DESCRIPTOR(pwrite64) DESCRIPTOR(pwritev)                  \
    DESCRIPTOR(pwritev2) DESCRIPTOR(recvfrom) DESCRIPTOR(recvmsg) DESCRIPTOR(recvmmsg)             \
    DESCRIPTOR(sendto) DESCRIPTOR(sendmsg) DESCRIPTOR(sendmmsg) DESCRIPTOR(connect)                \
    DESCRIPTOR(accept) DESCRIPTOR(accept4) DESCRIPTOR(fsync) DESCRIPTOR(fdatasync)                 \
    DESCRIPTOR(flock) DESCRIPTOR(fcntl) DESCRIPTOR(ioctl) DESCRIPTOR(ftruncate)                    \
    DESCRIPTOR(fallocate) DESCRIPTOR(getdents64) POLLED(ppoll)                                     \
    OTHER(pselect6) OTHER(epoll_pwait) OTHER(io_uring_enter) OTHER(io_getevents) OTHER(futex)      \
    OTHER(nanosleep) OTHER(clock_nanosleep) OTHER(wait4) OTHER(waitid) OTHER(clone) OTHER(clone3)  \
    OTHER(openat) OTHER(close) OTHER(statx) OTHER(renameat2) OTHER(unlinkat) OTHER(sendfile)       \
    OTHER(splice) OTHER(sync) OTHER(msync) OTHER(mmap) OTHER(munmap) OTHER(mprotect)               \
    OTHER(madvise) OTHER(semop) OTHER(semtimedop) OTHER(msgrcv) OTHER(rt_sigtimedwait)             \
    OTHER(rt_sigsuspend) OTHER(restart_syscall)
/* clang-format on */
