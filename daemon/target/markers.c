/* The markers of perfmark.h, from their USDT notes. */
#include <stdio.h>
#include <string.h>

#include "support/memory.h"
#include "target/findings.h"
#include "target/usdt.h"

#ifdef __aarch64__
#define OPERAND_SPEC "8@x0"
static const unsigned char marker_code[] = {0x1f, 0x20, 0x03, 0xd5};
#else
#define OPERAND_SPEC "8@%rdi"
static const unsigned char marker_code[] = {0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x84, 0, 0, 0, 0, 0};
#endif

static const char *const marker_names[] = {
    [SITE_MARK_START] = "start",
    [SITE_MARK_END] = "end",
    [SITE_MARK_POINT] = "point",
    [SITE_MARK_LABEL] = "label",
};

struct search {
    const struct binary *binary;
    struct findings *findings;
    size_t refused;
};

static bool holds_marker(const struct binary *binary, uint64_t address)
{
    unsigned char code[sizeof(marker_code)];

    return binary_read(binary, address, code, sizeof(code)) == sizeof(code) &&
           memcmp(code, marker_code, sizeof(code)) == 0;
}

static void take_probe(void *context, const struct usdt_probe *probe)
{
    struct search *search = context;
    size_t kind = 0;

    if (strcmp(probe->provider, "perfmark") != 0)
        return;
    while (kind < ARRAY_LENGTH(marker_names) && strcmp(probe->name, marker_names[kind]) != 0)
        kind++;
    if (kind < ARRAY_LENGTH(marker_names) && strcmp(probe->operands, OPERAND_SPEC) == 0 &&
        holds_marker(search->binary, probe->address) &&
        findings_add_site(search->findings, search->binary, probe->address,
                          (struct site){.kind = kind, .operand = OPERAND_ARG1}))
        search->findings->has_markers = true;
    else
        search->refused++;
}

void markers_find(const struct finder_input *input, struct findings *findings)
{
    struct search search = {input->binary, findings, 0};

    if (usdt_probes(input->binary, take_probe, &search) < 0)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has damaged or oversized ELF notes, so markers may be missing");
    else if (search.refused)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has %zu marker(s) unlike those of perfmark.h, which are not traced: rebuild it "
                 "with this version's header",
                 search.refused);
}
