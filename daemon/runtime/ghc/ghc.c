/* Haskell programs: joins what their files hold into one runtime, and binds that to BPF. */
#include <inttypes.h>
#include <linux/magic.h>
#include <stdio.h>
#include <string.h>
#include <sys/param.h>
#include <sys/statfs.h>
#include <sys/uio.h>
#include <unistd.h>

#include "binary/processor.h"
#include "kernel/table.h"
#include "lib/file.h"
#include "lib/ghc_versions.h"
#include "lib/memory.h"
#include "lib/metric.h"
#include "lib/proc.h"
#include "runtime/ghc/check.h"
#include "runtime/ghc/facts.h"
#include "runtime/ghc/gauges.h"
#include "runtime/ghc/labels.h"
#include "runtime/target.h"

#define TABLES "ghc_threads" /* in bpf/maps.h */

struct reading {
    runtime_thread_found *found;
    void *context;
};

/* Enough of GHC's structures for a marker to read. */
struct stand_in {
    uint64_t table[512];
    uint64_t tso[512];
    uint64_t info[2];
    uint64_t nursery;
};

static void add_bias(struct ghc_global *global, uint64_t bias)
{
    if (global->address)
        global->address += bias;
}

static void add_copy(struct ghc_process *process, const struct stat *status,
                     const struct ghc_facts *facts, uint64_t bias)
{
    if (process->runtime.present) {
        process->has_two |= process->device != status->st_dev || process->inode != status->st_ino ||
                            process->bias != bias;
        return;
    }
    process->runtime.present = true;
    process->device = status->st_dev;
    process->inode = status->st_ino;
    process->bias = bias;
    process->facts = *facts;
    if (facts->events_flag_address)
        process->facts.events_flag_address += bias;
    if (facts->label_table_address)
        process->facts.label_table_address += bias;
    add_bias(&process->facts.gc_mode, bias);
    add_bias(&process->facts.megablocks, bias);
    add_bias(&process->facts.youngest, bias);
}

static int add_file(struct runtime *runtime, const struct runtime_scan *scan,
                    const struct mapped_file *file, struct findings *findings)
{
    struct ghc_process *process = (struct ghc_process *)runtime;
    const struct ghc_file *found = findings->details;
    uint64_t bias;
    int fd;

    (void)scan;
    process->maps_glibc |=
        strstr(file->mapping->path, "/libc.so.6") || strstr(file->mapping->path, "/libc-2.");
    if (!found)
        return 0;
    bias = file->mapping->start - file->mapping->offset - found->code_shift;
    process->imports_markers |= found->imports_markers;
    process->imports_trace_events |= found->imports_trace_events;
    process->imports_entries |= found->imports_entries;
    /* The shared runtime has every primop, whatever the program calls. */
    process->sets_other_counters |=
        found->imports_other_setter ||
        (found->facts.has_other_setter && !strstr(file->mapping->path, "/libHSrts"));
    if (found->has_runtime) {
        add_copy(process, &file->status, &found->facts, bias);
        process->exported = found->exported;
    }
    if (found->literals.size &&
        (file->is_program || found->has_runtime || found->imports_markers) &&
        process->literals_count < LITERALS_FILES_MAX && (fd = file_reopen(file->path_fd)) >= 0) {
        struct literals *literals = &process->literals[process->literals_count++];
        struct statfs system;

        *literals = found->literals;
        literals->fd = fd;
        literals->address += bias;
        literals->in_memory = fstatfs(fd, &system) == 0 && system.f_type == TMPFS_MAGIC;
    }
    return 0;
}

static void move_to_entry(struct image *image, const struct site *entry)
{
    bool has_moved = false;
    size_t kept = 0;

    for (size_t i = 0; i < image->site_count; i++) {
        struct site site = image->sites[i];

        if (site.kind == entry->kind && site.operand == entry->operand) {
            if (has_moved)
                continue;
            site.offset = entry->offset;
            site.stepped = entry->stepped;
            has_moved = true;
        }
        image->sites[kept++] = site;
    }
    image->site_count = kept;
}

/* The code of another file gets around the probes on a routine's callers. */
static void move_to_entries(const struct ghc_process *process, const struct target *target)
{
    for (size_t i = 0; i < target->image_count; i++) {
        struct image *image = &target->images[i];

        if (image->device != process->device || image->inode != process->inode)
            continue;
        for (size_t j = 0; j < process->exported.count; j++)
            move_to_entry(image, &process->exported.sites[j]);
    }
}

