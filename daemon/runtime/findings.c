#include "runtime/findings.h"

#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "lib/test_switch.h"

/* A search for names holds a file's tables in memory, and perfd has room for one large file's. */
#define LARGE_BYTES (16 << 20)
static pthread_mutex_t large_lock = PTHREAD_MUTEX_INITIALIZER;

void findings_ask(int fd, int debug_fd, const struct question *question, struct findings *findings)
{
    struct binary binary, debug = {0};
    struct finder_input input = {
        .binary = &binary, .slow_sites = test_switch("PERFD_SLOW_SITES"), .question = question};
    int result = binary_open(&binary, fd);

    *findings = (struct findings){0};
    if (result == 0) {
        if (debug_fd >= 0 && binary_open(&debug, debug_fd) == 0)
            input.debug = &debug;
        binary_read_debug_link(&binary, &findings->link);

        bool is_large = question->wanted && binary.size + debug.size > LARGE_BYTES;

        if (is_large)
            pthread_mutex_lock(&large_lock);
        question->find(&input, findings);
        if (is_large)
            pthread_mutex_unlock(&large_lock);
    } else if (result != -ENOEXEC) { /* code from a JIT compiler is no fault */
        snprintf(findings->problem, sizeof(findings->problem), "%s, so it is not traced",
                 result == -EOPNOTSUPP ? "is not 64-bit code for this machine"
                                       : "is a damaged ELF file");
    }
    binary_close(&debug);
    binary_close(&binary);
}

struct site *findings_add_site(struct findings *findings, const struct binary *binary,
                               uint64_t address, struct site site)
{
    if (!binary_code_offset(binary, address, &site.offset))
        return NULL;
    for (size_t i = 0; i < findings->site_count; i++) {
        struct site *old = &findings->sites[i];

        /* One USDT probe can belong to several pairs. */
        if (old->offset == site.offset && old->kind == site.kind &&
            (site.call.role < CALL_PAIR_START || old->call.name == site.call.name))
            return old;
    }
    if (findings->site_count == SITES_MAX) {
        findings->too_many_sites = true;
        return NULL;
    }
    findings->sites = memory_resize(findings->sites, findings->site_count + 1, sizeof(site));
    findings->sites[findings->site_count] = site;
    return &findings->sites[findings->site_count++];
}

void *findings_details(struct findings *findings, size_t bytes)
{
    if (bytes > findings->details_bytes) {
        findings->details = memory_resize(findings->details, bytes, 1);
        memset((char *)findings->details + findings->details_bytes, 0,
               bytes - findings->details_bytes);
        findings->details_bytes = bytes;
    }
    return findings->details;
}

static void *duplicate(const void *block, size_t size)
{
    return block ? memcpy(memory_zeroed(1, size), block, size) : NULL;
}

void findings_copy(struct findings *copy, const struct findings *findings)
{
    *copy = *findings;
    copy->sites = duplicate(findings->sites, findings->site_count * sizeof(*findings->sites));
    copy->details = duplicate(findings->details, findings->details_bytes);
}

void findings_clear(struct findings *findings)
{
    free(findings->sites);
    free(findings->details);
    *findings = (struct findings){0};
}
