#include "unit.h"

#include "sampling/filter.h"

#define WINDOWS 6
#define SLOW_NS 50

struct window {
    uint64_t start_ns, end_ns;
    bool chosen, given_up;
};

static bool is_open(const struct window *window, uint64_t now_ns)
{
    return window->start_ns <= now_ns && now_ns < window->end_ns;
}

/* Windows overlap in any way. A sample counts once if any chosen one around it proves slow. */
static void test_samples_count_once_if_a_window_was_slow(void **state)
{
    struct options options = {.slower_than_ns = SLOW_NS, .values[OPTION_WINDOW] = "ch*"};
    uint64_t seed = 3;

    (void)state;
    for (int round = 0; round < 200; round++) {
        struct profile *profile = profile_new();
        struct filter_counts counts = {0}, expected = {0};
        struct filter *filter =
            &(struct filter){.options = &options, .profile = profile, .counts = &counts};
        struct sample_group sample = {profile_thread(profile, &(struct profile_thread){0}),
                                      profile_stack(profile, &(struct frame){.name = "f"}, 1), 0, 1,
                                      1};
        struct window windows[WINDOWS];

        for (struct window *window = windows; window < windows + WINDOWS; window++) {
            window->start_ns = unit_random(&seed) % 200;
            window->given_up = unit_random(&seed) % 5 == 0;
            window->end_ns =
                window->start_ns + 1 + unit_random(&seed) % (window->given_up ? 40 : 90);
            window->chosen = unit_random(&seed) % 3;
        }
        for (sample.time_ns = 0; sample.time_ns < 300; sample.time_ns++) {
            bool inside = false, slow = false, unsure = false;
            struct open_windows open = {0};
            struct region region = {0};

            for (int id = 0; id < WINDOWS; id++) {
                const struct window *window = &windows[id];
                uint64_t wall_ns = window->end_ns - window->start_ns;

                if (sample.time_ns == window->end_ns)
                    filter_close(filter, id, window->given_up ? 0 : wall_ns);
                if (!is_open(window, sample.time_ns))
                    continue;
                list_add(&region, &open,
                         REGION_NEW(&region, struct open_window,
                                    window->chosen ? "chosen" : "other", .id = id,
                                    .start_ns = (int64_t)window->start_ns));
                inside |= window->chosen;
                slow |= window->chosen && wall_ns > SLOW_NS;
                unsure |= window->chosen && window->given_up;
            }
            assert_int_equal(filter_admits(filter, NULL, &open), inside);
            if (inside) {
                filter_add(filter, &sample, &open);
                ++*(slow ? &expected.kept : unsure ? &expected.undecided : &expected.filtered);
            }
            region_free(&region);
        }
        filter_finish(filter);
        assert_memory_equal(&counts, &expected, sizeof(counts));
        profile_free(profile);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_samples_count_once_if_a_window_was_slow),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
