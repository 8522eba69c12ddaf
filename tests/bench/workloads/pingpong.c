/* Two processes that pass a byte back and forth through pipes, or with OVER_TCP through
 * connections on loopback. No markers. */
#include <netinet/in.h>
#include <sys/socket.h>

#include "workload.h"

static int there[2], back[2];
static clockid_t partner_clock;

/* Gives an end to read and one to write, as pipe() does. */
static void open_channel(int ends[2])
{
#ifdef OVER_TCP
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof(address);
    int listener = socket(AF_INET, SOCK_STREAM, 0);

    CHECK(bind(listener, (struct sockaddr *)&address, size) == 0 && listen(listener, 1) == 0);
    CHECK(getsockname(listener, (struct sockaddr *)&address, &size) == 0);
    ends[1] = socket(AF_INET, SOCK_STREAM, 0);
    CHECK(connect(ends[1], (struct sockaddr *)&address, size) == 0);
    ends[0] = accept(listener, NULL, NULL);
    CHECK(ends[0] >= 0 && close(listener) == 0);
#else
    CHECK(pipe(ends) == 0);
#endif
}

static long both_cpu_ns(void)
{
    return thread_cpu_ns() + clock_ns(partner_clock);
}

static void pass(char **arguments)
{
    long trips = number(arguments[0]), switches = thread_usage().ru_nvcsw;
    long preemptions = thread_usage().ru_nivcsw, before_ns = both_cpu_ns(), cpu_ns;
    char byte = 0;

    for (long i = 0; i < trips; i++)
        CHECK(write(there[1], &byte, 1) == 1 && read(back[0], &byte, 1) == 1);
    cpu_ns = both_cpu_ns() - before_ns;
    printf("{\"cpu_ns\":%ld,\"switches\":%ld}", cpu_ns,
           thread_usage().ru_nvcsw - switches + thread_usage().ru_nivcsw - preemptions);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"pass", 1, pass}, {0}};
    pid_t partner;
    char byte;

    open_channel(there);
    open_channel(back);
    partner = fork();
    CHECK(partner >= 0);
    if (partner == 0) {
        close(there[1]);
        while (read(there[0], &byte, 1) == 1)
            CHECK(write(back[1], &byte, 1) == 1);
        return 0;
    }
    CHECK(clock_getcpuclockid(partner, &partner_clock) == 0);
    return workload_main(argc, argv, commands);
}
