/* Where labelThread, the C function behind labelThread#, keeps a label. */
#include "target/ghc/runtime.h"

/* From id to alloc_limit, in a TSO that has no field for a label. */
#define UNLABELLED_TSO_SPAN 56

static bool is_variable(const struct binary *binary, uint64_t address)
{
    const struct binary_segment *segment = binary_segment_at(binary, address);

    return address && segment && segment->writable;
}

/* From 9.6, tso->label = array. In 9.2 and 9.4, insertHashTable(threadLabels, tso->id, copy). */
bool labels_recognise(struct runtime *runtime, uint64_t function)
{
    SCOPED_FLOW flow = flow_function(&runtime->code, function);
    struct ghc_layout *layout = &runtime->result->layout;
    struct value tso = flow_argument(1), label = flow_argument(2);
    int32_t offset;

    for (const struct step *step = flow.steps; step < flow.steps + flow.count; step++) {
        uint64_t table = value_as_global(step_argument(step, 0));

        if (step->effect.stores && value_equal(step->effect.stored, label) &&
            value_offset_from(step->effect.address, tso, &offset) && offset > layout->tso_id &&
            offset < layout->tso_alloc_limit) {
            layout->tso_label = offset;
            return true;
        }
        if (step_calls(step) && is_variable(runtime->code.binary, table) &&
            value_equal(step_argument(step, 1), value_field(tso, layout->tso_id)) &&
            step_argument(step, 2).root >= ROOT_RESULT) {
            runtime->result->label_table_address = table;
            return true;
        }
    }
    return false;
}

/* Whether it is known if labelThread# takes a byte array or a C string. */
bool labels_are_understood(const struct runtime *runtime)
{
    const struct ghc_layout *layout = &runtime->result->layout;

    return layout->tso_label || layout->tso_alloc_limit - layout->tso_id == UNLABELLED_TSO_SPAN;
}
