/*
 * Changes to a made-up Haskell process, each of which happens after some more reads. The walk over
 * its threads must end, with a sentence or with a list that keeps to its limits, and its
 * census with a sentence or with figures that add up.
 */
#include "../unit/client/heap/fake_groups.h"
#include "fuzz.h"
#include "heap/census.h"
#include "heap/closures.h"
#include "heap/holders.h"

#define CHANGED_WORDS 512 /* of each part of memory, which is where its contents are */

struct change {
    uint8_t reads_before, kind;
    uint16_t place;
    uint32_t value;
};

struct script {
    const uint8_t *data;
    size_t size, last_read;
};

static uint64_t address_of(uint32_t choice)
{
    static const uint64_t parts[] = {
        FAKE_STATIC,
        FAKE_END,
        FAKE_GENERATIONS,
        FAKE_HEAP,
        FAKE_HEAP + FAKE_SPACE_BYTES,
        FAKE_HEAP + 2 * FAKE_SPACE_BYTES,
        FAKE_HEAP + 3 * FAKE_SPACE_BYTES,
        FAKE_BLOCK(FAKE_THUNKS),
        FAKE_BLOCK(FAKE_COMPACT),
        FAKE_BLOCK(FAKE_SEGMENT),
        FAKE_BLOCK(FAKE_LARGE),
    };

    return parts[choice / CHANGED_WORDS % (sizeof(parts) / sizeof(*parts))] +
           choice % CHANGED_WORDS * GHC_WORD;
}

static void apply(struct fake *fake, const struct change *change)
{
    uint64_t *word = fake_at(fake, address_of(change->place));
    const uint64_t values[] = {change->value, (uint64_t)change->value << 32,
                               -(uint64_t)change->value, address_of(change->value),
                               fake_code(change->value % (GHC_LAST_CLOSURE + 1))};

    if (change->kind >= 250)
        fake_collect(fake, change->kind % 2, fake->thread_count < 20);
    else
        *word = values[change->kind % (sizeof(values) / sizeof(*values))];
}

static int play(struct fake *fake, uint64_t address)
{
    struct script *script = fake->context;
    struct change change;

    (void)address;
    while (script->size >= sizeof(change) &&
           fake->reads - script->last_read >= script->data[0] % 32U) {
        memcpy(&change, script->data, sizeof(change));
        apply(fake, &change);
        script->data += sizeof(change);
        script->size -= sizeof(change);
        script->last_read = fake->reads;
    }
    return 0;
}

static void check_threads(const struct heap_threads *threads)
{
    for (size_t i = 0; i < threads->count; i++) {
        const struct heap_thread *thread = &threads->items[i];

        REQUIRE(!i || thread[-1].id < thread->id);
        REQUIRE(heap_state_name(thread->state));
        REQUIRE(!thread->label || strlen(thread->label) <= HEAP_LABEL_MAX);
        REQUIRE(thread->stack->index < threads->stack_count);
        REQUIRE(thread->stack->count <= HEAP_FRAMES_MAX && thread->tvar_count <= HEAP_TVARS_MAX);
        REQUIRE(!thread->tvar_count || thread->tvars[0] == thread->object);
    }
}

static void check_closure(const struct heap_source *source, uint64_t closure)
{
    struct ghc_way way = {true, GHC_PLAIN_HEADER, &ghc_tso_layouts[GHC_TSO_9_10]};
    struct heap_reader reader;
    char name[32];

    heap_reader_init(&reader, source);
    REQUIRE(!heap_closure_words(&reader, &way, closure) ||
            heap_closure_info(&reader, closure).type);
    if (heap_constructor_name(&reader, &way, heap_word(&reader, closure), name, sizeof(name)))
        REQUIRE(strlen(name) < sizeof(name));
    heap_reader_clear(&reader);
}

static void check_census(const struct heap_source *source)
{
    struct heap_census_options options = {0};
    struct failure failure = {0};
    struct heap_census census;
    uint64_t bytes = 0;

    if (heap_census_read(source, NULL, &options, &census, &failure))
        REQUIRE(failure.code < 0 && failure.message[0]);
    for (size_t i = 0; i < census.count; i++) {
        const struct heap_kind *kind = &census.kinds[i];

        REQUIRE(kind->name[0] && kind->bytes && kind->count >= -1);
        REQUIRE(!i || kind[-1].bytes >= kind->bytes);
        bytes += kind->bytes;
    }
    REQUIRE(bytes == census.total_bytes && bytes <= FAKE_HEAP_BYTES);
    REQUIRE(census.maybe_garbage_bytes <= (int64_t)bytes);
    REQUIRE(!census.memory.rss_bytes || census.memory.outside_heap_bytes == FAKE_STATIC_BYTES);
    heap_census_clear(&census);
}

static void check_holders(const struct heap_source *source)
{
    struct heap_holders_options options = {
        .name = "MVar#", .chains_max = 2, .memory_bytes_max = HOLDERS_MEMORY_BYTES_MAX};
    struct failure failure = {0};
    struct heap_holders holders;

    if (heap_holders_read(source, NULL, &options, &holders, &failure))
        REQUIRE(failure.code < 0 && failure.message[0]);

    uint64_t bytes = holders.untraced_bytes + holders.other_bytes;

    for (size_t i = 0; i < holders.count; i++) {
        REQUIRE(holders.chains[i].step_count > 1 && holders.chains[i].count);
        bytes += holders.chains[i].bytes;
    }
    REQUIRE(bytes == holders.total_bytes && holders.untraced_bytes <= bytes);
    heap_holders_clear(&holders);
}

static void begin(struct fake *process, struct script *script)
{
    fake_init(process, 6, 5);
    process->before_read = play;
    process->context = script;
    process->waits_max = 8;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static struct fake process;
    struct heap_source source = fake_source(&process);
    static struct script script;
    struct failure failure = {0};
    struct heap_threads threads;

    script = (struct script){data, size, 0};
    begin(&process, &script);
    fake_init_groups(&process);
    check_census(&source);

    script = (struct script){data, size, 0};
    begin(&process, &script);
    fake_init_groups(&process);
    check_holders(&source);

    script = (struct script){data, size, 0};
    begin(&process, &script);
    if (heap_threads_read(&source, &threads, &failure) == 0)
        check_threads(&threads);
    else
        REQUIRE(failure.code < 0 && failure.message[0]);
    heap_threads_clear(&threads);
    check_closure(&source, address_of(size > 3 ? data[2] | data[3] << 8 : 0));
    return 0;
}
