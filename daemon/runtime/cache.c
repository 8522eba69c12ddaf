#include "runtime/cache.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <uthash.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "lib/proc.h"

struct identity {
    uint64_t device, inode, size, changed_s, changed_ns;
};

/* A process's owner may supply the debug file, so what it told must not serve other processes. */
struct key {
    struct identity file, debug;
    finder *find;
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
    key->find = question->find;
    key->items = question->items;
    key->text_bytes = question->wanted ? question->wanted->bytes : 0;
    if (question->wanted)
        memcpy(key->text, question->wanted->items, key->text_bytes);
    return offsetof(struct key, text) + key->text_bytes;
}

/* Details count as the sites that would take their room. */
static size_t weigh(const struct findings *findings)
{
    return findings->site_count + findings->details_bytes / sizeof(struct site);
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

static void discard_oldest(struct target_cache *cache)
{
    discard(take(cache, cache->entries->key, cache->entries->hh.keylen));
}

struct target_cache *target_cache_new(void)
{
    struct target_cache *cache = memory_zeroed(1, sizeof(*cache));

    pthread_mutex_init(&cache->lock, NULL);
    return cache;
}

void target_cache_free(struct target_cache *cache)
{
    if (!cache)
        return;
    while (cache->entries)
        discard_oldest(cache);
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
    while (cache->entries && (HASH_COUNT(cache->entries) >= CACHE_ENTRIES_MAX ||
                              cache->site_count + weigh(findings) > CACHE_SITES_MAX))
        discard_oldest(cache);
    insert(cache, entry, key_bytes);
    pthread_mutex_unlock(&cache->lock);
}

static int scan(const struct mapped_file *file, int debug_fd, const struct question *question,
                struct findings *findings)
{
    int fd = file_reopen(file->path_fd);

    if (fd < 0)
        return fd;
    findings_ask(fd, debug_fd, question, findings);
    close(fd);
    return 0;
}

/* A file of another build is remembered too, as one that changes nothing: checksums are slow. */
static void try_debug_file(const struct mapped_file *file, int debug_fd,
                           const struct question *question, struct findings *findings)
{
    struct findings better;
    struct stat debug;

    if (fstat(debug_fd, &debug) < 0)
        return;
    if (!cache_get(file->cache, &file->status, &debug, question, &better)) {
        if (!binary_is_debug_file(debug_fd, &findings->link))
            findings_copy(&better, findings);
        else if (scan(file, debug_fd, question, &better) < 0)
            return;
        cache_put(file->cache, &file->status, &debug, question, &better);
    }
    if (better.wants_symbols) {
        findings_clear(&better);
        return;
    }
    findings_clear(findings);
    *findings = better;
}

int cache_lookup(const struct mapped_file *file, const struct question *question,
                 struct findings *findings)
{
    if (!cache_get(file->cache, &file->status, NULL, question, findings)) {
        int result = scan(file, -1, question, findings);

        if (result < 0)
            return result;
        cache_put(file->cache, &file->status, NULL, question, findings);
    }

    int root_fd = findings->wants_symbols ? proc_open_root(file->tid) : -1;

    for (size_t place = 0; findings->wants_symbols && place < DEBUG_FILE_PLACES; place++) {
        int debug_fd = debug_file_open(root_fd, file->mapping->path, &findings->link, place);

        if (debug_fd < 0)
            continue;
        try_debug_file(file, debug_fd, question, findings);
        close(debug_fd);
    }
    if (root_fd >= 0)
        close(root_fd);
    return 0;
}
