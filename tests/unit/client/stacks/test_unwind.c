#include "unit.h"

#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/auxv.h>
#include <sys/time.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "stacks/machine.h"
#include "stacks/unwind.h"

#define STEPS_MAX 64

static struct space *space;
static uint8_t bytes[1 << 20];
static struct stack_copy copy;
static void *truth[STEPS_MAX]; /* by libgcc's unwinder */
static int truth_count;
static volatile sig_atomic_t wanted;

/* The copy includes what ASan has poisoned between variables. */
__attribute__((no_sanitize_address)) static void take(int number, siginfo_t *info, void *context)
{
    const mcontext_t *machine = &((ucontext_t *)context)->uc_mcontext;

    (void)number, (void)info;
    if (!wanted)
        return;
#ifdef __aarch64__
    memcpy(copy.registers, machine->regs, sizeof(machine->regs));
    copy.registers[MACHINE_SP] = machine->sp;
    copy.ip = machine->pc;
#else
    static const int order[] = {REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI,
                                REG_RBP, REG_RSP, REG_R8,  REG_R9,  REG_R10, REG_R11,
                                REG_R12, REG_R13, REG_R14, REG_R15};

    for (int i = 0; i < MACHINE_REGISTERS; i++)
        copy.registers[i] = machine->gregs[order[i]];
    copy.ip = machine->gregs[REG_RIP];
#endif
    copy.address = copy.registers[MACHINE_SP];
    copy.bytes = bytes;
    copy.size = getauxval(AT_RANDOM) - copy.address;
    for (size_t i = 0; i < copy.size && i < sizeof(bytes); i++)
        bytes[i] = ((volatile uint8_t *)copy.address)[i];
    truth_count = backtrace(truth, STEPS_MAX);
    wanted = false;
}

static int compare(const void *left, const void *right)
{
    struct timespec now;

    clock_gettime(CLOCK_MONOTONIC, &now);
    return *(const int *)left - *(const int *)right;
}

/* Is interrupted anywhere in this program, its stubs, the libraries and the vdso. */
static void sample(void)
{
    for (wanted = true; wanted;)
        qsort((int[]){3, 1, 2}, 3, sizeof(int), compare);
}

static void sample_in_handler(int number)
{
    (void)number;
    sample();
}

static void test_walks_agree_with_libgcc(void **state)
{
    int compared = 0;
    struct unwind_step steps[STEPS_MAX];

    (void)state;
    for (int round = 0; round < 300; round++) {
        if (round % 4)
            sample();
        else
            raise(SIGUSR1);

        struct unwound walk = unwind_stack(space, &copy, steps, STEPS_MAX);
        int first = 0;

        while (first < truth_count && (uint64_t)truth[first] != copy.ip)
            first++;
        assert_int_equal(walk.end, UNWIND_WHOLE);
        /* libgcc stops in a stub that has no call frame information, as on arm64. */
        if (truth_count - first == 1)
            continue;
        compared++;
        assert_int_equal(walk.count, truth_count - first);
        for (size_t i = 0; i < walk.count; i++)
            assert_int_equal(steps[i].address, (uint64_t)truth[first + i]);
    }
    assert_true(compared > 30);
}

/* Has a frame pointer, some more stack, and no call frame information. */
void call_without_cfi(void (*function)(void));
__asm__(".pushsection .text\n.balign 4\ncall_without_cfi:\n"
#ifdef __aarch64__
        "stp x29, x30, [sp, -48]!; mov x29, sp; blr x0; ldp x29, x30, [sp], 48; ret\n"
#else
        "push %rbp; mov %rsp, %rbp; sub $32, %rsp; call *%rdi; leave; ret\n"
#endif
        ".popsection");

static void test_a_frame_pointer_bridges_code_without_cfi(void **state)
{
    struct unwind_step steps[STEPS_MAX];
    void *callers[STEPS_MAX];
    int count = backtrace(callers, STEPS_MAX);

    (void)state;
    call_without_cfi(sample);

    struct unwound walk = unwind_stack(space, &copy, steps, STEPS_MAX);

    assert_int_equal(walk.end, UNWIND_WHOLE);
    /* The first two are this function and ASan's wrapper. */
    for (int i = 1; i <= count - 2; i++)
        assert_int_equal(steps[walk.count - i].address, (uint64_t)callers[count - i]);
}

static void test_a_walk_says_why_it_ended(void **state)
{
    struct unwind_step steps[STEPS_MAX];

    (void)state;
    sample();
    assert_int_equal(unwind_stack(space, &copy, steps, 2).end, UNWIND_TOO_DEEP);
    copy.size /= 2;
    assert_int_equal(unwind_stack(space, &copy, steps, STEPS_MAX).end, UNWIND_COPY_ENDS);
    copy.ip = 8;
    assert_int_equal(unwind_stack(space, &copy, steps, STEPS_MAX).end, UNWIND_NO_RULE);
}

static void test_a_damaged_stack_gives_only_mapped_code(void **state)
{
    struct unwind_step steps[STEPS_MAX];
    uint64_t seed = 7;

    (void)state;
    for (int round = 0; round < 100; round++) {
        sample();
        for (int i = 0; i < 200; i++) {
            bytes[unit_random(&seed) % copy.size] = unit_random(&seed);

            struct unwound walk = unwind_stack(space, &copy, steps, STEPS_MAX);

            assert_in_range(walk.count, 1, STEPS_MAX);
            assert_int_not_equal(
                space_facts(space, steps[walk.count - 1].address - (walk.count > 1)).kind,
                CODE_NONE);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_walks_agree_with_libgcc),
        cmocka_unit_test(test_a_frame_pointer_bridges_code_without_cfi),
        cmocka_unit_test(test_a_walk_says_why_it_ended),
        cmocka_unit_test(test_a_damaged_stack_gives_only_mapped_code),
    };
    struct sigaction action = {.sa_sigaction = take, .sa_flags = SA_SIGINFO | SA_RESTART};

    /* The first call loads libgcc, which a handler must not do. */
    backtrace(truth, STEPS_MAX);
    if (space_open(getpid(), false, &space) != 0)
        return 1;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = sample_in_handler}, NULL);
    sigaction(SIGALRM, &action, NULL);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 500}, {0, 500}}, NULL);

    int failed = cmocka_run_group_tests(tests, NULL, NULL);

    setitimer(ITIMER_REAL, &(struct itimerval){0}, NULL);
    space_close(space);
    return failed;
}
