/*
 * Markers' texts, one on each line after a byte that chooses its kind and thread. Every marker must
 * be accounted for, and every tag must make valid JSON.
 */
#include <jansson.h>

#include "fuzz.h"
#include "lib/writer.h"
#include "model/model.h"

static const struct spellings spellings = {.start_prefixes = {2, {">> ", "S"}},
                                           .end_prefixes = {1, {"<< "}}};

static void send_line(struct model *model, const uint8_t *line, size_t bytes, uint64_t time_ns)
{
    /* With one kind of Haskell message, none is dropped as another's twin. */
    static const enum record_kind kinds[] = {RECORD_GHC_EVENT, RECORD_GHC_EVENT,     RECORD_START,
                                             RECORD_END,       RECORD_POINT,         RECORD_LABEL,
                                             RECORD_GHC_LABEL, RECORD_GHC_THREAD_END};
    size_t text_bytes = bytes < RECORD_TEXT_MAX ? bytes : RECORD_TEXT_MAX;
    size_t size = sizeof(struct record) + sizeof(uint64_t[METER_MAX]) + text_bytes;
    struct record *record = calloc(1, size);
    uint64_t *meters = (uint64_t *)(record + 1);

    *record = (struct record){.kind = kinds[line[0] & 7],
                              .value_count = METER_MAX,
                              .text_bytes = text_bytes,
                              .losses = line[0] >> 7,
                              .thread = 1 + (line[0] >> 3 & 3)};
    meters[METER_TIME] = time_ns;
    memcpy(meters + METER_MAX, line + 1, text_bytes - 1);
    REQUIRE(model_record(model, record, size));
    free(record);
}

static void check_tag(const struct tag *tag)
{
    struct writer out = {0};
    json_t *text;

    write_text(&out, NULL, tag->text);
    text = json_loadb(out.text, out.bytes, JSON_DECODE_ANY, NULL);
    REQUIRE(json_is_string(text));
    json_decref(text);
    free(out.text);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    struct model *model = model_new(&spellings);
    const struct tally *tally = model_add_tally(model);
    uint64_t markers = 0;

    for (size_t at = 0; at < size;) {
        const uint8_t *end = memchr(data + at, '\n', size - at);
        size_t bytes = end ? (size_t)(end - data) - at : size - at;

        if (bytes)
            send_line(model, data + at, bytes, at);
        else
            model_pause(model);
        at += bytes + 1;
    }
    model_end_program(model);
    for (const struct row *row = tally->rows; row; row = row->hh.next) {
        check_tag(row->key.tag);
        markers += 2 * row->figures.sums[TAG_WINDOWS];
    }
    for (const struct tag_counts *counts = tally->tags; counts; counts = counts->hh.next) {
        check_tag(counts->tag);
        markers += counts->sums[TAG_POINTS] + counts->sums[TAG_UNMATCHED_END] +
                   counts->sums[TAG_LATE_ENDS];
        for (enum window_fate fate = 0; fate < FATE_COUNT; fate++)
            markers += counts->sums[TAG_UNCLOSED + fate];
    }
    REQUIRE(markers == tally->markers);
    model_free(model);
    return 0;
}
