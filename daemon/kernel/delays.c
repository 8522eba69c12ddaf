#include "kernel/delays.h"

#include <errno.h>
#include <linux/perf_event.h>
#include <stdlib.h>
#include <string.h>

#include <bpf/bpf.h>
#include <bpf/libbpf.h>

#include "causal.skel.h"
#include "kernel/sampler.h"
#include "kernel/uprobe_multi.h"
#include "lib/budget.h"
#include "lib/memory.h"

struct delays {
    struct causal_bpf *bpf;
    struct bpf_link **ticks; /* by CPU */
    unsigned cpu_slots;
    bool multi;
    uint32_t slot;
    size_t budget_bytes;
};

static int load(struct delays *delays, struct kernel *kernel, pid_t pid, bool by_address)
{
    struct causal_bpf *bpf = delays->bpf = SKELETON_OPEN(causal_bpf);

    if (!bpf)
        return -errno;
    bpf->rodata->pid_namespace = kernel_pid_namespace();
    bpf->rodata->target_slot = delays->slot;
    bpf->rodata->target_pid = pid;
    bpf->rodata->by_address = by_address;
    if (!by_address)
        bpf_map__set_max_entries(bpf->maps.addresses, 1);
    bpf_program__set_autoload(bpf->progs.probe_perf, !delays->multi);
    bpf_program__set_autoload(bpf->progs.probe_multi, delays->multi);
    bpf_program__set_expected_attach_type(bpf->progs.probe_multi, UPROBE_MULTI_ATTACH_TYPE);
    return sampler_load_verified(kernel, bpf->skeleton, &delays->budget_bytes);
}

static int start(struct delays *delays, struct kernel *kernel, pid_t pid, bool by_address,
                 struct failure *failure)
{
    const struct event clock = {.type = PERF_TYPE_SOFTWARE, .config = PERF_COUNT_SW_CPU_CLOCK};
    struct pmu_request request = {.event = &clock, .group_fd = -1, .sample_period = DELAY_TICK_NS};
    int error = load(delays, kernel, pid, by_address);

    if (error == -EDQUOT)
        return budget_refuse(failure, "a causal profile");
    if (!error)
        error = causal_bpf__attach(delays->bpf);
    if (error)
        return failure_set(failure, -EIO,
                           "the kernel refused the BPF programs that delay threads: %s",
                           strerror(-error));
    for (unsigned cpu = 0; cpu < delays->cpu_slots; cpu++) {
        request.cpu = cpu;
        error = sampler_attach_event(delays->bpf->progs.on_tick, &(struct pmus){0}, &request,
                                     &delays->ticks[cpu]);
        if (error < 0 && error != -ENODEV)
            return failure_set(failure, -EIO, "cannot start a timer on CPU %u: %s", cpu,
                               strerror(-error));
    }
    return 0;
}

int delays_open(struct kernel *kernel, int slot, pid_t pid, bool by_address, struct delays **result,
                struct failure *failure)
{
    struct delays *delays;

    if (sampler_check_rate(DELAY_TICK_NS, "", failure))
        return failure->code;
    delays = memory_zeroed(1, sizeof(*delays));
    delays->cpu_slots = kernel_cpu_slots(kernel);
    delays->ticks = memory_zeroed(delays->cpu_slots, sizeof(*delays->ticks));
    delays->multi = kernel_program_fd(kernel, RUNTIME_native, true) >= 0;
    delays->slot = slot;
    if (start(delays, kernel, pid, by_address, failure)) {
        delays_close(delays);
        return failure->code;
    }
    *result = delays;
    return 0;
}

void delays_close(struct delays *delays)
{
    for (unsigned cpu = 0; cpu < delays->cpu_slots; cpu++)
        bpf_link__destroy(delays->ticks[cpu]);
    causal_bpf__destroy(delays->bpf);
    budget_return(delays->budget_bytes);
    free(delays->ticks);
    free(delays);
}

static int hooks_fd(const struct delays *delays)
{
    return bpf_map__fd(delays->multi ? delays->bpf->maps.delays_multi
                                     : delays->bpf->maps.delays_perf);
}

static int hook_fd(const struct delays *delays)
{
    return bpf_program__fd(delays->multi ? delays->bpf->progs.probe_multi
                                         : delays->bpf->progs.probe_perf);
}

int delays_connect(struct delays *delays)
{
    int program = hook_fd(delays);

    return bpf_map_update_elem(hooks_fd(delays), &delays->slot, &program, BPF_ANY);
}

