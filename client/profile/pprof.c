/* pprof's gzipped Profile message. Fields may come in any order, so each string, mapping and
 * function is written when it is first needed. */
#include <stdlib.h>
#include <zlib.h>

#include "lib/memory.h"
#include "profile/caption.h"
#include "profile/protobuf.h"
#include "profile/writers.h"

#define CHUNK_BYTES 65536
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define ZLIB_DEFAULT_MEMORY 8

/* The field numbers of each message. */
// clang-format off
enum { TOP_SAMPLE_TYPE = 1, TOP_SAMPLE, TOP_MAPPING, TOP_LOCATION, TOP_FUNCTION, TOP_STRING,
       TOP_TIME = 9, TOP_DURATION, TOP_PERIOD_TYPE, TOP_PERIOD, TOP_COMMENT };
enum { TYPE_NAME = 1, TYPE_UNIT };
enum { SAMPLE_LOCATIONS = 1, SAMPLE_VALUES, SAMPLE_LABEL };
enum { LABEL_KEY = 1, LABEL_TEXT, LABEL_NUMBER };
enum { MAPPING_ID = 1, MAPPING_FILE = 5, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_FILES,
       MAPPING_HAS_LINES, MAPPING_HAS_INLINED };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { LINE_FUNCTION = 1, LINE_NUMBER };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };
// clang-format on

struct encoder {
    FILE *out;
    z_stream zip;
    struct message top, item, part; /* each nests in the one before */
    /* Keyed by the addresses of texts, which must therefore outlive the encoder. */
    struct set strings, mappings, functions;
};

/* In pprof a function has one source file. */
struct sourced_function {
    const struct function *function;
    const char *source;
};

static void compress_pending(struct encoder *encoder, int flush)
{
    uint8_t chunk[CHUNK_BYTES];

    encoder->zip.next_in = encoder->top.bytes;
    encoder->zip.avail_in = encoder->top.size;
    do {
        encoder->zip.next_out = chunk;
        encoder->zip.avail_out = sizeof(chunk);
        deflate(&encoder->zip, flush);
        fwrite(chunk, 1, sizeof(chunk) - encoder->zip.avail_out, encoder->out);
    } while (encoder->zip.avail_out == 0);
    encoder->top.size = 0;
}

static void finish_item(struct encoder *encoder, unsigned field)
{
    protobuf_nest(&encoder->top, field, &encoder->item);
    if (encoder->top.size >= CHUNK_BYTES)
        compress_pending(encoder, Z_NO_FLUSH);
}

/* NULL is the empty string, which must be the first. */
static uint32_t string_index(struct encoder *encoder, const char *text)
{
    uint32_t known = encoder->strings.count, index = set_intern(&encoder->strings, &text, SET_NONE);

    if (index == known)
        protobuf_string(&encoder->top, TOP_STRING, text ? text : "");
    return index;
}

static void put_type(struct encoder *encoder, unsigned field, const char *name, const char *unit)
{
    protobuf_number(&encoder->item, TYPE_NAME, string_index(encoder, name));
    protobuf_number(&encoder->item, TYPE_UNIT, string_index(encoder, unit));
    finish_item(encoder, field);
}

/* A mapping says that it has every name, so that pprof does not look for more in a local file. */
static uint32_t mapping_id(struct encoder *encoder, const char *object)
{
    uint32_t known = encoder->mappings.count;
    uint32_t id = set_intern(&encoder->mappings, &object, SET_NONE) + 1;

    if (id > known) {
        protobuf_number(&encoder->item, MAPPING_ID, id);
        protobuf_number(&encoder->item, MAPPING_FILE, string_index(encoder, object));
        for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINED; field++)
            protobuf_number(&encoder->item, field, true);
        finish_item(encoder, TOP_MAPPING);
    }
    return id;
}

/* It has no system name: pprof would take an equal one as its cue to shorten the name. */
static uint32_t function_id(struct encoder *encoder, struct sourced_function key)
{
    uint32_t known = encoder->functions.count;
    uint32_t id = set_intern(&encoder->functions, &key, SET_NONE) + 1;

    if (id > known) {
        protobuf_number(&encoder->item, FUNCTION_ID, id);
        protobuf_number(&encoder->item, FUNCTION_NAME, string_index(encoder, key.function->name));
        protobuf_number(&encoder->item, FUNCTION_FILE, string_index(encoder, key.source));
        finish_item(encoder, TOP_FUNCTION);
    }
    return id;
}

