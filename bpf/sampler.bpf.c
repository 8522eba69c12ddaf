/* SPDX-License-Identifier: MIT */
/*
 * Stack samples. It is loaded once per profile, and shares the maps of perfd.bpf.c. It copies
 * registers and memory, and leaves every walk to perfctl.
 */
/* Of the shared headers it needs only a part. */
#pragma clang diagnostic ignored "-Wunused-function"

#include "stacks.h"
#include "threads.h"

char LICENSE[] SEC("license") = "Dual MIT/GPL";

#define PAGE_BYTES 4096
#define INSTRUCTION_BYTES_MAX 15
#define X86_INT3 0xcc
#define REGISTER_BYTES                                                                             \
    (sizeof(struct registers) < 8 * STACK_REGISTER_WORDS ? sizeof(struct registers)                \
                                                         : 8 * STACK_REGISTER_WORDS)
#define RED_ZONE_BYTES 128
#define STACK_DEPTH_PLAUSIBLE (64 << 20)
/* Code that has left Haskell's Sp in its register is a leaf, or nearly. */
#define LEAF_BYTES (2 * PAGE_BYTES)
#define BLOCKED_THREADS_KEPT 16384

const volatile __u32 sampler_id;
const volatile bool reads_counter;

__u32 sampled_pids[PROCESS_SLOTS];
__u64 lost_samples[PROCESS_SLOTS];
__u64 ticks;  /* that this look at the blocked threads stands for */
bool stalled; /* they are so many that one look says little about them */

struct scratch {
    __u64 counted; /* at this CPU's last sample, of any task */
    struct stack_record head;
    __u8 bytes[STACK_NATIVE_BYTES + STACK_GHC_CHUNKS * STACK_GHC_BYTES + PAGE_BYTES];
};

/* One for each CPU, where samples do not nest, and the last for the look at blocked threads. */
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

/* struct bpf_perf_event_data */
struct sample_context {
    union {
        struct registers registers;
#if defined(__TARGET_ARCH_x86)
        __u64 words[21];
#else
        __u64 words[34];
#endif
    };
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

struct take {
    struct hit hit;
    struct scratch *scratch;
    __u32 slot;
};

/* Read back from memory, so that the verifier need not follow every length. */
static __always_inline __u64 bytes_used(const struct take *take)
{
    const struct stack_piece *pieces = take->scratch->head.pieces;

    return READ_ONCE(pieces[0].bytes) + READ_ONCE(pieces[1].bytes) + READ_ONCE(pieces[2].bytes);
}

/* `other` is a constant: whether the task is another than the current one. */
static __always_inline bool copy_user(struct take *take, bool other, void *into, __u64 bytes,
                                      __u64 from)
{
    if (other)
        return bpf_copy_from_user_task(into, bytes, (void *)from, take->hit.task, 0) == 0;
    return bpf_probe_read_user(into, bytes, (void *)from) == 0;
}

static __always_inline __u64 user_word(struct take *take, bool other, __u64 address)
{
    __u64 word = 0;

    copy_user(take, other, &word, sizeof(word), address);
    return word;
}

/* A thread's control block lies above its stack. 0 for a stack of another kind. */
static __always_inline __u64 stack_top(struct task_struct *task, __u64 sp)
{
#if defined(__TARGET_ARCH_x86)
    __u64 top = TASK_FIELD(task, thread.fsbase);
#else
    __u64 top = TASK_FIELD(task, thread.uw.tp_value);
#endif

    if (task->pid == task->tgid)
        top = TASK_FIELD(task, mm, start_stack);
    return top - sp < STACK_DEPTH_PLAUSIBLE ? top : 0;
}

/*
 * Copies up to `bytes`, or `most`, which is a constant, and returns how many. A page that was never
 * touched cannot be read: where all is known to be mapped it is zeroes, and elsewhere the end.
 */
static __always_inline __u64 copy_range(struct take *take, bool other, __u8 *into, __u64 from,
                                        __u64 bytes, __u64 most, bool mapped)
{
    __u64 done = PAGE_BYTES - from % PAGE_BYTES;

    barrier_var(bytes);
    if (bytes > most)
        bytes = most;
    if (mapped && copy_user(take, other, into, bytes, from))
        return bytes;
    copy_user(take, other, into, done, from);
    for (__u32 page = 0; page < most / PAGE_BYTES && done < bytes; page++) {
        if (!copy_user(take, other, into + done, PAGE_BYTES, from + done) && !mapped)
            break;
        done += PAGE_BYTES;
    }
    return done < bytes ? done : bytes;
}

static __always_inline void copy_native(struct take *take, bool other, __u64 sp, __u64 limit)
{
    struct stack_piece *piece = &take->scratch->head.pieces[0];
    __u64 top = stack_top(take->hit.task, sp), from = (sp - RED_ZONE_BYTES) & ~7ULL;

    piece->address = from;
    piece->bytes =
        copy_range(take, other, take->scratch->bytes, from,
                   top && top - from < limit ? top - from : limit, STACK_NATIVE_BYTES, top != 0) &
        ~7ULL;
}

#if defined(__TARGET_ARCH_x86)

struct haskell {
    __u64 id;
    __u64 start; /* of its newest chunk's words */
    __u64 end;
    __u64 sp; /* as it was last saved */
    bool in_safe_call;
};

static __always_inline bool has_type(struct take *take, bool other, __u64 closure, __u32 type)
{
    __u64 info = user_word(take, other, closure);

    return info && !(info & 1) && (__u32)user_word(take, other, info - 8) == type;
}

static __always_inline bool read_chunk(struct take *take, bool other, __u64 closure,
                                       struct haskell *thread)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    struct ghc_chunk chunk;

