/* The signals that perfctl gets while it runs a command. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stdint.h>

/* Blocks them in this thread, so that none is missed until signals_forward. */
void signals_block(sigset_t *previous);

/* Sends them on to `command` from now on, and takes them in the calling thread. One that a
 * terminal has sent to the command as well is not sent again. */
void signals_forward(pid_t command);

/* Call when the command has been reaped, after which its pid may be another's. */
void signals_forget_command(void);

/* After this long, interrupts the calling thread's waits until signals_alarm_rang has said so. */
void signals_set_alarm(int64_t duration_ns);
bool signals_alarm_rang(void);

/* Call while the command is stopped, by that signal. If perfctl was asked to stop too, it does so
 * now, which hands the terminal back to the shell, and returns when it is continued. */
void signals_join_stop(int command_signal);

/* Back to the mask from before. One more SIGINT or SIGTERM is ignored, so that the report is
 * written; a second ends perfctl. */
void signals_restore(const sigset_t *previous);
