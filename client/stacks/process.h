/* What /proc tells of one program of a process, and the files that it sees. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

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

struct process_mapping {
    uint64_t start, end, offset;
    dev_t device;
    ino_t inode;
    const char *path; /* empty, or in brackets, where there is no file */
};

/* Returns 0 or a negative errno. Close it either way. */
int process_open(struct process *process, pid_t pid);
void process_close(struct process *process);

/* The executable lines of its maps, which the caller frees; NULL once the program has ended. */
char *process_read_maps(struct process *process);

/* Takes the next mapping off that text, which it changes and points into. */
bool process_next_mapping(char **text, struct process_mapping *mapping);

/* These return a descriptor of a regular file or a negative errno, and open nothing else. */
int process_open_mapped(const struct process *process, const struct process_mapping *mapping);
int process_open_inside(const struct process *process, const char *path, bool follow_links);
int process_open_outside(const char *path);

bool process_runs_file(const struct process *process, int fd);
