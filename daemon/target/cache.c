#include "target/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "support/memory.h"

struct identity {
    uint64_t device, inode, size, changed_s, changed_ns;
};

/* A process's owner may supply the debug file, so what it told must not serve other processes. */
struct key {
    struct identity file, debug;
};

struct entry {
    struct key key;
    struct findings findings;
    UT_hash_handle hh;
};

struct target_cache {
    pthread_mutex_t lock;
    struct entry *entries; /* the least recently used first */
    size_t site_count;
    bool slow_sites;
};

static struct identity identify(const struct stat *status)
{
    if (!status)
        return (struct identity){0};
    return (struct identity){status->st_dev, status->st_ino, status->st_size,
                             status->st_ctim.tv_sec, status->st_ctim.tv_nsec};
}

static void insert(struct target_cache *cache, struct entry *entry)
{
    HASH_ADD(hh, cache->entries, key, sizeof(entry->key), entry);
    cache->site_count += entry->findings.site_count;
}

static struct entry *take(struct target_cache *cache, const struct key *key)
{
    struct entry *entry;

    HASH_FIND(hh, cache->entries, key, sizeof(*key), entry);
    if (entry) {
        HASH_DEL(cache->entries, entry);
        cache->site_count -= entry->findings.site_count;
    }
    return entry;
}

static void discard(struct entry *entry)
{
    if (entry)
        findings_clear(&entry->findings);
    free(entry);
}

struct target_cache *target_cache_new(void)
{
    struct target_cache *cache = memory_zeroed(1, sizeof(*cache));
    const char *slow_sites = getenv("PERFD_SLOW_SITES");

    pthread_mutex_init(&cache->lock, NULL);
    cache->slow_sites = slow_sites && strcmp(slow_sites, "1") == 0;
    return cache;
}

void target_cache_free(struct target_cache *cache)
{
    if (!cache)
        return;

    struct entry *entry = cache->entries;

    HASH_CLEAR(hh, cache->entries);
    for (struct entry *next; entry; entry = next) {
        next = entry->hh.next;
        discard(entry);
    }
    pthread_mutex_destroy(&cache->lock);
    free(cache);
}

bool cache_get(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               struct findings *copy)
{
    struct key key = {identify(file), identify(debug)};

    pthread_mutex_lock(&cache->lock);

    struct entry *entry = take(cache, &key);

    if (entry) {
        findings_copy(copy, &entry->findings);
        insert(cache, entry);
    }
    pthread_mutex_unlock(&cache->lock);
    return entry != NULL;
}

void cache_put(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct findings *findings)
{
    struct entry *entry = memory_zeroed(1, sizeof(*entry));

    entry->key = (struct key){identify(file), identify(debug)};
    findings_copy(&entry->findings, findings);
    pthread_mutex_lock(&cache->lock);
    discard(take(cache, &entry->key));
    while (cache->entries && (HASH_COUNT(cache->entries) >= CACHE_FILES_MAX ||
                              cache->site_count + findings->site_count > CACHE_SITES_MAX))
        discard(take(cache, &cache->entries->key));
    insert(cache, entry);
    pthread_mutex_unlock(&cache->lock);
}

bool cache_wants_slow_sites(const struct target_cache *cache)
{
    return cache->slow_sites;
}
