#include "saved/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "lib/memory.h"
#include "report/json.h"
#include "support/text.h"
#include "support/tree.h"

#define BLANKS " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"
#define UTF8_MAX_BYTES 4
/* So that the short rows of a small report do not count against it. */
#define TREE_SLACK_BYTES (8UL << 20)

struct feed {
    const char *text;
    size_t size;
    size_t taken;
    bool too_dense;
};

const char *saved_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

/* iconv takes the byte order from the mark too. NULL is UTF-8. */
static const char *marked_encoding(const char *data, size_t size)
{
    if (size >= 4 && (!memcmp(data, "\xff\xfe\0\0", 4) || !memcmp(data, "\0\0\xfe\xff", 4)))
        return "UTF-32";
    if (size >= 2 && (!memcmp(data, "\xff\xfe", 2) || !memcmp(data, "\xfe\xff", 2)))
        return "UTF-16";
    return NULL;
}

/* Returns UTF-8 with a NUL after it, or NULL. Half a character at the end is left out. */
static char *to_utf8(const char *encoding, const char *data, size_t *size)
{
    iconv_t converter = iconv_open("UTF-8", encoding);
    size_t left = *size, room = left / 2 * 3;
    char *from = (char *)data, *text, *end;
    bool valid;

    if (converter == (iconv_t)-1)
        return NULL;
    end = text = memory_allocate(room + 1);
    valid = iconv(converter, &from, &left, &end, &room) != (size_t)-1 || errno == EINVAL;
    iconv_close(converter);
    if (!valid) {
        free(text);
        return NULL;
    }
    *end = '\0';
    *size = end - text;
    return text;
}

/* What a text that is no JSON object seems to be. */
static const char *guess_kind(const char *text, size_t size)
{
    if (strncmp(text, "\x1f\x8b", 2) == 0)
        return "it is compressed; pipe it through zcat, and give - as the file";
    if (memchr(text, '\0', MIN(size, 2)))
        return "it is not a perfctl report in UTF-8; UTF-16 and UTF-32 need a byte order mark";
    if (memmem(text, size, "\n{\"schema\":", strlen("\n{\"schema\":")))
        return "other output comes before the report; 'perfctl run --json -o FILE' keeps them "
               "apart";
    if (strncmp(text, "pid,t", strlen("pid,t")) == 0)
        return "it is CSV; only a report saved with --json can be read";
    return "it is not a perfctl report: it does not start as a JSON object; save one with --json";
}

static char *explain(struct region *region, const json_error_t *error, const char *text,
                     size_t size, size_t file_size)
{
    enum json_error_code code = json_error_code(error);

    if (code == json_error_end_of_input_expected)
        return region_format(region,
                             "more follows the first JSON object, on line %d; a file holds one "
                             "report",
                             error->line);
    /* A file that a crash cut short may end in NULs, or in half a character. */
    if (code == json_error_premature_end_of_input ||
        ((size_t)error->position + UTF8_MAX_BYTES > strnlen(text, size) &&
         !strchr(text + error->position - (error->position > 0), '}')))
        return region_format(region, "it is truncated: the report breaks off after %zu bytes",
                             file_size);
    return region_format(region, "it is not valid JSON: line %d, column %d: %s", error->line,
                         error->column, error->text);
}

/* The budget grows with what has been read, so that a file past it is refused early. */
static size_t feed_parser(void *buffer, size_t room, void *context)
{
    struct feed *feed = context;
    size_t size = MIN(room, feed->size - feed->taken);

    feed->too_dense |= tree_bytes() > TREE_SLACK_BYTES + feed->taken * (SAVED_MAX_GROWTH - 1);
    if (feed->too_dense)
        return (size_t)-1;
    memcpy(buffer, feed->text + feed->taken, size);
    feed->taken += size;
    return size;
}

static json_t *parse_utf8(struct region *region, const char *text, size_t size, size_t file_size,
                          const char **problem)
{
    json_error_t error;
    struct feed feed;
    json_t *value;
    size_t lead;

    while (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
        text += strlen(UTF8_MARK);
        size -= strlen(UTF8_MARK);
    }
    lead = strspn(text, BLANKS);
    if (lead == size) {
        *problem = "it is empty";
        return NULL;
    }
    if (text[lead] != '{' || (size > 1 && !text[1])) {
        *problem = guess_kind(text, size);
        return NULL;
    }
    feed = (struct feed){.text = text, .size = size};
    tree_begin(region);
    value = json_load_callback(feed_parser, &feed, JSON_ALLOW_NUL, &error);
    tree_end();
    if (feed.too_dense) {
        *problem =
            region_format(region,
                          "it is not a perfctl report: its first %zu bytes hold so many tiny "
                          "values that they take over %d times their size in memory",
                          feed.taken, SAVED_MAX_GROWTH);
        return NULL;
    }
    if (!value)
        *problem = explain(region, &error, text, size, file_size);
    return value;
}

struct saved saved_parse(struct region *region, const char *data, size_t size, const char **problem)
{
    const char *encoding = marked_encoding(data, size);
    size_t text_size = size;
    char *converted = encoding ? to_utf8(encoding, data, &text_size) : NULL;
    json_t *json = parse_utf8(region, converted ? converted : data, text_size, size, problem);

    free(converted);
    if (census_is_one(json))
        return (struct saved){.census = census_decode(region, json, problem)};
    return (struct saved){.report = json ? report_decode_saved(region, json, problem) : NULL};
}

/* Leaves a NUL after the data, which the caller frees whatever is returned. */
static int read_all(int fd, char **data, size_t *size)
{
    size_t capacity = 0;
    struct stat file;

    if (fstat(fd, &file) == 0 && S_ISREG(file.st_mode) && file.st_size > (off_t)SAVED_MAX_BYTES)
        return -EFBIG;
    for (;;) {
        ssize_t got;

        if (*size > SAVED_MAX_BYTES)
            return -EFBIG;
        if (*size == capacity) {
            capacity = MIN(capacity * 2 + 65536, SAVED_MAX_BYTES + 1);
            *data = memory_resize(*data, capacity + 1, 1);
        }
        got = read(fd, *data + *size, capacity - *size);
        if (got < 0 && errno != EINTR)
            return -errno;
        *size += MAX(got, 0);
        (*data)[*size] = '\0';
        if (got == 0)
            return 0;
    }
}

struct saved saved_load(struct region *region, const char *path)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    const char *problem = NULL;
    char *data = NULL;
    size_t size = 0;
    int error = fd < 0 ? -errno : read_all(fd, &data, &size);
    struct saved saved = {0};

    if (fd >= 0 && !piped)
        close(fd);
    if (error == -EFBIG)
        text_say("cannot read %s: it is larger than %lu MiB; --by tag saves a smaller report",
                 saved_name(path), SAVED_MAX_BYTES >> 20);
    else if (error || !data)
        text_say("cannot read %s: %s", saved_name(path), strerror(-error));
    else
        saved = saved_parse(region, data, size, &problem);
    if (problem)
        text_say("cannot read %s: %s", saved_name(path), problem);
    free(data);
    return saved;
}
