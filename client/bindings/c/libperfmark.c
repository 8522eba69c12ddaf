/* libperfmark.so: the markers of perfmark.h as exported functions, for other languages. */
#define PERFMARK_LINKAGE __attribute__((visibility("default")))

PERFMARK_LINKAGE void perfmark_start(const char *tag);
PERFMARK_LINKAGE void perfmark_end(const char *tag);
PERFMARK_LINKAGE void perfmark_point(const char *tag);
PERFMARK_LINKAGE void perfmark_label(const char *thread_label);

#include <perfmark.h>