static void put_location(struct encoder *encoder, const struct profile *profile, uint32_t index)
{
    const struct location *location = location_at(profile, index);
    struct sourced_function key = {function_at(profile, location->function), location->source};
    uint32_t function = function_id(encoder, key);
    uint32_t mapping = key.function->object ? mapping_id(encoder, key.function->object) : 0;

    protobuf_number(&encoder->item, LOCATION_ID, index + 1);
    protobuf_number(&encoder->item, LOCATION_MAPPING, mapping);
    protobuf_number(&encoder->part, LINE_FUNCTION, function);
    protobuf_number(&encoder->part, LINE_NUMBER, location->line);
    protobuf_nest(&encoder->item, LOCATION_LINE, &encoder->part);
    finish_item(encoder, TOP_LOCATION);
}

static void put_label(struct encoder *encoder, const char *key, unsigned field, uint64_t value)
{
    protobuf_number(&encoder->part, LABEL_KEY, string_index(encoder, key));
    protobuf_number(&encoder->part, field, value);
    protobuf_nest(&encoder->item, SAMPLE_LABEL, &encoder->part);
}

static void put_sample(struct encoder *encoder, const struct profile *profile,
                       const struct entry *entry)
{
    const struct thread *thread = thread_at(profile, entry->thread);

    for (uint32_t node = entry->stack; node != SET_NONE; node = node_at(profile, node)->caller)
        protobuf_varint(&encoder->part, node_at(profile, node)->location + 1);
    protobuf_nest(&encoder->item, SAMPLE_LOCATIONS, &encoder->part);
    protobuf_varint(&encoder->part, entry->amount.samples);
    protobuf_varint(&encoder->part, entry->amount.weight);
    protobuf_nest(&encoder->item, SAMPLE_VALUES, &encoder->part);
    if (thread->label)
        put_label(encoder, "thread", LABEL_TEXT, string_index(encoder, thread->label));
    if (entry->thread != OTHER_THREADS) {
        put_label(encoder, "pid", LABEL_NUMBER, thread->pid);
        put_label(encoder, thread->haskell ? "haskell_thread" : "tid", LABEL_NUMBER, thread->id);
    }
    finish_item(encoder, TOP_SAMPLE);
}

/* For a counter or bytes, the mean count between two samples. */
static uint64_t period(const struct profile *profile, const struct profile_info *info)
{
    if (info->unit == PROFILE_NANOSECONDS)
        return info->interval_ns;
    return profile->amount.samples ? profile->amount.weight / profile->amount.samples : 0;
}

void pprof_write(FILE *out, const struct profile *profile, const struct profile_info *info)
{
    struct encoder encoder = {.out = out,
                              .strings = SET_OF_KEYS(const char *),
                              .mappings = SET_OF_KEYS(const char *),
                              .functions = SET_OF_KEYS(struct sourced_function)};
    struct caption caption = caption_make(profile, info);
    const char *unit = caption_unit(info)->pprof;

    /* With these arguments it fails only for want of memory. */
    if (deflateInit2(&encoder.zip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
                     ZLIB_DEFAULT_MEMORY, Z_DEFAULT_STRATEGY) != Z_OK)
        memory_checked(NULL);
    string_index(&encoder, NULL);
    put_type(&encoder, TOP_SAMPLE_TYPE, "samples", "count");
    put_type(&encoder, TOP_SAMPLE_TYPE, caption.measure, unit);
    put_type(&encoder, TOP_PERIOD_TYPE, caption.measure, unit);
    protobuf_number(&encoder.top, TOP_PERIOD, period(profile, info));
    protobuf_number(&encoder.top, TOP_TIME, info->start_unix_ns);
    protobuf_number(&encoder.top, TOP_DURATION, info->duration_ns);
    protobuf_number(&encoder.top, TOP_COMMENT, string_index(&encoder, caption.heading));
    list_each(remark, &caption.remarks)
        protobuf_number(&encoder.top, TOP_COMMENT, string_index(&encoder, remark->text));
    for (uint32_t i = 0; i < profile->locations.count; i++)
        put_location(&encoder, profile, i);
    for (uint32_t i = 0; i < profile->entries.count; i++)
        put_sample(&encoder, profile, entry_at(profile, i));
    compress_pending(&encoder, Z_FINISH);

    deflateEnd(&encoder.zip);
    free(encoder.top.bytes);
    free(encoder.item.bytes);
    free(encoder.part.bytes);
    set_free(&encoder.strings);
    set_free(&encoder.mappings);
    set_free(&encoder.functions);
    region_free(&caption.region);
}
