#include "example.h"

#include "profile/boxes.h"

static void boxes_lie_in_name_order_within_their_callers(void **state)
{
    (void)state;
    add(1, "main b", 3);
    add(2, "main a", 1);
    add(1, "main", 4);
    assert_holds(written(PROFILE_SVG, 0),
                 "data-depth=\"2\" data-start=\"10000000\" data-weight=\"30000000\"><title>b\n"
                 "total 37.5%, 30.0ms, 3 samples\nself 37.5%, 30.0ms, 3 samples\n/srv/shop</title>"
                 "<rect x=\"162.00\"");
    assert_holds(output, "<title>main\ntotal 100%, 80.0ms, 8 samples\nself 50.0%,");
    assert_holds(output, ">native</text>");
    assert_null(strstr(output, ">Haskell</text>"));
    assert_null(strstr(output, "boxes are left out"));
}

static void a_huge_profile_keeps_its_widest_boxes_and_all_its_weight(void **state)
{
    static const char *const names[] = {"a", "b", "c", "d"};
    uint64_t seed = 3, self = 0, *ends;
    struct boxes boxes;

    (void)state;
    for (int round = 0; round < 6000; round++) {
        struct frame frames[16];
        size_t depth = 1 + unit_random(&seed) % 16;

        for (size_t i = 0; i < depth; i++)
            frames[i] = (struct frame){names[unit_random(&seed) % 4], .line = round % 2};
        add_frames(round % 3, frames, depth, 1 + unit_random(&seed) % 5);
    }
    add(1, "x x x x x x x x x x x x x x x wide", 6);
    boxes = boxes_lay_out(profile);
    assert_int_equal(boxes.count, 1 + BOXES_MAX);
    ends = calloc(1 + profile->nodes.count, sizeof(*ends));
    for (size_t i = 1; i < boxes.count; i++) {
        const struct box *box = &boxes.all[boxes.shown[i]], *caller = &boxes.all[box->caller];
        uint64_t end = box->start + box->total.weight;

        assert_true(box->start >= caller->start && box->start >= ends[box->caller]);
        assert_true(end <= caller->start + caller->total.weight);
        ends[box->caller] = end;
        self += box->self.weight;
    }
    assert_true(boxes.left_out_weight > 0);
    assert_int_equal(self + boxes.left_out_weight, profile->amount.weight);
    assert_holds(written(PROFILE_SVG, 0), "narrowest or deepest boxes are left out");
    assert_holds(output, "<title>wide\n");
    assert_in_range(output_size, 0, 4 << 20);
    free(ends);
    boxes_free(&boxes);
}

static void a_deep_stack_is_cut_and_says_so(void **state)
{
    static struct frame frames[BOXES_DEPTH_MAX + 7];

    (void)state;
    for (size_t i = 0; i < BOXES_DEPTH_MAX + 7; i++)
        frames[i].name = "f";
    add_frames(1, frames, BOXES_DEPTH_MAX + 7, 1);
    add(1, "g", 3);
    assert_holds(written(PROFILE_SVG, 0),
                 "The 7 narrowest or deepest boxes are left out, with a self share of 25.0%.");
    assert_holds(output, "pruned\" data-depth=\"1024\"");
    assert_null(strstr(output, "data-depth=\"1025\""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(boxes_lie_in_name_order_within_their_callers),
        TEST(a_huge_profile_keeps_its_widest_boxes_and_all_its_weight),
        TEST(a_deep_stack_is_cut_and_says_so),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
