#include "support/writer.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "support/memory.h"

void write_raw(struct writer *writer, const char *text, size_t bytes)
{
    if (!writer->text || writer->bytes + bytes > writer->capacity) {
        writer->capacity = writer->bytes + writer->bytes / 2 + bytes + 1024;
        writer->text = memory_resize(writer->text, writer->capacity, 1);
    }
    memcpy(writer->text + writer->bytes, text, bytes);
    writer->bytes += bytes;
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

static void write_quoted(struct writer *writer, const char *text)
{
    const unsigned char *at = (const unsigned char *)text;

    write_raw(writer, "\"", 1);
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
        snprintf(escape, sizeof(escape), *at < 0x80 ? "\\u%04x" : "\\\\x%02x", *at);
        write_raw(writer, escape, strlen(escape));
        at++;
    }
    write_raw(writer, "\"", 1);
}

static void begin_value(struct writer *writer, const char *key)
{
    char last = writer->bytes ? writer->text[writer->bytes - 1] : '\0';

    if (last && last != '{' && last != '[')
        write_raw(writer, ",", 1);
    if (key) {
        write_quoted(writer, key);
        write_raw(writer, ":", 1);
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
    write_raw(writer, &bracket, 1);
}

void write_close(struct writer *writer, char bracket)
{
    write_raw(writer, &bracket, 1);
}

void write_text(struct writer *writer, const char *key, const char *text)
{
    if (!text) {
        write_word(writer, key, "null");
        return;
    }
    begin_value(writer, key);
    write_quoted(writer, text);
}

void write_optional_text(struct writer *writer, const char *key, const char *text)
{
    write_text(writer, key, text && *text ? text : NULL);
}

void write_count(struct writer *writer, const char *key, uint64_t value)
{
    char digits[24], *first = digits + sizeof(digits) - 1;

    if (value > INT64_MAX)
        value = INT64_MAX;
    *first = '\0';
    do {
        *--first = (char)('0' + value % 10);
        value /= 10;
    } while (value);
    write_word(writer, key, first);
}

void write_real(struct writer *writer, const char *key, double value)
{
    char text[40];

    if (value >= 0 && value < 0x1p53 && value == floor(value)) {
        write_count(writer, key, (uint64_t)value);
        write_raw(writer, ".0", 2);
        return;
    }
    snprintf(text, sizeof(text), "%.15g", value);
    write_word(writer, key, isfinite(value) ? text : "null");
}

void write_bool(struct writer *writer, const char *key, bool value)
{
    write_word(writer, key, value ? "true" : "false");
}
