/* JSON to structs and back, by a table of each struct's members. */
#pragma once

#include <jansson.h>

#include "lib/writer.h"
#include "report/types.h"

/* In a map, whose keys are metrics. */
#define CODEC_MAX_METRICS 256
/* Up to here a double counts exactly, and no sum of counts overflows. */
#define CODEC_MAX_COUNT 0x1p53
#define CODEC_MAX_MEMBERS 64
/* ASCII keeps users' text from steering a terminal, and 15 digits print 0.1 as 0.1. */
#define CODEC_DUMP_FLAGS                                                                           \
    (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))

enum member_kind {
    AS_TEXT,      /* const char * */
    AS_BOOL,      /* bool: false if it is missing */
    AS_FLAG,      /* struct flag */
    AS_COUNT,     /* these four are a struct number */
    AS_INTEGER,   /* up to 2^63 */
    AS_AMOUNT,    /* 0 or more */
    AS_SHARE,     /* from 0 to 1 */
    AS_INT64,     /* int64_t: as AS_INTEGER, for a member that is required */
    AS_HISTOGRAM, /* struct buckets */
    AS_RECORD,    /* a struct of the `inner` shape */
    AS_LIST,      /* a list of such structs */
    AS_MAP,       /* the same from an object, whose keys are the items' names */
};

enum member_presence {
    MEMBER_OPTIONAL,
    MEMBER_REQUIRED,
    MEMBER_NULLABLE, /* written as null or false when missing, unless the source left it out */
    MEMBER_ALWAYS,   /* even then */
};

struct member {
    const char *name;
    size_t offset;
    enum member_kind kind;
    enum member_presence presence;
    const struct shape *inner;
};

struct shape {
    size_t size, present_offset, source_offset;
    const struct member *members; /* in the order of the JSON, up to a NULL name */
    bool bare;                    /* the JSON is the value of the only member, and no object */
    size_t keys_max;              /* in a map of these; 0 for a map by metric */
    bool changeable; /* its reader adds to its sources, which a tree in a region does not allow */
    /* If set, perfd may send a string for the object. Returns false if that is damaged. */
    bool (*unpack)(struct region *region, const char *text, void *record);
};

/* For a table: define TYPE as the struct, and give each member its kind and any other fields of
 * struct member. The struct of a SHAPE has a RECORD. */
/* clang-format off */
#define MEMBER_AT(name, path, ...) {name, offsetof(TYPE, path), .kind = __VA_ARGS__}
#define MEMBER(name, ...) MEMBER_AT(#name, name, __VA_ARGS__)
#define REQUIRED(name, as, ...) MEMBER(name, as, MEMBER_REQUIRED, __VA_ARGS__)
#define SHAPE_FIELDS(...) sizeof(TYPE), offsetof(TYPE, present), offsetof(TYPE, source),           \
                    .members = (const struct member[]){__VA_ARGS__, {0}}
#define SHAPE(...) {SHAPE_FIELDS(__VA_ARGS__)}
#define BARE_SHAPE(type, path, as, ...) {sizeof(type), 0, 0,                                       \
                    &(const struct member){"", offsetof(type, path), .kind = (as)}, .bare = true, \
                    __VA_ARGS__}
/* clang-format on */

/* Fills a zeroed record, which then shares the strings of `json`; the region keeps that alive. Only
 * `strict` holds amounts and shares to their bounds. Returns NULL, or what is wrong, as in
 * "windows[1].count is not a count". */
const char *codec_decode(struct region *region, json_t *json, const struct shape *shape,
                         bool strict, void *record);

/* Into an open object, with the unknown fields of each record's source in their places. */
void codec_write_members(struct writer *writer, const struct shape *shape, const void *record);
void codec_write_json(struct writer *writer, const char *key, const json_t *value);

/* NULL if there is none. */
const struct member *codec_find_member(const struct member *members, const char *name);
