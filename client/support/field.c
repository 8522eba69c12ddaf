#include "support/field.h"

#include <stdlib.h>

#include "support/memory.h"

json_t *field_object(json_t *object, const char *key)
{
    if (!json_is_object(json_object_get(object, key)))
        json_object_set_new(object, key, json_object());
    return json_object_get(object, key);
}

json_t *field_array(json_t *object, const char *key)
{
    if (!json_is_array(json_object_get(object, key)))
        json_object_set_new(object, key, json_array());
    return json_object_get(object, key);
}

void field_copy(json_t *to, const json_t *from, const char *key)
{
    json_t *value = json_object_get(from, key);

    if (value)
        json_object_set(to, key, value);
}

void field_add(json_t *to, const json_t *from, const char *key)
{
    const json_t *left = json_object_get(to, key), *right = json_object_get(from, key);
    json_int_t sum;

    if (!json_is_number(right))
        return;
    if (!json_is_real(left) && json_is_integer(right) &&
        !__builtin_add_overflow(json_integer_value(left), json_integer_value(right), &sum))
        json_object_set_new(to, key, json_integer(sum));
    else
        json_object_set_new(to, key, json_real(json_number_value(left) + json_number_value(right)));
}

struct order {
    int (*compare)(const json_t *, const json_t *, const void *);
    const void *context;
};

static int compare_elements(const void *left, const void *right, void *data)
{
    const struct order *order = data;

    return order->compare(*(json_t *const *)left, *(json_t *const *)right, order->context);
}

void field_sort(json_t *array, int (*compare)(const json_t *, const json_t *, const void *),
                const void *context)
{
    struct order order = {compare, context};
    size_t count = json_array_size(array);
    json_t **elements = memory_zeroed(count, sizeof(*elements));

    for (size_t i = 0; i < count; i++)
        elements[i] = json_incref(json_array_get(array, i));
    qsort_r(elements, count, sizeof(*elements), compare_elements, &order);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, elements[i]);
    free(elements);
}
