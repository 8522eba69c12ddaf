// A pool's thread, which exists before any window and takes jobs from a pipe; and a new thread.
#include <stdexcept>
#include <thread>

#include <perfmark.h>

#include "workload.h"

#ifdef __clang__
#define WHOLE __attribute__((noinline))
#else
#define WHOLE __attribute__((noipa))
#endif

extern "C" WHOLE long spawn(long duration_us)
{
    long cpu_ns = 0;

    std::thread([&] {
        spin_us(duration_us);
        cpu_ns = thread_cpu_ns();
    }).join();
    return cpu_ns;
}

namespace
{

struct Job {
    uint64_t handle;
    long spin_us;
};

int jobs[2], results[2];

// Before and after each job it works as long again, for nobody.
void *serve(void *)
{
    for (Job job; read(jobs[0], &job, sizeof(job)) == sizeof(job);) {
        long cpu_ns = 0;

        spin_us(job.spin_us);
        try {
            cpu_ns = -thread_cpu_ns();
            perfmark_job scope(job.handle);
            spin_us(job.spin_us);
            throw std::runtime_error("leaves the job");
        } catch (const std::runtime_error &) {
            cpu_ns += thread_cpu_ns();
        }
        spin_us(job.spin_us);
        CHECK(write(results[1], &cpu_ns, sizeof(cpu_ns)) == sizeof(cpu_ns));
    }
    return nullptr;
}

// send TAG COUNT MICROSECONDS OFFERS: a window with that many jobs, with a handle or with 0
void run_send(char **arguments)
{
    long total_ns = 0;

    perfmark_start(arguments[0]);
    for (long left = number(arguments[1]), cpu_ns; left > 0; left--) {
        Job job = {number(arguments[3]) ? perfmark_job_offer() : 0, number(arguments[2])};

        CHECK(write(jobs[1], &job, sizeof(job)) == sizeof(job));
        CHECK(read(results[0], &cpu_ns, sizeof(cpu_ns)) == sizeof(cpu_ns));
        total_ns += cpu_ns;
    }
    perfmark_end(arguments[0]);
    printf("%ld", total_ns);
}

// spawn MICROSECONDS
void run_spawn(char **arguments)
{
    printf("%ld", spawn(number(arguments[0])));
}

} // namespace

int main(int argc, char **argv)
{
    static const command commands[] = {
        {"send", 4, run_send}, {"spawn", 1, run_spawn}, {nullptr, 0, nullptr}};
    pthread_t worker;

    CHECK(pipe(jobs) == 0 && pipe(results) == 0);
    CHECK(pthread_create(&worker, nullptr, serve, nullptr) == 0);
    return workload_main(argc, argv, commands);
}
