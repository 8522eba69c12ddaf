/* When probes may move from a routine to the jumps that lead there. The cases are real code. */
#include "daemon/own_file.h"

#include <stdio.h>

#include "binary/symbols.h"
#include "runtime/ghc/x86_64/transfers.h"

#ifdef __x86_64__

/* Each case is an entry that a pointer makes known, some code, and far from it the routine. */
#define UNKNOWN_CASE(name, code)                                                                   \
    __asm__(".text\n.balign 8\n.skip 256, 0xcc\n" name "_entry:\n" code "\n"                       \
            ".skip 256, 0xcc\n.balign 8\n" name ": jmp *0(%rbp)\n.skip 256, 0xcc\n")
#define POINTER_TO(name) __asm__(".data\n.balign 8\n.quad " name "\n.text\n")
#define CASE(name, code)                                                                           \
    UNKNOWN_CASE(name, code);                                                                      \
    POINTER_TO(name "_entry")

CASE("two_jumps", "jne 1f\n jmp two_jumps\n .quad 0x0606060606060606\n 1: jmp two_jumps");
CASE("stored", "jmp stored");
POINTER_TO("stored");
CASE("taken", "lea taken(%rip), %rax\n jmp taken");
CASE("branch", "jne branch\n ret");
CASE("twins", "jne twins\n movq $0, (%rax)\n jmp twins");
CASE("changed", "jne changed\n mov %rax, %rbx\n jmp changed");
CASE("joined", "jc 1f\n jne joined\n 1: jmp joined");
CASE("hidden", ".byte 0x48, 0xb8, 0, 0, 0, 0xe9\n .long hidden - . - 4\n ret"); /* in a movabs */
UNKNOWN_CASE("orphan", "jmp orphan");
CASE("unused", "ret");
__asm__(".text\n.balign 8\n.skip 256, 0xcc\njmp near\n.balign 8\nnear: ret\n.skip 256, 0xcc\n");

/* How many probes replace the routine's own, or -1 if it must keep that. */
static int probes_for(const char *name)
{
    struct symbol routine = {.name = name};
    struct code code;

    symbols_find(own_binary(), SHT_SYMTAB, &routine, 1);
    assert_true(routine.address);

    struct referent referent = {.address = routine.address};

    code_load(&code, own_binary(), &dialect_x86_64, routine.address);
    assert_true(references_find(own_binary(), &referent, 1));
    transfers_prove(&code, &referent, 1);

    int count = referent.escapes ? -1 : (int)referent.transfer_count;

    references_clear(&referent, 1);
    code_clear(&code);
    return count;
}

static void direct_jumps_replace_the_routine(void **state)
{
    (void)state;
    assert_int_equal(probes_for("two_jumps"), 2);
    assert_int_equal(probes_for("unused"), 0);
}

static void any_other_way_in_keeps_the_slow_site(void **state)
{
    (void)state;
    assert_int_equal(probes_for("stored"), -1);
    assert_int_equal(probes_for("taken"), -1);
    assert_int_equal(probes_for("near"), -1);
}

static void a_branch_serves_only_if_both_ways_lead_there(void **state)
{
    (void)state;
    assert_int_equal(probes_for("twins"), 1);
    assert_int_equal(probes_for("branch"), -1);
    assert_int_equal(probes_for("changed"), -1);
    assert_int_equal(probes_for("joined"), -1);
}

static void bytes_that_only_look_like_a_jump_are_not_probed(void **state)
{
    (void)state;
    assert_int_equal(probes_for("hidden"), -1);
    assert_int_equal(probes_for("orphan"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(direct_jumps_replace_the_routine),
        cmocka_unit_test(any_other_way_in_keeps_the_slow_site),
        cmocka_unit_test(a_branch_serves_only_if_both_ways_lead_there),
        cmocka_unit_test(bytes_that_only_look_like_a_jump_are_not_probed),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}

#else

int main(void)
{
    puts("SKIPPED test_transfers: its cases are x86-64 code");
    return 0;
}

#endif
