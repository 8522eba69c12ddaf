/* libperfmark.so: the markers of perfmark.h as exported functions, for other languages. */
#include <stdint.h>

#define PERFMARK_LINKAGE __attribute__((visibility("default")))

PERFMARK_LINKAGE void perfmark_start(const char *tag);
PERFMARK_LINKAGE void perfmark_end(const char *tag);
PERFMARK_LINKAGE void perfmark_point(const char *tag);
PERFMARK_LINKAGE void perfmark_label(const char *thread_label);
PERFMARK_LINKAGE uint64_t perfmark_job_offer(void);
PERFMARK_LINKAGE void perfmark_job_begin(uint64_t handle);
PERFMARK_LINKAGE void perfmark_job_end(void);

#include <perfmark.h>