/* The tests have shown that the code of their versions tells the truth. */
static void check_untested(struct ghc_process *process, pid_t pid)
{
    struct ghc_facts *ghc = &process->facts;
    struct ghc_check check = {.unchecked = "its memory could not be opened"};

    if (!process->runtime.present || ghc->refused[0] || !ghc_version_doubt(ghc->version))
        return;

    SCOPED_FD memory_fd = proc_open_memory(pid, false);

    if (memory_fd >= 0)
        check = ghc_check_memory(ghc, memory_fd);
    process->unchecked = check.unchecked;
    if (check.fault)
        snprintf(ghc->refused, sizeof(ghc->refused),
                 "GHC %s is untested, and its memory is not as perfd expects: %s",
                 ghc->version[0] ? ghc->version : "of this version", check.fault);
}

static int finish_scan(struct runtime *runtime, const struct runtime_scan *scan,
                       struct failure *failure)
{
    struct ghc_process *process = (struct ghc_process *)runtime;
    struct ghc_facts *ghc = &process->facts;

    (void)failure;
    if (process->imports_entries)
        move_to_entries(process, scan->target);
    /* With a shared runtime, it is the other files that say how it is used. */
    if (process->imports_markers)
        ghc->marker_use = MARKERS_USED;
    ghc->has_trace_events |= process->imports_trace_events;
    if (process->has_two)
        *ghc = (struct ghc_facts){
            .refused =
                "the process holds more than one GHC runtime, whose threads cannot be told apart"};
    if (process->sets_other_counters)
        snprintf(ghc->no_alloc, sizeof(ghc->no_alloc),
                 "the program may call setAllocationCounterFor, and perfd cannot tell that from "
                 "allocation");
    check_untested(process, scan->pid);

    runtime->traceable = runtime->present && !ghc->refused[0];
    runtime->makes_windows = runtime->traceable && !ghc->no_markers[0];
    /* There, the way to an OS thread's Task leads through glibc's record of the thread. */
    runtime->hides_current = PROCESSOR.machine == EM_AARCH64 && !process->maps_glibc;
    runtime->marker_use = runtime->makes_windows ? ghc->marker_use : MARKERS_UNUSED;
    runtime->switch_address =
        ghc->events_gated || ghc->has_trace_events ? ghc->events_flag_address : 0;
    memcpy(runtime->version, ghc->version, sizeof(runtime->version));
    memcpy(runtime->refused, ghc->refused, sizeof(runtime->refused));
    return 0;
}

static void clear(struct runtime *runtime)
{
    const struct ghc_process *process = (struct ghc_process *)runtime;

    for (size_t i = 0; i < process->literals_count; i++)
        close(process->literals[i].fd);
}

static unsigned site_detail(unsigned kind)
{
    switch (kind) {
    case SITE_GHC_WAKE:
        return DETAIL_WAKEUPS;
    case SITE_GHC_RUN:
    case SITE_GHC_RETURN:
    case SITE_GHC_GC_REQUEST:
        return DETAIL_SLICES;
    case SITE_GHC_GC_START:
    case SITE_GHC_GC_END:
    case SITE_GHC_SYNC_START:
    case SITE_GHC_SYNC_END:
        return DETAIL_COLLECTIONS;
    case SITE_GHC_FORK:
        return DETAIL_FORKS;
    default:
        return 0;
    }
}

static int prepare(const struct runtime *runtime, struct kernel *kernel, int slot,
                   struct thread_table *threads)
{
    int fd;

    if (!threads)
        return 0;
    fd = kernel_add_thread_table(kernel, slot, TABLES, sizeof(struct ghc_thread),
                                 &threads->threads_max);
    if (fd < 0)
        return fd;
    threads->ops = runtime->ops;
    threads->fd = fd;
    kernel_state(kernel, slot)->layout = ghc_facts_of(runtime)->layout;
    kernel_state(kernel, slot)->gc_mode = ghc_facts_of(runtime)->gc_mode;
    kernel_state(kernel, slot)->live_ns = 0;
    return 0;
}

