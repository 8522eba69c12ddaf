/* For LD_PRELOAD: the time of day is that at which the file $STOPPED_CLOCK was last changed. */
#include <stdlib.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved. */
int clock_gettime(clockid_t clock, struct timespec *now)
{
    const char *path = getenv("STOPPED_CLOCK");
    struct stat file;

    if (clock != CLOCK_REALTIME || !path || stat(path, &file) < 0)
        return (int)syscall(SYS_clock_gettime, clock, now);
    *now = file.st_mtim;
    return 0;
}
