/* What the kernel says of the calling thread. */
#include <sys/resource.h>
#include <time.h>
#include <unistd.h>

#include <caml/mlvalues.h>

value meters_thread_id(value unit);
value meters_cpu_ns(value unit);
value meters_faults(value unit);

value meters_thread_id(value unit)
{
    (void)unit;
    return Val_long(gettid());
}

value meters_cpu_ns(value unit)
{
    struct timespec now = {0};

    (void)unit;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return Val_long(now.tv_sec * 1000000000L + now.tv_nsec);
}

value meters_faults(value unit)
{
    struct rusage usage = {0};

    (void)unit;
    getrusage(RUSAGE_THREAD, &usage);
    return Val_long(usage.ru_minflt + usage.ru_majflt);
}
