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
FUNCTION(t_guarded, "push %rbx; sub $16, %rsp; call t_loads; test %eax, %eax; jnz 0f;"
                    "mov 8(%rsp), %eax; add $16, %rsp; pop %rbx; ret; 0: ud2");
FUNCTION(t_two_ways, "push %rbp; mov %rsp, %rbp; push %rbx; jz 1f; call t_loads; jmp 0f;"
                     "1: call t_loads; js 2f; xor %eax, %eax; 0: leave; ret; 2: ud2");
FUNCTION(t_calls_last, "push %rbx; jz 0f; call t_loads; 0: pop %rbx; ret");
FUNCTION(t_stores_last, "jz 0f; 0: mov %eax, (%rdi); ret");
FUNCTION(t_loads_last, "jz 0f; 0: mov (%rdi), %eax; ret");
FUNCTION(t_divides_last, "jz 0f; 0: div %edi; ret");
FUNCTION(t_long_tail, "jz 0f; 0: .rept 17; add %edi, %eax; .endr; ret");
FUNCTION(t_allocates, "push %rbp; mov %rsp, %rbp; sub %rdi, %rsp; jz 0f; 0: leave; ret");
FUNCTION(t_uneven, "push %rbp; mov %rsp, %rbp; jz 0f; push %rax; 0: js 1f; 1: leave; ret");
FUNCTION(t_many_tests, "push %rbx; jz 0f; js 0f; jc 0f; jo 0f; 0: pop %rbx; ret");
FUNCTION(t_tail_or_return, "jz t_loads; ret");
FUNCTION(t_switches, ".cfi_startproc; jz 0f; add %rsi, %rdi; jmp *%rdi; 0: ret; .cfi_endproc");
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
    body_clear(&body);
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

static void the_last_jump_on_each_way_stands_in_for_a_return(void **state)
{
    const struct stand_in *found = body_of("t_guarded")->exits->stand_ins;

    (void)state;
    assert_int_equal(body.exits->stand_in_count, 1);
    assert_int_equal(found->depth, 24);
    assert_int_equal(found->taken, (uint32_t)~found->step.taken);

    found = body_of("t_two_ways")->exits->stand_ins;
    assert_int_equal(body.exits->stand_in_count, 2);
    assert_true(found[0].step.flow == FLOW_JUMP && found[0].taken == UINT32_MAX);
    assert_true(found[1].step.flow == FLOW_BRANCH && found[1].taken == ~found[1].step.taken);
    assert_true(found[0].depth == 16 && found[1].depth == 16);
}

static void a_return_keeps_its_probe_unless_a_jump_is_as_true_and_cheaper(void **state)
{
    static const char *const cases[] = {"t_calls_last",     "t_stores_last", "t_loads_last",
                                        "t_divides_last",   "t_long_tail",   "t_allocates",
                                        "t_uneven",         "t_joined",      "t_many_tests",
                                        "t_tail_or_return", "t_switches"};

    (void)state;
    for (size_t i = 0; i < sizeof(cases) / sizeof(*cases); i++) {
        assert_null(body_of(cases[i])->refusal);
        assert_true(body.exit_count > 0);
        for (size_t j = 0; j < body.exit_count; j++)
            assert_int_equal(body.exits[j].stand_in_count, 0);
    }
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
        cmocka_unit_test(the_last_jump_on_each_way_stands_in_for_a_return),
        cmocka_unit_test(a_return_keeps_its_probe_unless_a_jump_is_as_true_and_cheaper),
        cmocka_unit_test(what_is_not_proven_is_refused),
    };

    return cmocka_run_group_tests(tests, load, NULL);
}
