#include "binary/stand_ins.h"

#include "lib/memory.h"

#define DEPTH_UNKNOWN (-1)
#define DEPTH_UNSET (-2)
#define VISITS_MAX (1 << 20)
#define DEPTH_BYTES_MAX (1 << 30)

/* An instruction that can run, with the ways to it and from it. */
struct node {
    const struct step *step;
    struct node *next, *target; /* by going on and by jumping; or null */
    struct node *previous;      /* whose `next` it is; or null */
    struct node *jumper;        /* the first whose `target` it is; they are linked by `sibling` */
    struct node *sibling;
    int64_t depth; /* the bytes that the function has taken of the stack before it */
    uint32_t seen_in;
    bool is_exit;
    bool is_paid_for; /* a branch that has a probe already */
};

struct graph {
    const struct piece *pieces;
    size_t piece_count;
    struct node *nodes; /* piece after piece, so the function begins at the first */
    struct node **pending;
    uint32_t search_number;
    size_t branch_count;
    uint64_t visits;
};

/* The last jump on each way to one return. */
struct ways {
    struct node *nodes[STAND_INS_MAX];
    uint32_t taken[STAND_INS_MAX];
    size_t count;
};

static struct node *node_at(const struct graph *graph, uint64_t address)
{
    struct node *first = graph->nodes;

    for (size_t i = 0; i < graph->piece_count; first += graph->pieces[i++].count) {
        const struct step *step = piece_step_at(&graph->pieces[i], address);

        if (step)
            return step->reached ? first + (step - graph->pieces[i].steps) : NULL;
    }
    return NULL;
}

static void link_piece(const struct graph *graph, const struct piece *piece, struct node *node)
{
    for (size_t i = 0; i < piece->count; i++, node++) {
        const struct step *step = &piece->steps[i];

        node->step = step;
        node->depth = DEPTH_UNSET;
        if (!step->reached)
            continue;
        if (step_goes_on(step) && i + 1 < piece->count) {
            node->next = node + 1;
            node->next->previous = node;
        }
        if (step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH)
            node->target = node_at(graph, step->target);
        if (node->target) {
            node->sibling = node->target->jumper;
            node->target->jumper = node;
        }
    }
}

/* A node's depth changes at most twice: to a number, and to unknown where two ways disagree. */
static void find_depths(const struct graph *graph)
{
    size_t count = 0;

    graph->nodes->depth = 0;
    graph->pending[count++] = graph->nodes;
    while (count) {
        const struct node *node = graph->pending[--count];
        struct node *followers[] = {node->next, node->target};
        int64_t depth = node->depth + node->step->pushes;

        if (node->depth == DEPTH_UNKNOWN || !node->step->keeps_depth || depth < 0 ||
            depth > DEPTH_BYTES_MAX)
            depth = DEPTH_UNKNOWN;
        for (size_t i = 0; i < ARRAY_LENGTH(followers); i++) {
            struct node *follower = followers[i];

            if (!follower || follower->depth == depth || follower->depth == DEPTH_UNKNOWN)
                continue;
            follower->depth = follower->depth == DEPTH_UNSET ? depth : DEPTH_UNKNOWN;
            graph->pending[count++] = follower;
        }
    }
}

/* A probe fires whether or not its branch is taken, so it would fire on each turn of a loop. */
static bool is_in_loop(struct graph *graph, struct node *branch)
{
    size_t count = 0;

    graph->search_number++;
    graph->pending[count++] = branch;
    while (count) {
        const struct node *node = graph->pending[--count];
        struct node *followers[] = {node->next, node->target};

        if (++graph->visits > VISITS_MAX)
            return true;
        for (size_t i = 0; i < ARRAY_LENGTH(followers); i++) {
            if (followers[i] == branch)
                return true;
            if (followers[i] && followers[i]->seen_in != graph->search_number) {
                followers[i]->seen_in = graph->search_number;
                graph->pending[count++] = followers[i];
            }
        }
    }
    return false;
}

static bool add_way(struct ways *ways, struct node *jump, uint32_t taken)
{
    const struct step *step = jump->step;
    size_t i = 0;

    while (i < ways->count && ways->nodes[i] != jump)
        i++;
    if (i == STAND_INS_MAX || !step->emulated || !step->probeable || jump->is_exit ||
        jump->depth < 0)
        return false;
    ways->count += i == ways->count;
    ways->nodes[i] = jump;
    ways->taken[i] |= taken;
    return true;
}

/* Goes back from a return. False if on some way there is work after the last jump. */
static bool find_ways(const struct graph *graph, const struct node *node, struct ways *ways)
{
    for (size_t steps = 0; steps <= STAND_IN_TAIL_STEPS_MAX && node != graph->nodes; steps++) {
        struct node *previous = node->previous;

        for (struct node *jumper = node->jumper; jumper; jumper = jumper->sibling) {
            if (!add_way(ways, jumper, jumper->step->taken))
                return false;
        }
        if (!previous)
            return true;
        if (previous->step->flow == FLOW_BRANCH)
            return add_way(ways, previous, ~previous->step->taken);
        if (!previous->step->trivial)
            return false;
        node = previous;
    }
    return false;
}

static bool pay_for_branches(struct graph *graph, const struct ways *ways)
{
    size_t count = graph->branch_count;

    for (size_t i = 0; i < ways->count; i++) {
        struct node *node = ways->nodes[i];

        if (node->step->flow == FLOW_BRANCH && !node->is_paid_for &&
            (++count > STAND_IN_BRANCHES_MAX || is_in_loop(graph, node)))
            return false;
    }
    for (size_t i = 0; i < ways->count; i++)
        ways->nodes[i]->is_paid_for = true;
    graph->branch_count = count;
    return true;
}

static void replace(struct graph *graph, struct body_exit *exit)
{
    const struct node *node = node_at(graph, exit->step.address);
    struct ways ways = {0};

    if (node->depth > 0 || !find_ways(graph, node, &ways) || !pay_for_branches(graph, &ways))
        return;
    exit->stand_in_count = ways.count;
    exit->stand_ins = memory_zeroed(ways.count + 1, sizeof(*exit->stand_ins));
    for (size_t i = 0; i < ways.count; i++)
        exit->stand_ins[i] =
            (struct stand_in){*ways.nodes[i]->step, ways.taken[i], ways.nodes[i]->depth};
}

uint64_t stand_ins_find(const struct piece *pieces, size_t piece_count, uint64_t entry_site,
                        struct body_exit *exits, size_t exit_count)
{
    struct graph graph = {.pieces = pieces, .piece_count = piece_count};
    size_t count = 0;

    for (size_t i = 0; i < piece_count; i++)
        count += pieces[i].count;
    graph.nodes = memory_zeroed(count + 1, sizeof(*graph.nodes));
    graph.pending = memory_zeroed(2 * count + 1, sizeof(struct node *));
    for (size_t i = 0, first = 0; i < piece_count; first += pieces[i++].count)
        link_piece(&graph, &pieces[i], graph.nodes + first);
    find_depths(&graph);
    node_at(&graph, entry_site)->is_paid_for = true;
    for (size_t i = 0; i < exit_count; i++)
        node_at(&graph, exits[i].step.address)->is_exit = true;
    for (size_t i = 0; i < exit_count; i++) {
        if (exits[i].kind == EXIT_RETURN && exits[i].own && !exits[i].step.emulated)
            replace(&graph, &exits[i]);
    }
    free(graph.nodes);
    free(graph.pending);
    return graph.visits;
}
