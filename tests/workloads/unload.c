/* Loads and unloads plugin.c. It can be linked statically, and prints only when it serves. */
#include <dlfcn.h>
#include <stdbool.h>

#include <perfmark.h>

#include "workload.h"

static void *library;
static bool serving;

static void answer(void)
{
    if (serving)
        printf("{}");
}

/* load PATH */
static void run_load(char **arguments)
{
    library = dlopen(arguments[0], RTLD_NOW);
    CHECK(library);
    answer();
}

/* call COUNT */
static void run_call(char **arguments)
{
    void (*window)(const char *) = (void (*)(const char *))dlsym(library, "plugin_window");

    for (long i = number(arguments[0]); window && i > 0; i--)
        window("plugin");
    answer();
}

static void run_unload(char **arguments)
{
    (void)arguments;
    CHECK(dlclose(library) == 0);
    answer();
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {
        {"load", 1, run_load}, {"call", 1, run_call}, {"unload", 0, run_unload}, {NULL, 0, NULL}};

    serving = argc == 1;
    perfmark_point("up");
    return workload_main(argc, argv, commands);
}
