#include "model/routes.h"

#include <stdio.h>

#include "model/route_path.h"
#include "model/tags.h"

#define UNKNOWN_METHOD "OTHER"
#define BUSY_VALUES 20 /* of a segment that is taken for a variable once the routes are crowded */

enum quota {
    QUOTA_SERVED,
    QUOTA_REFUSED,
    QUOTA_FAILED,
    QUOTA_UNSURE,
    QUOTA_COUNT,
};

/* A tag, or the first segments of a path in one quota. */
struct entry {
    uint64_t key;
    unsigned values; /* of the next segment */
    UT_hash_handle hh;
};

struct pattern {
    const char *text; /* in `fixed` */
    size_t method_bytes;
    struct route_path path;
};

struct routes {
    struct entry *tags, *prefixes;
    unsigned spent[QUOTA_COUNT];
    struct route_patterns fixed;
    struct pattern *patterns;
    char tag[TAG_SHOWN_MAX + 1];
};

static const char *const methods[] = {"GET",   "POST",     "PUT",       "DELETE", "HEAD",
                                      "PATCH", "OPTIONS",  "CONNECT",   "TRACE",  "QUERY",
                                      "PURGE", "PROPFIND", "PROPPATCH", "MKCOL",  "COPY",
                                      "MOVE",  "LOCK",     "UNLOCK",    "REPORT", "SEARCH"};
#define USUAL_METHODS 7 /* the first ones, which alone have rows of their own in every pattern */

_Static_assert(ROUTES_SERVED_MAX + ROUTES_REFUSED_MAX + ROUTES_FAILED_MAX + ROUTES_UNSURE_MAX +
                           (size_t)ROUTE_PATTERNS_MAX * (USUAL_METHODS + 1) +
                           2 * (ARRAY_LENGTH(methods) + 1) <=
                       ROUTES_TAGS_MAX &&
                   ROUTES_TAGS_MAX <= TAGS_MAX / 2,
               "routes leave room for markers");

struct routes *routes_new(void)
{
    return memory_zeroed(1, sizeof(struct routes));
}

void routes_free(struct routes *routes)
{
    if (!routes)
        return;
    HASH_RELEASE(routes->tags, free);
    HASH_RELEASE(routes->prefixes, free);
    free(routes->patterns);
    free(routes);
}

void routes_fix(struct routes *routes, const struct route_patterns *patterns)
{
    struct pattern *pattern;

    if (patterns->bytes == routes->fixed.bytes &&
        memcmp(patterns->texts, routes->fixed.texts, patterns->bytes) == 0)
        return;
    free(routes->patterns);
    routes->fixed = *patterns;
    routes->patterns = pattern =
        patterns->count ? memory_zeroed(patterns->count, sizeof(*pattern)) : NULL;
    for (const char *text = routes->fixed.texts;
         pattern && pattern < routes->patterns + patterns->count; pattern++) {
        const char *path = strchr(text, '/');

        pattern->text = text;
        pattern->method_bytes = path > text ? path - text - 1 : 0;
        route_path_split(&pattern->path, path, strlen(path), false);
        text += strlen(text) + 1;
    }
}

static bool same_text(struct route_text one, const char *text, size_t bytes)
{
    return one.bytes == bytes && memcmp(one.text, text, bytes) == 0;
}

static bool is_word(struct route_text one, const char *word)
{
    return same_text(one, word, strlen(word));
}

static const char *method_name(const struct route_request *request, size_t among)
{
    for (size_t i = 0; i < among; i++) {
        if (is_word((struct route_text){request->method, request->method_bytes}, methods[i]))
            return methods[i];
    }
    return UNKNOWN_METHOD;
}

