#include "stacks/process.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/proc.h"

#define DELETED " (deleted)"
#define STAT_END_CODE 27 /* fields, as proc(5) counts them */
#define STAT_START_STACK 28

static void close_if_open(int fd)
{
    if (fd >= 0)
        close(fd);
}

static int open_in_thread(const struct process *process, pid_t tid, const char *name, int flags)
{
    char path[64];

    if (tid < 0)
        return tid;
    snprintf(path, sizeof(path), "task/%d/%s", tid, name);

    int fd = openat(process->directory_fd, path, flags | O_CLOEXEC);

    return fd < 0 ? -errno : fd;
}

/* Returns a tid, or -ESRCH also if the pid has gone to another process. */
static pid_t live_thread(const struct process *process)
{
    pid_t tid = proc_live_thread(process->pid);

    return faccessat(process->directory_fd, "task", F_OK, 0) == 0 ? tid : -ESRCH;
}

static void read_status(struct process *process, pid_t tid)
{
    int fd = open_in_thread(process, tid, "status", O_RDONLY);
    char *line = NULL, *field;
    size_t size = 0;

    if (fd < 0)
        return;

    FILE *file = memory_checked(fdopen(fd, "r"));

    while (getline(&line, &size, file) > 0) {
        /* The last fields are the user that owns its new files, and the innermost pid. */
        if (!(field = strrchr(line, '\t')))
            continue;
        if (strncmp(line, "Uid:", 4) == 0)
            process->user = (uid_t)strtoul(field, NULL, 10);
        else if (strncmp(line, "NStgid:", 7) == 0)
            process->inner_pid = (pid_t)strtol(field, NULL, 10);
    }
    free(line);
    fclose(file);
}

static uint64_t read_program(const struct process *process, pid_t tid)
{
    int fd = open_in_thread(process, tid, "stat", O_RDONLY);
    char text[1024] = "";
    const char *field = fd >= 0 && read(fd, text, sizeof(text) - 1) > 0 ? strrchr(text, ')') : NULL;
    uint64_t program = 0;

    close_if_open(fd);
    for (int number = 3; field && (field = strchr(field + 1, ' ')); number++)
        if (number == STAT_END_CODE || number == STAT_START_STACK)
            program += strtoull(field, NULL, 10);
    return program;
}

static int bind_to_thread(struct process *process)
{
    pid_t tid = live_thread(process);
    int fd = open_in_thread(process, tid, "maps", O_RDONLY);

    if (fd < 0)
        return fd == -ENOENT ? -ESRCH : fd;

    /* After the maps were opened: an exec in between leaves those empty. */
    uint64_t program = read_program(process, tid);

    if (process->maps_fd >= 0 && program != process->program) {
        close(fd);
        return -ESRCH;
    }
    close_if_open(process->maps_fd);
    process->maps_fd = fd;
    process->program = program;
    if (process->root_fd < 0)
        process->root_fd = open_in_thread(process, tid, "root", O_PATH | O_DIRECTORY);
    read_status(process, tid);
    return 0;
}

int process_open(struct process *process, pid_t pid)
{
    char path[32];

    *process = (struct process){.maps_fd = -1, .root_fd = -1, .pid = pid, .inner_pid = pid};
    snprintf(path, sizeof(path), "/proc/%d", pid);
    process->directory_fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (process->directory_fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return bind_to_thread(process);
}

void process_close(struct process *process)
{
    close_if_open(process->directory_fd);
    close_if_open(process->maps_fd);
    close_if_open(process->root_fd);
}

static char *read_executable_lines(int maps_fd, bool *thread_ended)
{
    int fd = fcntl(maps_fd, F_DUPFD_CLOEXEC, 0);
    char *text = NULL, *line = NULL, first;
    size_t length = 0, line_size = 0, kept = 0;

    if (fd < 0)
        return NULL;

    FILE *in = memory_checked(fdopen(fd, "r"));
    FILE *out = memory_checked(open_memstream(&text, &length));

    lseek(fd, 0, SEEK_SET);
    for (ssize_t got;
         kept < PROCESS_MAPS_BYTES_MAX && (got = getline(&line, &line_size, in)) > 0;) {
        const char *mode = strchr(line, ' ');

        if (mode && strnlen(mode, 4) == 4 && mode[3] == 'x')
            kept += fwrite(line, 1, got, out);
    }
    free(line);
    fclose(out);
    fclose(in);

    /* The list of a program that ended while it was read is only a part. */
    ssize_t still = pread(maps_fd, &first, 1, 0);

    *thread_ended = still < 0 && errno == ESRCH;
    if (still == 1)
        return text;
    free(text);
    return NULL;
}

char *process_read_maps(struct process *process)
{
    bool thread_ended = false;
    char *text = read_executable_lines(process->maps_fd, &thread_ended);

    if (thread_ended && bind_to_thread(process) == 0)
        text = read_executable_lines(process->maps_fd, &thread_ended);
    return text;
}

bool process_next_mapping(char **text, struct mapping *mapping)
{
    for (char *line; (line = strsep(text, "\n"));) {
        if (!maps_parse(line, mapping))
            continue;

        char *end = strchr(mapping->path, '\0');

        if ((size_t)(end - mapping->path) > strlen(DELETED) &&
            !strcmp(end - strlen(DELETED), DELETED))
            *(end - strlen(DELETED)) = '\0';
        return true;
    }
    return false;
}

/* On overlayfs and Btrfs, stat gives another device than the maps do. */
static int keep_if_mapped(int fd, const struct mapping *mapping, bool check_device)
{
    struct stat status;

    if (fd < 0 || (fstat(fd, &status) == 0 && status.st_ino == mapping->inode &&
                   (!check_device || status.st_dev == mapping->device)))
        return fd;
    close(fd);
    return -ENOENT;
}

int process_open_mapped(const struct process *process, const struct mapping *mapping)
{
    pid_t tid = live_thread(process);
    int path_fd = maps_locate(tid, mapping);
    int fd = path_fd < 0 ? -ENOENT : keep_if_mapped(file_reopen_and_close(path_fd), mapping, false);

    if (fd == -ENOENT && process->root_fd >= 0)
        fd =
            keep_if_mapped(file_open_under(process->root_fd, mapping->path, false), mapping, false);
    if (fd >= 0 || fd == -ENODEV)
        return fd;

    int other = keep_if_mapped(file_reopen_and_close(open_in_thread(process, tid, "exe", O_PATH)),
                               mapping, false);

    /* The maps of a process in a chroot give paths from our root. */
    if (other < 0)
        other = keep_if_mapped(file_open_under(AT_FDCWD, mapping->path, true), mapping, true);
    return other < 0 ? fd : other;
}

bool process_runs_file(const struct process *process, int fd)
{
    int exe_fd = open_in_thread(process, live_thread(process), "exe", O_PATH);
    struct stat exe, file;
    bool same = exe_fd >= 0 && fstat(exe_fd, &exe) == 0 && fstat(fd, &file) == 0 &&
                exe.st_dev == file.st_dev && exe.st_ino == file.st_ino;

    close_if_open(exe_fd);
    return same;
}
