/* SPDX-License-Identifier: MIT */
/*
 * Stack samples. It is loaded once per profile, and shares the maps of perfd.bpf.c. It copies
 * registers and memory, and leaves every walk to perfctl.
 */
/* Of the shared headers it needs only a part. */
#pragma clang diagnostic ignored "-Wunused-function"

#include "ghc/allocation.h"
#include "stack_copy.h"
#include "threads.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define INSTRUCTION_BYTES_MAX 15
#define X86_INT3 0xcc
#define REGISTER_BYTES                                                                             \
    (sizeof(struct registers) < 8 * STACK_REGISTER_WORDS ? sizeof(struct registers)                \
                                                         : 8 * STACK_REGISTER_WORDS)
#define BLOCKED_THREADS_KEPT 16384

const volatile __u32 sampler_id;
const volatile __u32 last_scratch;
const volatile bool counts_time;
const volatile bool reads_counter;

__u32 sampled_pids[PROCESS_SLOTS];
__u64 lost_samples[PROCESS_SLOTS];
__u64 ticks;  /* that this look at the blocked threads stands for */
bool stalled; /* they are so many that one look says little about them */

/*
 * One for each CPU, where samples do not nest, and `last_scratch` for the look at blocked threads.
 * In a profile of allocation, one for each CPU's uprobes follows.
 */
struct {
    __uint(type, BPF_MAP_TYPE_ARRAY);
    __type(key, __u32);
    __type(value, struct scratch);
} scratches SEC(".maps");

/* By thread: its count of context switches at its last blocked sample. */
struct {
    __uint(type, BPF_MAP_TYPE_LRU_HASH);
    __uint(max_entries, BLOCKED_THREADS_KEPT);
    __type(key, __u32);
    __type(value, __u64);
} blocked_seen SEC(".maps");

/* struct bpf_perf_event_data. On arm64 it holds fewer registers than struct registers has. */
struct sample_context {
#if defined(__TARGET_ARCH_x86)
    __u64 registers[21];
#else
    __u64 registers[34];
#endif
    __u64 period;
};

struct bpf_iter__task {
    void *meta;
    struct task_struct *task;
};

struct uprobe_task {
    void *active_uprobe;
    unsigned long vaddr;
    unsigned long xol_vaddr;
} CORE;

struct task_struct___stepping {
    struct uprobe_task *utask;
} CORE;

static __always_inline bool take_find(struct take *take, __u32 scratch)
{
    struct task_struct *task = take->hit.task;
    struct process_state *process = process_of_task(task, &take->slot);
    __u64 slot = take->slot;

    barrier_var(slot);
    if (!process || slot >= PROCESS_SLOTS || sampled_pids[slot] != process->pid ||
        !TASK_FIELD(task, mm))
        return false;
    take->hit.process = process;
    take->scratch = bpf_map_lookup_elem(&scratches, &scratch);
    return take->scratch != NULL;
}

static __always_inline void take_head(struct take *take)
{
    struct task_struct *task = take->hit.task;
    struct stack_record *head = &take->scratch->head;

    head->record = (struct record){.kind = RECORD_STACK, .thread = task_id(task)};
    head->sampler = sampler_id;
    head->flags = 0;
    head->time_ns = bpf_ktime_get_ns();
    head->program = program_of(task);
    head->ghc_thread = 0;
    __builtin_memset(head->ghc_callers, 0, sizeof(head->ghc_callers));
    head->ghc_label[0] = '\0';
    __builtin_memset(head->pieces, 0, sizeof(head->pieces));
    BPF_CORE_READ_INTO(&head->comm, (struct task_struct___stacks *)task, comm);
    bpf_probe_read_kernel(head->registers, REGISTER_BYTES, (void *)bpf_task_pt_regs(task));
}

/* Without live probes a sample would know neither its Haskell thread nor its windows. */
static __always_inline bool take_begin(struct take *take, __u32 scratch)
{
    if (!take_find(take, scratch) || !take->hit.process->epoch)
        return false;
    take_head(take);
    return true;
}

