/* Lenient access to JSON objects: a missing or mistyped field reads as empty. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

static inline const char *field_text(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));

    return text ? text : "";
}

static inline double field_number(const json_t *object, const char *key)
{
    return json_number_value(json_object_get(object, key));
}

static inline json_int_t field_integer(const json_t *object, const char *key)
{
    return json_integer_value(json_object_get(object, key));
}

static inline bool field_true(const json_t *object, const char *key)
{
    return json_is_true(json_object_get(object, key));
}

/* Whether the field is there and not null. */
static inline bool field_present(const json_t *object, const char *key)
{
    const json_t *value = json_object_get(object, key);

    return value && !json_is_null(value);
}

/* The object or array under `key`, made if it is missing. Borrowed. */
json_t *field_object(json_t *object, const char *key);
json_t *field_array(json_t *object, const char *key);

/* Shares `from`'s field with `to`, if there is one. */
void field_copy(json_t *to, const json_t *from, const char *key);

/* Adds `from`'s number to `to`'s, if there is one. Integers stay exact until they overflow. */
void field_add(json_t *to, const json_t *from, const char *key);

struct field_order {
    double (*rank)(const json_t *element, const void *context);
    int (*break_tie)(const json_t *left, const json_t *right);
    const void *context;
};

/* Sorts an array in place, highest rank first. */
void field_sort(json_t *array, struct field_order order);
