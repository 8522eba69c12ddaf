#include "report/codec.h"

#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "report/unpack.h"

#define AT(type, record, offset) ((type *)((char *)(record) + (offset)))

struct decoder {
    struct region *region;
    bool strict;
};

static const char *const kind_names[] = {
    [AS_TEXT] = "text without a NUL",
    [AS_BOOL] = "true or false",
    [AS_FLAG] = "true or false",
    [AS_COUNT] = "a count",
    [AS_INTEGER] = "a whole number, 0 or more",
    [AS_INT64] = "a whole number, 0 or more",
    [AS_AMOUNT] = "a number, 0 or more",
    [AS_SHARE] = "a number from 0 to 1",
    [AS_HISTOGRAM] = "a list",
    [AS_RECORD] = "an object",
    [AS_LIST] = "a list",
    [AS_MAP] = "an object",
};

static bool has_kind(const json_t *value, enum member_kind kind, bool strict)
{
    double number = json_number_value(value);
    bool amount = json_is_number(value) && number >= 0 && number <= 0x1p64;

    switch (kind) {
    case AS_TEXT:
        return json_is_string(value) &&
               strlen(json_string_value(value)) == json_string_length(value);
    case AS_BOOL:
    case AS_FLAG:
        return json_is_boolean(value);
    case AS_COUNT:
        return amount && number == floor(number) && number <= CODEC_MAX_COUNT;
    case AS_INTEGER:
        return amount && number == floor(number) && number < 0x1p63;
    case AS_INT64:
        return json_is_integer(value) && amount;
    case AS_AMOUNT:
    case AS_SHARE:
        return strict ? amount && (kind == AS_AMOUNT || number <= 1) : json_is_number(value);
    case AS_HISTOGRAM:
        return json_is_array(value) || (json_is_string(value) && !strict);
    case AS_LIST:
        return json_is_array(value);
    default:
        return json_is_object(value);
    }
}

/* A problem starts with the path of its field, which grows as these functions return. */
static const char *decode_record(const struct decoder *decoder, json_t *json,
                                 const struct shape *shape, void *record);

static bool take_bucket(const json_t *pair, struct histogram_bucket *bucket)
{
    const json_t *value = json_array_get(pair, 0), *count = json_array_get(pair, 1);

    if (!has_kind(value, AS_INTEGER, true) || !has_kind(count, AS_COUNT, true))
        return false;
    bucket->value = json_integer_value(value) ?: (json_int_t)json_real_value(value);
    bucket->count = (uint64_t)json_number_value(count);
    return true;
}

static const char *decode_histogram(struct region *region, const json_t *json,
                                    struct buckets *buckets)
{
    if (json_is_string(json))
        return unpack_buckets(region, json_string_value(json), buckets) ? NULL : " is not a list";
    buckets->count = json_array_size(json);
    buckets->items = region_allocate(region, buckets->count * sizeof(*buckets->items));
    for (size_t i = 0; i < buckets->count; i++) {
        struct histogram_bucket *bucket = &buckets->items[i];

        if (!take_bucket(json_array_get(json, i), bucket))
            return region_format(region, "[%zu] is not a value and a count", i);
        if (i > 0 && bucket->value <= bucket[-1].value)
            return region_format(region, "[%zu] is not above the value before it", i);
    }
    return NULL;
}

static const char *decode_items(const struct decoder *decoder, json_t *json,
                                const struct shape *shape, struct list *list)
{
    size_t keys_max = shape->keys_max ?: CODEC_MAX_METRICS, i;
    const char *name, *problem;
    json_t *element;

    list->present = true;
    if (json_object_size(json) > keys_max)
        return region_format(decoder->region, " has more than %zu %s", keys_max,
                             shape->keys_max ? "entries" : "metrics");
    json_array_foreach(json, i, element) {
        list_add(decoder->region, list, region_allocate(decoder->region, shape->size));
        if ((problem = decode_record(decoder, element, shape, list->items[i])))
            return region_format(decoder->region, "[%zu]%s", i, problem);
    }
    json_object_foreach(json, name, element) {
        const char **item = region_allocate(decoder->region, shape->size);

        *item = name;
        list_add(decoder->region, list, item);
        if ((problem = decode_record(decoder, element, shape, item)))
            return region_format(decoder->region, ".%s%s", name, problem);
    }
    return NULL;
}

static const char *decode_member(const struct decoder *decoder, json_t *json,
                                 const struct member *member, void *record)
{
    void *place = AT(void, record, member->offset);
    enum member_kind kind = member->kind;

    if (!has_kind(json, kind, decoder->strict))
        return region_format(decoder->region, " is not %s", kind_names[kind]);
    if (kind == AS_HISTOGRAM)
        return decode_histogram(decoder->region, json, place);
    if (kind == AS_RECORD)
        return decode_record(decoder, json, member->inner, place);
    if (kind == AS_LIST || kind == AS_MAP)
        return decode_items(decoder, json, member->inner, place);
    if (kind == AS_TEXT)
        *(const char **)place = json_string_value(json);
    else if (kind == AS_BOOL)
        *(bool *)place = json_is_true(json);
    else if (kind == AS_FLAG)
        *(struct flag *)place = (struct flag){true, json_is_true(json)};
    else if (kind == AS_INT64)
        *(int64_t *)place = json_integer_value(json);
    else if (json_is_integer(json))
        *(struct number *)place = number_whole(json_integer_value(json));
    else if (kind == AS_COUNT || kind == AS_INTEGER)
        *(struct number *)place = number_whole((int64_t)json_real_value(json));
    else
        *(struct number *)place = number_real(json_real_value(json));
    return NULL;
}

