#include "daemon/own_file.h"

#include <stdlib.h>
#include <string.h>

#include "binary/body.h"

#define FUNCTION(name, code)                                                                       \
    __asm__(".pushsection .text\n.type " #name ", @function\n" #name ":\n" code "\n.size " #name   \
            ", . - " #name "\n.popsection")

#ifdef __x86_64__
FUNCTION(t_cheap, "endbr64; sub $24, %rsp; test %edi, %edi; jz 0f; 0: add $24, %rsp; ret");
FUNCTION(t_joined, "xor %eax, %eax; 0: inc %eax; cmp %edi, %eax; jl 0b; ret");
FUNCTION(t_loads, "mov (%rdi), %eax; push %rbx; pop %rbx; ret");
FUNCTION(t_dead_return, "ret; .byte 0xc3");
FUNCTION(t_overlaps, "jmp 1f + 1; 1: mov $0xc3c3c3c3, %eax; ret");
FUNCTION(t_points_inside, "lea 0f(%rip), %rax; call t_loads; 0: .byte 0xc3");
FUNCTION(t_runs_on, "xor %eax, %eax");
FUNCTION(t_unvouched, "add %rsi, %rdi; jmp *%rdi; ret");
FUNCTION(t_vouched, ".cfi_startproc; add %rsi, %rdi; jmp *%rdi; ret; ret; .cfi_endproc");
FUNCTION(t_thunk, "call 0f; ud2; 0: mov %rax, (%rsp); ret");
FUNCTION(t_counts, "jrcxz t_counts; ret");
#endif

static struct names names;
static struct frames frames;
static struct body body;

static int load(void **state)
{
    (void)state;
    frames_load(&frames, own_binary());
    return !names_load(&names, own_binary(), NULL);
}

static const struct body *body_of(const char *text)
{
    struct code_file file = {own_binary(), &names, &frames, false, 0};
    const struct name *name = names.items;

#ifndef __x86_64__
    print_message("the functions of this test are x86-64 code\n");
    skip();
#endif
    while (strcmp(name->text, text) != 0)
        assert_true(++name < names.items + names.count);
    free(body.exits);
    body_read(&file, name->address, &body);
    return &body;
}

static void the_entry_moves_only_over_what_is_free_and_runs_once(void **state)
{
    (void)state;
    assert_true(body_of("t_cheap")->entry.emulated);
    assert_int_equal(body.entry.address - body.address, 10);
    assert_int_equal(body.entry_depth, 24);
    body_of("t_joined");
    assert_int_equal(body.entry.address, body.address);
    body_of("t_loads");
    assert_int_equal(body.entry.address, body.address);
}

static void only_what_can_run_is_an_exit(void **state)
{
    (void)state;
    assert_int_equal(body_of("t_dead_return")->exit_count, 1);
    assert_int_equal(body_of("t_vouched")->exit_count, 2);
    assert_null(body.refusal);
}

static void what_is_not_proven_is_refused(void **state)
{
    static const char *const cases[][2] = {{"t_overlaps", "middle of an instruction"},
                                           {"t_points_inside", "may hold data"},
                                           {"t_runs_on", "past its end"},
                                           {"t_unvouched", "no unwind table"},
                                           {"t_thunk", "its own middle"},
                                           {"t_counts", "cannot probe"}};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++)
        assert_non_null(strstr(body_of(cases[i][0])->refusal ?: "", cases[i][1]));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_entry_moves_only_over_what_is_free_and_runs_once),
        cmocka_unit_test(only_what_can_run_is_an_exit),
        cmocka_unit_test(what_is_not_proven_is_refused),
    };

    return cmocka_run_group_tests(tests, load, NULL);
}
