#include "unit.h"

#include "runtime/ghc/search/flow.h"
#include "runtime/ghc/x86_64/instruction.h"

#define START 0x1000

/* Code in memory, with no file behind it. All of it is one function. */
#define LOAD_CODE(name, text)                                                                      \
    uint8_t name##_bytes[256] = text;                                                              \
    uint64_t name##_work = CODE_WORK_MAX;                                                          \
    struct binary name##_binary = {0};                                                             \
    struct function name##_function = {START, START + sizeof(text) - 1};                           \
    struct code name = {&name##_binary,   START, START + 256,  name##_bytes,                       \
                        &name##_function, 1,     &name##_work, .dialect = &dialect_x86_64}

static const struct value *at_end(const struct flow *flow)
{
    assert_true(flow->count > 0);
    return flow->steps[flow->count - 1].before.registers;
}

static void follows_loads_moves_and_spills_across_a_call(void **state)
{
    LOAD_CODE(code, "\x49\x8b\x45\x10"     /* mov 0x10(%r13), %rax */
                    "\x48\x8b\x58\x18"     /* mov 0x18(%rax), %rbx */
                    "\x48\x83\xeb\x08"     /* sub $8, %rbx */
                    "\x56"                 /* push %rsi */
                    "\xe8\x00\x10\x00\x00" /* call */
                    "\x5a"                 /* pop %rdx */
                    "\x89\xe9"             /* mov %ebp, %ecx */
                    "\xc3");
    SCOPED_FLOW flow = flow_function(&code, START);
    const struct value *registers = at_end(&flow);

    (void)state;
    assert_true(
        value_equal(registers[GHC_R1],
                    value_plus(value_field(value_field(value_entry(GHC_BASE), 0x10), 0x18), -8)));
    assert_true(value_equal(registers[C_ARG3], value_entry(C_ARG2)));
    assert_true(value_equal(registers[C_SP], value_entry(C_SP)));
    assert_int_equal(registers[C_ARG2].root, ROOT_UNKNOWN);
    assert_int_equal(registers[C_ARG4].root, ROOT_UNKNOWN);
    assert_true(registers[X86_RAX].root >= ROOT_RESULT);
}

static void keeps_only_what_holds_on_every_path(void **state)
{
    LOAD_CODE(code, "\x48\x89\xf3"     /* mov %rsi, %rbx */
                    "\x48\x89\xf8"     /* mov %rdi, %rax */
                    "\x48\x83\xc0\x08" /* 1: add $8, %rax */
                    "\x75\xfa"         /* jne 1b */
                    "\xc3");
    SCOPED_FLOW flow = flow_function(&code, START);

    (void)state;
    assert_true(value_equal(at_end(&flow)[GHC_R1], value_entry(C_ARG2)));
    assert_int_equal(at_end(&flow)[X86_RAX].root, ROOT_UNKNOWN);
    assert_int_equal(at_end(&flow)[X86_RAX].inputs, 1 << C_ARG1);
    assert_true(flow.steps[2].is_target);
}

static void a_jump_into_an_instruction_gives_no_flow(void **state)
{
    LOAD_CODE(code, "\x75\x01"             /* jne, one byte too far */
                    "\xb8\x90\x90\x90\x90" /* mov $0x90909090, %eax */
                    "\xc3");
    SCOPED_FLOW function = flow_function(&code, START);
    SCOPED_FLOW procedure = flow_procedure(&code, START, 64);

    (void)state;
    assert_int_equal(function.count, 0);
    assert_int_equal(procedure.count, 0);
}

static void a_procedure_steps_over_data_and_work_is_limited(void **state)
{
    LOAD_CODE(code, "\xeb\x02" /* jmp over */
                    "\x06\x07" /* no instructions */
                    "\xff\x65\x00");
    SCOPED_FLOW flow = flow_procedure(&code, START, 64);

    (void)state;
    assert_int_equal(flow.count, 2);
    assert_true(flow.steps[0].instruction.emulated);
    assert_false(flow.steps[1].instruction.emulated);
    assert_true(value_equal(flow.steps[1].effect.destination, value_field(value_entry(GHC_SP), 0)));
    code_work = 2;

    SCOPED_FLOW starved = flow_procedure(&code, START, 64);

    assert_int_equal(starved.count, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_loads_moves_and_spills_across_a_call),
        cmocka_unit_test(keeps_only_what_holds_on_every_path),
        cmocka_unit_test(a_jump_into_an_instruction_gives_no_flow),
        cmocka_unit_test(a_procedure_steps_over_data_and_work_is_limited),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
