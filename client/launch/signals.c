#include "launch/signals.h"

#include <errno.h>
#include <stdbool.h>
#include <unistd.h>

static const int relayed[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};

#define RELAYED_COUNT (sizeof(relayed) / sizeof(*relayed))

static volatile sig_atomic_t command_pid;
static volatile sig_atomic_t stop_signal; /* that perfctl has yet to obey */
static volatile sig_atomic_t stop_was_forwarded;

static bool is_stop(int number)
{
    return number == SIGTSTP || number == SIGTTIN || number == SIGTTOU;
}

static void relay(int number, siginfo_t *info, void *context)
{
    int saved = errno;
    pid_t pid = command_pid;
    /* A terminal signals its whole foreground group, but at a hang-up only the session's leader. */
    bool delivered = info->si_code == SI_KERNEL && pid > 0 && getpgid(pid) == getpgrp() &&
                     !(number == SIGHUP && getsid(0) == getpid());

    (void)context;
    if (pid > 0 && !delivered && info->si_pid != pid)
        kill(pid, number);
    if (is_stop(number)) {
        stop_signal = number;
        stop_was_forwarded = !delivered;
    }
    errno = saved;
}

static sigset_t relayed_set(void)
{
    sigset_t set;

    sigemptyset(&set);
    for (size_t i = 0; i < RELAYED_COUNT; i++)
        sigaddset(&set, relayed[i]);
    return set;
}

static void install(int number, int flags)
{
    struct sigaction action = {.sa_sigaction = relay, .sa_flags = SA_SIGINFO | flags};

    sigaction(number, &action, NULL);
}

void signals_block(sigset_t *previous)
{
    sigset_t set = relayed_set();

    pthread_sigmask(SIG_BLOCK, &set, previous);
}

void signals_forward(pid_t command)
{
    sigset_t set = relayed_set();

    command_pid = command;
    /* Without SA_RESTART, so that a request to stop interrupts the tracer's wait. */
    for (size_t i = 0; i < RELAYED_COUNT; i++)
        install(relayed[i], 0);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
}

void signals_forget_command(void)
{
    command_pid = 0;
}

void signals_join_stop(void)
{
    int number = stop_signal;

    if (!number)
        return;
    stop_signal = 0;
    signal(number, SIG_DFL);
    raise(number);
    install(number, 0);
    if (stop_was_forwarded && command_pid > 0)
        kill(command_pid, SIGCONT);
}

void signals_restore(const sigset_t *previous)
{
    command_pid = 0;
    for (size_t i = 0; i < RELAYED_COUNT; i++)
        if (is_stop(relayed[i]))
            signal(relayed[i], SIG_DFL);
        else
            install(relayed[i], SA_RESTART | (int)SA_RESETHAND);
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}
