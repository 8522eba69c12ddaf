/* The C library of Outside.hs: one thread, which spins and may call back half-way. */
#include <pthread.h>

long measure_spin(long duration_us);
long measure_os_thread(void);
void library_start(long duration_us, void (*callback)(void));
long library_join(long *tid);

static struct {
    pthread_t thread;
    void (*callback)(void);
    long duration_us, used_ns, tid;
} job;

static void *run(void *unused)
{
    job.tid = measure_os_thread();
    job.used_ns = measure_spin(job.duration_us / 2);
    if (job.callback)
        job.callback();
    job.used_ns += measure_spin(job.duration_us / 2);
    return unused;
}

void library_start(long duration_us, void (*callback)(void))
{
    job.duration_us = duration_us;
    job.callback = callback;
    pthread_create(&job.thread, NULL, run, NULL);
}

/* Returns the thread's CPU time. */
long library_join(long *tid)
{
    pthread_join(job.thread, NULL);
    *tid = job.tid;
    return job.used_ns;
}
