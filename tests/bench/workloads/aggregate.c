/* Feeds perfd's model with records that are laid out as BPF writes them into a ring. */
#include <math.h>

#include "model/model.h"
#include "workload.h"

#define BUFFER_BYTES (16 * 1024 * 1024)
#define RECORD_BYTES_MAX 256
#define THREADS 16
#define TAGS 20

struct sender {
    uint64_t meters[METER_COUNTERS];
    int open_tag; /* from 1; 0 between windows */
};

/* Each record follows a word that holds its length, and is padded to whole words. */
static uint64_t buffer[BUFFER_BYTES / sizeof(uint64_t)];

/* Log-normal: 19 in 20 values lie within a factor of 7 of the median. */
static uint64_t around(double median)
{
    return (uint64_t)(median * exp(sqrt(-2 * log(1 - drand48())) * cos(2 * M_PI * drand48())));
}

static uint64_t sometimes(double chance, double median)
{
    return drand48() < chance ? around(median) : 0;
}

static void advance(uint64_t *meters, double scale)
{
    uint64_t cpu_ns = around(20e3 * scale), blocked_ns = sometimes(0.3, 500e3);
    uint64_t gc_ns = sometimes(0.1, 200e3), runqueue_ns = sometimes(0.4, 10e3);

    meters[METER_TIME] += cpu_ns + blocked_ns + gc_ns + runqueue_ns;
    meters[METER_CPU] += cpu_ns;
    meters[METER_BLOCKED] += blocked_ns;
    meters[METER_FAULTS] += sometimes(0.05, 8);
    meters[METER_SWITCHES] += (blocked_ns > 0) + (runqueue_ns > 0);
    meters[METER_ALLOC] += 8 * around(4e3 * scale);
    meters[METER_GC] += gc_ns;
    meters[METER_BLOCKED_MVAR + lrand48() % 4] += blocked_ns;
}

/* Opens or closes the sender's window. Returns the end of the record. */
static uint64_t *write_marker(uint64_t *at, struct sender *sender, uint64_t thread, bool haskell)
{
    bool opens = !sender->open_tag;
    int tag = opens ? 1 + (int)(lrand48() % TAGS) : sender->open_tag;
    struct record head = {.value_count = haskell ? METER_COUNTERS : METERS_OF_OS_THREAD,
                          .thread = thread};
    char *values = (char *)(at + 1) + sizeof(head);
    size_t value_bytes = head.value_count * sizeof(uint64_t);
    const char *prefix = opens ? "START:" : "END:";

    advance(sender->meters, tag);
    sender->open_tag = opens ? tag : 0;
    head.kind = haskell ? RECORD_GHC_EVENT : opens ? RECORD_START : RECORD_END;
    head.text_bytes =
        1 + sprintf(values + value_bytes, "%sGET /api/route/%d", haskell ? prefix : "", tag);
    memcpy(at + 1, &head, sizeof(head));
    memcpy(values, sender->meters, value_bytes);
    *at = sizeof(head) + value_bytes + head.text_bytes;
    return at + 1 + (*at + 7) / 8;
}

/* Leaves no window open, so the buffer can be replayed. Returns its end. */
static const uint64_t *fill_buffer(bool haskell)
{
    const uint64_t *limit = buffer + (BUFFER_BYTES - (THREADS + 1) * RECORD_BYTES_MAX) / 8;
    struct sender senders[THREADS] = {0};
    uint64_t *at = buffer;

    srand48(1);
    while (at < limit) {
        long thread = lrand48() % THREADS;

        at = write_marker(at, &senders[thread], 1000 + thread, haskell);
    }
    for (long thread = 0; thread < THREADS; thread++) {
        if (senders[thread].open_tag)
            at = write_marker(at, &senders[thread], 1000 + thread, haskell);
    }
    return at;
}

/* Takes "c" or "haskell", and how often to go through the buffer. */
static void aggregate(char **arguments)
{
    static const struct spellings spellings;
    bool haskell = strcmp(arguments[0], "haskell") == 0;
    unsigned met = NEEDS_RUN_DELAY | NEEDS_GC | NEEDS_FORKS |
                   (haskell ? NEEDS_HASKELL | NEEDS_ALLOC | NEEDS_WAKEUPS : 0);
    const uint64_t *end = fill_buffer(haskell);
    struct model *model = model_new(&spellings);
    const struct tally *tally = model_add_tally(model);
    struct metric_plan *plan = &model->plans[haskell ? THREAD_HASKELL : THREAD_OS];
    long records = 0, windows = 0, before_ns, cpu_ns;

    *plan = (struct metric_plan){.wanted = metric_set_possible(met), .marker_cost_ns = 1500};
    measure_plan_corrected(plan);
    before_ns = thread_cpu_ns();
    for (long pass = number(arguments[1]); pass > 0; pass--) {
        for (const uint64_t *at = buffer; at < end; at += 1 + (*at + 7) / 8, records++)
            CHECK(model_record(model, at + 1, *at));
    }
    cpu_ns = thread_cpu_ns() - before_ns;
    for (const struct row *row = tally->rows; row; row = row->hh.next)
        windows += (long)row->figures.sums[TAG_WINDOWS];
    CHECK(HASH_COUNT(tally->rows) == THREADS * TAGS);
    printf("{\"records\":%ld,\"windows\":%ld,\"cpu_ns\":%ld}", records, windows, cpu_ns);
    model_free(model);
}

int main(int argc, char **argv)
{
    static const struct command commands[] = {{"aggregate", 2, aggregate}, {0}};

    return workload_main(argc, argv, commands);
}
