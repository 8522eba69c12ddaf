#include "lib/proc.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"

/* A process that has gone gives -ESRCH. */
static int read_task_file(pid_t pid, pid_t tid, const char *name, char *text, size_t size)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);

    int result = file_read_text(AT_FDCWD, path, text, size);

    return result == -ENOENT ? -ESRCH : result;
}

/* Fills in all but the totals. A thread that has ended, or is ending, gives -ESRCH. */
static int read_thread_state(pid_t pid, pid_t tid, struct proc_thread *thread)
{
    enum {
        FIELDS_FROM_STATE_TO_FLAGS = 6,
        FLAG_EXITING = 4,
        FLAG_FORKED_WITHOUT_EXEC = 0x40
    };
    char text[512];
    int result = read_task_file(pid, tid, "stat", text, sizeof(text));

    if (result < 0)
        return result;

    /* The name may hold blanks and brackets. */
    const char *name = strchr(text, '(');
    const char *name_end = strrchr(text, ')');

    if (!name || !name_end || name_end < name || name_end[1] != ' ')
        return -ESRCH;

    char state = name_end[2];
    const char *flags = name_end + 1;

    for (int i = 0; flags && i < FIELDS_FROM_STATE_TO_FLAGS; i++)
        flags = strchr(flags + 1, ' ');
    if (!flags || state == 'Z' || state == 'X' || (strtoul(flags, NULL, 10) & FLAG_EXITING))
        return -ESRCH;
    *thread = (struct proc_thread){.tid = tid,
                                   .running = state == 'R',
                                   .forked = strtoul(flags, NULL, 10) & FLAG_FORKED_WITHOUT_EXEC};
    snprintf(thread->comm, sizeof(thread->comm), "%.*s", (int)(name_end - name - 1), name + 1);
    return 0;
}

/* A kernel without schedstat files leaves both figures at 0. */
static void read_thread_totals(pid_t pid, struct proc_thread *thread)
{
    char text[96];
    char *field;

    read_task_file(pid, thread->tid, "schedstat", text, sizeof(text));
    thread->cpu_ns = strtoull(text, &field, 10);
    field += strspn(field, " ");
    field += strcspn(field, " "); /* the time spent waiting */
    thread->slices = strtoull(field, NULL, 10);
}

/* The kernel lists threads in the order of their creation. */
static DIR *open_threads(pid_t pid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    return opendir(path);
}

static bool next_thread(DIR *directory, pid_t pid, struct proc_thread *thread)
{
    for (const struct dirent *entry; (entry = readdir(directory));) {
        pid_t tid = (pid_t)strtol(entry->d_name, NULL, 10);

        if (tid > 0 && read_thread_state(pid, tid, thread) == 0)
            return true;
    }
    return false;
}

int proc_threads(pid_t pid, struct proc_thread **threads, size_t *count)
{
    DIR *directory = open_threads(pid);
    struct proc_thread thread;
    size_t capacity = 0;

    *threads = NULL;
    *count = 0;
    if (!directory)
        return errno == ENOENT ? -ESRCH : -errno;
    while (next_thread(directory, pid, &thread)) {
        *threads = memory_grow(*threads, *count, &capacity, sizeof(thread));
        read_thread_totals(pid, &thread);
        (*threads)[(*count)++] = thread;
    }
    closedir(directory);
    return *count ? 0 : -ESRCH;
}

/* The directory has a link for each thread, and for a main thread that has ended. */
int proc_thread_count(pid_t pid, uint64_t *count)
{
    struct proc_thread main_thread;
    struct stat status;
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/task", pid);
    if (stat(path, &status) || status.st_nlink <= 2)
        return -ESRCH;
    *count = status.st_nlink - 2 - (read_thread_state(pid, pid, &main_thread) != 0);
    return *count ? 0 : -ESRCH;
}

pid_t proc_live_thread(pid_t pid)
{
    struct proc_thread thread;

    if (read_thread_state(pid, pid, &thread) == 0)
        return pid;

    DIR *directory = open_threads(pid);

    if (!directory)
        return -ESRCH;

    bool found = next_thread(directory, pid, &thread);

    closedir(directory);
    return found ? thread.tid : -ESRCH;
}

