/* The USDT probes that --usdt pairs. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "binary/frames.h"
#include "binary/usdt.h"
#include "runtime/native/matches.h"

struct search {
    const struct binary *binary;
    struct findings *findings;
    struct frames *frames; /* loaded for the first probe that is wanted */
    struct wanted_item pair;
    size_t index;
    char tag[2 * WANTED_NAME_MAX];
    uint16_t name;
};

/* The kernel writes there, so it must be in the section that holds nothing but semaphores. */
static bool locate_semaphore(const struct binary *binary, uint64_t address, uint32_t *offset)
{
    const struct binary_section *section = binary_section_named(binary, ".probes");
    const struct binary_segment *segment = binary_segment_at(binary, address);

    if (!section || address - section->address >= section->size || address % sizeof(uint16_t) ||
        !segment || !segment->writable || address - segment->address >= segment->size)
        return false;
    *offset = segment->offset + (address - segment->address);
    return *offset == segment->offset + (address - segment->address);
}

static void take_probe(void *context, const struct usdt_probe *probe)
{
    struct search *search = context;
    struct findings *findings = search->findings;
    struct site site = {.kind = SITE_CALL, .call.taken = CALL_ALWAYS};
    char name[WANTED_NAME_MAX + 1];

    snprintf(name, sizeof(name), "%s:%s", probe->provider, probe->name);
    if (strcmp(name, search->pair.start) == 0) {
        site.call.role = CALL_PAIR_START;
        matches_of(findings)->items[search->index].found++;
    } else if (strcmp(name, search->pair.end) == 0) {
        site.call.role = CALL_PAIR_END;
        matches_of(findings)->items[search->index].ends++;
    } else {
        return;
    }
    if (!search->name)
        search->name = matches_add_name(findings, search->tag);
    if (!search->frames->loaded)
        frames_load(search->frames, search->binary);

    const struct frame_record *function = frames_find(search->frames, probe->address);

    site.call.function = function ? function->start : 0;
    site.call.name = search->name;
    if (probe->address % PROCESSOR.no_op.size ||
        !binary_holds(search->binary, probe->address, &PROCESSOR.no_op))
        matches_refuse(findings, search->index, name, "is not at a no-op");
    else if (probe->semaphore &&
             !locate_semaphore(search->binary, probe->semaphore, &site.semaphore))
        matches_refuse(findings, search->index, name, "has its semaphore outside .probes");
    else
        findings_add_site(findings, search->binary, probe->address, site);
}

static void give_up(struct findings *findings, const struct wanted *wanted, size_t first_site)
{
    struct wanted_item item;

    for (size_t i = 0; findings->details && i < wanted->count; i++) {
        wanted_get(wanted, i, &item);
        if (item.kind == WANTED_PAIR)
            matches_of(findings)->items[i] = (struct item_matches){0};
    }
    findings->site_count = first_site;
    findings->is_partial = true;
    snprintf(findings->problem, sizeof(findings->problem),
             "has more than %d USDT probes, which --usdt does not search", USDT_NOTES_MAX);
}

void pairs_find(const struct finder_input *input, struct findings *findings)
{
    const struct wanted *wanted = input->question->wanted;
    size_t first_site = findings->site_count;
    struct frames frames = {0};

    for (size_t i = 0; i < wanted->count; i++) {
        struct search search = {
            .binary = input->binary, .findings = findings, .frames = &frames, .index = i};
        size_t site_count = findings->site_count;

        wanted_get(wanted, i, &search.pair);
        if (search.pair.kind != WANTED_PAIR)
            continue;
        wanted_pair_tag(wanted, i, search.tag);
        /* The search for markers reports damaged notes. */
        if (usdt_probes(input->binary, take_probe, &search) == -E2BIG) {
            give_up(findings, wanted, first_site);
            break;
        }
        /* With a site missing, the others would pair wrongly. */
        if (findings->details && matches_of(findings)->items[i].refused)
            findings->site_count = site_count;
    }
    frames_clear(&frames);
}
