#include "example.h"

#include "client/field.h"

static json_int_t samples_of(const char *name, const char *part)
{
    json_t *row;
    size_t i;

    json_array_foreach(json_object_get(parsed, "functions"), i, row)
        if (strcmp(field_text(row, "name"), name) == 0)
            return field_integer(json_object_get(row, part), "samples");
    return 0;
}

static void random_stacks_add_up_as_a_plain_count_does(void **state)
{
    static const char *const names[] = {"a", "b", "c", "d", "e", "f"};
    uint64_t seed = 7, self[6] = {0}, total[6] = {0}, by_thread[5] = {0};
    json_t *thread;
    size_t index;

    (void)state;
    for (int round = 0; round < 5000; round++) {
        uint64_t samples = 1 + unit_random(&seed) % 9, id = unit_random(&seed) % 5;
        size_t depth = 1 + unit_random(&seed) % 8;
        struct frame frames[8];
        bool seen[6] = {false};

        for (size_t i = 0; i < depth; i++) {
            size_t name = unit_random(&seed) % 6;

            frames[i] = (struct frame){names[name], .line = unit_random(&seed) % 3};
            self[name] += i == 0 ? samples : 0;
            total[name] += seen[name] ? 0 : samples;
            seen[name] = true;
        }
        by_thread[id] += samples;
        add_frames(id, frames, depth, samples);
    }
    written_json(PROFILE_JSON, 0);
    for (int i = 0; i < 6; i++) {
        assert_int_equal(samples_of(names[i], "self"), self[i]);
        assert_int_equal(samples_of(names[i], "total"), total[i]);
    }
    assert_int_equal(json_array_size(json_object_get(parsed, "threads")), 5);
    json_array_foreach(json_object_get(parsed, "threads"), index, thread)
        assert_int_equal(field_integer(thread, "samples"), by_thread[field_integer(thread, "id")]);
}

static void a_thread_is_its_process_kind_id_and_label(void **state)
{
    uint32_t thread = thread_of(1, "first");

    (void)state;
    assert_int_not_equal(thread_of(1, "last"), thread);
    assert_int_equal(thread_of(1, "first"), thread);
    assert_int_equal(thread_of(1, ""), thread_of(1, NULL));
    assert_string_equal(thread_at(profile, thread)->label, "first");
    assert_int_not_equal(profile_thread(profile, &(struct profile_thread){42, true, 1, "first"}),
                         thread);
    assert_int_not_equal(profile_thread(profile, &(struct profile_thread){43, false, 1, "first"}),
                         thread);
}

static void missing_and_overlong_names_are_marked(void **state)
{
    char name[PROFILE_TEXT_MAX * 2] = "";

    (void)state;
    add_frames(1, NULL, 0, 1);
    add_frames(1, (struct frame[]){{.name = ""}, {.name = NULL}}, 2, 2);
    assert_string_equal(written(PROFILE_FOLDED, 0), "[no stack] 1\n[unknown];[unknown] 2\n");
    memset(name, 'x', sizeof(name) - 1);
    add(1, name, 3);
    assert_int_equal(strspn(strchr(written(PROFILE_FOLDED, 0), 'x'), "x"), PROFILE_TEXT_MAX);
    assert_holds(output, "x... 3\n");
}

static void frames_past_the_limit_keep_their_weight_and_callers(void **state)
{
    (void)state;
    add(1, "main", 1);
    for (uint32_t line = 1; line < PROFILE_FRAMES_MAX; line++)
        profile_stack(profile, &(struct frame){"f", .line = line}, 1);
    assert_false(profile->frames_full);
    add(1, "main new", 2);
    add_frames(1, &(struct frame){"f", .line = 5}, 1, 3);
    add_frames(1, &(struct frame){"f", .line = 0}, 1, 4);
    assert_string_equal(written(PROFILE_FOLDED, 0),
                        "[too many frames] 4\nf 3\nmain 1\nmain;[too many frames] 2\n");
    assert_holds(written(PROFILE_TOP, 0), "The limit of 262,144 different frames was reached");
}

static void stacks_past_the_limits_keep_their_weight(void **state)
{
    (void)state;
    add(1, "a b", 1);
    profile->nodes_max = profile->nodes.count;
    add(1, "a c", 2);
    profile->entries_max = profile->entries.count;
    add(2, "a b", 4);
    add(1, "a b", 8);
    assert_string_equal(written(PROFILE_FOLDED, 0), "[too many stacks] 6\na;b 9\n");
    assert_holds(written(PROFILE_TOP, 0), "count as [too many stacks]");
}

static void threads_past_the_limit_become_one(void **state)
{
    json_t *threads;

    (void)state;
    for (int id = 0; id < PROFILE_THREADS_MAX + 5; id++)
        add(id, "main", 1);
    thread_of(99999, "late");
    threads = json_object_get(written_json(PROFILE_JSON, 0), "threads");
    assert_int_equal(json_array_size(threads), PROFILE_THREADS_MAX + 1);
    assert_holds(output, "\"id\":null,\"kind\":null,\"label\":\"[other threads]\",\"samples\":5,");
    assert_holds(output, "The limit of 4,096 threads was reached");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(random_stacks_add_up_as_a_plain_count_does),
        TEST(a_thread_is_its_process_kind_id_and_label),
        TEST(missing_and_overlong_names_are_marked),
        TEST(frames_past_the_limit_keep_their_weight_and_callers),
        TEST(stacks_past_the_limits_keep_their_weight),
        TEST(threads_past_the_limit_become_one),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