void delays_disconnect(struct delays *delays)
{
    delays_begin(delays, &(struct delay_plan){0}, NULL, 0);
    sampler_unhook(hooks_fd(delays), delays->slot, hook_fd(delays));
}

/* Until its first end is seen, a window seems to be open all the time and never to pair. */
static void note_end_learnt(struct delays *delays, unsigned id)
{
    struct causal_bpf__bss *bss = delays->bpf->bss;
    struct delay_tag *tag = &bss->tags[id];

    if (!tag->end_lesson)
        tag->ticks = tag->shared_ticks = tag->doubtful_ticks = tag->unpaired = 0;
    tag->end_lesson = bss->end_lessons + 1;
    __atomic_store_n(&bss->end_lessons, tag->end_lesson, __ATOMIC_RELEASE);
}

static bool ends_window(const struct delay_meaning *meaning)
{
    enum call_role role = meaning->call.role;

    return meaning->role == DELAY_END || role == CALL_RETURN || role == CALL_LEAVE ||
           role == CALL_PAIR_END;
}

static void teach(struct delays *delays, uint64_t key, const struct delay_meaning *meaning)
{
    int meanings = bpf_map__fd(delays->bpf->maps.meanings);

    if (bpf_map_update_elem(meanings, &key, meaning, BPF_NOEXIST) == 0 && ends_window(meaning))
        note_end_learnt(delays, meaning->tag);
}

void delays_teach_site(struct delays *delays, uint32_t generation, uint32_t site,
                       const struct delay_meaning *meaning)
{
    teach(delays, DELAY_SITE_KEY(generation, site), meaning);
}

void delays_learn_texts(struct delays *delays, delays_explain *explain, void *context)
{
    int texts = bpf_map__fd(delays->bpf->maps.new_texts);
    uint64_t hashes[DELAY_NEW_TEXTS_MAX];
    size_t count = 0;

    while (count < ARRAY_LENGTH(hashes) &&
           bpf_map_get_next_key(texts, count ? &hashes[count - 1] : NULL, &hashes[count]) == 0)
        count++;
    for (size_t i = 0; i < count; i++) {
        struct delay_meaning meaning;
        struct delay_text text;
        bool numbered = false;

        if (bpf_map_lookup_elem(texts, &hashes[i], &text) < 0)
            continue;
        text.text[sizeof(text.text) - 1] = '\0';
        if (explain(context, &text, &meaning, &numbered))
            teach(delays, numbered && text.numberless_hash ? text.numberless_hash : hashes[i],
                  &meaning);
        bpf_map_delete_elem(texts, &hashes[i]);
    }
}

uint64_t delays_begin(struct delays *delays, const struct delay_plan *plan,
                      const uint64_t *addresses, size_t address_count)
{
    int map = bpf_map__fd(delays->bpf->maps.addresses);
    uint64_t serial = delays->bpf->bss->serial + 1;

    for (size_t i = 0; i < address_count; i++) {
        struct delay_address entry;

        if (bpf_map_lookup_elem(map, &addresses[i], &entry) < 0)
            continue;
        entry.serial = serial;
        bpf_map_update_elem(map, &addresses[i], &entry, BPF_EXIST);
    }
    delays->bpf->bss->plans[serial & 1] = *plan;
    delays->bpf->bss->outcomes[serial & 1] = (struct delay_outcome){0};
    __atomic_store_n(&delays->bpf->bss->serial, serial, __ATOMIC_RELEASE);
    return serial;
}

void delays_end(struct delays *delays)
{
    delays->bpf->bss->outcomes[delays->bpf->bss->serial & 1].ended = true;
}

struct delay_outcome delays_outcome(const struct delays *delays)
{
    return delays->bpf->bss->outcomes[delays->bpf->bss->serial & 1];
}

struct delay_tag delays_tag(const struct delays *delays, unsigned tag)
{
    return delays->bpf->bss->tags[tag];
}

struct delays_health delays_health(const struct delays *delays)
{
    const struct causal_bpf__bss *bss = delays->bpf->bss;

    return (struct delays_health){.ticks = bss->all_ticks,
                                  .lost_ticks = bss->lost_ticks,
                                  .collector_ticks = bss->collector_ticks,
                                  .crowded_ns = bss->crowded_ns,
                                  .program_replaced = bss->program_replaced,
                                  .threads_missed = bss->threads_missed,
                                  .realtime_spared = bss->realtime_spared,
                                  .realtime_marked = bss->realtime_marked};
}

void delays_visit_addresses(struct delays *delays, table_visit *visit, void *context)
{
    table_read(bpf_map__fd(delays->bpf->maps.addresses), sizeof(struct delay_address), visit,
               context);
}
