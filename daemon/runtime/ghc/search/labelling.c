/* Where labelThread, the C function behind labelThread#, keeps a label. */
#include "runtime/ghc/search/steps.h"

/* From id to alloc_limit, in a TSO that has no field for a label. */
#define UNLABELLED_TSO_SPAN 56

/* The variable that holds the table, if the step is insertHashTable(table, key, ...). Else 0. */
static uint64_t table_of_insertion(const struct analysis *analysis, const struct flow_step *step,
                                   struct value key)
{
    uint64_t table = value_as_global(step_argument(step, 0));
    const struct binary_segment *segment = binary_segment_at(analysis->binary, table);

    return segment && segment->writable && value_equal(step_argument(step, 1), key) ? table : 0;
}

/* The debug runtime leaves the insertion to updateThreadLabel(key, copy). */
static uint64_t table_of_helper(const struct analysis *analysis, uint64_t function)
{
    SCOPED_FLOW flow = flow_function(analysis->code, function);
    uint64_t table = 0;

    for (const struct flow_step *step = flow.steps; !table && step < flow.steps + flow.count;
         step++) {
        if (step_calls(step) && value_equal(step_argument(step, 2), flow_argument(1)))
            table = table_of_insertion(analysis, step, flow_argument(0));
    }
    return table;
}

/* From 9.6, tso->label = array. Before, insertHashTable(threadLabels, tso->id, copy), if at all. */
bool labels_recognise(struct analysis *analysis, uint64_t function)
{
    SCOPED_FLOW flow = flow_function(analysis->code, function);
    struct ghc_layout *layout = &analysis->result->layout;
    struct value tso = flow_argument(1), id = value_field(tso, layout->tso_id);
    int32_t offset;

    for (const struct flow_step *step = flow.steps; step < flow.steps + flow.count; step++) {
        uint64_t table = 0;

        if (value_equal(step->effect.stored, flow_argument(2)) &&
            value_offset_from(step->effect.address, tso, &offset) && offset > layout->tso_id &&
            offset < layout->tso_alloc_limit) {
            layout->tso_label = offset;
            return true;
        }
        if (!step_calls(step))
            continue;
        if (step_argument(step, 2).root >= ROOT_RESULT)
            table = table_of_insertion(analysis, step, id);
        if (value_equal(step_argument(step, 0), id) && step_argument(step, 1).root >= ROOT_RESULT)
            table = table_of_helper(analysis, step->instruction.target);
        if (table) {
            analysis->result->label_table_address = table;
            return true;
        }
    }
    return false;
}

/* Whether it is known if labelThread# takes a byte array or a C string. */
bool labels_are_understood(const struct analysis *analysis)
{
    const struct ghc_layout *layout = &analysis->result->layout;

    return layout->tso_label || layout->tso_alloc_limit - layout->tso_id == UNLABELLED_TSO_SPAN;
}
