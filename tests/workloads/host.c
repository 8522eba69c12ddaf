/* Calls markers in shared libraries. With PERFMARK_DISABLE it has none of its own. */
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>

#include <perfmark.h>

#include "workload.h"

typedef void marker(const char *text);

static marker *find(const char *name)
{
    marker *function = (marker *)dlsym(RTLD_DEFAULT, name);

    if (!function)
        abort();
    return function;
}

/* dlopen PATH */
static void run_dlopen(char **arguments)
{
    CHECK(dlopen(arguments[0], RTLD_NOW | RTLD_GLOBAL));
    printf("{}");
}

/* call FUNCTION TEXT COUNT */
static void run_call(char **arguments)
{
    marker *function = find(arguments[0]);

    for (long i = number(arguments[2]); i > 0; i--)
        function(arguments[1]);
    printf("{}");
}

/* untouched PATH OFFSET: a window whose tag lies in that file, mapped anew for each marker. */
static void run_untouched(char **arguments)
{
    int fd = open(arguments[0], O_RDONLY);
    long page = sysconf(_SC_PAGESIZE);
    char *texts[2];

    for (int i = 0; i < 2; i++) {
        char *file = mmap(NULL, 2 * page, PROT_READ, MAP_PRIVATE, fd, 0);

        CHECK(file != MAP_FAILED);
        /* Splits the mapping, so that a fault on one page does not map the other as well. */
        CHECK(madvise(file, page, MADV_RANDOM) == 0);
        texts[i] = file + number(arguments[1]);
    }
    perfmark_start(texts[0]);
    perfmark_end(texts[1]);
    close(fd);
    printf("{}");
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"dlopen", 1, run_dlopen},
        {"call", 3, run_call},
        {"untouched", 2, run_untouched},
        {NULL, 0, NULL},
    };

    return workload_main(argc, argv, commands);
}
