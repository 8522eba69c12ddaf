/* A profile to fill from texts such as "main parse read", and its output. */
#pragma once

#include <jansson.h>
#include <stdlib.h>
#include <string.h>

#include "unit.h"

#include "profile/formats.h"
#include "support/text.h"

#define MS 1000000ULL
#define HOSTILE "</title><script>x</script>]]>&;\"\n\x01\xff\xef\xbf\xbf"

static struct profile *profile;
static const char *labels[4]; /* by thread */
static struct profile_info info;
static char *output;
static size_t output_size;
static json_t *parsed;

static inline int start(void **state)
{
    (void)state;
    text_setup();
    profile = profile_new();
    memset(labels, 0, sizeof(labels));
    info = (struct profile_info){.subject = "shop (pid 42)",
                                 .measure = "cpu",
                                 .unit = PROFILE_NANOSECONDS,
                                 .interval_ns = 10 * MS,
                                 .start_unix_ns = 1700000000000000000,
                                 .duration_ns = 2000 * MS,
                                 .coverage = 1};
    return 0;
}

static inline int stop(void **state)
{
    (void)state;
    profile_free(profile);
    free(output);
    json_decref(parsed);
    output = NULL;
    parsed = NULL;
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, start, stop)

/* The thread's later samples have that label too. */
static inline uint32_t thread_of(uint64_t id, const char *label)
{
    if (id < sizeof(labels) / sizeof(*labels))
        labels[id] = label;
    return profile_thread(profile, &(struct profile_thread){.pid = 42, .id = id, .label = label});
}

static inline void add_frames(uint64_t thread, const struct frame *frames, size_t count,
                              uint64_t samples)
{
    const char *label = thread < sizeof(labels) / sizeof(*labels) ? labels[thread] : NULL;

    profile_add(profile, thread_of(thread, label), profile_stack(profile, frames, count), samples,
                samples * 10 * MS);
}

/* Outermost first, with blanks between the names. */
static inline void add(uint64_t thread, const char *names, uint64_t samples)
{
    char *copy = strdup(names), *rest = copy;
    struct frame frames[16], *end = frames + 16, *first = end;

    while (rest)
        *--first = (struct frame){.name = strsep(&rest, " "), .object = "/srv/shop"};
    add_frames(thread, first, end - first, samples);
    free(copy);
}

/* Lives until the next call. */
static inline const char *written(enum profile_format format, size_t rows)
{
    FILE *out;

    free(output);
    out = open_memstream(&output, &output_size);
    assert_int_equal(formats_write(out, format, profile, &info, rows), 0);
    fclose(out);
    return output;
}

static inline json_t *written_json(enum profile_format format, size_t rows)
{
    json_decref(parsed);
    parsed = json_loads(written(format, rows), JSON_REJECT_DUPLICATES, NULL);
    assert_non_null(parsed);
    return parsed;
}

static inline void assert_holds(const char *text, const char *part)
{
    if (!strstr(text, part))
        fail_msg("no '%s' in '%.2000s'", part, text);
}
