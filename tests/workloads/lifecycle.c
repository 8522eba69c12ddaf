/* Markers in children, and after the main thread has ended. */
#include <sys/wait.h>

#include <perfmark.h>

#include "workload.h"

static const struct command *all_commands(void);

static __attribute__((noinline)) void windows(const char *tag, long count)
{
    for (long i = 0; i < count; i++) {
        perfmark_start(tag);
        perfmark_end(tag);
    }
}

/* windows TAG COUNT */
static void run_windows(char **arguments)
{
    windows(arguments[0], number(arguments[1]));
    printf("{\"id\": %d}", gettid());
}

static void print_child(pid_t child)
{
    int status = -1;

    CHECK(child > 0 && waitpid(child, &status, 0) == child);
    printf("{\"status\": %d}", status);
}

/* fork TAG COUNT */
static void run_fork(char **arguments)
{
    pid_t child = fork();

    if (child == 0) {
        windows(arguments[0], number(arguments[1]));
        _exit(0);
    }
    print_child(child);
}

/* vfork TAG COUNT: the child shares this memory, and so the probes. */
static void run_vfork(char **arguments)
{
    pid_t child = vfork(); // NOLINT(clang-analyzer-security.insecureAPI.vfork)

    if (child == 0) {
        windows(arguments[0], number(arguments[1])); // NOLINT(clang-analyzer-unix.Vfork)
        _exit(0);
    }
    print_child(child);
}

static void *take_over(void *unused)
{
    (void)unused;
    printf("{\"id\": %d}\n", gettid());
    fflush(stdout);
    workload_serve(all_commands());
    exit(0);
}

/* pthread_exit: a new thread answers this command and all that follow. */
static void run_pthread_exit(char **arguments)
{
    pthread_t heir;

    (void)arguments;
    CHECK(pthread_create(&heir, NULL, take_over, NULL) == 0);
    pthread_exit(NULL);
}

static const struct command *all_commands(void)
{
    static const struct command commands[] = {
        {"windows", 2, run_windows},           {"fork", 2, run_fork}, {"vfork", 2, run_vfork},
        {"pthread_exit", 0, run_pthread_exit}, {NULL, 0, NULL},
    };

    return commands;
}

int main(int argc, char **argv)
{
    return workload_main(argc, argv, all_commands());
}