/* 0 if it does not match. From the left, a word outranks a variable, and that a star. */
static uint64_t rank_match(const struct pattern *pattern, const struct route_request *request,
                           const struct route_path *path)
{
    uint64_t rank = pattern->method_bytes != 0;

    if (rank && !same_text((struct route_text){request->method, request->method_bytes},
                           pattern->text, pattern->method_bytes))
        return 0;
    for (size_t i = 0; i < pattern->path.count; i++) {
        struct route_text wanted = pattern->path.segments[i];
        bool is_variable = wanted.bytes && wanted.text[0] == ':';
        size_t shift = 2 * (ROUTE_SEGMENTS_MAX - i);

        if (is_word(wanted, "*"))
            return i < path->count || path->has_more ? rank | 1ULL << shift : 0;
        if (i == path->count ||
            (is_variable ? !path->segments[i].bytes
                         : !same_text(path->segments[i], wanted.text, wanted.bytes)))
            return 0;
        rank |= (is_variable ? 2ULL : 3ULL) << shift;
    }
    return path->count == pattern->path.count && !path->has_more ? rank : 0;
}

static const char *spell(struct routes *routes, const char *method, const char *path)
{
    snprintf(routes->tag, sizeof(routes->tag), "%s %s", method, path);
    return routes->tag;
}

static const char *fixed_tag(struct routes *routes, const struct route_request *request,
                             const struct route_path *path)
{
    const struct pattern *best = NULL;
    uint64_t best_rank = 0;

    for (size_t i = 0; i < routes->fixed.count; i++) {
        uint64_t rank = rank_match(&routes->patterns[i], request, path);

        if (rank > best_rank) {
            best = &routes->patterns[i];
            best_rank = rank;
        }
    }
    if (!best)
        return NULL;
    return best->method_bytes ? best->text
                              : spell(routes, method_name(request, USUAL_METHODS), best->text);
}

static struct entry *find(struct entry *table, uint64_t key)
{
    struct entry *entry;

    HASH_FIND_BYHASHVALUE(hh, table, &key, sizeof(key), (unsigned)key, entry);
    return entry;
}

static struct entry *find_or_add(struct entry **table, uint64_t key)
{
    struct entry *entry = find(*table, key);

    if (!entry) {
        entry = memory_zeroed(1, sizeof(*entry));
        entry->key = key;
        HASH_ADD_BYHASHVALUE(hh, *table, key, sizeof(key), (unsigned)key, entry);
    }
    return entry;
}

static uint64_t tag_key(const struct routes *routes)
{
    return hash_bytes(routes->tag, strlen(routes->tag));
}

/* Spells the tag, and returns whether it has been given before. */
static bool is_known(struct routes *routes, const char *method, const struct route_path *path)
{
    char *out = stpcpy(stpcpy(routes->tag, method), " ");
    size_t i = 0;

    /* ROUTE_OTHER can be longer than what it replaces. */
    for (const char *end = out + ROUTE_PATH_MAX;
         i < path->count && path->segments[i].bytes < (size_t)(end - out); i++) {
        *out++ = '/';
        out = mempcpy(out, path->segments[i].text, path->segments[i].bytes);
    }
    stpcpy(out, i < path->count || path->has_more ? "/*" : "");
    return find(routes->tags, tag_key(routes));
}

static uint64_t prefix_key(uint64_t before, struct route_text segment)
{
    return hash_mix(before, hash_bytes(segment.text, segment.bytes));
}

static bool is_value(struct route_text segment)
{
    return segment.bytes && !is_word(segment, ROUTE_ID) && !is_word(segment, ROUTE_OTHER);
}

/* Replaces each new value of a full segment, and if `crowded` each value of a busy one. */
static void limit_values(const struct routes *routes, enum quota quota, bool crowded,
                         struct route_path *path)
{
    uint64_t key = quota;

