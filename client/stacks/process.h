/* What /proc tells of one program of a process, and the files that it sees. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

#include "lib/maps.h"

#define PROCESS_MAPS_BYTES_MAX (64 << 20)

/* The descriptors keep to this process and this program, whatever happens to the pid. */
struct process {
    int directory_fd;
    int maps_fd;
    int root_fd; /* or negative */
    pid_t pid;
    pid_t inner_pid; /* in its own namespace */
    uid_t user;
    uint64_t program; /* as samples have it */
};

/* Returns 0 or a negative errno. Close it either way. */
int process_open(struct process *process, pid_t pid);
void process_close(struct process *process);

/* The executable lines of its maps, which the caller frees; NULL once the program has ended. */
char *process_read_maps(struct process *process);

/* Takes the next mapping off that text, which it changes and points into. */
bool process_next_mapping(char **text, struct mapping *mapping);

/* A descriptor of the regular file that is mapped, or a negative errno. */
int process_open_mapped(const struct process *process, const struct mapping *mapping);

bool process_runs_file(const struct process *process, int fd);
