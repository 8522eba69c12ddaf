#include "support/printer.h"

#include <math.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#include "support/memory.h"
#include "support/pairs.h"

#define FLAGS (JSON_COMPACT | JSON_ENSURE_ASCII | JSON_ENCODE_ANY | JSON_REAL_PRECISION(15))
/* Outside these, 15 digits need an exponent. */
#define LOWEST_PLAIN_REAL 1e-4
#define PLAIN_REAL_LIMIT 1e15

/* A stream's own buffer would make a system call of every 4 KiB. */
struct printer {
    FILE *out;
    size_t used;
    char buffer[64 << 10];
};

static void flush(struct printer *printer)
{
    fwrite(printer->buffer, 1, printer->used, printer->out);
    printer->used = 0;
}

static void put(struct printer *printer, const char *text, size_t size)
{
    if (size > sizeof(printer->buffer) - printer->used)
        flush(printer);
    if (size > sizeof(printer->buffer)) {
        fwrite(text, 1, size, printer->out);
        return;
    }
    memcpy(printer->buffer + printer->used, text, size);
    printer->used += size;
}

static void put_mark(struct printer *printer, char mark)
{
    if (printer->used == sizeof(printer->buffer))
        flush(printer);
    printer->buffer[printer->used++] = mark;
}

static int put_token(const char *token, size_t size, void *printer)
{
    put(printer, token, size);
    return 0;
}

/* With a point before the last `decimals` digits, unless that is 0. */
static void put_digits(struct printer *printer, unsigned long long number, int decimals)
{
    char digits[24], *end = digits + sizeof(digits), *first = end;

    for (int place = 0; number > 0 || place <= decimals; number /= 10, place++) {
        if (decimals > 0 && place == decimals)
            *--first = '.';
        *--first = (char)('0' + number % 10);
    }
    put(printer, first, end - first);
}

/* A real that is the nearest to some decimal of 15 digits prints as that decimal. The division
 * tells exactly, as both its operands are exact. Returns false for any other real. */
static bool put_short_real(struct printer *printer, double real)
{
    double scale = PLAIN_REAL_LIMIT / 10;
    int decimals = 14;
    long long digits;

    if (signbit(real) || (real > 0 && real < LOWEST_PLAIN_REAL))
        return false;
    for (; decimals > 1 && real * scale >= PLAIN_REAL_LIMIT; decimals--)
        scale /= 10;
    if (real * scale >= PLAIN_REAL_LIMIT)
        return false;
    digits = llrint(real * scale);
    if ((double)digits / scale != real)
        return false;
    for (; decimals > 1 && digits % 10 == 0; decimals--)
        digits /= 10;
    put_digits(printer, digits, decimals);
    return true;
}

static void put_string(struct printer *printer, const char *text, size_t size)
{
    const unsigned char *at = (const unsigned char *)text, *end = at + size;
    json_t *string;

    while (at < end && *at >= ' ' && *at <= '~' && *at != '"' && *at != '\\')
        at++;
    if (at == end) {
        put_mark(printer, '"');
        put(printer, text, size);
        put_mark(printer, '"');
        return;
    }
    string = json_stringn_nocheck(text, size);
    json_dump_callback(string, put_token, printer, FLAGS);
    json_decref(string);
}

/* Recurses as deep as the value is, as does Jansson when it frees one. */
static void put_value(struct printer *printer, const json_t *value);

static void put_object(struct printer *printer, json_t *object)
{
    void *first = json_object_iter(object);

    put_mark(printer, '{');
    for (void *each = first; each; each = json_object_iter_next(object, each)) {
        if (each != first)
            put_mark(printer, ',');
        put_string(printer, json_object_iter_key(each), json_object_iter_key_len(each));
        put_mark(printer, ':');
        put_value(printer, json_object_iter_value(each));
    }
    put_mark(printer, '}');
}

static void put_array(struct printer *printer, const json_t *array)
{
    size_t size = json_array_size(array);

    put_mark(printer, '[');
    for (size_t i = 0; i < size; i++) {
        if (i > 0)
            put_mark(printer, ',');
        put_value(printer, json_array_get(array, i));
    }
    put_mark(printer, ']');
}

static void put_value(struct printer *printer, const json_t *value)
{
    const char *pairs = json_is_string(value) ? pairs_text(value) : NULL;

    if (pairs) {
        put(printer, pairs, strlen(pairs));
    } else if (json_is_object(value)) {
        put_object(printer, (json_t *)value);
    } else if (json_is_array(value)) {
        put_array(printer, value);
    } else if (json_is_string(value)) {
        put_string(printer, json_string_value(value), json_string_length(value));
    } else if (json_is_integer(value) && json_integer_value(value) >= 0) {
        put_digits(printer, json_integer_value(value), 0);
    } else if (!json_is_real(value) || !put_short_real(printer, json_real_value(value))) {
        json_dump_callback(value, put_token, printer, FLAGS);
    }
}

void printer_print(FILE *out, const json_t *value)
{
    struct printer *printer = memory_allocate(sizeof(*printer));

    printer->out = out;
    printer->used = 0;
    put_value(printer, value);
    flush(printer);
    free(printer);
}
