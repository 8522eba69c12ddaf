#include "unit.h"

#include <stdlib.h>
#include <string.h>

#include "lib/packed.h"

static void numbers_read_back_and_need_no_escapes(void **state)
{
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        uint64_t number = round ? unit_random(&seed) >> round % 64 : UINT64_MAX, read;
        struct writer out = {0};
        const char *at;

        packed_write_number(&out, number);
        write_raw(&out, "", 1);
        assert_null(strpbrk(out.text, "\"\\\x7f"));
        at = out.text;
        assert_true(packed_read_number(&at, &read));
        assert_int_equal(read, number);
        assert_string_equal(at, "");
        free(out.text);
    }
}

static void histograms_read_back(void **state)
{
    static struct histogram_bucket sent[HISTOGRAM_BUCKETS_MAX], read[HISTOGRAM_BUCKETS_MAX];
    uint64_t seed = 5;

    (void)state;
    for (unsigned sparseness = 1; sparseness < 5000; sparseness *= 2) {
        struct writer out = {0};
        size_t count = 0, read_count;

        for (uint32_t i = 0; i < HISTOGRAM_BUCKETS_MAX; i++) {
            if (unit_random(&seed) % sparseness == 0)
                sent[count++] = (struct histogram_bucket){histogram_bucket_middle(i),
                                                          unit_random(&seed) >> i % 64 | 1};
        }
        packed_write_buckets(&out, sent, count);
        write_raw(&out, "", 1);
        assert_true(packed_read_buckets(out.text, read, &read_count));
        assert_int_equal(read_count, count);
        assert_memory_equal(read, sent, count * sizeof(*sent));
        free(out.text);
    }
}

static void damaged_text_is_refused(void **state)
{
    /* Cut short, no digit, no count, past the last bucket, and past 64 bits twice. */
    static const char *const texts[] = {"]", "!", ")", "]]G", ")||||||||||||G", ")]]]]]]]]]]]]]("};
    static struct histogram_bucket buckets[HISTOGRAM_BUCKETS_MAX];
    size_t count;

    (void)state;
    for (size_t i = 0; i < sizeof(texts) / sizeof(*texts); i++)
        assert_false(packed_read_buckets(texts[i], buckets, &count));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(numbers_read_back_and_need_no_escapes),
        cmocka_unit_test(histograms_read_back),
        cmocka_unit_test(damaged_text_is_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