static void take_entry(void *context, uint64_t id, const void *entry)
{
    const struct reading *reading = context;
    const struct ghc_thread *own = entry;
    struct runtime_thread thread = {
        .key = {id, THREAD_HASKELL},
        .usage = {own->slices, own->meters[METER_CPU], own->meters[METER_ALLOC]},
        .worker_tid = own->left_ns ? 0 : (pid_t)own->worker_tid,
        .worker_cpu_ns = own->worker_cpu_ns,
        .left_ns = own->left_ns,
        .ready_ns = own->ready_ns,
        .slice_era = own->slice_era,
        .finished = own->finished,
    };

    reading->found(reading->context, &thread);
}

static void read_threads(int table_fd, runtime_thread_found *found, void *context)
{
    table_read(table_fd, sizeof(struct ghc_thread), take_entry, &(struct reading){found, context});
}

static bool add_calibration_table(struct kernel *kernel)
{
    int fd = table_create(sizeof(struct ghc_thread), 2);
    bool added = fd >= 0 && kernel_set_map(kernel, CALIBRATION_SLOT, TABLES, fd) == 0;

    if (fd >= 0)
        close(fd);
    return added;
}

static void *make_stand_in(struct kernel *kernel, const struct process_state *like, bool is_first)
{
    if (is_first && !add_calibration_table(kernel))
        return NULL;

    const struct ghc_layout *layout = &like->layout;
    struct stand_in *ghc = memory_zeroed(1, sizeof(*ghc));
    uintptr_t descriptor = (uintptr_t)&ghc->nursery, within = descriptor & GHC_MEGABLOCK_MASK;

    kernel_state(kernel, CALIBRATION_SLOT)->layout = *layout;
    ghc->nursery = (descriptor - within) | within << GHC_DESCRIPTOR_TO_BLOCK_SHIFT;
    ghc->info[0] = GHC_TSO_CLOSURE;
    ghc->tso[0] = (uintptr_t)&ghc->info[1];
    ghc->table[layout->reg_current_tso / 8 % ARRAY_LENGTH(ghc->table)] = (uintptr_t)ghc->tso;
    ghc->table[layout->reg_current_nursery / 8 % ARRAY_LENGTH(ghc->table)] =
        (uintptr_t)&ghc->nursery;
    return ghc;
}

static void read_labels(const struct runtime *runtime, pid_t pid, runtime_label_found *found,
                        void *context)
{
    uint64_t address = ghc_facts_of(runtime)->label_table_address;
    int memory_fd = address ? proc_open_memory(pid, false) : -1;

    if (memory_fd < 0)
        return;
    ghc_labels_read(memory_fd, address, found, context);
    close(memory_fd);
}

/* It never waits for a device or a server, so it fails if the page is not cached or the file system
 * cannot tell. */
static bool read_text(const struct runtime *runtime, uint64_t address, char *text, size_t size)
{
    const struct ghc_process *process = (const struct ghc_process *)runtime;

    for (size_t i = 0; i < process->literals_count; i++) {
        const struct literals *file = &process->literals[i];
        uint64_t place = address - file->address;

        if (place >= file->size)
            continue;

        struct iovec buffer = {text, MIN(size - 1, file->size - place)};
        ssize_t length = preadv2(file->fd, &buffer, 1, (off_t)(file->offset + place),
                                 file->in_memory ? 0 : RWF_NOWAIT);

        if (length <= 0)
            return false;
        text[length] = '\0';
        return (size_t)length == size - 1 || strlen(text) < (size_t)length;
    }
    return false;
}

static const char *why_unmet(const struct runtime *runtime, unsigned needs)
{
    const struct ghc_facts *ghc = ghc_facts_of(runtime);

    if ((needs & NEEDS_GC) && ghc->no_gc[0])
        return ghc->no_gc;
    if ((needs & NEEDS_GENERATIONS) && !ghc->gc_mode.address)
        return "the code of this GHC runtime does not show which collections are major";
    if ((needs & NEEDS_WAKEUPS) && ghc->no_wakeups[0])
        return ghc->no_wakeups;
    if ((needs & NEEDS_FORKS) && ghc->no_forks[0])
        return ghc->no_forks;
    return (needs & NEEDS_ALLOC) && ghc->no_alloc[0] ? ghc->no_alloc : NULL;
}

/* The package keeps its first answer, so a flag that perfd set in mid-run came too late. */
static void add_trace_events_note(const struct runtime *runtime,
                                  const struct runtime_status *status, runtime_note_found *add,
                                  void *context)
{
    if (status->switch_on && (!status->switch_written || status->held))
        return;
    add(context,
        "the program uses the package ghc-trace-events, which sends no marker unless the "
        "runtime logged user events from the start. %s, or mark it with the Perfmark module "
        "(package perfmark)",
        runtime->switch_address
            ? "Start it with +RTS -l-au -ol/dev/null or by perfctl run --enable-ghc-events"
            : "Start it with +RTS -l-au -ol/dev/null, which before GHC 9.4 needs linking "
              "with -eventlog");
}

