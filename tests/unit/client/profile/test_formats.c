#include <errno.h>
#include <zlib.h>

#include "example.h"

#include "client/field.h"
#include "profile/protobuf.h"

static void add_example(void)
{
    thread_of(1, "worker");
    add(1, "main walk walk leaf", 50);
    add(2, "main walk walk leaf", 25);
    add(1, "main walk", 20);
    add(1, "main", 5);
}

static void formats_are_known_by_name_and_extension(void **state)
{
    (void)state;
    assert_int_equal(formats_by_name("speedscope"), PROFILE_SPEEDSCOPE);
    assert_int_equal(formats_by_name("flame"), -EINVAL);
    assert_int_equal(formats_by_extension("a.txt"), PROFILE_TOP);
    assert_int_equal(formats_by_extension("a.collapsed"), PROFILE_FOLDED);
    assert_int_equal(formats_by_extension("a.json/B.SVG"), PROFILE_SVG);
    assert_int_equal(formats_by_extension("a.speedscope.json"), PROFILE_SPEEDSCOPE);
    assert_int_equal(formats_by_extension("a.pb.gz"), PROFILE_PPROF);
    assert_int_equal(formats_by_extension("a.pprof.gz"), PROFILE_PPROF);
    assert_int_equal(formats_by_extension("a.svg.gz"), -EINVAL);
    assert_int_equal(formats_by_extension("svg"), -EINVAL);
}

static void the_table_counts_recursion_once_and_ends_with_the_remarks(void **state)
{
    struct string *notes[] = {&(struct string){"a note"}};

    (void)state;
    add_example();
    info.lost = 1;
    info.filtered = 1200;
    info.coverage = 0.5;
    info.notes = (struct strings){.items = notes, .count = 1};
    assert_string_equal(written(PROFILE_TOP, 2),
                        "shop (pid 42): 100 samples in 2.00s, interval 10.0ms, CPU time 1.00s\n"
                        "\n"
                        "          ------- self --------  -- total ---\n"
                        "function  share   time  samples  share   time  object\n"
                        "leaf      75.0%  750ms       75  75.0%  750ms  shop\n"
                        "walk      20.0%  200ms       20  95.0%  950ms  shop\n"
                        "and 1 more, with a self share of 5.0%; -n sets the number of rows\n"
                        "\n"
                        "1 sample was lost; the figures cover the rest.\n"
                        "1,200 samples are left out by the filters.\n"
                        "Samples were taken for 50.0% of the time; the figures cover that part.\n"
                        "Note: a note\n");
    info.only_rts_filtered = true;
    assert_non_null(strstr(written(PROFILE_TOP, 2), "1,200 samples are left out with GHC's own "
                                                    "threads, which --rts-threads adds.\n"));
}

static void the_table_fits_the_terminal_and_json_has_every_row(void **state)
{
    char name[400];
    int lines = 0;

    (void)state;
    for (int i = 0; i < 40; i++) {
        snprintf(name, sizeof(name), "%0300d", i);
        add_frames(1, &(struct frame){.name = name, .object = name}, 1, 123456789);
    }
    for (const char *line = written(PROFILE_TOP, 0); *line; line = strchr(line, '\n') + 1, lines++)
        assert_in_range(strcspn(line, "\n"), 0, TEXT_COLUMNS);
    assert_int_equal(lines, 4 + FORMATS_DEFAULT_ROWS + 1);
    assert_int_equal(json_array_size(json_object_get(written_json(PROFILE_JSON, 0), "functions")),
                     40);
    assert_int_equal(field_integer(written_json(PROFILE_JSON, 3), "omitted_rows"), 37);
}

