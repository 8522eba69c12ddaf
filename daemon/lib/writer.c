#include "lib/writer.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

#include "lib/memory.h"

#define DIGITS_MAX 20
#define DRAIN_BYTES (64 << 10)

void writer_grow(struct writer *writer, size_t bytes)
{
    writer->capacity = writer->bytes + writer->bytes / 2 + bytes + 1024;
    writer->text = memory_resize(writer->text, writer->capacity, 1);
}

void write_raw(struct writer *writer, const char *text, size_t bytes)
{
    memcpy(writer_room(writer, bytes), text, bytes);
    writer->bytes += bytes;
}

static inline void write_byte(struct writer *writer, char byte)
{
    *writer_room(writer, 1) = byte;
    writer->bytes++;
}

/* Spells at least `width` digits, and returns their end. */
static inline char *spell_digits(char *at, uint64_t value, size_t width)
{
    size_t length = 1;

    for (uint64_t power = 10; length < DIGITS_MAX && value >= power; power *= 10)
        length++;
    length = MAX(length, width);
    for (size_t i = length; i--; value /= 10)
        at[i] = (char)('0' + value % 10);
    return at + length;
}

static void write_digits(struct writer *writer, uint64_t value, size_t width)
{
    writer->bytes = spell_digits(writer_room(writer, DIGITS_MAX), value, width) - writer->text;
}

/* The length of the well-formed UTF-8 character of several bytes at `at`, or 0. */
static size_t sequence_bytes(const unsigned char *at)
{
    size_t bytes = at[0] >= 0xf0 ? 4 : at[0] >= 0xe0 ? 3 : 2;
    unsigned low = at[0] == 0xe0 ? 0xa0 : at[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = at[0] == 0xed ? 0x9f : at[0] == 0xf4 ? 0x8f : 0xbf;

    if (at[0] < 0xc2 || at[0] > 0xf4 || at[1] < low || at[1] > high)
        return 0;
    for (size_t i = 2; i < bytes; i++) {
        if ((at[i] & 0xc0) != 0x80)
            return 0;
    }
    return bytes;
}

/* Whether it starts as write_name spells a byte. */
static bool is_spelling(const unsigned char *at)
{
    return at[0] == '\\' && at[1] == 'x' && at[2] && at[3] &&
           ((strchr("89abcdef", at[2]) && strchr("0123456789abcdef", at[3])) ||
            (at[2] == '5' && at[3] == 'c'));
}

static void write_quoted(struct writer *writer, const char *text, bool is_name)
{
    const unsigned char *at = (const unsigned char *)text;

    write_byte(writer, '"');
    while (*at) {
        size_t plain = 0;
        char escape[8];

        while (at[plain] >= ' ' && at[plain] < 0x7f && at[plain] != '"' && at[plain] != '\\')
            plain++;
        if (!plain)
            plain = sequence_bytes(at);
        if (plain) {
            write_raw(writer, (const char *)at, plain);
            at += plain;
            continue;
        }
        snprintf(escape, sizeof(escape),
                 *at >= 0x80 || (is_name && is_spelling(at)) ? "\\\\x%02x" : "\\u%04x", *at);
        write_raw(writer, escape, strlen(escape));
        at++;
    }
    write_byte(writer, '"');
}

static inline void begin_value(struct writer *writer, const char *key)
{
    char last = writer->bytes ? writer->text[writer->bytes - 1] : '\0';

    if (last && last != '{' && last != '[')
        write_byte(writer, ',');
    if (key) {
        write_quoted(writer, key, false);
        write_byte(writer, ':');
    }
}

static void write_word(struct writer *writer, const char *key, const char *word)
{
    begin_value(writer, key);
    write_raw(writer, word, strlen(word));
}

void write_open(struct writer *writer, const char *key, char bracket)
{
    begin_value(writer, key);
    write_byte(writer, bracket);
}

void write_close(struct writer *writer, char bracket)
{
    /* Before the bracket, which tells the next value whether it needs a comma. */
    if (writer->drain && writer->bytes >= DRAIN_BYTES) {
        writer->drain(writer->context, writer->text, writer->bytes);
        writer->bytes = 0;
    }
    write_byte(writer, bracket);
}

static void write_string(struct writer *writer, const char *key, const char *text, bool is_name)
{
    begin_value(writer, key);
    if (text)
        write_quoted(writer, text, is_name);
    else
        write_raw(writer, "null", strlen("null"));
}

void write_text(struct writer *writer, const char *key, const char *text)
{
    write_string(writer, key, text, false);
}

void write_name(struct writer *writer, const char *key, const char *text)
{
    write_string(writer, key, text, true);
}

void write_label(struct writer *writer, const char *text)
{
    write_name(writer, "label", text && *text ? text : NULL);
}

void write_optional_text(struct writer *writer, const char *key, const char *text)
{
    write_text(writer, key, text && *text ? text : NULL);
}

void write_base64(struct writer *writer, const char *key, const void *data, size_t bytes)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    const unsigned char *at = data;
    char *out;

    begin_value(writer, key);
    write_byte(writer, '"');
    out = writer_room(writer, bytes / 3 * 4 + 4);
    for (size_t i = 0; i < bytes; i += 3) {
        size_t left = bytes - i;
        uint32_t bits = at[i] << 16 | (left > 1 ? at[i + 1] << 8 : 0) | (left > 2 ? at[i + 2] : 0);

        *out++ = digits[bits >> 18];
        *out++ = digits[bits >> 12 & 63];
        *out++ = left > 1 ? digits[bits >> 6 & 63] : '=';
        *out++ = left > 2 ? digits[bits & 63] : '=';
    }
    writer->bytes = out - writer->text;
    write_byte(writer, '"');
}

