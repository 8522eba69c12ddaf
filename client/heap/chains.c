#include "heap/chains.h"

#include "lib/hash.h"

#define STEPS_MAX 24
#define STEPS_KEPT 10 /* from the root, of a chain that gets longer than that */
#define SHORTCUTS 65536
#define KIND_BYTES_GUESS 160
#define NO_CHAIN UINT32_MAX
#define SEVERAL_THREADS UINT64_MAX

struct kind {
    UT_hash_handle hh;
    uint32_t number;
    char key[]; /* its type, and then its name */
};

struct step {
    uint32_t parent, count;
    uint32_t kinds[HOLDERS_STEP_KINDS_MAX]; /* ascending */
};

struct node {
    UT_hash_handle hh;
    struct step step;
    uint32_t number, depth;
    bool repeats;
    uint64_t thread_id, count, bytes;
};

struct chains {
    struct kind *kind_table, **kinds;
    size_t kind_count, kind_capacity;
    struct node *node_table, **nodes;
    size_t count, capacity;
    uint32_t omitted;
    struct {
        uint32_t from, kind, to;
    } shortcuts[SHORTCUTS];
};

struct chains *chains_new(void)
{
    struct chains *chains = memory_zeroed(1, sizeof(*chains));

    memset(chains->shortcuts, 0xff, sizeof(chains->shortcuts));
    chains->omitted = chains_kind(chains, HOLDER_OMITTED, NULL);
    return chains;
}

void chains_free(struct chains *chains)
{
    HASH_RELEASE(chains->kind_table, free);
    HASH_RELEASE(chains->node_table, free);
    free(chains->kinds);
    free(chains->nodes);
    free(chains);
}

size_t chains_bytes(const struct chains *chains)
{
    return chains->count * (sizeof(struct node) + 4 * sizeof(void *)) +
           chains->kind_count * KIND_BYTES_GUESS;
}

uint32_t chains_kind(struct chains *chains, enum holder_type type, const char *name)
{
    size_t length = name ? strlen(name) : 0;
    struct kind *kind = memory_zeroed(1, sizeof(*kind) + length + 2), *known;

    kind->key[0] = (char)type;
    memcpy(kind->key + 1, name ? name : "", length + 1);
    HASH_FIND(hh, chains->kind_table, kind->key, length + 1, known);
    if (known) {
        free(kind);
        return known->number;
    }
    HASH_ADD_KEYPTR(hh, chains->kind_table, kind->key, length + 1, kind);
    chains->kinds = memory_grow(chains->kinds, chains->kind_count, &chains->kind_capacity,
                                sizeof(struct kind *));
    chains->kinds[chains->kind_count] = kind;
    return kind->number = chains->kind_count++;
}

static bool has_kind(const struct step *step, uint32_t kind)
{
    for (size_t i = 0; i < step->count; i++) {
        if (step->kinds[i] == kind)
            return true;
    }
    return false;
}

static bool add_kind(struct step *step, uint32_t kind)
{
    size_t at = step->count;

    if (has_kind(step, kind))
        return true;
    if (step->count == HOLDERS_STEP_KINDS_MAX)
        return false;
    for (; at && step->kinds[at - 1] > kind; at--)
        step->kinds[at] = step->kinds[at - 1];
    step->kinds[at] = kind;
    step->count++;
    return true;
}

static struct node *parent_of(const struct chains *chains, const struct node *node)
{
    return node->depth ? chains->nodes[node->step.parent] : NULL;
}

static struct node *node_of(struct chains *chains, const struct step *step)
{
    struct node *node;

    HASH_FIND(hh, chains->node_table, step, sizeof(*step), node);
    if (node)
        return node;
    node = memory_zeroed(1, sizeof(*node));
    node->step = *step;
    node->number = chains->count;
    node->depth = step->parent == NO_CHAIN ? 0 : chains->nodes[step->parent]->depth + 1;
    node->repeats = step->count > 1;
    HASH_ADD(hh, chains->node_table, step, sizeof(*step), node);
    chains->nodes =
        memory_grow(chains->nodes, chains->count, &chains->capacity, sizeof(struct node *));
    return chains->nodes[chains->count++] = node;
}

static struct node *child_of(struct chains *chains, const struct node *node, uint32_t kind)
{
    return node_of(chains, &(struct step){node ? node->number : NO_CHAIN, 1, {kind}});
}

/* Keeps the steps up to `last`, or as many of them as leave room to go on. */
static struct node *omit_after(struct chains *chains, struct node *last)
{
    while (last->depth >= STEPS_KEPT || (last->depth && chains->count >= CHAINS_MAX))
        last = parent_of(chains, last);
    return has_kind(&last->step, chains->omitted) ? last : child_of(chains, last, chains->omitted);
}

static bool share_a_kind(const struct step *a, const struct step *b)
{
    for (size_t i = 0; i < a->count; i++) {
        if (has_kind(b, a->kinds[i]))
            return true;
    }
    return false;
}

