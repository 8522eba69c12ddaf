/* Keeps one of each software counter open, and so their hooks in the kernel. */
#include <linux/perf_event.h>
#include <stdio.h>
#include <sys/syscall.h>
#include <unistd.h>

int main(void)
{
    for (int event = PERF_COUNT_SW_PAGE_FAULTS; event <= PERF_COUNT_SW_EMULATION_FAULTS; event++) {
        struct perf_event_attr attr = {
            .type = PERF_TYPE_SOFTWARE, .size = sizeof(attr), .config = event};

        if (syscall(SYS_perf_event_open, &attr, 0, -1, -1, 0) < 0) {
            perror("perf_event_open");
            return 1;
        }
    }
    puts("ready");
    fflush(stdout);
    pause();
    return 0;
}
