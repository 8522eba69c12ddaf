/* The foreign calls of Measure.hs. */
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

long measure_spin(long duration_us);
long measure_spin_around(long duration_us, void (*callback)(void));
void measure_sleep(long duration_us);
long measure_os_thread(void);

static long now_ns(clockid_t clock)
{
    struct timespec now;

    clock_gettime(clock, &now);
    return now.tv_sec * 1000000000L + now.tv_nsec;
}

/* Returns the CPU time that it took. */
long measure_spin(long duration_us)
{
    long start_ns = now_ns(CLOCK_THREAD_CPUTIME_ID);
    long used_ns;

    do {
        for (volatile int i = 0; i < 10000; i++)
            continue;
        used_ns = now_ns(CLOCK_THREAD_CPUTIME_ID) - start_ns;
    } while (used_ns < duration_us * 1000);
    return used_ns;
}

/* Spins before and after the callback. Returns the CPU time of the two spins alone. */
long measure_spin_around(long duration_us, void (*callback)(void))
{
    long used_ns = measure_spin(duration_us);

    callback();
    return used_ns + measure_spin(duration_us);
}

/* Holds back the runtime's timer signal: a thread that it wakes is not blocked for a while. */
void measure_sleep(long duration_us)
{
    struct timespec duration = {duration_us / 1000000, duration_us % 1000000 * 1000};
    sigset_t all, before;

    sigfillset(&all);
    sigprocmask(SIG_BLOCK, &all, &before);
    nanosleep(&duration, NULL);
    sigprocmask(SIG_SETMASK, &before, NULL);
}

long measure_os_thread(void)
{
    return syscall(SYS_gettid);
}