static __always_inline bool take_send(struct take *take)
{
    __u64 used = bytes_used(take), slot = take->slot;

    if (is_private(take->hit.task))
        take->scratch->head.flags |= STACK_PRIVATE;
    barrier_var(used);
    barrier_var(slot);
    if (used <= sizeof(take->scratch->bytes) &&
        output_stack(take->hit.process, slot, &take->scratch->head,
                     sizeof(struct stack_record) + used))
        return true;
    __sync_fetch_and_add(&lost_samples[slot % PROCESS_SLOTS], take->scratch->head.samples);
    return false;
}

/* The kernel single-steps a copy of a probed instruction, at an address that no file explains. */
static __always_inline void leave_step(struct task_struct *task, struct registers *registers)
{
    struct uprobe_task *step = BPF_CORE_READ((struct task_struct___stepping *)task, utask);
    __u64 offset = registers->ip - BPF_CORE_READ(step, xol_vaddr);

    if (step && offset <= INSTRUCTION_BYTES_MAX && BPF_CORE_READ(step, active_uprobe))
        registers->ip = BPF_CORE_READ(step, vaddr) + offset;
}

static __always_inline bool is_breakpoint(__u64 address)
{
    __u8 byte;

    return bpf_probe_read_user(&byte, 1, (void *)address) == 0 && byte == X86_INT3;
}

/* An interrupt can come late, and then stands for more events than its period. */
static __always_inline __u64 weight_of(struct sample_context *context)
{
    __u32 cpu = bpf_get_smp_processor_id();
    struct bpf_perf_event_value value;
    struct scratch *scratch;
    __u64 before;

    if (!reads_counter || bpf_perf_prog_read_value((void *)context, &value, sizeof(value)) ||
        !(scratch = bpf_map_lookup_elem(&scratches, &cpu)))
        return context->period;
    before = scratch->counted;
    scratch->counted = value.counter;
    return value.counter > before ? value.counter - before : 1;
}

SEC("perf_event")
int on_sample(struct sample_context *context)
{
    struct take take = {.hit.task = bpf_get_current_task_btf()};
    struct stack_record *head;
    __u64 weight = counts_time ? 0 : weight_of(context);
    struct hit found;

    if (!take_begin(&take, bpf_get_smp_processor_id()))
        return 0;
    head = &take.scratch->head;
    head->samples = 1;
    head->period = weight;
    if (((struct registers *)context->registers)->ip != ((struct registers *)head->registers)->ip)
        head->flags = STACK_IN_KERNEL;
#if defined(__TARGET_ARCH_x86)
    if (head->flags && is_breakpoint(((struct registers *)head->registers)->ip - 1))
        head->flags |= STACK_AFTER_BREAK;
#endif
    leave_step(take.hit.task, (struct registers *)head->registers);
    found = take.hit;
    take.hit.thread = thread_find(&found) ? found.thread : NULL;
    copy_stacks(&take, false, take.hit.thread != NULL);
    take_send(&take);
    return 0;
}

/* It is global, so that the verifier checks it once and not for each way to a weight. */
__noinline int take_allocation(__u32 scratch, __u64 bytes, bool at_check)
{
    struct take take = {.hit.task = bpf_get_current_task_btf(), .near_haskell = true};
    struct hit found;

    if (!take_begin(&take, scratch))
        return 0;
    take.scratch->head.samples = 1;
    take.scratch->head.period = bytes;
    if (at_check)
        allocation_find_checker((struct registers *)take.scratch->head.registers);
    found = take.hit;
    take.hit.thread = thread_find(&found) ? found.thread : NULL;
    copy_stacks(&take, false, take.hit.thread != NULL);
    take_send(&take);
    spend(take.hit.process, take.slot, 0,
          lesser(bpf_ktime_get_ns() - take.scratch->head.time_ns, PROGRAM_NS_MAX));
    return 0;
}

