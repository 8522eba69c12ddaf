/*
 * JSON written straight into a growing text. A large report as a Jansson tree would take ten
 * times the memory, and Jansson refuses the invalid UTF-8 that tags may hold.
 *
 * `key` is null inside arrays and at the top. Commas look after themselves.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/histogram.h"

/* All zeroes is an empty one. Its owner frees `text`, which has no NUL. */
struct writer {
    char *text;
    size_t bytes;
    size_t capacity;
    /* If set, it is now and then given the text so far, whole characters, which is then dropped. */
    void (*drain)(void *context, const char *text, size_t bytes);
    void *context;
};

void writer_grow(struct writer *writer, size_t bytes);

/* Returns where up to that many more bytes may go. The caller adds what it wrote to `bytes`. */
static inline char *writer_room(struct writer *writer, size_t bytes)
{
    if (!writer->text || writer->bytes + bytes > writer->capacity)
        writer_grow(writer, bytes);
    return writer->text + writer->bytes;
}

void write_raw(struct writer *writer, const char *text, size_t bytes);

/* `bracket` is '{' or '[', and '}' or ']'; or '"' around a text that needs no escapes. */
void write_open(struct writer *writer, const char *key, char bracket);
void write_close(struct writer *writer, char bracket);

/* A null text is JSON's null. A byte that is not UTF-8 becomes the four characters \xNN. */
void write_text(struct writer *writer, const char *key, const char *text);

/*
 * For a tag or a label, which readers group by: no two read the same. As write_text, but a
 * backslash that would pass for the start of such a spelling becomes \x5c.
 */
void write_name(struct writer *writer, const char *key, const char *text);

/* The field "label", which is null if the text is null or empty. */
void write_label(struct writer *writer, const char *text);

/* As write_text, but an empty text is null too. */
void write_optional_text(struct writer *writer, const char *key, const char *text);

void write_base64(struct writer *writer, const char *key, const void *data, size_t bytes);

/* Stops at INT64_MAX, past which JSON readers fail. */
void write_count(struct writer *writer, const char *key, uint64_t value);

/* As an array of [value, count]. */
void write_buckets(struct writer *writer, const char *key, const struct histogram_bucket *buckets,
                   size_t count);

void write_real(struct writer *writer, const char *key, double value);

/* What a reader gets from write_real. */
double writer_rounded(double value);

void write_bool(struct writer *writer, const char *key, bool value);