static void add_version_note(const struct ghc_process *process, runtime_note_found *add,
                             void *context)
{
    const struct ghc_facts *ghc = &process->facts;
    const char *doubt = ghc_version_doubt(ghc->version);

    if (!ghc->version[0])
        doubt = ghc_check_is_tested_layout(&ghc->layout)
                    ? NULL
                    : "of unknown version, whose threads are like those of no tested one";
    if (doubt)
        add(context, "GHC %s%s%s. Its threads %s%s", ghc->version, ghc->version[0] ? " " : "",
            doubt,
            process->unchecked ? "could not be checked at the attach: "
                               : "passed the checks at the attach",
            process->unchecked ?: "");
}

static void add_notes(const struct runtime *runtime, const struct runtime_status *status,
                      runtime_note_found *add, void *context)
{
    const struct ghc_facts *ghc = ghc_facts_of(runtime);
    bool out_of_reach = !runtime->switch_address || (status->is_live && !status->switch_reachable);

    if (ghc->refused[0]) {
        add(context, "Haskell code is not traced: %s", ghc->refused);
        return;
    }
    add_version_note((const struct ghc_process *)runtime, add, context);
    if (ghc->no_markers[0])
        add(context, "no Haskell markers: %s", ghc->no_markers);
    else if (ghc->events_gated && !status->switch_on)
        add(context,
            "from GHC 9.12, traceEventIO does nothing without the RTS flag -l. Either start "
            "the program with +RTS -l-au -ol/dev/null, or mark it with the Perfmark module "
            "(package perfmark), or use --enable-ghc-events%s",
            out_of_reach ? " (which cannot reach the flag in this process)" : "");
    if (ghc->has_trace_events && !ghc->no_markers[0])
        add_trace_events_note(runtime, status, add, context);
    if (ghc->no_labels[0])
        add(context, "thread labels may be missing: %s", ghc->no_labels);
    if (ghc->no_wakeups[0] && !ghc->no_markers[0])
        add(context, "a woken thread's wait for a capability counts as blocked: %s",
            ghc->no_wakeups);
}

static void add_loss_notes(const struct runtime_losses *losses, runtime_note_found *add,
                           void *context)
{
    if (losses->layout_errors)
        add(context,
            "%" PRIu64 " probe hits were dropped because GHC's structures were not as its "
            "code described them; Haskell threads are missing",
            losses->layout_errors);
    if (losses->unread_markers)
        add(context,
            "%" PRIu64 " of the lost markers had a text that was not in memory, as a literal "
            "that the program never reads, and perfd could not take it from the file without "
            "waiting. Read the text before traceEvent#, as traceEventIO and the Perfmark "
            "module do",
            losses->unread_markers);
    if (losses->records && losses->threads_max && losses->threads_max < THREAD_TABLE_MAX)
        add(context,
            "perfd was short of kernel memory at the attach, so it follows at most %u live "
            "Haskell threads of this process; raise kernel-memory in perfd.conf",
            losses->threads_max);
}

const struct runtime_ops ghc_runtime = {
    .name = "ghc",
    .language = "Haskell",
    .marker_name = "traceEvent",
    .switch_name = "GHC's user events",
    .func_advice = ". They name C functions: mark Haskell code with traceEventIO",
    .bytes = sizeof(struct ghc_process),
    .thread_kind = THREAD_HASKELL,
    .offers = NEEDS_HASKELL | NEEDS_WAKEUPS | NEEDS_ALLOC | NEEDS_FORKS,
    .marker_kinds = SITE_GHC_MARKER - SITE_GHC_EVENT + 1,
    .stand_in = make_stand_in,
    .site_detail = site_detail,
    .find = ghc_find,
    .add_file = add_file,
    .finish_scan = finish_scan,
    .clear = clear,
    .prepare = prepare,
    .read_labels = read_labels,
    .read_gauges = ghc_gauges_read,
    .read_threads = read_threads,
    .read_text = read_text,
    .why_unmet = why_unmet,
    .add_notes = add_notes,
    .add_loss_notes = add_loss_notes,
};
