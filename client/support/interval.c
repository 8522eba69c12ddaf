#include "support/interval.h"

#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <sys/signalfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/clock.h"

void interval_open(struct interval *interval)
{
    interval->count = 0;
    sigemptyset(&interval->signals);
    sigaddset(&interval->signals, SIGINT);
    sigaddset(&interval->signals, SIGTERM);
    sigprocmask(SIG_BLOCK, &interval->signals, &interval->previous);
}

void interval_end_on_hangup(struct interval *interval)
{
    struct sigaction action;

    if (sigaction(SIGHUP, NULL, &action) < 0 || action.sa_handler == SIG_IGN)
        return;
    sigaddset(&interval->signals, SIGHUP);
    sigprocmask(SIG_BLOCK, &interval->signals, NULL);
}

void interval_watch(struct interval *interval, pid_t pid)
{
    interval->pidfds[interval->count++] = (int)syscall(SYS_pidfd_open, pid, 0);
}

void interval_unwatch_last(struct interval *interval)
{
    int pidfd = interval->pidfds[--interval->count];

    if (pidfd >= 0)
        close(pidfd);
}

void interval_wait(const struct interval *interval, int64_t duration_ns, int daemon_fd)
{
    int64_t deadline_ns = clock_read_ns(CLOCK_MONOTONIC) + duration_ns;
    struct pollfd events[] = {
        {.fd = signalfd(-1, &interval->signals, SFD_CLOEXEC), .events = POLLIN},
        {.fd = daemon_fd, .events = POLLIN},
        {.events = POLLIN}};

    for (size_t ended = 0; ended < interval->count;) {
        struct timespec left = clock_left(deadline_ns);
        int ready;

        events[2].fd = interval->pidfds[ended];
        ready = ppoll(events, 3, duration_ns ? &left : NULL, NULL);
        if (ready == 1 && events[2].revents)
            ended++;
        else if (ready >= 0 || errno != EINTR)
            break;
    }
    /* Leaves the line on which the terminal has echoed ^C. */
    if (events[0].revents && isatty(STDERR_FILENO))
        fputc('\n', stderr);
    close(events[0].fd);
}

bool interval_interrupted(const struct interval *interval, int64_t sleep_ns)
{
    struct timespec left = clock_left(clock_read_ns(CLOCK_MONOTONIC) + sleep_ns);

    return sigtimedwait(&interval->signals, NULL, &left) > 0;
}

void interval_close(struct interval *interval)
{
    /* Taken only now, as timeout(1) sends its signal twice. A later one ends perfctl. */
    while (sigtimedwait(&interval->signals, NULL, &(struct timespec){0}) > 0)
        ;
    sigprocmask(SIG_SETMASK, &interval->previous, NULL);
    while (interval->count > 0)
        interval_unwatch_last(interval);
}
