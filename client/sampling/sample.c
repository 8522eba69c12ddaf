#include "sampling/sample.h"

#include <stdlib.h>
#include <string.h>

#include "support/field.h"
#include "support/memory.h"

static const uint8_t *digit_values(void)
{
    static const char digits[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
    static uint8_t values[256];

    for (size_t i = 0; !values['/'] && digits[i]; i++)
        values[(uint8_t)digits[i]] = i;
    return values;
}

/* The caller frees the result, which is aligned for words. */
static uint8_t *decode_base64(const json_t *string, size_t *size)
{
    const uint8_t *text = (const uint8_t *)json_string_value(string), *values = digit_values();
    size_t groups = json_string_length(string) / 4;
    uint8_t *bytes = memory_allocate(3 * groups + 1), *out = bytes;

    for (size_t i = 0; i < groups; i++, text += 4) {
        uint32_t bits =
            values[text[0]] << 18 | values[text[1]] << 12 | values[text[2]] << 6 | values[text[3]];

        *out++ = bits >> 16;
        *out++ = bits >> 8;
        *out++ = bits;
    }
    *size = groups ? 3 * groups - (text[-1] == '=') - (text[-2] == '=') : 0;
    return bytes;
}

static void decode_registers(struct sample *sample)
{
    uint64_t words[1 + UNWIND_REGISTERS] = {0};
    size_t size;
    uint8_t *bytes = decode_base64(json_object_get(sample->fields, "registers"), &size);

    memcpy(words, bytes, size < sizeof(words) ? size : sizeof(words));
    free(bytes);
    sample->has_registers = size > 0;
    sample->native.ip = words[0];
    memcpy(sample->native.registers, words + 1, sizeof(sample->native.registers));
}

void sample_decode(struct sample *sample, const json_t *fields)
{
    const json_t *native = json_object_get(fields, "native"), *piece;
    size_t i;

    *sample = (struct sample){.fields = fields};
    decode_registers(sample);
    sample->native.address = field_integer(native, "address");
    sample->native.bytes = decode_base64(json_object_get(native, "bytes"), &sample->native.size);
    json_array_foreach(json_object_get(fields, "chunks"), i, piece) {
        struct ghc_chunk *chunk = &sample->chunks[i];

        if (i == GHC_CHUNKS_MAX)
            break;
        chunk->address = field_integer(piece, "address");
        chunk->end = field_integer(piece, "end");
        chunk->words =
            (const uint64_t *)decode_base64(json_object_get(piece, "bytes"), &chunk->word_count);
        chunk->word_count /= sizeof(uint64_t);
        sample->chunk_count++;
    }
}

void sample_clear(struct sample *sample)
{
    free((void *)sample->native.bytes);
    for (size_t i = 0; i < sample->chunk_count; i++)
        free((void *)sample->chunks[i].words);
}
