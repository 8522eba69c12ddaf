/*
 * A request on each line, after a byte that chooses its status or makes it a pattern of --route.
 * Every tag must be short, printable UTF-8 without parameters, and the same when asked for again.
 */
#include <jansson.h>

#include "fuzz.h"
#include "model/routes.h"
#include "model/tags.h"

static void check_request(struct routes *routes, const struct route_request *request,
                          unsigned status)
{
    char *peeked = strdup(routes_peek(routes, request)), marked[TAG_SHOWN_MAX];
    char *tag = strdup(routes_tag(routes, request, status));
    json_t *text = json_string(tag);

    REQUIRE(text && strlen(tag) <= TAG_SHOWN_MAX && !strpbrk(tag, "?#;\x7f"));
    for (const char *at = tag; *at; at++)
        REQUIRE((unsigned char)*at >= ' ');
    REQUIRE(status != 200 || strcmp(tag, peeked) == 0);
    REQUIRE(strcmp(tag, routes_tag(routes, request, status)) == 0);
    REQUIRE(routes_marked_tag(request, marked, sizeof(marked)) <= sizeof(marked));
    json_decref(text);
    free(peeked);
    free(tag);
}

static void take_line(struct routes *routes, struct route_patterns *patterns, uint8_t choice,
                      const uint8_t *line, size_t bytes)
{
    static const unsigned statuses[] = {200, 404, 500, 0};
    char *text = memcpy(malloc(bytes + 1), line, bytes);
    const char *space = memchr(text, ' ', bytes);
    struct failure failure;

    text[bytes] = '\0';
    if (choice & 8 && route_patterns_add(patterns, text, &failure) == 0)
        routes_fix(routes, patterns);
    else if (space)
        check_request(routes,
                      &(struct route_request){text, space + 1, space - text,
                                              text + bytes - space - 1, choice & 4},
                      statuses[choice & 3]);
    free(text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct routes *routes = routes_new();
    struct route_patterns patterns = {0};

    for (size_t at = 0; at < size;) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t bytes = end ? (size_t)(end - data) - at : size - at;

        if (bytes)
            take_line(routes, &patterns, data[at], data + at + 1, bytes - 1);
        at += bytes + 1;
    }
    routes_free(routes);
    return 0;
}
