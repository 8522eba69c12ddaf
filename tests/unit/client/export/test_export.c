#include "client/sample.h"

#include "export/address.h"
#include "export/prometheus.h"

static void addresses_default_to_loopback(void **state)
{
    static const char *const good[][2] = {{"9737", "127.0.0.1:9737"},
                                          {":1", "127.0.0.1:1"},
                                          {"localhost:80", "127.0.0.1:80"},
                                          {"0.0.0.0:65535", "0.0.0.0:65535"},
                                          {"[::1]:0", "[::1]:0"}};
    static const char *const bad[] = {"",       ":",     "65536", "-1",        "1 ",
                                      "::1:80", "[::1]", "[]:80", "127.0.0.1", "name:80"};
    union address address;

    (void)state;
    for (size_t i = 0; i < sizeof(good) / sizeof(*good); i++) {
        char *text;

        assert_int_equal(address_parse(&address, good[i][0]), 0);
        text = address_format(&address);
        assert_string_equal(text, good[i][1]);
        free(text);
    }
    for (size_t i = 0; i < sizeof(bad) / sizeof(*bad); i++)
        assert_true(address_parse(&address, bad[i]) < 0);
}

static void buckets_are_cumulative_and_numbers_exact(void **state)
{
    static const char *const lines[] = {"_bucket{service=\"s\",tag=\"a\\nb\",le=\"0.000001\"} 3\n",
                                        "le=\"0.00000125\"} 7\n",
                                        "le=\"0.0000064\"} 7\n",
                                        "le=\"1000\"} 7\n",
                                        "le=\"+Inf\"} 15\n",
                                        "_sum{service=\"s\",tag=\"a\\nb\"} 9007199254.740993001\n",
                                        "perfd_traced_seconds_total{service=\"s\"} 20\n"};
    json_t *services = json_loads(
        "[{\"name\":\"s\",\"traced_ns\":20000000000,\"tags\":[{\"tag\":\"a\\nb\",\"metrics\":"
        "{\"wall_ns\":{\"unit\":\"ns\",\"count\":15,\"total\":9007199254740993001,"
        "\"histogram\":[[0,1],[1000,2],[1001,4],[1000000000001,8]]}}}]}]",
        0, NULL);
    json_t *json = json_pack("{s:o}", "services", services);
    struct services reply = {0};
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);

    (void)state;
    assert_null(codec_decode(sample_region(), json, &services_shape, false, &reply));
    prometheus_print(out, &reply);
    fclose(out);
    for (size_t i = 0; i < sizeof(lines) / sizeof(*lines); i++)
        if (!strstr(text, lines[i]))
            fail_msg("no %s", lines[i]);
    assert_null(strstr(text, "perfd_markers_total{"));
    free(text);
    json_decref(json);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(addresses_default_to_loopback),
        cmocka_unit_test(buckets_are_cumulative_and_numbers_exact),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
