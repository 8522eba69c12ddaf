#include "unit.h"

#include <errno.h>
#include <malloc.h>
#include <stdio.h>

#include "model/routes.h"
#include "model/tags.h"

static struct routes *routes;

static int begin(void **state)
{
    (void)state;
    routes = routes_new();
    return 0;
}

static int end(void **state)
{
    (void)state;
    routes_free(routes);
    return 0;
}

static struct route_request request_of(const char *line)
{
    const char *path = strchr(line, ' ') + 1;

    return (struct route_request){line, path, path - 1 - line, strlen(path), false};
}

static const char *tag(unsigned status, const char *line)
{
    struct route_request request = request_of(line);

    return routes_tag(routes, &request, status);
}

/* Between the two texts goes a word that is no identifier, and differs for each number. */
static const char *numbered(unsigned status, const char *before, unsigned number, const char *after)
{
    char line[256], word[16] = "w";

    for (size_t i = 1; number; number /= 20)
        word[i++] = (char)('g' + number % 20);
    snprintf(line, sizeof(line), "%s%s%s", before, word, after);
    return tag(status, line);
}

static void fix(const char *const *texts)
{
    struct route_patterns patterns = {0};
    struct failure failure;

    for (; *texts; texts++)
        assert_int_equal(route_patterns_add(&patterns, *texts, &failure), 0);
    routes_fix(routes, &patterns);
}

static void identifiers_collapse_as_in_the_haskell_module(void **state)
{
    FILE *file = fopen("tests/routes.tsv", "re");
    char path[128], route[128], line[256], wanted[256], marked[256];
    size_t cases = 0;

    (void)state;
    assert_non_null(file);
    for (; fscanf(file, "%127s %127s", path, route) == 2; cases++) {
        snprintf(line, sizeof(line), "GET %s", path);
        snprintf(wanted, sizeof(wanted), "GET %s", route);
        assert_string_equal(tag(200, line), wanted);

        struct route_request request = request_of(line);

        marked[routes_marked_tag(&request, marked, sizeof(marked) - 1)] = '\0';
        assert_string_equal(marked, wanted);
    }
    fclose(file);
    assert_true(cases > 40);
}

static void only_a_printable_path_is_kept(void **state)
{
    static const char *const cases[][2] = {
        {"GET /a?secret", "GET /a"},
        {"GET /a#secret/more", "GET /a"},
        {"GET /a;session=secret/b;secret", "GET /a/b"},
        {"GET /a%3Fsecret/more", "GET /a"},
        {"GET /a%3bsecret/b%23secret", "GET /a/b"},
        {"GET /a%253Fsecret", "GET /:id"},
        {"GET /a&key=secret", "GET /:id"},
        {"GET /to/https%3A%2F%2Fsecret", "GET /to/:id"},
        {"GET /name%40example.org/%34%32", "GET /:id/:id"},
        {"GET http://user:secret@host/a", "GET /a"},
        {"GET http://host?secret/a", "GET /"},
        {"CONNECT host:443", "CONNECT *"},
        {"OPTIONS *", "OPTIONS *"},
        {"SECRET /a", "OTHER /a"},
        {"GET /caf%C3%A9/Front%20Page/x%2Fy/z%", "GET /café/Front Page/x%2Fy/z%"},
        {"GET /%1b[m%00%0a\x7f", "GET /%1B[m%00%0A%7F"},
        {"GET /\xff/\xc0\xaf/\xed\xa0\x80/\xc3", "GET /%FF/%C0%AF/%ED%A0%80/%C3"},
        {"GET /%c2%9b%e2%80%ae%ef%bf%bf", "GET /%C2%9B%E2%80%AE%EF%BF%BF"},
        {"GET /a/b/c/d/e/f/g/h/i/j/k/l/m/n", "GET /a/b/c/d/e/f/g/h/i/j/k/l/*"},
    };
    struct route_request cut = request_of("GET /mail/half.a.name");

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(tag(200, cases[i][0]), cases[i][1]);
    cut.cut = true;
    assert_string_equal(routes_tag(routes, &cut, 200), "GET /mail/*");
}

static void values_past_100_share_a_row_and_none_is_renamed(void **state)
{
    struct route_request unseen = request_of("GET /users/unseen");

    (void)state;
    assert_string_equal(routes_peek(routes, &unseen), "GET /users/unseen");
    for (int round = 0; round < 2; round++) {
        for (unsigned i = 0; i < 300; i++)
            assert_int_equal(
                strcmp(numbered(200, "GET /users/", i, "/posts"), "GET /users/:other/posts") == 0,
                i >= 100);
    }
    assert_string_equal(routes_peek(routes, &unseen), "GET /users/:other");
    assert_string_equal(tag(200, "PUT /users/w"), "PUT /users/w");
    assert_string_equal(tag(200, "GET /users/7"), "GET /users/:id");
    assert_string_equal(tag(200, "GET /teams/red"), "GET /teams/red");
    assert_string_equal(tag(500, "GET /users/late/posts"), "GET /users/:other/posts");
    assert_string_equal(tag(404, "GET /users/nobody/posts"), "GET /users/:other/posts");
}