    for (size_t i = 0; i < path->count; i++) {
        const struct entry *prefix = find(routes->prefixes, key);
        struct route_text *segment = &path->segments[i];

        if (!prefix)
            return;
        if (is_value(*segment) && ((crowded && i && prefix->values >= BUSY_VALUES) ||
                                   (prefix->values >= ROUTE_VALUES_MAX &&
                                    !find(routes->prefixes, prefix_key(key, *segment)))))
            *segment = (struct route_text){ROUTE_OTHER, strlen(ROUTE_OTHER)};
        key = prefix_key(key, *segment);
    }
}

static void learn(struct routes *routes, enum quota quota, const struct route_path *path)
{
    struct entry *prefix = find_or_add(&routes->prefixes, quota);

    for (size_t i = 0; i < path->count; i++) {
        uint64_t key = prefix_key(prefix->key, path->segments[i]);

        prefix->values += is_value(path->segments[i]) && !find(routes->prefixes, key);
        prefix = find_or_add(&routes->prefixes, key);
    }
    find_or_add(&routes->tags, tag_key(routes));
    routes->spent[quota]++;
}

/* Leaves in `path` what the quota makes of it, and spells that. */
static bool is_known_in(struct routes *routes, enum quota quota, const char *method,
                        struct route_path *path)
{
    limit_values(routes, quota, false, path);
    if (is_known(routes, method, path))
        return true;
    limit_values(routes, quota, routes->spent[quota] >= ROUTES_CROWDED, path);
    return is_known(routes, method, path);
}

/* The errors of /users/:other belong in its row, but not every path that does not exist in /:other.
 */
static bool joins_served(struct routes *routes, enum quota quota, const char *method,
                         const struct route_path *path)
{
    struct route_path served = *path;

    return is_known_in(routes, QUOTA_SERVED, method, &served) &&
           !(quota == QUOTA_REFUSED && served.count && is_word(served.segments[0], ROUTE_OTHER));
}

static const char *find_tag(struct routes *routes, const struct route_request *request,
                            enum quota quota, bool learns)
{
    static const unsigned limits[] = {ROUTES_SERVED_MAX, ROUTES_REFUSED_MAX, ROUTES_FAILED_MAX,
                                      ROUTES_UNSURE_MAX};
    const char *method = method_name(request, ARRAY_LENGTH(methods)), *fixed;
    struct route_path decoded, path;

    if (!route_path_split(&decoded, request->path, request->path_bytes, request->cut))
        return spell(routes, method, "*");
    fixed = fixed_tag(routes, request, &decoded);
    if (fixed)
        return fixed;
    route_path_show(&path, &decoded);
    if (is_known(routes, method, &path) ||
        (quota != QUOTA_SERVED && joins_served(routes, quota, method, &path)) ||
        is_known_in(routes, quota, method, &path))
        return routes->tag;
    if (routes->spent[quota] == limits[quota])
        return spell(routes, method, ROUTE_OVERFLOW);
    if (learns)
        learn(routes, quota, &path);
    return routes->tag;
}

static enum quota quota_of(unsigned status)
{
    static const unsigned refusals[] = {301, 308, 400, 404, 405, 410, 414, 421, 431, 501, 505};

    if ((status >= 100 && status < 300) || status == 304)
        return QUOTA_SERVED;
    for (size_t i = 0; i < ARRAY_LENGTH(refusals); i++) {
        if (status == refusals[i])
            return QUOTA_REFUSED;
    }
    return status / 100 == 5 ? QUOTA_FAILED : QUOTA_UNSURE;
}

const char *routes_tag(struct routes *routes, const struct route_request *request, unsigned status)
{
    return find_tag(routes, request, quota_of(status), true);
}

const char *routes_peek(struct routes *routes, const struct route_request *request)
{
    return find_tag(routes, request, QUOTA_SERVED, false);
}

size_t routes_marked_tag(const struct route_request *request, char *out, size_t room)
{
    size_t method = request->method_bytes;

    if (method >= room)
        return 0;
    memcpy(out, request->method, method);
    out[method++] = ' ';
    return method +
           route_path_as_marked(request->path, request->path_bytes, out + method, room - method);
}
