/*
 * Makes perfd's stop quick where hundreds of traced processes run one file.
 *
 * To remove one probe, the kernel goes through every process that maps the file, and for each asks
 * the remaining probes at that site, newest first, until one wants it. Removing N probes thus takes
 * N³/3 questions per site, during which no process on the host can fork. A cover is a silent probe
 * that wants every process, so it ends each search at once. All the breakpoints go with it.
 *
 * A site is covered only if each process that maps it has a breakpoint there already. One that
 * maps the file during those seconds gets the breakpoints too, until the cover goes.
 */
#pragma once

#include "session/shared.h"

struct cover;

/* Null if no file is worth one. Both ends block for up to a second. */
struct cover *cover_place(struct manager *manager);

/* Once the other probes are closed. It may be null. */
void cover_remove(struct manager *manager, struct cover *cover);
