#include "target/lookup.h"

#include <unistd.h>

#include "target/cache.h"

static int scan(const struct target_cache *cache, int path_fd, int debug_fd,
                const struct question *question, struct findings *findings)
{
    int fd = maps_open(path_fd);

    if (fd < 0)
        return fd;
    findings_ask(fd, debug_fd, cache_wants_slow_sites(cache), question, findings);
    close(fd);
    return 0;
}

/* A file of another build is remembered too, as one that changes nothing: checksums are slow. */
static void try_debug_file(struct target_cache *cache, int path_fd, const struct stat *status,
                           int debug_fd, const struct question *question, struct findings *findings)
{
    struct findings better;
    struct stat debug;

    if (fstat(debug_fd, &debug) < 0)
        return;
    if (!cache_get(cache, status, &debug, question, &better)) {
        if (!debug_file_matches(debug_fd, &findings->link))
            findings_copy(&better, findings);
        else if (scan(cache, path_fd, debug_fd, question, &better) < 0)
            return;
        cache_put(cache, status, &debug, question, &better);
    }
    if (!better.wants_symbols) {
        findings_clear(findings);
        findings_copy(findings, &better);
    }
    findings_clear(&better);
}

int lookup_findings(struct target_cache *cache, pid_t tid, const struct mapping *mapping,
                    int path_fd, const struct stat *status, const struct question *question,
                    struct findings *findings)
{
    if (!cache_get(cache, status, NULL, question, findings)) {
        int result = scan(cache, path_fd, -1, question, findings);

        if (result < 0)
            return result;
        cache_put(cache, status, NULL, question, findings);
    }
    for (size_t place = 0; findings->wants_symbols && place < DEBUG_FILE_PLACES; place++) {
        int debug_fd = debug_file_open(tid, mapping->path, &findings->link, place);

        if (debug_fd < 0)
            continue;
        try_debug_file(cache, path_fd, status, debug_fd, question, findings);
        close(debug_fd);
    }
    return 0;
}
