#include "kernel/ticker.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/jitter.h"
#include "lib/memory.h"

#define PERIOD_SPREAD_NS (SAMPLE_PERIOD_NS / 8)

struct ticker {
    struct kernel *kernel;
    unsigned cpu_count;
    int fds[]; /* by CPU; negative for one that is offline */
};

int ticker_start(struct kernel *kernel, struct ticker **result)
{
    struct perf_event_attr attr = {.type = PERF_TYPE_SOFTWARE,
                                   .size = sizeof(attr),
                                   .config = PERF_COUNT_SW_CPU_CLOCK,
                                   .sample_period = SAMPLE_PERIOD_NS,
                                   .exclude_idle = true};
    unsigned slots = kernel_cpu_slots(kernel);
    struct ticker *ticker = memory_zeroed(1, sizeof(*ticker) + slots * sizeof(*ticker->fds));
    int program = kernel_prepare_tick(kernel, SAMPLE_PERIOD_NS);

    ticker->kernel = kernel;
    for (unsigned cpu = 0; cpu < slots; cpu++) {
        int fd = (int)syscall(SYS_perf_event_open, &attr, -1, cpu, -1, PERF_FLAG_FD_CLOEXEC);

        ticker->fds[ticker->cpu_count++] = fd;
        if (fd < 0 ? errno != ENODEV : ioctl(fd, PERF_EVENT_IOC_SET_BPF, program) < 0) {
            int error = -errno;

            ticker_stop(ticker);
            return error;
        }
    }
    *result = ticker;
    return 0;
}

void ticker_stop(struct ticker *ticker)
{
    for (unsigned cpu = 0; ticker && cpu < ticker->cpu_count; cpu++)
        file_close(&ticker->fds[cpu]);
    free(ticker);
}

void ticker_vary(struct ticker *ticker)
{
    uint64_t period_ns = SAMPLE_PERIOD_NS - PERIOD_SPREAD_NS + jitter_ns(2 * PERIOD_SPREAD_NS);

    kernel_prepare_tick(ticker->kernel, period_ns);
    for (unsigned cpu = 0; cpu < ticker->cpu_count; cpu++) {
        if (ticker->fds[cpu] >= 0)
            ioctl(ticker->fds[cpu], PERF_EVENT_IOC_PERIOD, &period_ns);
    }
}
