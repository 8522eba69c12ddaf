/* One line per message on stderr. Safe from any thread. */
#pragma once

void log_info(const char *format, ...) __attribute__((format(printf, 1, 2)));
void log_error(const char *format, ...) __attribute__((format(printf, 1, 2)));

/* Drops log_info from now on. */
void log_errors_only(void);
