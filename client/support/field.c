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

struct ranked {
    double rank;
    json_t *element;
};

static int compare_ranked(const void *left, const void *right, void *data)
{
    const struct ranked *a = left, *b = right;
    const struct field_order *order = data;

    if (a->rank != b->rank)
        return a->rank < b->rank ? 1 : -1;
    return order->break_tie(a->element, b->element);
}

void field_sort(json_t *array, struct field_order order)
{
    size_t count = json_array_size(array);
    struct ranked *elements = memory_zeroed(count, sizeof(*elements));

    for (size_t i = 0; i < count; i++) {
        json_t *element = json_incref(json_array_get(array, i));

        elements[i] = (struct ranked){order.rank(element, order.context), element};
    }
    qsort_r(elements, count, sizeof(*elements), compare_ranked, &order);
    for (size_t i = 0; i < count; i++)
        json_array_set_new(array, i, elements[i].element);
    free(elements);
}
