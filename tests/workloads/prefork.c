/* A parent with markers, whose children live on as a pre-fork server's workers do. */
#include <signal.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <perfmark.h>

#include "workload.h"

void request(void);

__attribute__((noinline)) void request(void)
{
    perfmark_start("request");
    perfmark_end("request");
}

/* requests COUNT */
static void run_requests(char **arguments)
{
    for (long i = number(arguments[0]); i > 0; i--)
        request();
    printf("{}");
}

static pid_t start_worker(pid_t server)
{
    pid_t worker = fork();

    CHECK(worker >= 0);
    if (worker)
        return worker;
    while (kill(server, 0) == 0) {
        request();
        sleep_us(5000);
    }
    _exit(0);
}

/* worker: it ends when this process does. */
static void run_worker(char **arguments)
{
    (void)arguments;
    printf("{\"pid\": %d}", start_worker(getpid()));
}

/* orphan: a worker whose own parent has ended. */
static void run_orphan(char **arguments)
{
    pid_t server = getpid(), child = fork();

    (void)arguments;
    if (child == 0) {
        printf("{\"pid\": %d}", start_worker(server));
        fflush(stdout);
        _exit(0);
    }
    CHECK(waitpid(child, NULL, 0) == child);
}

/* spawn: one child ends at once, and one runs another program until this process ends. */
static void run_spawn(char **arguments)
{
    pid_t child = fork();

    (void)arguments;
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, NULL, 0) == child);
    if (fork() == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        execl("/bin/sleep", "sleep", "60", NULL);
        _exit(1);
    }
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"requests", 1, run_requests}, {"worker", 0, run_worker}, {"orphan", 0, run_orphan},
        {"spawn", 0, run_spawn},       {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
