#include "launch/signals.h"

#include <errno.h>
#include <sys/time.h>
#include <unistd.h>

#include "lib/clock.h"

static const int relayed[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGTSTP, SIGTTIN, SIGTTOU};

/* A command that has not stopped this soon after the request has ignored it. */
#define STOP_PATIENCE_NS NS_PER_S
#define RELAYED_COUNT (sizeof(relayed) / sizeof(*relayed))

static volatile sig_atomic_t command_pid;
static volatile sig_atomic_t stop_signal; /* that perfctl has yet to obey */
static _Atomic int64_t stop_asked_ns;
static volatile sig_atomic_t stop_was_forwarded;

static volatile sig_atomic_t alarm_rang;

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
        stop_asked_ns = clock_read_ns(CLOCK_MONOTONIC);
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

    sigaddset(&set, SIGALRM);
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

static void on_alarm(int number)
{
    (void)number;
    alarm_rang = true;
}

void signals_set_alarm(int64_t duration_ns)
{
    int64_t duration_us = duration_ns / 1000 + 1;
    /* It repeats, since one that comes just before a wait does not end it. */
    struct itimerval timer = {{0, 10000}, {duration_us / 1000000, duration_us % 1000000}};
    struct sigaction action = {.sa_handler = on_alarm};
    sigset_t set;

    sigemptyset(&set);
    sigaddset(&set, SIGALRM);
    sigaction(SIGALRM, &action, NULL);
    pthread_sigmask(SIG_UNBLOCK, &set, NULL);
    setitimer(ITIMER_REAL, &timer, NULL);
}

static void cancel_alarm(void)
{
    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
}

bool signals_alarm_rang(void)
{
    if (alarm_rang)
        cancel_alarm();
    return alarm_rang;
}

void signals_forget_command(void)
{
    command_pid = 0;
}

void signals_join_stop(int command_signal)
{
    int number = stop_signal;

    if (!number)
        return;
    stop_signal = 0;
    /* One that handles the request may take its time, and then stops by the same signal. */
    if (command_signal != number &&
        clock_read_ns(CLOCK_MONOTONIC) - stop_asked_ns > STOP_PATIENCE_NS)
        return;
    signal(number, SIG_DFL);
    raise(number);
    install(number, 0);
    if (stop_was_forwarded && command_pid > 0)
        kill(command_pid, SIGCONT);
}

void signals_restore(const sigset_t *previous)
{
    command_pid = 0;
    cancel_alarm();
    for (size_t i = 0; i < RELAYED_COUNT; i++)
        if (is_stop(relayed[i]))
            signal(relayed[i], SIG_DFL);
        else
            install(relayed[i], SA_RESTART | (int)SA_RESETHAND);
    pthread_sigmask(SIG_SETMASK, previous, NULL);
}
