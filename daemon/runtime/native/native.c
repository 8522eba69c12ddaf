/* Any program: the markers of perfmark.h, and what --func and --usdt name. */
#include <stdio.h>
#include <string.h>

#include "binary/symbols.h"
#include "binary/usdt.h"
#include "lib/memory.h"
#include "runtime/native/search.h"
#include "runtime/native/semaphores.h"

struct native {
    struct runtime runtime;
    struct search *search; /* during a scan that is asked for functions or probes */
};

static const struct marker_name {
    const char *provider, *name;
    enum site_kind kind;
} marker_names[] = {
    {"perfmark", "start", SITE_MARK_START},    {"perfmark", "end", SITE_MARK_END},
    {"perfmark", "point", SITE_MARK_POINT},    {"perfmark", "label", SITE_MARK_LABEL},
    {"perfmark_job", "offer", SITE_JOB_OFFER}, {"perfmark_job", "begin", SITE_JOB_BEGIN},
    {"perfmark_job", "end", SITE_JOB_END},
};

struct marker_search {
    const struct binary *binary;
    struct findings *findings;
    size_t refused;
};

static void take_probe(void *context, const struct usdt_probe *probe)
{
    struct marker_search *search = context;
    const struct marker_name *known = NULL;
    bool is_ours = false;

    for (size_t i = 0; i < ARRAY_LENGTH(marker_names); i++) {
        if (strcmp(probe->provider, marker_names[i].provider) != 0)
            continue;
        is_ours = true;
        if (strcmp(probe->name, marker_names[i].name) == 0)
            known = &marker_names[i];
    }
    if (!is_ours)
        return;
    if (!known || strcmp(probe->operands, PROCESSOR.marker_operand) != 0 ||
        !binary_holds(search->binary, probe->address, &PROCESSOR.marker) ||
        !findings_add_site(search->findings, search->binary, probe->address,
                           (struct site){.kind = known->kind, .operand = OPERAND_ARG1}))
        search->refused++;
}

static void find_markers(const struct finder_input *input, struct findings *findings)
{
    struct marker_search search = {input->binary, findings, 0};

    if (usdt_probes(input->binary, take_probe, &search) < 0)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has damaged or oversized ELF notes, so markers may be missing");
    else if (search.refused)
        snprintf(findings->problem, sizeof(findings->problem),
                 "has %zu marker(s) unlike those of perfmark.h, which are not traced: rebuild it "
                 "with this version's header",
                 search.refused);
}

/*
 * The empty function that the dynamic loaders of glibc and musl call for debuggers. Only `perfctl
 * run` has it probed, to hold its command there.
 */
static void find_loader(const struct finder_input *input, struct findings *findings)
{
    const struct binary *binary = input->binary;
    struct symbol hook = {.name = "_dl_debug_state"};

    if (binary->has_interpreter)
        return;
    symbols_find(binary, SHT_DYNSYM, &hook, 1);
    /* A static program has a loader of its own. Unlike a library, it has no symbol versions. */
    if (!hook.address && !binary_section_named(binary, ".gnu.version"))
        symbols_find(binary, SHT_SYMTAB, &hook, 1);
    if (!hook.address)
        return;
    if (binary_holds(binary, hook.address, &PROCESSOR.landing))
        hook.address += PROCESSOR.landing.size;

    /* The instruction is a return. */
    struct site site = {.kind = SITE_LOADER, .stepped = !PROCESSOR.emulates_returns};

    findings_add_site(findings, binary, hook.address, site);
}

static void find(const struct finder_input *input, struct findings *findings)
{
    find_markers(input, findings);
    find_loader(input, findings);
}

static int add_file(struct runtime *runtime, const struct runtime_scan *scan,
                    const struct mapped_file *file, struct findings *findings)
{
    struct native *native = (struct native *)runtime;
    size_t kept = 0;

    for (size_t i = 0; i < findings->site_count; i++) {
        bool is_loader = findings->sites[i].kind == SITE_LOADER;

        /* Every process maps the loader, and the kernel locks them all to add or remove a probe in
         * it. */
        if (is_loader && !scan->request->probes_loader)
            continue;
        scan->target->has_loader |= is_loader;
        runtime->present |= !is_loader;
        findings->sites[kept++] = findings->sites[i];
    }
    findings->site_count = kept;
    if (!scan->request->wanted->count)
        return 0;
    native->search = native->search ?: search_new();
    return search_file(native->search, scan, file, findings);
}

static void clear(struct runtime *runtime)
{
    struct native *native = (struct native *)runtime;

    search_free(native->search);
    native->search = NULL;
}

static int finish_scan(struct runtime *runtime, const struct runtime_scan *scan,
                       struct failure *failure)
{
    struct native *native = (struct native *)runtime;
    int has_wanted = 0;

    if (scan->request->wanted->count) {
        native->search = native->search ?: search_new();
        has_wanted = search_finish(native->search, scan, failure);
        clear(runtime);
    }
    runtime->marker_use = runtime->present ? MARKERS_USED : MARKERS_UNUSED;
    runtime->traceable = runtime->makes_windows = runtime->present || has_wanted > 0;
    return has_wanted < 0 ? has_wanted : 0;
}

const struct runtime_ops native_runtime = {
    .name = "native",
    .marker_name = "perfmark",
    .bytes = sizeof(struct native),
    .thread_kind = THREAD_OS,
    .offers = NEEDS_FORKS,
    .marker_kinds = SITE_MARK_POINT + 1,
    .find = find,
    .add_file = add_file,
    .finish_scan = finish_scan,
    .clear = clear,
    .attached = semaphores_mend,
};
