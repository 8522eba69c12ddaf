#include "target/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <uthash.h>

#include "support/memory.h"
#include "target/matches.h"

struct identity {
    uint64_t device, inode, size, changed_s, changed_ns;
};

/* A process's owner may supply the debug file, so what it told must not serve other processes. */
struct key {
    struct identity file, debug;
    uint32_t items;
    uint32_t text_bytes;
    char text[WANTED_BYTES_MAX]; /* only that much of it is compared and kept */
};

struct entry {
    struct findings findings;
    UT_hash_handle hh;
    char key[];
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

/* Returns its length. */
static size_t make_key(struct key *key, const struct stat *file, const struct stat *debug,
                       const struct question *question)
{
    key->file = identify(file);
    key->debug = identify(debug);
    key->items = question ? question->items : 0;
    key->text_bytes = question ? question->wanted->bytes : 0;
    if (question)
        memcpy(key->text, question->wanted->items, key->text_bytes);
    return offsetof(struct key, text) + key->text_bytes;
}

/* Names count as the sites that would take their room. */
static size_t weigh(const struct findings *findings)
{
    return findings->site_count +
           (findings->matches ? findings->matches->bytes / sizeof(struct site) : 0);
}

static void insert(struct target_cache *cache, struct entry *entry, size_t key_bytes)
{
    HASH_ADD_KEYPTR(hh, cache->entries, entry->key, key_bytes, entry);
    cache->site_count += weigh(&entry->findings);
}

static struct entry *take(struct target_cache *cache, const void *key, size_t key_bytes)
{
    struct entry *entry;

    HASH_FIND(hh, cache->entries, key, key_bytes, entry);
    if (entry) {
        HASH_DEL(cache->entries, entry);
        cache->site_count -= weigh(&entry->findings);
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
               const struct question *question, struct findings *copy)
{
    struct key key;
    size_t key_bytes = make_key(&key, file, debug, question);

    pthread_mutex_lock(&cache->lock);

    struct entry *entry = take(cache, &key, key_bytes);

    if (entry) {
        findings_copy(copy, &entry->findings);
        insert(cache, entry, key_bytes);
    }
    pthread_mutex_unlock(&cache->lock);
    return entry != NULL;
}

void cache_put(struct target_cache *cache, const struct stat *file, const struct stat *debug,
               const struct question *question, const struct findings *findings)
{
    if (findings->may_improve)
        return;

    struct key key;
    size_t key_bytes = make_key(&key, file, debug, question);
    struct entry *entry = memory_zeroed(1, sizeof(*entry) + key_bytes);

    memcpy(entry->key, &key, key_bytes);
    findings_copy(&entry->findings, findings);
    pthread_mutex_lock(&cache->lock);
    discard(take(cache, &key, key_bytes));
    while (cache->entries && (HASH_COUNT(cache->entries) >= CACHE_FILES_MAX ||
                              cache->site_count + weigh(findings) > CACHE_SITES_MAX))
        discard(take(cache, cache->entries->key, cache->entries->hh.keylen));
    insert(cache, entry, key_bytes);
    pthread_mutex_unlock(&cache->lock);
}

bool cache_wants_slow_sites(const struct target_cache *cache)
{
    return cache->slow_sites;
}
