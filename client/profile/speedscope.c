/* speedscope's JSON, with a sampled profile per thread. It is written as it is made, since a tree
 * of Jansson's values for every frame of every stack would be many times the file's size. */
#include <inttypes.h>
#include <jansson.h>
#include <stdlib.h>

#include "lib/memory.h"
#include "profile/caption.h"
#include "profile/writers.h"

/* Not fetched by anyone: speedscope knows its files by this value. */
#define SCHEMA "https://www.speedscope.app/file-format-schema.json"

static void put_string(FILE *out, const char *text)
{
    json_t *value = memory_checked(json_string(text));

    json_dumpf(value, out, JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    json_decref(value);
}

/* A frame is a function, so that the lines of one add up in the viewer. Its file is its source if
 * all its lines have the same one, and else its object. */
static void put_frames(FILE *out, const struct profile *profile)
{
    struct origin {
        const char *source;
        bool several;
    } *origins = memory_zeroed(profile->functions.count, sizeof(*origins));

    for (uint32_t i = 0; i < profile->locations.count; i++) {
        const struct location *location = location_at(profile, i);
        struct origin *origin = &origins[location->function];

        if (location->source) {
            origin->several |= origin->source && origin->source != location->source;
            origin->source = location->source;
        }
    }
    for (uint32_t i = 0; i < profile->functions.count; i++) {
        const struct function *function = function_at(profile, i);
        const char *file =
            origins[i].source && !origins[i].several ? origins[i].source : function->object;

        fputs(i ? ",\n{\"name\":" : "\n{\"name\":", out);
        put_string(out, function->name);
        if (file) {
            fputs(",\"file\":", out);
            put_string(out, file);
        }
        fputc('}', out);
    }
    free(origins);
}

/* Outermost first. `path` has room for the deepest stack. */
static void put_stack(FILE *out, const struct profile *profile, uint32_t stack, uint32_t *path)
{
    size_t depth = 0;

    for (; stack != SET_NONE; stack = node_at(profile, stack)->caller)
        path[depth++] = node_function(profile, stack);
    fputc('[', out);
    while (depth-- > 0)
        fprintf(out, "%" PRIu32 "%c", path[depth], depth ? ',' : ']');
}

static void open_profile(FILE *out, const struct profile_info *info, const char *name,
                         uint64_t weight)
{
    fputs("\n{\"type\":\"sampled\",\"name\":", out);
    put_string(out, name);
    fprintf(out, ",\"unit\":\"%s\",\"startValue\":0,\"endValue\":%" PRIu64 ",\"samples\":[",
            caption_unit(info)->speedscope, weight);
}

static void put_threads(FILE *out, const struct profile *profile, const struct profile_info *info)
{
    uint32_t *order = profile_by_thread(profile);
    uint32_t *path = memory_zeroed(profile->nodes.count, sizeof(*path));
    /* Each thread's entries as a list. */
    uint32_t *first = memory_zeroed(profile->threads.count, sizeof(*first));
    uint32_t *next = memory_zeroed(profile->entries.count, sizeof(*next));

    for (uint32_t i = 0; i < profile->threads.count; i++)
        first[i] = SET_NONE;
    for (uint32_t i = profile->entries.count; i-- > 0;) {
        next[i] = first[entry_at(profile, i)->thread];
        first[entry_at(profile, i)->thread] = i;
    }
    for (const uint32_t *thread = order; *thread != SET_NONE; thread++) {
        char *name = caption_thread(profile, *thread);

        open_profile(out, info, name, thread_at(profile, *thread)->amount.weight);
        for (uint32_t i = first[*thread]; i != SET_NONE; i = next[i]) {
            put_stack(out, profile, entry_at(profile, i)->stack, path);
            fputs(next[i] == SET_NONE ? "" : ",", out);
        }
        fputs("],\"weights\":[", out);
        for (uint32_t i = first[*thread]; i != SET_NONE; i = next[i])
            fprintf(out, "%" PRIu64 "%s", entry_at(profile, i)->amount.weight,
                    next[i] == SET_NONE ? "" : ",");
        fputs(thread[1] == SET_NONE ? "]}" : "]},", out);
        free(name);
    }
    free(next);
    free(first);
    free(path);
    free(order);
}

void speedscope_write(FILE *out, const struct profile *profile, const struct profile_info *info)
{
    struct caption caption = caption_make(profile, info);

    fputs("{\"$schema\":\"" SCHEMA "\",\"exporter\":\"perfctl\",\"name\":", out);
    put_string(out, caption.heading);
    fputs(",\"activeProfileIndex\":0,\"shared\":{\"frames\":[", out);
    put_frames(out, profile);
    fputs("]},\"profiles\":[", out);
    if (profile->entries.count) {
        put_threads(out, profile, info);
    } else { /* The viewer needs a profile to show. */
        open_profile(out, info, "no samples", 0);
        fputs("],\"weights\":[]}", out);
    }
    fputs("]}\n", out);
    region_free(&caption.region);
}