/* These two are not inlined, since Linux 6.1 has no stack for them beneath take_allocation. */
static __noinline __u64 weigh_tick(__u64 ip, __u32 probes_scratch)
{
    struct take take = {.hit.task = bpf_get_current_task_btf()};

    /* A probe that this interrupts may be amid the same account. */
    if (!take_find(&take, probes_scratch) || take.scratch->users ||
        !take.hit.process->layout.reg_total_allocated)
        return 0;
    return allocation_at_tick(&take, ip);
}

static __noinline __u64 weigh_hit(struct registers *registers, __u32 operand, __u32 scratch)
{
    struct take take = {.hit.task = bpf_get_current_task_btf()};
    __u64 bytes, slot;

    if (!take_find(&take, scratch))
        return 0;
    bytes = allocation_at_probe(&take, registers, operand);
    if (!bytes || READ_ONCE(take.scratch->users) == 1)
        return bytes;
    slot = take.slot;
    barrier_var(slot);
    __sync_fetch_and_add(&lost_samples[slot % PROCESS_SLOTS], 1);
    return 0;
}

SEC("perf_event")
int on_allocation_tick(struct sample_context *context)
{
    __u32 cpu = bpf_get_smp_processor_id();
    __u64 bytes = weigh_tick(((struct registers *)context->registers)->ip, last_scratch + 1 + cpu);

    if (bytes)
        take_allocation(cpu, bytes, false);
    return 0;
}

/* The process's probes come here by a tail call. perfd loads it for the way that they attach. */
SEC("uprobe")
int on_allocation(struct registers *registers)
{
    __u32 index = last_scratch + 1 + bpf_get_smp_processor_id();
    __u32 operand = COOKIE_OPERAND(bpf_get_attach_cookie(registers));
    struct scratch *scratch = bpf_map_lookup_elem(&scratches, &index);
    __u64 bytes;

    if (!scratch)
        return 0;
    __sync_fetch_and_add(&scratch->users, 1);
    bytes = weigh_hit(registers, operand, index);
    if (bytes)
        take_allocation(index, bytes, operand < OPERAND_SAVED);
    __sync_fetch_and_add(&scratch->users, -1);
    return 0;
}

static __always_inline bool is_blocked(struct task_struct *task)
{
    return TASK_FIELD(task, __state) && !(task->flags & PF_EXITING) &&
           !(bpf_core_field_exists(((struct task_struct___stacks *)task)->on_cpu) &&
             BPF_CORE_READ_BITFIELD_PROBED((struct task_struct___stacks *)task, on_cpu));
}

/* perfd runs this over a process's threads at each tick, so their switches cost nothing more. */
SEC("iter.s/task")
int on_thread(struct bpf_iter__task *context)
{
    struct take take = {.hit.task = context->task};
    struct stack_record *head;
    __u64 switches, *seen;
    struct hit found;
    __u32 tid;

    if (!take.hit.task || !is_blocked(take.hit.task))
        return 0;
    switches = task_switches(take.hit.task);
    if (!take_begin(&take, last_scratch))
        return 0;
    head = &take.scratch->head;
    head->samples = ticks;
    head->period = 0;
    head->flags = STACK_BLOCKED;
    tid = head->record.thread;
    seen = bpf_map_lookup_elem(&blocked_seen, &tid);
    if (seen && *seen == (switches ^ take.hit.task->start_time)) {
        head->flags |= STACK_AS_BEFORE;
        take_send(&take);
        return 0;
    }
    if (stalled) {
        __sync_fetch_and_add(&lost_samples[take.slot % PROCESS_SLOTS], ticks - 1);
        head->samples = 1;
    }

    found = take.hit;
    take.hit.thread = thread_find(&found) ? found.thread : NULL;
    copy_stacks(&take, true, take.hit.thread != NULL);
    /* It woke meanwhile. The time counts, but the copy may be torn. */
    if (!is_blocked(take.hit.task) || task_switches(take.hit.task) != switches)
        __builtin_memset(head->pieces, 0, sizeof(head->pieces));
    switches ^= take.hit.task->start_time;
    if (take_send(&take))
        bpf_map_update_elem(&blocked_seen, &tid, &switches, BPF_ANY);
    return 0;
}