/* A line of its status that holds an id, or 0. */
static pid_t read_status_id(pid_t tid, const char *key)
{
    char text[512];

    read_task_file(tid, tid, "status", text, sizeof(text));

    const char *field = strstr(text, key);

    return field ? (pid_t)strtol(field + strlen(key), NULL, 10) : 0;
}

pid_t proc_thread_group(pid_t tid)
{
    pid_t pid = read_status_id(tid, "\nTgid:");

    return pid > 0 ? pid : -ESRCH;
}

pid_t proc_debugger(pid_t pid)
{
    pid_t tid = proc_live_thread(pid);
    pid_t tracer = tid < 0 ? 0 : read_status_id(tid, "\nTracerPid:");
    char name[16];

    if (tracer > 0)
        tracer = proc_thread_group(tracer);
    if (tracer <= 0)
        return 0;
    proc_comm(tracer, name, sizeof(name));
    return strcmp(name, "perfctl") == 0 || strcmp(name, "strace") == 0 ? 0 : tracer;
}

size_t proc_forked_children(pid_t pid, pid_t *children, size_t max)
{
    enum {
        THREADS_READ = 64,
        LIST_BYTES = 2048
    };
    DIR *directory = open_threads(pid);
    struct proc_thread thread, child;
    size_t count = 0;

    for (int i = 0; directory && i < THREADS_READ && next_thread(directory, pid, &thread); i++) {
        char list[LIST_BYTES], *at = list;
        pid_t id;

        read_task_file(pid, thread.tid, "children", list, sizeof(list));
        /* Each id is followed by a blank, so one that was cut short is not taken. */
        while (count < max && (id = (pid_t)strtol(at, &at, 10)) > 0 && *at == ' ') {
            if (read_thread_state(id, id, &child) == 0 && child.forked)
                children[count++] = id;
        }
    }
    if (directory)
        closedir(directory);
    return count;
}

void proc_comm(pid_t pid, char *text, size_t size)
{
    char line[80];

    read_task_file(pid, pid, "comm", line, sizeof(line));
    snprintf(text, size, "%.*s", (int)strlen(line) - (line[0] != '\0'), line);
}

int proc_cpu_ns(pid_t pid, uint64_t *cpu_ns)
{
    struct timespec time;
    clockid_t clock;

    if (pid <= 0 || clock_getcpuclockid(pid, &clock) != 0 || clock_gettime(clock, &time) < 0)
        return -ESRCH;
    *cpu_ns = (uint64_t)time.tv_sec * 1000000000 + time.tv_nsec;
    return 0;
}

int proc_open_memory(pid_t pid, bool writable)
{
    pid_t tid = proc_live_thread(pid);
    char path[64];

    if (tid < 0)
        return tid;
    snprintf(path, sizeof(path), "/proc/%d/task/%d/mem", pid, tid);

    int fd = open(path, (writable ? O_RDWR : O_RDONLY) | O_CLOEXEC);

    if (fd < 0)
        return errno == ENOENT ? -ESRCH : -errno;
    return fd;
}

int proc_open_root(pid_t tid)
{
    char path[32];

    snprintf(path, sizeof(path), "/proc/%d/root", tid);
    return open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
}

int proc_own_rss_bytes(uint64_t *bytes)
{
    char text[128];
    int result = file_read_text(AT_FDCWD, "/proc/self/statm", text, sizeof(text));

    if (result < 0)
        return result;
    *bytes = strtoull(text + strcspn(text, " "), NULL, 10) * sysconf(_SC_PAGESIZE);
    return 0;
}

void proc_cpu_model(char *text, size_t size)
{
    char info[4096];

    file_read_text(AT_FDCWD, "/proc/cpuinfo", info, sizeof(info));

    const char *line = strstr(info, "model name");
    const char *colon = line ? strchr(line, ':') : NULL;

    line = colon ? colon + 1 + strspn(colon + 1, " \t") : "";
    snprintf(text, size, "%.*s", (int)strcspn(line, "\n"), line);
}

void proc_cpu_governor(char *text, size_t size)
{
    file_read_line("/sys/devices/system/cpu/cpu0/cpufreq/scaling_governor", text, size);
}
