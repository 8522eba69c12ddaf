/* What a service does to itself and to perfd. With PERFMARK_DISABLE it has no markers of its own.
 */
#include <dlfcn.h>
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <signal.h>
#include <stddef.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <perfmark.h>

#include "workload.h"

#define FLOOD_BATCH 1000

static void windows(const char *tag, long count)
{
    for (long i = 0; i < count; i++) {
        perfmark_start(tag);
        perfmark_end(tag);
    }
}

/* windows TAG COUNT */
static void run_windows(char **arguments)
{
    long before_ns = thread_cpu_ns();

    windows(arguments[0], number(arguments[1]));
    printf("{\"cpu_ns\": %ld}", thread_cpu_ns() - before_ns);
}

/* flood TAG: windows until the next command comes. */
static void run_flood(char **arguments)
{
    struct pollfd input = {.fd = STDIN_FILENO, .events = POLLIN};
    long count = 0;

    puts("{}");
    fflush(stdout);
    for (; poll(&input, 1, 0) == 0; count += FLOOD_BATCH)
        windows(arguments[0], FLOOD_BATCH);
    printf("{\"count\": %ld}", count);
}

/* distinct FIRST COUNT, and starts FIRST COUNT: each number is a tag. */
static void mark_numbers(char **arguments, int closing)
{
    char tag[32];

    for (long i = 0; i < number(arguments[1]); i++) {
        snprintf(tag, sizeof(tag), "tag-%ld", number(arguments[0]) + i);
        perfmark_start(tag);
        if (closing)
            perfmark_end(tag);
    }
    printf("{}");
}

static void run_distinct(char **arguments)
{
    mark_numbers(arguments, 1);
}

static void run_starts(char **arguments)
{
    mark_numbers(arguments, 0);
}

/* bytes PADDING HEX: that many x and then those bytes, as a label, a window and a point. */
static void run_bytes(char **arguments)
{
    size_t padding = number(arguments[0]), length = strlen(arguments[1]) / 2;
    char *text = calloc(padding + length + 1, 1);

    CHECK(text);
    memset(text, 'x', padding);
    for (size_t i = 0; i < length; i++) {
        char digits[3] = {arguments[1][2 * i], arguments[1][2 * i + 1]};

        text[padding + i] = (char)strtol(digits, NULL, 16);
    }
    perfmark_label(text);
    windows(text, 1);
    perfmark_point(text);
    free(text);
    printf("{}");
}

/* fork: the child answers this command and all that follow. */
static void run_fork(char **arguments)
{
    pid_t child = fork();
    int status = 0;

    (void)arguments;
    if (child) {
        CHECK(child > 0 && waitpid(child, &status, 0) == child);
        _exit(status != 0);
    }
    CHECK(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0);
    printf("{\"pid\": %d}", getpid());
}

/* exec PATH: the new program's "ready" is the answer. */
static void run_exec(char **arguments)
{
    CHECK(execv(arguments[0], (char *[]){arguments[0], NULL}) == 0);
}

/* name COMM */
static void run_name(char **arguments)
{
    CHECK(prctl(PR_SET_NAME, arguments[0]) == 0);
    printf("{}");
}

/* setuid UID */
static void run_setuid(char **arguments)
{
    CHECK(setuid(number(arguments[0])) == 0);
    printf("{}");
}

static void run_undumpable(char **arguments)
{
    (void)arguments;
    CHECK(prctl(PR_SET_DUMPABLE, 0) == 0);
    printf("{}");
}

/* plugin PATH COUNT: loads plugin.c, and has it mark windows. */
static void run_plugin(char **arguments)
{
    void *library = dlopen(arguments[0], RTLD_NOW);
    void (*window)(const char *tag) = library ? dlsym(library, "plugin_window") : NULL;

    if (!window)
        abort();
    for (long i = number(arguments[1]); i > 0; i--)
        window("plugin");
    printf("{}");
}

/* map PATH: as code, which never runs. */
static void run_map(char **arguments)
{
    int fd = open(arguments[0], O_RDONLY);

    CHECK(mmap(NULL, 1 << 20, PROT_READ | PROT_EXEC, MAP_PRIVATE, fd, 0) != MAP_FAILED);
    close(fd);
    printf("{}");
}

#define ALLOW(call)                                                                                \
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##call, 0, 1),                                         \
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* seccomp: from now on, any system call that `windows` does not need kills the process. */
static void run_seccomp(char **arguments)
{
    struct sock_filter filter[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        ALLOW(read),
        ALLOW(write),
        ALLOW(clock_gettime),
        ALLOW(exit_group),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL_PROCESS),
    };
    struct sock_fprog program = {sizeof(filter) / sizeof(*filter), filter};

    (void)arguments;
    CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
    CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"windows", 2, run_windows},   {"flood", 1, run_flood},
        {"distinct", 2, run_distinct}, {"starts", 2, run_starts},
        {"bytes", 2, run_bytes},       {"fork", 0, run_fork},
        {"exec", 1, run_exec},         {"name", 1, run_name},
        {"setuid", 1, run_setuid},     {"undumpable", 0, run_undumpable},
        {"plugin", 2, run_plugin},     {"map", 1, run_map},
        {"seccomp", 0, run_seccomp},   {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
