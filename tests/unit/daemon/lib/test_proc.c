#include "unit.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "lib/proc.h"

#define ODD_NAME "a) R (b"

static int report_pipe[2];

/* Reports its id once the main thread has ended, and then sleeps. */
static void *survive(void *unused)
{
    pid_t tid = gettid();

    (void)unused;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_NAME, ODD_NAME);
    /* ASan cannot join the main thread, with which this link goes. */
    while (access("/proc/self/exe", F_OK) == 0)
        usleep(1000);
    if (write(report_pipe[1], &tid, sizeof(tid)) == sizeof(tid))
        pause();
    return NULL;
}

static void a_process_lives_on_without_its_main_thread(void **state)
{
    struct proc_thread *threads;
    siginfo_t ended;
    size_t count;
    pid_t tid;

    (void)state;
    assert_int_equal(pipe(report_pipe), 0);

    pid_t pid = fork();

    if (pid == 0) {
        pthread_t thread;

        pthread_create(&thread, NULL, survive, NULL);
        pthread_exit(NULL);
    }
    close(report_pipe[1]);
    assert_int_equal(read(report_pipe[0], &tid, sizeof(tid)), sizeof(tid));
    assert_int_equal(proc_live_thread(pid), tid);
    assert_int_equal(proc_thread_group(tid), pid);
    assert_int_equal(proc_threads(pid, &threads, &count), 0);
    assert_int_equal(count, 1);
    assert_int_equal(threads[0].tid, tid);
    assert_string_equal(threads[0].comm, ODD_NAME);
    free(threads);

    kill(pid, SIGKILL);
    waitid(P_PID, pid, &ended, WEXITED | WNOWAIT);
    assert_int_equal(proc_live_thread(pid), -ESRCH);
    assert_int_equal(proc_threads(pid, &threads, &count), -ESRCH);
    assert_int_equal(proc_open_memory(pid, false), -ESRCH);
    assert_int_equal(proc_debugger(pid), 0);
    waitpid(pid, NULL, 0);
    assert_int_equal(proc_thread_group(tid), -ESRCH);
}

static uint64_t own_cpu_ns(void)
{
    struct timespec time;

    clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &time);
    return time.tv_sec * 1000000000ULL + time.tv_nsec;
}

static void cpu_time_agrees_with_the_clock(void **state)
{
    uint64_t before = own_cpu_ns(), cpu_ns;
    struct proc_thread *threads;
    size_t count;

    (void)state;
    usleep(1000); /* schedstat is brought up to date at a switch */
    assert_int_equal(proc_cpu_ns(getpid(), &cpu_ns), 0);
    assert_int_equal(proc_threads(getpid(), &threads, &count), 0);
    assert_in_range(cpu_ns, before, own_cpu_ns());
    assert_in_range(threads[0].cpu_ns, before, own_cpu_ns());
    assert_true(threads[0].running);
    assert_true(threads[0].slices > 0);
    free(threads);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_process_lives_on_without_its_main_thread),
        cmocka_unit_test(cpu_time_agrees_with_the_clock),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
