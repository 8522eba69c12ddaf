/* A shared library with markers, for host.c. */
#include <perfmark.h>

void plugin_window(const char *tag);

void plugin_window(const char *tag)
{
    perfmark_start(tag);
    perfmark_end(tag);
}