static void json_has_the_figures_and_what_was_measured(void **state)
{
    (void)state;
    add_example();
    assert_string_equal(
        written(PROFILE_JSON, 1),
        "{\"schema\":1,\"subject\":\"shop (pid 42)\",\"measure\":\"cpu\",\"unit\":\"ns\","
        "\"interval_ns\":10000000,\"start_unix_ns\":1700000000000000000,"
        "\"duration_ns\":2000000000,\"coverage\":1.0,\"samples\":100,\"weight\":1000000000,"
        "\"lost\":0,\"filtered\":0,\"functions\":[{\"name\":\"leaf\",\"object\":\"/srv/shop\","
        "\"kind\":\"native\",\"self\":{\"samples\":75,\"weight\":750000000,\"share\":0.75},"
        "\"total\":{\"samples\":75,\"weight\":750000000,\"share\":0.75}}],\"omitted_rows\":2,"
        "\"threads\":[{\"pid\":42,\"id\":1,\"kind\":\"os\",\"label\":\"worker\",\"samples\":75,"
        "\"weight\":750000000,\"share\":0.75},{\"pid\":42,\"id\":2,\"kind\":\"os\",\"label\":null,"
        "\"samples\":25,\"weight\":250000000,\"share\":0.25}],\"notes\":[]}\n");
}

static void folded_stacks_are_merged_and_sorted(void **state)
{
    (void)state;
    add_example();
    add_frames(3, &(struct frame){.name = "main", .object = "/other", .line = 3}, 1, 1);
    assert_string_equal(written(PROFILE_FOLDED, 0),
                        "main 6\nmain;walk 20\nmain;walk;walk;leaf 75\n");
}

static void a_counter_is_shown_by_its_counts(void **state)
{
    (void)state;
    info.measure = "cache-misses";
    info.unit = PROFILE_COUNT;
    profile_add(profile, thread_of(1, NULL),
                profile_stack(profile, &(struct frame){.name = "f"}, 1), 2, 12345);
    assert_string_equal(written(PROFILE_FOLDED, 0), "f 12345\n");
    assert_holds(written(PROFILE_TOP, 0), "cache-misses 12.3k\n");
    assert_holds(output, "share  count  samples");
    assert_holds(written(PROFILE_SPEEDSCOPE, 0), "\"unit\":\"none\"");
}

static void speedscope_has_a_profile_per_thread(void **state)
{
    json_t *profiles, *frames, *stack;

    (void)state;
    add_example();
    profiles = json_object_get(written_json(PROFILE_SPEEDSCOPE, 0), "profiles");
    frames = json_object_get(json_object_get(parsed, "shared"), "frames");
    assert_int_equal(json_array_size(profiles), 2);
    assert_string_equal(field_text(json_array_get(profiles, 0), "name"),
                        "worker (thread 1, pid 42)");
    assert_holds(output, "\"weights\":[500000000,200000000,50000000]");
    assert_int_equal(field_integer(json_array_get(profiles, 1), "endValue"), 250 * MS);
    stack = json_array_get(json_object_get(json_array_get(profiles, 1), "samples"), 0);
    assert_int_equal(json_array_size(stack), 4);
    for (size_t i = 0; i < 4; i++)
        assert_string_equal(
            field_text(json_array_get(frames, json_integer_value(json_array_get(stack, i))),
                       "name"),
            ((const char *[]){"main", "walk", "walk", "leaf"})[i]);
}

static void protobuf_has_the_wire_format(void **state)
{
    static const char expected[] = "\x1a\x03\x08\x96\x01"
                                   "\x12\x02hi"
                                   "\x80\x01\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01";
    struct message outer = {0}, inner = {0};

    (void)state;
    protobuf_number(&inner, 1, 150);
    protobuf_number(&inner, 2, 0);
    protobuf_nest(&outer, 3, &inner);
    protobuf_string(&outer, 2, "hi");
    protobuf_number(&outer, 16, UINT64_MAX);
    assert_int_equal(outer.size, sizeof(expected) - 1);
    assert_memory_equal(outer.bytes, expected, outer.size);
    free(outer.bytes);
    free(inner.bytes);
}

