/* What the sampler and the probes in GHC's runtime both need in order to send a stack. */
#pragma once

#include <perfd/samples.h>

#include "ghc/memory.h"
#include "output.h"

#define GHC_STACK_CLOSURE 53
#define MM_DUMPABLE_MASK 3

struct mm_struct {
    unsigned long start_stack;
    unsigned long end_code;
    unsigned long flags;
} CORE;

struct mm_struct___bitmap {
    struct {
        unsigned long __mm_flags[1];
    } flags;
} CORE;

struct task_exec_state {
    enum task_dumpable {
        TASK_DUMPABLE_OWNER = 1
    } dumpable;
} CORE;

struct task_struct___stacks {
    unsigned int __state;
    int on_cpu;
    struct mm_struct *mm;
    char comm[STACK_COMM_BYTES];
    __u64 self_exec_id;
    struct task_exec_state *exec_state;
    struct thread_struct {
#if defined(__TARGET_ARCH_x86)
        unsigned long fsbase;
#else
        struct {
            unsigned long tp_value;
        } uw;
#endif
    } thread;
} CORE;

#define TASK_FIELD(task, ...) BPF_CORE_READ((struct task_struct___stacks *)(task), __VA_ARGS__)

/* perfctl reads the same two from /proc, and so knows whether it has this program's names. */
static __always_inline __u64 program_of(struct task_struct *task)
{
    return TASK_FIELD(task, mm, start_stack) + TASK_FIELD(task, mm, end_code);
}

/* Whether the process has shut out its own user. Kernels keep that in one of three places. */
static __always_inline bool is_private(struct task_struct *task)
{
    struct mm_struct *mm = TASK_FIELD(task, mm);
    __u64 flags = 0;

    if (bpf_core_field_exists(((struct task_struct___stacks *)task)->exec_state))
        flags = TASK_FIELD(task, exec_state, dumpable);
    else if (bpf_core_field_exists(mm->flags))
        flags = BPF_CORE_READ(mm, flags);
    else if (bpf_core_field_exists(((struct mm_struct___bitmap *)mm)->flags))
        bpf_core_read(&flags, sizeof(flags), &((struct mm_struct___bitmap *)mm)->flags);
    return (flags & MM_DUMPABLE_MASK) != TASK_DUMPABLE_OWNER;
}

/* What follows the header of a chunk of a Haskell stack. Its words come next. */
struct ghc_chunk {
    __u32 words;
    __u32 marks;
    __u64 sp;
};

static __always_inline __u64 ghc_chunk_start(const struct ghc_layout *layout, __u64 closure)
{
    return closure + layout->array_length + sizeof(struct ghc_chunk);
}

static __always_inline bool output_stack(struct process_state *process, __u32 slot, void *data,
                                         __u64 bytes)
{
    return output_within(process, slot, data, bytes, SHARE_EXPLANATION);
}
