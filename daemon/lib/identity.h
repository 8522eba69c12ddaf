/* Who a process is: what rules match, and what rights over it follow from. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

struct identity {
    pid_t pid;
    pid_t parent;
    uint64_t start_ticks; /* with the pid, names the process for as long as the host is up */
    uid_t uid;            /* effective */
    gid_t gid;
    /* One user, one group, no capabilities, and dumpable: so that user could ptrace it. */
    bool plain;
    uint64_t user_namespace;
    char comm[16];
    char exe[PATH_MAX]; /* empty for a kernel thread */
    char cgroup[512];
    char unit[256];     /* the innermost systemd service or scope, or empty */
    char container[13]; /* the start of its id, or empty */
};

/* Fails with -ESRCH if the process has ended. */
int identity_read(pid_t pid, struct identity *identity);

/* Fills in cgroup, unit and container from the text of /proc/PID/cgroup. */
void identity_parse_cgroups(const char *text, struct identity *identity);

/* The inode of the process's namespace of that kind, or 0. */
uint64_t identity_namespace(pid_t pid, const char *kind);

/* Every process. The caller frees the array. */
pid_t *identity_list_pids(size_t *count);