static const char *decode_record(const struct decoder *decoder, json_t *json,
                                 const struct shape *shape, void *record)
{
    if (shape->bare)
        return decode_member(decoder, json, shape->members, record);
    if (shape->unpack && json_is_string(json) && !decoder->strict)
        return shape->unpack(decoder->region, json_string_value(json), record)
                   ? NULL
                   : " is not an object";
    if (!json_is_object(json))
        return " is not an object";
    *AT(bool, record, shape->present_offset) = true;
    *AT(void *, record, shape->source_offset) = json;
    for (const struct member *member = shape->members; member->name; member++) {
        json_t *value = json_object_get(json, member->name);
        const char *problem;

        if (member->presence != MEMBER_REQUIRED && (!value || json_is_null(value)))
            continue;
        if ((problem = value ? decode_member(decoder, value, member, record) : " is missing"))
            return region_format(decoder->region, ".%s%s", member->name, problem);
    }
    return NULL;
}

static void release_json(void *json)
{
    json_decref(json);
}

const char *codec_decode(struct region *region, json_t *json, const struct shape *shape,
                         bool strict, void *record)
{
    const char *problem = decode_record(&(struct decoder){region, strict}, json, shape, record);

    region_adopt(region, json_incref(json), release_json);
    return problem ? problem + 1 : NULL;
}

void codec_write_json(struct writer *writer, const char *key, const json_t *value)
{
    char *text = memory_checked(json_dumps(value, CODEC_DUMP_FLAGS));

    write_open(writer, key, text[0]);
    write_raw(writer, text + 1, strlen(text + 1));
    free(text);
}

static void write_number(struct writer *writer, const char *key, struct number number)
{
    double real = number_get(number);
    json_t *json;

    if (number.kind == NUMBER_WHOLE && number.whole >= 0) {
        write_count(writer, key, number.whole);
    } else if (real >= 0 && real < 1e6 && real == rint(real * 1e9) / 1e9) {
        /* It is much the faster, and has all the digits of these. */
        write_real(writer, key, real);
    } else {
        json = number.kind == NUMBER_WHOLE ? json_integer(number.whole) : json_real(real);
        codec_write_json(writer, key, json);
        json_decref(json);
    }
}

static bool is_set(const struct member *member, const void *place)
{
    switch (member->kind) {
    case AS_TEXT:
        return *(const char *const *)place;
    case AS_BOOL:
        return *(const bool *)place;
    case AS_FLAG:
        return ((const struct flag *)place)->known;
    case AS_INT64:
        return true;
    case AS_HISTOGRAM:
        return ((const struct buckets *)place)->items;
    case AS_RECORD:
        return *AT(bool, place, member->inner->present_offset);
    case AS_LIST:
    case AS_MAP:
        return ((const struct list *)place)->present;
    default:
        return number_known(*(const struct number *)place);
    }
}

static void write_record(struct writer *writer, const char *key, const struct shape *shape,
                         const void *record);

static void write_value(struct writer *writer, const char *key, const struct member *member,
                        const void *place)
{
    const struct buckets *buckets = place;
    bool map = member->kind == AS_MAP;

    switch (member->kind) {
    case AS_TEXT:
        write_text(writer, key, *(const char *const *)place);
        break;
    case AS_BOOL:
        write_bool(writer, key, *(const bool *)place);
        break;
    case AS_FLAG:
        write_bool(writer, key, ((const struct flag *)place)->value);
        break;
    case AS_INT64:
        write_count(writer, key, *(const int64_t *)place);
        break;
    case AS_HISTOGRAM:
        write_buckets(writer, key, buckets->items, buckets->count);
        break;
    case AS_RECORD:
        write_record(writer, key, member->inner, place);
        break;
    case AS_LIST:
    case AS_MAP:
        write_open(writer, key, map ? '{' : '[');
        list_each(item, (const struct list *)place)
            write_record(writer, map ? *(const char **)item : NULL, member->inner, item);
        write_close(writer, map ? '}' : ']');
        break;
    default:
        write_number(writer, key, *(const struct number *)place);
    }
}

/* `old` is what the record's source has there. */
static void write_member(struct writer *writer, const struct member *member, const void *record,
                         const json_t *source, const json_t *old)
{
    const void *place = AT(void, record, member->offset);
    bool due =
        member->presence == MEMBER_ALWAYS || (member->presence == MEMBER_NULLABLE && !source);

    if (is_set(member, place) || (member->kind == AS_BOOL && (old ? !json_is_null(old) : due)))
        write_value(writer, member->name, member, place);
    else if (due || json_is_null(old))
        write_text(writer, member->name, NULL);
}

const struct member *codec_find_member(const struct member *members, const char *name)
{
    while (members->name && (members->name[0] != name[0] || strcmp(members->name, name) != 0))
        members++;
    return members->name ? members : NULL;
}

void codec_write_members(struct writer *writer, const struct shape *shape, const void *record)
{
    json_t *source = *AT(void *, record, shape->source_offset), *old;
    const struct member *member;
    uint64_t written = 0;
    const char *name;

    json_object_foreach(source, name, old) {
        if ((member = codec_find_member(shape->members, name))) {
            write_member(writer, member, record, source, old);
            written |= 1ULL << (member - shape->members);
        } else {
            codec_write_json(writer, name, old);
        }
    }
    for (member = shape->members; member->name; member++, written >>= 1)
        if (!(written & 1))
            write_member(writer, member, record, source, NULL);
}

static void write_record(struct writer *writer, const char *key, const struct shape *shape,
                         const void *record)
{
    const void *first = AT(void, record, shape->members->offset);

    if (!shape->bare) {
        write_open(writer, key, '{');
        codec_write_members(writer, shape, record);
        write_close(writer, '}');
    } else if (is_set(shape->members, first)) {
        write_value(writer, key, shape->members, first);
    }
}
