/* GHC's version, as the texts of a running program's runtime tell it. */
#pragma once

#include <stdbool.h>
#include <sys/types.h>

#define HEAP_VERSION_NOTE_MAX 160

/*
 * Whether the version is untested, with a note that says so. One that is not found gets none, since
 * a heap is read only if its threads have the layout of a tested version.
 */
bool heap_version_note(pid_t pid, char note[HEAP_VERSION_NOTE_MAX]);