static void a_scanner_leaves_real_routes_readable(void **state)
{
    static const unsigned statuses[] = {404, 404, 400, 301, 405, 302, 403, 500, 0};
    static const char *const starts[] = {"GET /", "POST /api/", "BREW /", "GET /a/b/c/d/e/f/g/h/",
                                         "PUT /users/"};
    struct tag_table seen = {0};
    size_t bytes = mallinfo2().uordblks;

    (void)state;
    tag(303, "POST /login");
    for (unsigned i = 0; i < 100000; i++) {
        const char *text = numbered(statuses[i % 9], starts[i % 5], i, i % 2 ? "/x/y.php" : "");

        tag_intern(&seen, tag_identity(text, strlen(text)), text, strlen(text));
    }
    assert_in_range(HASH_COUNT(seen.tags), 100, 210);
    assert_true(mallinfo2().uordblks < bytes + (1 << 20));
    assert_string_equal(tag(404, "GET /new"), "GET " ROUTE_OVERFLOW);
    assert_string_equal(tag(200, "GET /new"), "GET /new");
    assert_string_equal(tag(404, "GET /new"), "GET /new");
    assert_string_equal(tag(200, "PUT /users/first"), "PUT /users/first");
    assert_string_equal(tag(303, "POST /login"), "POST /login");
    tag_table_clear(&seen);
}

static void many_pages_of_many_users_leave_room_for_other_routes(void **state)
{
    (void)state;
    for (unsigned user = 0; user < 200; user++) {
        char before[64];

        snprintf(before, sizeof(before), "%s/", numbered(200, "GET /users/", user, ""));
        for (unsigned page = 0; page < 50; page++)
            assert_string_not_equal(numbered(200, before, page, ""), "GET " ROUTE_OVERFLOW);
    }
    assert_string_equal(tag(200, "GET /health"), "GET /health");
    assert_string_equal(tag(200, "GET /users/w/w"), "GET /users/w/w");
}

static void a_server_that_serves_every_path_has_a_bounded_number_of_tags(void **state)
{
    struct tag_table seen = {0};

    (void)state;
    for (unsigned i = 0; i < 20000; i++) {
        char line[64] = "GET ";

        for (size_t bit = 0; bit < 12; bit++)
            memcpy(line + 4 + 2 * bit, i >> bit & 1 ? "/x" : "/y", sizeof("/x"));

        const char *text = tag(200, line);

        tag_intern(&seen, tag_identity(text, strlen(text)), text, strlen(text));
    }
    assert_int_equal(HASH_COUNT(seen.tags), ROUTES_SERVED_MAX + 1);
    tag_table_clear(&seen);
}

static void the_most_specific_pattern_names_the_row(void **state)
{
    static const char *const cases[][2] = {
        {"GET /users/ann", "GET /users/:name"}, {"GET /users/7;x?y", "GET /users/:name"},
        {"GET /users/me", "GET /users/me"},     {"PUT /users/ann", "PUT /users/:who"},
        {"GET /users/ann/x", "GET /users/*"},   {"GET /users/", "GET /users/*"},
        {"GET /users", "GET /users"},           {"MKCOL /users/ann", "OTHER /users/:name"},
        {"GET /%32024/a", "GET /2024/:slug"},   {"GET /2025/a", "GET /:id/a"},
    };

    (void)state;
    fix((const char *[]){"/users/*", "/users/:name", "/users/me", "PUT /users/:who", "/2024/:slug",
                         NULL});
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++)
        assert_string_equal(tag(i % 2 ? 200 : 404, cases[i][0]), cases[i][1]);
    fix((const char *[]){NULL});
    assert_string_equal(tag(200, "GET /users/ann"), "GET /users/ann");
}

static void bad_patterns_are_refused(void **state)
{
    static const char *const bad[] = {"users",
                                      "get /a",
                                      "/a b",
                                      "/a?b",
                                      "/a;b",
                                      "/:",
                                      "/:a.json",
                                      "/*/a",
                                      "/*.js",
                                      "/{name}",
                                      "/<name>",
                                      "/é",
                                      "/a/a/a/a/a/a/a/a/a/a/a/a/a"};
    struct route_patterns patterns = {0};
    struct failure failure;

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(bad); i++)
        assert_int_equal(route_patterns_add(&patterns, bad[i], &failure), -EINVAL);
    for (int i = 0; i <= ROUTE_PATTERNS_MAX; i++) {
        char text[16];

        snprintf(text, sizeof(text), "/%d", i);
        assert_int_equal(route_patterns_add(&patterns, text, &failure),
                         i < ROUTE_PATTERNS_MAX ? 0 : -E2BIG);
    }
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, begin, end)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(identifiers_collapse_as_in_the_haskell_module),
        TEST(only_a_printable_path_is_kept),
        TEST(values_past_100_share_a_row_and_none_is_renamed),
        TEST(a_scanner_leaves_real_routes_readable),
        TEST(many_pages_of_many_users_leave_room_for_other_routes),
        TEST(a_server_that_serves_every_path_has_a_bounded_number_of_tags),
        TEST(the_most_specific_pattern_names_the_row),
        TEST(bad_patterns_are_refused),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
