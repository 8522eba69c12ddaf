#include "saved/file.h"

#include <errno.h>
#include <fcntl.h>
#include <iconv.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <unistd.h>

#include "saved/schema.h"
#include "support/memory.h"
#include "support/reader.h"
#include "support/text.h"

#define BLANKS " \t\r\n"
#define UTF8_MARK "\xef\xbb\xbf"
#define UTF8_MAX_BYTES 4

const char *saved_name(const char *path)
{
    return strcmp(path, "-") == 0 ? "stdin" : path;
}

/* By its byte order mark, or by the NULs around a first character that is ASCII. NULL is UTF-8. */
static const char *wide_encoding(const unsigned char *data, size_t size)
{
    bool little, big;

    if (size < 4)
        return NULL;
    little = (data[0] == 0xff && data[1] == 0xfe) || (data[0] && !data[1] && !data[3]);
    big = (data[0] == 0xfe && data[1] == 0xff) || (!data[0] && data[1] && !data[2]);
    if (little)
        return data[2] || data[3] ? "UTF-16LE" : "UTF-32LE";
    if (big)
        return "UTF-16BE";
    return !data[0] && !data[1] && data[3] ? "UTF-32BE" : NULL;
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
    if (memmem(text, size, "\n{\"schema\":", strlen("\n{\"schema\":")))
        return "other output comes before the report; 'perfctl run --json -o FILE' keeps them "
               "apart";
    if (strncmp(text, "pid,t", strlen("pid,t")) == 0)
        return "it is CSV; only a report saved with --json can be read";
    return "it is not a perfctl report: it does not start as a JSON object; save one with --json";
}

static char *explain(const json_error_t *error, const char *text, size_t size, size_t file_size)
{
    enum json_error_code code = json_error_code(error);

    if (code == json_error_end_of_input_expected)
        return memory_format("more follows the first JSON object, on line %d; a file holds one "
                             "report",
                             error->line);
    /* A file that a crash cut short may end in NULs, or in half a character. */
    if (code == json_error_premature_end_of_input ||
        ((size_t)error->position + UTF8_MAX_BYTES > strnlen(text, size) &&
         !strchr(text + error->position - (error->position > 0), '}')))
        return memory_format("it is truncated: the report breaks off after %zu bytes", file_size);
    return memory_format("it is not valid JSON: line %d, column %d: %s", error->line, error->column,
                         error->text);
}

static json_t *parse_utf8(const char *text, size_t size, size_t file_size, char **problem)
{
    json_error_t error;
    json_t *value;
    size_t lead;

    while (strncmp(text, UTF8_MARK, strlen(UTF8_MARK)) == 0) {
        text += strlen(UTF8_MARK);
        size -= strlen(UTF8_MARK);
    }
    lead = strspn(text, BLANKS);
    if (lead == size) {
        *problem = memory_format("it is empty");
        return NULL;
    }
    if (text[lead] != '{') {
        *problem = memory_format("%s", guess_kind(text, size));
        return NULL;
    }
    /* Jansson is slower, but says where a mistake is, and takes deeper unknown fields. */
    value = strlen(text) == size ? reader_parse(text, NULL) : NULL;
    if (!value && !(value = json_loadb(text, size, JSON_ALLOW_NUL, &error)))
        *problem = explain(&error, text, size, file_size);
    return value;
}

json_t *saved_parse(const char *data, size_t size, char **problem)
{
    const char *encoding = wide_encoding((const unsigned char *)data, size);
    size_t text_size = size;
    char *converted = encoding ? to_utf8(encoding, data, &text_size) : NULL;
    json_t *report;

    *problem = NULL;
    report = parse_utf8(converted ? converted : data, text_size, size, problem);
    free(converted);
    if (report && (*problem = saved_check(report))) {
        json_decref(report);
        return NULL;
    }
    return report;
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

json_t *saved_load(const char *path)
{
    bool piped = strcmp(path, "-") == 0;
    int fd = piped ? STDIN_FILENO : open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
    char *data = NULL, *problem = NULL;
    size_t size = 0;
    int error = fd < 0 ? -errno : read_all(fd, &data, &size);
    json_t *report = NULL;

    if (fd >= 0 && !piped)
        close(fd);
    if (error == -EFBIG)
        text_say("cannot read %s: it is larger than %lu MiB; --by tag saves a smaller report",
                 saved_name(path), SAVED_MAX_BYTES >> 20);
    else if (error || !data)
        text_say("cannot read %s: %s", saved_name(path), strerror(-error));
    else if (!(report = saved_parse(data, size, &problem)))
        text_say("cannot read %s: %s", saved_name(path), problem);
    free(problem);
    free(data);
    return report;
}