/*
 * The step from which on the chain has gone in a circle, if it has had this link before. A kind
 * that merely comes again, as in a list of records with lists, makes no circle.
 */
static struct node *circle_of(const struct chains *chains, struct node *last, uint32_t kind)
{
    for (struct node *node = last; node->depth && !has_kind(&node->step, chains->omitted);) {
        struct node *parent = parent_of(chains, node);

        if (has_kind(&node->step, kind) && share_a_kind(&node->step, &last->step))
            return node;
        if (has_kind(&node->step, kind) && share_a_kind(&parent->step, &last->step))
            return parent;
        node = parent;
    }
    return NULL;
}

static struct node *extend(struct chains *chains, struct node *last, uint32_t kind)
{
    if (has_kind(&last->step, kind)) {
        last->repeats = true;
        return last;
    }
    if (chains->count >= CHAINS_MAX)
        return omit_after(chains, last);

    struct node *first = circle_of(chains, last, kind);

    if (!first)
        return child_of(chains, last->depth + 1 < STEPS_MAX ? last : omit_after(chains, last),
                        kind);

    struct step folded = first->step;

    for (const struct node *node = last; node != first; node = parent_of(chains, node)) {
        for (size_t i = 0; i < node->step.count; i++) {
            if (!add_kind(&folded, node->step.kinds[i]))
                return child_of(chains, omit_after(chains, parent_of(chains, first)), kind);
        }
    }
    return node_of(chains, &folded);
}

uint32_t chains_root(struct chains *chains, uint32_t kind)
{
    return child_of(chains, NULL, chains->count < 2 * CHAINS_MAX ? kind : chains->omitted)->number;
}

uint32_t chains_extend(struct chains *chains, uint32_t chain, uint32_t kind)
{
    __typeof__(*chains->shortcuts) *shortcut =
        &chains->shortcuts[hash_mix(0, (uint64_t)chain << 32 | kind) % SHORTCUTS];

    if (shortcut->from != chain || shortcut->kind != kind) {
        shortcut->from = chain;
        shortcut->kind = kind;
        shortcut->to = extend(chains, chains->nodes[chain], kind)->number;
    }
    return shortcut->to;
}

void chains_note_thread(struct chains *chains, uint32_t chain, uint64_t id)
{
    struct node *node = chains->nodes[chain];

    node->thread_id = !node->thread_id || node->thread_id == id ? id : SEVERAL_THREADS;
}

void chains_count(struct chains *chains, uint32_t chain, uint64_t bytes)
{
    chains->nodes[chain]->count++;
    chains->nodes[chain]->bytes += bytes;
}

static int compare_nodes(const void *left, const void *right)
{
    const struct node *a = *(struct node *const *)left, *b = *(struct node *const *)right;

    if (a->bytes != b->bytes)
        return a->bytes > b->bytes ? -1 : 1;
    return a->number < b->number ? -1 : a->number > b->number;
}

static void describe(const struct chains *chains, const struct node *node, const char *name,
                     struct region *region, struct holder_chain *chain)
{
    *chain = (struct holder_chain){
        .step_count = node->depth + 1, .count = node->count, .bytes = node->bytes};
    chain->steps = region_allocate(region, (chain->step_count + 1) * sizeof(*chain->steps));
    if (has_kind(&node->step, chains->omitted))
        chain->steps[chain->step_count++] =
            (struct holder_step){{{HOLDER_OBJECT, region_format(region, "%s", name)}}, 1, false};
    for (; node; node = parent_of(chains, node)) {
        struct holder_step *step = &chain->steps[node->depth];

        step->repeats = node->repeats;
        for (size_t i = 0; i < node->step.count; i++) {
            const char *key = chains->kinds[node->step.kinds[i]]->key;

            step->kinds[step->kind_count++] = (struct holder_kind){
                (enum holder_type)key[0], key[1] ? region_format(region, "%s", key + 1) : NULL};
        }
        if (!chain->thread_id)
            chain->thread_id = node->thread_id;
    }
    if (chain->thread_id == SEVERAL_THREADS)
        chain->thread_id = 0;
}

void chains_hand_over(const struct chains *chains, const char *name, size_t count_max,
                      struct heap_holders *holders)
{
    struct node **counted = memory_zeroed(chains->count + 1, sizeof(struct node *));
    size_t count = 0;

    for (size_t i = 0; i < chains->count; i++) {
        if (chains->nodes[i]->count)
            counted[count++] = chains->nodes[i];
    }
    qsort(counted, count, sizeof(struct node *), compare_nodes);
    holders->count = count < count_max ? count : count_max;
    holders->other_chains = count - holders->count;
    holders->chains =
        region_allocate(&holders->region, (holders->count + 1) * sizeof(*holders->chains));
    for (size_t i = 0; i < count; i++) {
        if (i < holders->count)
            describe(chains, counted[i], name, &holders->region, &holders->chains[i]);
        else
            holders->other_bytes += counted[i]->bytes;
    }
    free(counted);
}
