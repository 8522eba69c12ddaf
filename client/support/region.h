/* Memory that is freed all at once, and lists that live in it. */
#pragma once

#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>

/* All zero is an empty one. */
struct region {
    struct region_block *blocks;
};

/* The memory is zeroed. */
void *region_allocate(struct region *region, size_t size) __attribute__((returns_nonnull));
void *region_copy(struct region *region, const void *data, size_t size)
    __attribute__((returns_nonnull));
char *region_format(struct region *region, const char *format, ...)
    __attribute__((format(printf, 2, 3), returns_nonnull));
char *region_vformat(struct region *region, const char *format, va_list arguments)
    __attribute__((format(printf, 2, 0), returns_nonnull));

#define REGION_NEW(region, type, ...)                                                              \
    ((type *)region_copy(region, &(type){__VA_ARGS__}, sizeof(type)))

/* Has region_free call `release` on the thing. */
void region_adopt(struct region *region, void *thing, void (*release)(void *));

/* Leaves the region empty. */
void region_free(struct region *region);

/* The body of a struct that lists pointers. All zero is a list that is not even `present`, which
 * tells "not measured" from "none". An item's name is its first member, a string. */
#define LIST_OF(type)                                                                              \
    {                                                                                              \
        typeof(type) **items;                                                                      \
        size_t count;                                                                              \
        bool present;                                                                              \
        struct list_entry *index;                                                                  \
    }

struct __attribute__((may_alias)) list LIST_OF(void);

/* Declares `item`. */
/* NOLINTBEGIN(bugprone-macro-parentheses) */
#define list_each(item, list)                                                                      \
    for (typeof(**(list)->items) *item, **item##_at = (list)->items;                               \
         item##_at && item##_at < (list)->items + (list)->count && (item = *item##_at);            \
         item##_at++)

#define list_any(item, list, condition)                                                            \
    ({                                                                                             \
        bool item##_found = false;                                                                 \
        list_each(item, list)                                                                      \
            item##_found = item##_found || (condition);                                            \
        item##_found;                                                                              \
    })

/* Removes the other items. */
#define list_keep(item, list, condition)                                                           \
    do {                                                                                           \
        size_t item##_kept = 0;                                                                    \
        list_each(item, list)                                                                      \
            if (condition)                                                                         \
                (list)->items[item##_kept++] = item;                                               \
        (list)->count = item##_kept;                                                               \
    } while (0)
/* NOLINTEND(bugprone-macro-parentheses) */

#define list_add(region, to, item)                                                                 \
    list_add_untyped(region, (struct list *)(to), (void *)(typeof(*(to)->items)){item})

/* Adds a new item with these initializers. */
#define LIST_ADD_NEW(region, to, ...)                                                              \
    list_add(region, to, REGION_NEW(region, typeof(**(to)->items), __VA_ARGS__))

/* The item of that name, or NULL. */
#define list_find(in, name) ((typeof(*(in)->items))list_find_untyped((struct list *)(in), name))

/* The same, but a missing item is added, zeroed. A list that is made this way has a hash table for
 * finding, which knows nothing of what is added or removed in other ways. */
#define list_obtain(region, in, name)                                                              \
    ((typeof(*(in)->items))list_obtain_untyped(region, (struct list *)(in), name,                  \
                                               sizeof(**(in)->items)))

/* Highest rank first and NAN last. Without `break_tie`, equals keep their order. */
struct list_order {
    double (*rank)(const void *item, const void *context);
    int (*break_tie)(const void *left, const void *right);
    const void *context;
};

#define list_sort(what, rank, break_tie, context)                                                  \
    list_sort_untyped((struct list *)(what), &(struct list_order){rank, break_tie, context})

void list_add_untyped(struct region *region, struct list *list, void *item);
void *list_find_untyped(const struct list *list, const char *name);
void *list_obtain_untyped(struct region *region, struct list *list, const char *name, size_t size)
    __attribute__((returns_nonnull));
void list_sort_untyped(struct list *list, struct list_order *order);
