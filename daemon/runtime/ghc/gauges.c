/*
 * The runtime does not count its threads, but each generation lists its own. A list holds still
 * but for new threads at its head, unless that generation is collected. So a count stands if no
 * collection of it was under way or took place meanwhile, which the generations themselves show.
 */
#include "runtime/ghc/gauges.h"

#include <errno.h>
#include <unistd.h>

#include "lib/ghc_heap.h"
#include "runtime/ghc/generations.h"
#include "runtime/live_data.h"

#define THREADS_MAX 2000000
#define ATTEMPTS 20
#define ATTEMPT_PAUSE_US 500

struct thread_count {
    uint64_t info; /* of every TSO */
    uint64_t listed;
    uint64_t alive; /* a thread that has ended stays listed until it is collected */
};

static int count_list(const struct generations *all, const struct generation *generation,
                      struct thread_count *count)
{
    uint64_t words[(GHC_PROFILED_HEADER + GHC_TSO_WHAT_NEXT) / GHC_WORD + 1];
    const uint64_t *fields = words + all->header_bytes / GHC_WORD;

    for (uint64_t tso = generation->threads; tso != generation->old_threads;
         tso = fields[GHC_TSO_NEXT / GHC_WORD]) {
        uint16_t what_next;

        if (++count->listed > THREADS_MAX)
            return -E2BIG;
        if (live_data_read(all->memory_fd, tso, words, sizeof(words)))
            return -EAGAIN;
        count->info = count->info ?: words[0];
        if (words[0] != count->info)
            return -EAGAIN;
        what_next = (uint16_t)fields[GHC_TSO_WHAT_NEXT / GHC_WORD];
        count->alive += what_next != GHC_THREAD_KILLED && what_next != GHC_THREAD_COMPLETE;
    }
    return 0;
}

/* The young lists are short, and come first. The oldest is good until a major collection. */
static int count_threads(const struct generations *all, struct thread_count *count)
{
    struct generation before[GENERATIONS_MAX];
    unsigned oldest = all->count - 1;
    int error = generations_read(all, before);

    /* Two lists have the same head only if both are empty. */
    for (unsigned i = 1; !error && i <= oldest; i++)
        error = before[i].old_threads == before[0].old_threads ? 0 : -EAGAIN;
    for (unsigned i = 0; !error && i < oldest; i++)
        error = count_list(all, &before[i], count);
    if (!error && !generations_are_unchanged(all, before, 0))
        error = -EAGAIN;
    error = error ?: count_list(all, &before[oldest], count);
    return !error && !generations_are_unchanged(all, before, oldest) ? -EAGAIN : error;
}

static struct runtime_gauge read_threads(const struct ghc_facts *ghc, int memory_fd,
                                         const struct ghc_gc_mode *mode)
{
    struct generations all;
    const char *why_not = generations_locate(ghc, memory_fd, mode, &all);
    uint64_t spent = 0;

    if (mode->is_nonmoving)
        why_not = "the non-moving collector keeps lists of threads that perfd cannot read";
    if (why_not)
        return (struct runtime_gauge){.why_not = why_not};
    for (int attempt = 0; attempt < ATTEMPTS && spent < THREADS_MAX / ATTEMPTS; attempt++) {
        struct thread_count count = {0};
        int error = count_threads(&all, &count);

        if (!error)
            return (struct runtime_gauge){.value = count.alive};
        if (error == -E2BIG)
            return (struct runtime_gauge){
                .why_not = "there are more than 2,000,000 threads, the most that perfd counts"};
        spent += count.listed;
        usleep(ATTEMPT_PAUSE_US);
    }
    return (struct runtime_gauge){.why_not = "a collection moved the threads during every count",
                                  .is_passing = true};
}

static struct runtime_gauge read_heap(const struct ghc_facts *ghc, int memory_fd)
{
    uint64_t megablocks;

    if (!ghc->megablocks.address)
        return (struct runtime_gauge){
            .why_not = "the code of this GHC runtime does not show where it keeps that size"};
    if (generations_read_global(memory_fd, ghc->megablocks, &megablocks, 8) || !megablocks)
        return (struct runtime_gauge){.why_not = "the runtime has not started"};
    return (struct runtime_gauge){.value = megablocks * GHC_MEGABLOCK};
}

void ghc_gauges_read(const struct runtime *runtime, int memory_fd, struct runtime_gauges *gauges)
{
    const struct ghc_facts *ghc = ghc_facts_of(runtime);
    struct ghc_gc_mode mode = generations_read_mode(ghc, memory_fd);

    gauges->heap = read_heap(ghc, memory_fd);
    gauges->threads = read_threads(ghc, memory_fd, &mode);
    gauges->no_live_bytes =
        mode.is_nonmoving ? "the non-moving collector does not know them as a pause ends" : NULL;
}
