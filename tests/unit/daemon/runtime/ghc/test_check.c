/* The threads are declared as in GHC's rts/include/rts/storage/TSO.h, so C lays them out. */
#include "unit.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/ghc_heap.h"
#include "lib/proc.h"
#include "runtime/ghc/check.h"

struct tso_9_4 {
    const void *info, *link, *global_link, *stack;
    uint16_t what_next, why_blocked;
    uint32_t flags;
    const void *block_info;
    uint64_t id;
    uint32_t saved_errno, dirty;
    const void *bound, *capability, *transaction, *exceptions, *queues;
    int64_t alloc_limit;
    uint32_t stack_words;
};

struct tso_9_14 {
    const void *info, *link, *global_link, *stack;
    uint16_t what_next;
    uint32_t flags, why_blocked;
    const void *block_info;
    uint64_t id;
    uint32_t saved_errno, dirty;
    const void *bound, *capability, *transaction, *label, *exceptions, *queues;
    int64_t alloc_limit;
    uint32_t stack_words;
};

#define NURSERY 888
#define FIELD(type, name) (offsetof(struct type, name) - GHC_PLAIN_HEADER)
#define HEAP_LAYOUT(type, label)                                                                   \
    ((struct ghc_tso_layout){FIELD(type, why_blocked), FIELD(type, block_info), FIELD(type, id),   \
                             8, FIELD(type, dirty), FIELD(type, capability),                       \
                             FIELD(type, transaction), label, FIELD(type, stack_words)})
#define CODE_LAYOUT(type)                                                                          \
    ((struct ghc_layout){.reg_current_nursery = NURSERY,                                           \
                         .tso_why_blocked = offsetof(struct type, why_blocked),                    \
                         .tso_id = offsetof(struct type, id),                                      \
                         .tso_id_bytes = 8,                                                        \
                         .tso_alloc_limit = offsetof(struct type, alloc_limit),                    \
                         .array_length = GHC_PLAIN_HEADER})

static struct ghc_info infos[GHC_LAST_CLOSURE + 2];
static const void *end, *stack, *label, *capability[128];
static struct tso_9_14 threads[2];
static struct {
    struct ghc_generation head;
    uint64_t others[2];
    struct ghc_generation_tail tail;
} generations[2], *youngest;
static struct ghc_gc_mode mode = {.generations = 2};
static struct ghc_facts facts;
static struct ghc_block *blocks;
static int memory_fd;

static const void *code(uint32_t type)
{
    infos[type].type = type;
    return &infos[type + 1];
}

static int start(void **state)
{
    (void)state;
    end = code(GHC_CONSTR_NOCAF);
    stack = code(GHC_STACK);
    label = code(GHC_ARR_WORDS);
    capability[0] = code(GHC_BLACKHOLE);
    capability[(GHC_CAPABILITY_TABLE + NURSERY) / GHC_WORD] = &blocks[9];
    blocks[9].start = (uintptr_t)blocks + 9 * GHC_BLOCK;
    memset(generations, 0, sizeof(generations));
    for (size_t i = 0; i < 2; i++) {
        threads[i] = (struct tso_9_14){code(GHC_TSO),
                                       &end,
                                       &end,
                                       &stack,
                                       .what_next = 1,
                                       .why_blocked = GHC_ON_MVAR_READ,
                                       .block_info = &end,
                                       .id = i + 1,
                                       .capability = capability,
                                       .label = i ? &label : NULL,
                                       .exceptions = &end,
                                       .queues = &end,
                                       .alloc_limit = -4096};
        generations[i].head.threads = (uintptr_t)&threads[i];
        generations[i].head.next = (uintptr_t)&generations[1];
        generations[i].tail.old_threads = (uintptr_t)&end;
    }
    youngest = generations;
    facts = (struct ghc_facts){.layout = CODE_LAYOUT(tso_9_14),
                               .gc_mode = {.address = (uintptr_t)&mode},
                               .youngest = {.address = (uintptr_t)&youngest}};
    facts.layout.tso_label = offsetof(struct tso_9_14, label);
    return 0;
}

