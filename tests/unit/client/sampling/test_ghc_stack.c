#include "unit.h"

#include <string.h>

#include "sampling/ghc_stack.h"

#define WORDS 400
#define CODE 0x400000
#define HEAP 0x4200000000

/* A frame's address tells its type and size, in place of an info table. */
static uint64_t frame(uint64_t type, uint64_t payload)
{
    return CODE + (type << 16) + (payload << 8);
}

static bool read_code(void *context, uint64_t address, void *into, size_t bytes)
{
    uint64_t code = address + 16 - CODE, table[2] = {code >> 8 & 0xff, code >> 16};

    (void)context;
    if (bytes == 8) {
        code = address - CODE;
        memcpy(into, &(uint64_t){code & 0xff}, bytes);
    } else if (code >> 16 < 66 && code % 256 == 0) {
        memcpy(into, table, bytes);
    }
    return code >> 16 < 66 && (bytes == 8 || code % 256 == 0);
}

struct made {
    uint64_t words[GHC_CHUNKS_MAX][2 * WORDS];
    struct ghc_chunk chunks[GHC_CHUNKS_MAX];
    uint64_t returns[2 * WORDS];
    size_t return_count;
};

static void make_chunk(struct made *made, size_t index, uint64_t *seed, size_t junk, bool last)
{
    static const uint64_t types[] = {30, 30, 30, 31, 32, 33, 34, 55, 56, 57, 65};
    uint64_t *words = made->words[index];
    size_t at = junk;

    for (size_t i = 0; i < 2 * WORDS; i++)
        words[i] = HEAP + unit_random(seed) % 0x100000;
    while (at < WORDS) {
        uint64_t type = types[unit_random(seed) % 11];
        uint64_t payload = unit_random(seed) % 8 + (type == 31 ? 70 : 0);

        words[at] = frame(type, payload);
        if (type == 30 || type == 31)
            made->returns[made->return_count++] = words[at];
        if (type == 32)
            words[at + 1] = payload;
        at += payload + (type == 32 ? 3 : 1);
    }
    words[at] = last ? frame(36, 0) : frame(35, 1);
    at += last ? 1 : 2;
    made->chunks[index] = (struct ghc_chunk){HEAP << index, words, at, (HEAP << index) + 8 * at};
}

static enum ghc_end walk(const struct made *made, size_t chunks, size_t capacity,
                         uint64_t *addresses, size_t *count)
{
    struct ghc_stack stack = {made->chunks, chunks, read_code, NULL};

    return ghc_stack_walk(&stack, HEAP, addresses, capacity, count);
}

static void test_every_return_is_found_above_any_junk(void **state)
{
    uint64_t seed = 1, addresses[2 * WORDS];
    size_t count;

    (void)state;
    for (int round = 0; round < 500; round++) {
        struct made made = {0};
        size_t chunks = 1 + round % 2;

        make_chunk(&made, 0, &seed, unit_random(&seed) % (GHC_SKIPPED_WORDS_MAX + 1), chunks == 1);
        if (chunks == 2)
            make_chunk(&made, 1, &seed, 0, true);
        assert_int_equal(walk(&made, chunks, 2 * WORDS, addresses, &count), GHC_WHOLE);
        assert_int_equal(count, made.return_count);
        assert_memory_equal(addresses, made.returns, 8 * count);
    }
}

static void test_a_cut_is_told_from_a_break(void **state)
{
    uint64_t seed = 2, addresses[2 * WORDS];
    struct made made = {0};
    size_t count;

    (void)state;
    make_chunk(&made, 0, &seed, 0, false);
    assert_int_equal(walk(&made, 1, 2 * WORDS, addresses, &count), GHC_TOO_DEEP);
    assert_int_equal(count, made.return_count);
    assert_int_equal(walk(&made, 1, 3, addresses, &count), GHC_TOO_DEEP);
    assert_int_equal(count, 3);

    made.chunks[0].end += 8;
    made.chunks[0].word_count++;
    assert_int_equal(walk(&made, 1, 2 * WORDS, addresses, &count), GHC_BROKEN);
    assert_int_equal(count, 0);
    assert_int_equal(walk(&made, 0, 2 * WORDS, addresses, &count), GHC_BROKEN);

    made.chunks[0].word_count -= 10;
    assert_int_equal(walk(&made, 1, 2 * WORDS, addresses, &count), GHC_TOO_DEEP);
    assert_memory_equal(addresses, made.returns, 8 * count);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_return_is_found_above_any_junk),
        cmocka_unit_test(test_a_cut_is_told_from_a_break),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