static void assert_pprof_holds(const char *text)
{
    static unsigned char plain[1 << 22];
    z_stream zip = {.next_out = plain, .avail_out = sizeof(plain)};

    zip.next_in = (unsigned char *)written(PROFILE_PPROF, 0);
    zip.avail_in = output_size;
    assert_int_equal(inflateInit2(&zip, MAX_WBITS + 16), Z_OK);
    assert_int_equal(inflate(&zip, Z_FINISH), Z_STREAM_END);
    assert_int_equal(zip.avail_in, 0);
    assert_non_null(memmem(plain, zip.total_out, text, strlen(text)));
    inflateEnd(&zip);
}

static void a_large_pprof_file_is_one_whole_gzip_stream(void **state)
{
    uint64_t seed = 1;
    char name[32];

    (void)state;
    for (int i = 0; i < 20000; i++) {
        snprintf(name, sizeof(name), "%llx", (unsigned long long)unit_random(&seed));
        add(1, name, 1);
    }
    assert_pprof_holds(name);
}

static void hostile_texts_break_no_format(void **state)
{
    struct string *notes[] = {&(struct string){HOSTILE}};
    const char *escaped = "</title><script>x</script>]]>&;\"\\n\\x01\\xff\\uffff";
    struct frame frames[] = {{.name = "line 12"}, {HOSTILE, HOSTILE, HOSTILE, 1, FRAME_JIT}};

    (void)state;
    info.subject = info.measure = HOSTILE;
    info.notes = (struct strings){.items = notes, .count = 1};
    thread_of(1, HOSTILE);
    add_frames(1, frames, 2, 3);
    assert_string_equal(written(PROFILE_FOLDED, 0),
                        "</title><script>x</script>]]>&:\"\\n\\x01\\xff\\uffff;line_12 3\n");
    assert_null(strpbrk(written(PROFILE_TOP, 0), "\x01\xff"));
    assert_string_equal(field_text(written_json(PROFILE_JSON, 0), "subject"), escaped);
    assert_holds(field_text(written_json(PROFILE_SPEEDSCOPE, 0), "name"), escaped);
    assert_pprof_holds(escaped);
    assert_null(strpbrk(written(PROFILE_SVG, 0), "\x01\xff\xef"));
    assert_null(strstr(output, "<script>x"));
    assert_null(strstr(output, "]]>&"));
    assert_holds(output, "<title>&lt;/title&gt;&lt;script&gt;x&lt;/script&gt;]]&gt;&amp;;\"\\n");
}

static void an_empty_profile_is_valid_in_every_format(void **state)
{
    (void)state;
    assert_holds(written(PROFILE_TOP, 0), "\n\nNo samples.\n");
    assert_string_equal(written(PROFILE_FOLDED, 0), "");
    assert_int_equal(json_array_size(json_object_get(written_json(PROFILE_JSON, 0), "functions")),
                     0);
    assert_int_equal(
        json_array_size(json_object_get(written_json(PROFILE_SPEEDSCOPE, 0), "profiles")), 1);
    assert_holds(written(PROFILE_SVG, 0), ">No samples.</text>\n</svg>\n");
    assert_pprof_holds("0 samples");
}

static void a_full_disk_is_reported(void **state)
{
    (void)state;
    add_example();
    for (int format = PROFILE_TOP; format <= PROFILE_PPROF; format++) {
        FILE *full = fopen("/dev/full", "w");

        assert_int_equal(formats_write(full, format, profile, &info, 0), -ENOSPC);
        fclose(full);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(formats_are_known_by_name_and_extension),
        TEST(the_table_counts_recursion_once_and_ends_with_the_remarks),
        TEST(the_table_fits_the_terminal_and_json_has_every_row),
        TEST(json_has_the_figures_and_what_was_measured),
        TEST(folded_stacks_are_merged_and_sorted),
        TEST(a_counter_is_shown_by_its_counts),
        TEST(speedscope_has_a_profile_per_thread),
        TEST(protobuf_has_the_wire_format),
        TEST(a_large_pprof_file_is_one_whole_gzip_stream),
        TEST(hostile_texts_break_no_format),
        TEST(an_empty_profile_is_valid_in_every_format),
        TEST(a_full_disk_is_reported),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