/* Either text is a part of the answer, or null. Leaves a sound process behind. */
static void expect(const char *fault, const char *unchecked)
{
    struct ghc_check check = ghc_check_memory(&facts, memory_fd);

    assert_true(fault ? check.fault && strstr(check.fault, fault) : !check.fault);
    assert_true(unchecked ? check.unchecked && strstr(check.unchecked, unchecked)
                          : !check.unchecked);
    start(NULL);
}

static void the_threads_of_9_4_and_9_14_are_those_of_9_0_and_9_10(void **state)
{
    struct ghc_layout longer = CODE_LAYOUT(tso_9_14);
    struct tso_9_4 old = {code(GHC_TSO),           &end, &end, &stack, .what_next = 1, .id = 7,
                          .capability = capability};

    (void)state;
    assert_memory_equal(&HEAP_LAYOUT(tso_9_4, 0), &ghc_tso_layouts[GHC_TSO_9_0],
                        sizeof(*ghc_tso_layouts));
    assert_memory_equal(&HEAP_LAYOUT(tso_9_14, FIELD(tso_9_14, label)),
                        &ghc_tso_layouts[GHC_TSO_9_10], sizeof(*ghc_tso_layouts));
    assert_true(ghc_check_is_tested_layout(&CODE_LAYOUT(tso_9_4)));
    assert_true(ghc_check_is_tested_layout(&longer));
    longer.tso_alloc_limit += GHC_WORD;
    assert_false(ghc_check_is_tested_layout(&longer));
    expect(NULL, NULL);
    facts.layout = CODE_LAYOUT(tso_9_4);
    generations[0].head.threads = (uintptr_t)&end;
    generations[1].head.threads = (uintptr_t)&old;
    expect(NULL, NULL);
}

static void each_fault_is_named(void **state)
{
    (void)state;
    threads[1].info = code(GHC_TSO + 1);
    expect("a thread has another closure type", NULL);
    stack = code(GHC_STACK + 1);
    expect("stack", NULL);
    threads[0].what_next = 5;
    expect("unknown state", NULL);
    threads[0].why_blocked = 17;
    expect("unknown reason", NULL);
    facts.layout.tso_label += GHC_WORD;
    expect("label", NULL);
    blocks[9].start += GHC_BLOCK;
    expect("descriptor", NULL);
    threads[0].id = 0;
    expect("no id", NULL);
    threads[0].id = threads[1].id;
    expect("same id", NULL);
    threads[0].id = (uintptr_t)&end;
    threads[1].id = (uintptr_t)&stack;
    expect("id should be", NULL);
    facts.layout.tso_alloc_limit -= GHC_WORD;
    expect("allocation counter", NULL);
}

static void a_bad_moment_is_no_fault(void **state)
{
    (void)state;
    youngest = NULL;
    expect(NULL, "not started");
    generations[0].head.threads = generations[1].head.threads = (uintptr_t)&end;
    expect(NULL, "none yet");
    threads[0].info = code(GHC_WHITEHOLE);
    expect(NULL, "moved");
    stack = (const char *)&threads[1] + 1;
    expect(NULL, "moved");
    generations[1].head.threads = GHC_BLOCK;
    expect(NULL, "could not be read");
    threads[1].info = code(GHC_CONSTR);
    generations[1].tail.old_blocks = 1;
    expect(NULL, "moved");
    threads[1].info = code(GHC_CONSTR);
    generations[0].tail.old_threads = (uintptr_t)&threads[0];
    expect(NULL, "moved");
}

static void a_program_may_set_its_counters_to_anything(void **state)
{
    (void)state;
    threads[0].alloc_limit = (intptr_t)&end;
    threads[1].alloc_limit = INT64_MAX;
    expect(NULL, NULL);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_setup(the_threads_of_9_4_and_9_14_are_those_of_9_0_and_9_10, start),
        cmocka_unit_test_setup(each_fault_is_named, start),
        cmocka_unit_test_setup(a_bad_moment_is_no_fault, start),
        cmocka_unit_test_setup(a_program_may_set_its_counters_to_anything, start),
    };

    blocks = aligned_alloc(GHC_MEGABLOCK, GHC_MEGABLOCK);
    memory_fd = proc_open_memory(getpid(), false);
    return cmocka_run_group_tests(tests, NULL, NULL);
}
