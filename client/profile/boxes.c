#include "profile/boxes.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

#define ROOT 0

struct tree {
    const struct profile *profile;
    struct box *all;
};

/* Merges the nodes that differ only in their lines, and adds up their weights. */
static struct set merge_nodes(const struct profile *profile)
{
    struct set set = SET_OF(struct box, depth);
    struct amount *amounts = profile_by_stack(profile);
    uint32_t *box_of = memory_zeroed(profile->nodes.count, sizeof(*box_of));
    struct box *all;

    set_intern(&set, &(struct box){.caller = SET_NONE, .function = SET_NONE}, SET_NONE);
    for (uint32_t i = 0; i < profile->nodes.count; i++) {
        uint32_t caller = node_at(profile, i)->caller;
        struct box box = {.caller = caller == SET_NONE ? ROOT : box_of[caller],
                          .function = node_function(profile, i)};

        box_of[i] = set_intern(&set, &box, SET_NONE);
        all = set.records;
        all[box_of[i]].depth = all[box.caller].depth + 1;
        amount_add(&all[box_of[i]].self, amounts[i]);
    }
    all = set.records;
    for (uint32_t i = set.count; i-- > 0;) {
        amount_add(&all[i].total, all[i].self);
        if (i != ROOT)
            amount_add(&all[all[i].caller].total, all[i].total);
    }
    free(box_of);
    free(amounts);
    return set;
}

/* In both orders a caller precedes its callees. */
static int compare_by_weight(const void *left, const void *right, void *tree)
{
    const struct box *all = ((struct tree *)tree)->all;
    const struct box *a = &all[*(const uint32_t *)left], *b = &all[*(const uint32_t *)right];

    return descending(a->total.weight, b->total.weight)
               ?: descending(b->depth, a->depth) ?: (a > b) - (a < b);
}

static int compare_by_place(const void *left, const void *right, void *context)
{
    const struct tree *tree = context;
    const struct box *a = &tree->all[*(const uint32_t *)left];
    const struct box *b = &tree->all[*(const uint32_t *)right];

    return descending(b->caller, a->caller)
               ?: strcmp(function_at(tree->profile, a->function)->name,
                         function_at(tree->profile, b->function)->name)
               ?: (a > b) - (a < b);
}

/* A callee that is left out leaves its room at the right end of its caller. */
static void place(struct boxes *boxes)
{
    const struct box *previous = &boxes->all[ROOT];

    for (size_t i = 1; i < boxes->count; i++) {
        struct box *box = &boxes->all[boxes->shown[i]];

        box->start = previous->caller == box->caller ? previous->start + previous->total.weight
                                                     : boxes->all[box->caller].start;
        boxes->depth = MAX(boxes->depth, box->depth);
        previous = box;
    }
}

static void leave_out(struct boxes *boxes, uint32_t index)
{
    boxes->left_out++;
    boxes->left_out_weight += boxes->all[index].self.weight;
    boxes->all[boxes->all[index].caller].callees_left_out = true;
}

struct boxes boxes_lay_out(const struct profile *profile)
{
    struct set set = merge_nodes(profile);
    struct tree tree = {profile, set.records};
    struct boxes boxes = {
        .all = set.records, .shown = memory_zeroed(set.count, sizeof(uint32_t)), .count = 1};

    free(set.slots);
    for (uint32_t i = 1; i < set.count; i++) {
        if (boxes.all[i].total.weight == 0)
            continue;
        if (boxes.all[i].depth > BOXES_DEPTH_MAX)
            leave_out(&boxes, i);
        else
            boxes.shown[boxes.count++] = i;
    }
    qsort_r(boxes.shown + 1, boxes.count - 1, sizeof(uint32_t), compare_by_weight, &tree);
    while (boxes.count > 1 + BOXES_MAX)
        leave_out(&boxes, boxes.shown[--boxes.count]);
    qsort_r(boxes.shown + 1, boxes.count - 1, sizeof(uint32_t), compare_by_place, &tree);
    place(&boxes);
    return boxes;
}

void boxes_free(struct boxes *boxes)
{
    free(boxes->all);
    free(boxes->shown);
}
