#include <stdlib.h>
#include <string.h>

#include "lib/memory.h"
#include "support/text.h"
#include "top/activity.h"
#include "top/screen.h"
#include "top/terminal.h"
#include "unit.h"

#define BUCKETS 50

/* A reply of Totals with one tag, whose bucket `i` has the value 100 * i. */
static struct totals *reply_of(const int counts[BUCKETS], int traced_ns)
{
    json_t *histogram = json_array(), *reply;
    struct totals *totals;
    int count = 0;

    for (int i = 0; i < BUCKETS; i++) {
        count += counts[i];
        if (counts[i])
            json_array_append_new(histogram, json_pack("[i,i]", 100 * i, counts[i]));
    }
    reply = json_pack("{s:i,s:i,s:i,s:i,s:i,s:i,s:[{s:i,s:s,s:{s:{s:i,s:i}},s:o}]}",
                      "start_unix_ns", 1, "blind_ns", 0, "cpu_ns", 0, "markers", 2 * count, "lost",
                      0, "traced_ns", traced_ns, "tags", "id", 0, "tag", "t", "metrics", "wall_ns",
                      "count", count, "total", 7 * count, "histogram", histogram);
    totals = reply_decode((struct region){0}, reply, &totals_shape, NULL, 0);
    json_decref(reply);
    assert_non_null(totals);
    return totals;
}

static int compare(const void *left, const void *right)
{
    return *(const int *)left - *(const int *)right;
}

static void test_percentiles_are_those_of_the_new_windows(void **state)
{
    (void)state;
    for (uint64_t round = 0, seed = 1; round < 300; round++) {
        int counts[BUCKETS] = {0}, values[300], count = 1 + (int)(unit_random(&seed) % 300);
        struct activity activity = {0};
        struct totals *reply, *before, *after;
        const struct activity_row *row;

        for (uint64_t i = 0; i < round; i++)
            counts[unit_random(&seed) % BUCKETS]++;
        reply = reply_of(counts, 1000);
        before = totals_copy(&activity.region, reply);
        reply_free(reply);
        for (int i = 0; i < count; i++)
            counts[values[i] = (int)(unit_random(&seed) % BUCKETS)]++;
        after = reply_of(counts, 1000 + 500000000);
        qsort(values, count, sizeof(*values), compare);

        activity_add(&activity, &(struct process){0}, before, after);
        reply_free(after);
        row = activity.rows.items[0];
        assert_int_equal(row->count, count);
        assert_true(row->figures[ACTIVITY_RATE] == 2.0 * count);
        assert_int_equal(row->figures[ACTIVITY_P50_NS], 100 * values[(count * 50 + 99) / 100 - 1]);
        assert_int_equal(row->figures[ACTIVITY_P99_NS], 100 * values[(count * 99 + 99) / 100 - 1]);
        assert_int_equal(row->figures[ACTIVITY_MAX_NS], 100 * values[count - 1]);
        assert_int_equal(activity_total(row, "wall_ns"), 7 * count);
        assert_true(isnan(row->figures[ACTIVITY_CPU_SHARE]));
        region_free(&activity.region);
    }
}

static struct activity *random_activity(uint64_t *seed)
{
    static const char *const tags[] = {"a", "\x1b[2J\n\xe2\x80\xae", "漢字漢字漢字漢字漢字漢字漢字",
                                       "GET /a/very/long/route/with/many/parts/in/it/:id"};
    struct activity *activity = memory_zeroed(1, sizeof(*activity));
    struct region *region = &activity->region;

    for (int pid = 1, last = (int)(unit_random(seed) % 6); pid <= last; pid++) {
        struct process *status =
            REGION_NEW(region, struct process, pid, tags[pid % 4], .state = "tracing");
        struct totals totals = {.traced_ns = 1000000000, .markers = 9, .lost = pid % 2};

        list_add(region, &status->notes, REGION_NEW(region, struct string, tags[pid % 4]));
        for (uint64_t i = unit_random(seed) % 5; i < 4; i++) {
            struct tag_totals *tag = REGION_NEW(region, struct tag_totals, .tag = tags[i]);

            list_add(region, &tag->metrics,
                     REGION_NEW(region, struct metric_sum, "wall_ns",
                                .count = (int64_t)(unit_random(seed) % 100000)));
            list_add(region, &totals.tags, tag);
        }
        activity_add(activity, status, NULL, &totals);
    }
    return activity;
}

/* Without colour, a frame is nothing but lines that are placed, erased and written. */
static void check_frame(char *frame, int lines, int columns)
{
    while (*frame) {
        char *text, *end, next;

        assert_memory_equal(frame, "\x1b[", 2);
        assert_in_range(strtol(frame + 2, &text, 10), 1, lines);
        assert_memory_equal(text, ";1H\x1b[", 5);
        assert_true(text[5] == 'K' || text[5] == 'J');
        text += 6;
        end = strchrnul(text, '\x1b');
        next = *end;
        *end = '\0';
        assert_null(strpbrk(text, "\r\n"));
        assert_in_range(text_width(text), 0, columns);
        *end = next;
        frame = end;
    }
}

static void test_any_keys_leave_a_screen_that_fits(void **state)
{
    static const unsigned char typed[] = "\x1b[A\x1b[B\x1bOB\x1b[6~\x1b[F\r\r\x1b[Ds/a\x7f\xe6\x1b";
    struct screen screen = {0};
    uint64_t seed = 7;

    (void)state;
    text_setup();
    for (int round = 0; round < 3000; round++) {
        const unsigned char *key = typed + unit_random(&seed) % (sizeof(typed) - 1);
        int lines = 1 + (int)(unit_random(&seed) % 12),
            columns = 1 + (int)(unit_random(&seed) % 110);
        char *frame;
        size_t size;
        FILE *out = open_memstream(&frame, &size);

        if (round % 5 == 0)
            screen_update(&screen, round % 50 ? random_activity(&seed) : NULL, "Waiting for it");
        assert_true(screen_press(&screen, terminal_key(&key, typed + sizeof(typed) - 1)));
        if (round % 20 == 0)
            screen_press(&screen, KEY_ESCAPE);
        screen_draw(&screen, out, lines, columns);
        fclose(out);
        check_frame(frame, lines, columns);
        free(frame);
    }
    screen_clear(&screen);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_percentiles_are_those_of_the_new_windows),
        cmocka_unit_test(test_any_keys_leave_a_screen_that_fits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
