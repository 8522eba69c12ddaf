/*
 * A file for each set of probes, which says where they are. A perfd that is killed while the kernel
 * adds or removes probes can leave their breakpoints behind, and the next one finds them by these.
 * The file is locked for as long as its probes exist. probes.c writes and reads them.
 */
#pragma once

#include "kernel/site.h"

typedef void probe_record_reader(void *context, pid_t pid, const struct site_place *places,
                                 size_t count);

/* Reads the records whose writer has died and whose process has not, and removes all such files. */
void probe_record_take_orphans(const char *prefix, probe_record_reader *take, void *context);