    if (!has_type(take, other, closure, GHC_STACK_CLOSURE) ||
        !copy_user(take, other, &chunk, sizeof(chunk), closure + layout->array_length))
        return false;
    thread->start = ghc_chunk_start(layout, closure);
    thread->end = thread->start + 8ULL * chunk.words;
    thread->sp = chunk.sp;
    return thread->start <= chunk.sp && chunk.sp < thread->end;
}

static __always_inline bool read_haskell(struct take *take, bool other, __u64 tso,
                                         struct haskell *thread)
{
    const struct ghc_layout *layout = &take->hit.process->layout;
    __u16 why_blocked;

    if (!has_type(take, other, tso, GHC_TSO_CLOSURE))
        return false;
    thread->id = user_word(take, other, tso + layout->tso_id);
    if (layout->tso_id_bytes == 4)
        thread->id = (__u32)thread->id;
    why_blocked = user_word(take, other, tso + layout->tso_why_blocked);
    thread->in_safe_call = ghc_blocked_meter(why_blocked) == METER_BLOCKED_FOREIGN;
    return read_chunk(take, other, user_word(take, other, ghc_stack_field(layout, tso)), thread);
}

static __always_inline void copy_chunk(struct take *take, bool other, struct stack_piece *piece,
                                       __u64 from, __u64 end, __u64 limit)
{
    __u8 *into = take->scratch->bytes;
    __u64 used = bytes_used(take);

    barrier_var(used);
    if (used > STACK_NATIVE_BYTES + STACK_GHC_BYTES)
        return;
    /* Linux 6.1 would forget that bound if the sum were left for later. */
    into += used;
    barrier_var(into);
    piece->address = from;
    piece->chunk_end = end;
    piece->bytes = copy_range(take, other, into, from, end - from < limit ? end - from : limit,
                              STACK_GHC_BYTES, true);
}

/*
 * Haskell's registers prove the thread where they are intact. In C, the probes have noted it, and
 * its Sp is wherever the C code has saved it: perfctl finds that as it unwinds, and so gets the
 * whole chunk.
 */
