/* Asking perfd for no more of a report than will be shown. */
#pragma once

#include "cli/options.h"
#include "link/daemon.h"

/* As daemon_report for Windows. For --pid, perfd groups the rows and `view` is changed to match. */
int fetch_windows(struct daemon *daemon, const struct options *options, const char *key,
                  json_int_t value, struct view *view, json_t **report);

/* As daemon_report for Slow, in the range of the options. */
int fetch_slow(struct daemon *daemon, const struct options *options, const char *key,
               json_int_t value, json_t **report);
