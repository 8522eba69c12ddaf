/* For building and checking JSON: a missing or mistyped field reads as empty. */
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
static inline json_t *field_object(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

static inline json_t *field_array(json_t *object, const char *key)
{
    if (!json_object_get(object, key))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}