static __always_inline void copy_stacks(struct take *take, bool other, bool known)
{
    struct stack_record *head = &take->scratch->head;
    const struct registers *registers = (const struct registers *)head->registers;
    const struct process_state *process = take->hit.process;
    __u64 running = known ? take->hit.thread->ghc.running : 0, from, limit = STACK_GHC_BYTES;
    __u64 current = registers->r13 + process->layout.reg_current_tso;
    struct haskell thread = {0};
    bool intact = process->layout.reg_current_tso && (running || !known || !process->gc_begun_ns) &&
                  read_haskell(take, other, user_word(take, other, current), &thread) &&
                  !thread.in_safe_call && thread.start <= registers->rbp &&
                  registers->rbp < thread.end;
    bool found =
        intact || (running && read_haskell(take, other, take->hit.thread->ghc.tso, &thread) &&
                   thread.id == running - 1);

    if (known && take->hit.thread->ghc.tso)
        head->flags |= STACK_WORKER;
    if (intact || running) {
        head->flags |= STACK_HASKELL;
        head->ghc_thread = intact ? thread.id : running - 1;
    } else if (process->gc_begun_ns) {
        head->flags |= STACK_IN_GC;
    }
    copy_native(take, other, registers->sp, intact ? LEAF_BYTES : STACK_NATIVE_BYTES);
    if (!found)
        return;

    if (thread.in_safe_call)
        head->flags |= STACK_SAFE_CALL;
    from = intact ? registers->rbp & ~7ULL : thread.in_safe_call ? thread.sp : thread.start;
    copy_chunk(take, other, &head->pieces[1], from, thread.end, limit);
    if (from != thread.start)
        limit -= head->pieces[1].bytes;
    /* A chunk that is not the oldest ends with a pointer to the one before. */
    if (read_chunk(take, other, user_word(take, other, thread.end - 8), &thread))
        copy_chunk(take, other, &head->pieces[2], thread.sp, thread.end, limit);
}

#else

static __always_inline void copy_stacks(struct take *take, bool other, bool known)
{
    copy_native(take, other, ((struct registers *)take->scratch->head.registers)->sp,
                STACK_NATIVE_BYTES);
}

#endif

/* Without live probes a sample would know neither its Haskell thread nor its windows. */
static __always_inline bool take_begin(struct take *take, __u32 scratch)
{
    struct task_struct *task = take->hit.task;
    struct process_state *process = process_of_task(task, &take->slot);
    struct stack_record *head;
    __u64 slot = take->slot;

    barrier_var(slot);
    if (!process || slot >= PROCESS_SLOTS || sampled_pids[slot] != process->pid ||
        !process->epoch || !TASK_FIELD(task, mm))
        return false;
    take->hit.process = process;
    take->scratch = bpf_map_lookup_elem(&scratches, &scratch);
    if (!take->scratch)
        return false;
    head = &take->scratch->head;
    head->record = (struct record){.kind = RECORD_STACK, .thread = task_id(task)};
    head->sampler = sampler_id;
    head->flags = 0;
    head->time_ns = bpf_ktime_get_ns();
    head->program = program_of(task);
    head->ghc_thread = 0;
    __builtin_memset(head->pieces, 0, sizeof(head->pieces));
    BPF_CORE_READ_INTO(&head->comm, (struct task_struct___stacks *)task, comm);
    bpf_probe_read_kernel(head->registers, REGISTER_BYTES, (void *)bpf_task_pt_regs(task));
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
    __u64 weight = weight_of(context);
    struct hit found;

    if (!take_begin(&take, bpf_get_smp_processor_id()))
        return 0;
    head = &take.scratch->head;
    head->samples = 1;
    head->period = weight;
    if (context->registers.ip != ((struct registers *)head->registers)->ip)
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
    if (!take_begin(&take, cpu_slots))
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