void write_count(struct writer *writer, const char *key, uint64_t value)
{
    begin_value(writer, key);
    write_digits(writer, value > INT64_MAX ? INT64_MAX : value, 1);
}

void write_buckets(struct writer *writer, const char *key, const struct histogram_bucket *buckets,
                   size_t count)
{
    char *at;

    write_open(writer, key, '[');
    at = writer_room(writer, count * (2 * DIGITS_MAX + sizeof("[,]")));
    for (size_t i = 0; i < count; i++) {
        if (i)
            *at++ = ',';
        *at++ = '[';
        at = spell_digits(at, MIN(buckets[i].value, INT64_MAX), 1);
        *at++ = ',';
        at = spell_digits(at, MIN(buckets[i].count, INT64_MAX), 1);
        *at++ = ']';
    }
    writer->bytes = at - writer->text;
    write_close(writer, ']');
}

/* A real as `whole` and `decimals` / `scale`, of which there are `width`. */
struct decimal {
    uint64_t whole, decimals, scale;
    size_t width;
};

/* printf would be most of a report's time. This keeps twelve digits or more, or returns false. */
static bool to_decimal(double value, struct decimal *decimal)
{
    uint64_t scale = value >= 100 ? 1000000000ULL : 100000000000000ULL, decimals;

    if (value == 0) {
        *decimal = (struct decimal){0, 0, 10, 1};
        return true;
    }
    if (!(value >= 0.001 && value < 0x1p53))
        return false;
    decimals = llrint((value - floor(value)) * (double)scale);
    *decimal = (struct decimal){(uint64_t)value + (decimals == scale),
                                decimals == scale ? 0 : decimals, scale, value >= 100 ? 9 : 14};
    return true;
}

void write_real(struct writer *writer, const char *key, double value)
{
    struct decimal decimal;
    char text[40];

    if (to_decimal(value, &decimal)) {
        write_count(writer, key, decimal.whole);
        for (; decimal.width > 1 && decimal.decimals % 10 == 0; decimal.width--)
            decimal.decimals /= 10;
        write_byte(writer, '.');
        write_digits(writer, decimal.decimals, decimal.width);
        return;
    }
    snprintf(text, sizeof(text), "%.15g", value);
    write_word(writer, key, isfinite(value) ? text : "null");
}

double writer_rounded(double value)
{
    struct decimal decimal;
    char text[40];

    if (!to_decimal(value, &decimal)) {
        snprintf(text, sizeof(text), "%.15g", value);
    } else if (value < 90 || (value >= 100 && value < 9e6)) {
        /* A double holds all these digits, so only the division rounds. */
        return (double)(decimal.whole * decimal.scale + decimal.decimals) / (double)decimal.scale;
    } else {
        char *point = spell_digits(text, decimal.whole, 1);

        *point = '.';
        *spell_digits(point + 1, decimal.decimals, decimal.width) = '\0';
    }
    return strtod(text, NULL);
}

void write_bool(struct writer *writer, const char *key, bool value)
{
    write_word(writer, key, value ? "true" : "false");
}
