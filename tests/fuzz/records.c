/* A ring's records, each after a byte with its length, with any values in any order. */
#include "fuzz.h"
#include "model/model.h"

static const struct spellings spellings;

/* A record of one byte stands for what perfd does between records. */
static void interrupt(struct model *model, uint8_t choice)
{
    if (choice < 2)
        model_expect_losses(model, choice);
    else if (choice == 2)
        model_pause(model);
    else if (choice == 3)
        model_cut_requests(model);
    else
        model_end_program(model);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct model *model = model_new(&spellings);

    model_add_tally(model);
    model->activity = activity_new();
    activity_set_runtime_threads(model->activity, size % 2);
    for (unsigned kind = 0; kind < THREAD_KIND_COUNT; kind++)
        model->plans[kind] = (struct metric_plan){
            .wanted = metric_set_possible(~0U), .counter_count = 2, .marker_cost_ns = 300};
    for (size_t at = 0; at < size && data[at] < size - at; at += data[at] + 1) {
        /* A block of its own, so that a read past its end shows. */
        void *record = memcpy(malloc(data[at]), data + at + 1, data[at]);

        if (data[at] == 1)
            interrupt(model, data[at + 1]);
        else
            model_record(model, record, data[at]);
        free(record);
    }
    model_free(model);
    return 0;
}
