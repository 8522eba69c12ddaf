#include "unit.h"

#include "runtime/ghc/arm64/decoder.h"
#include "runtime/ghc/search/flow.h"

#define START 0x1000
#define RET 0xd65f03c0

/* Code in memory, with no file behind it. */
#define LOAD_CODE(name, ...)                                                                       \
    uint32_t name##_words[64] = {__VA_ARGS__};                                                     \
    uint64_t name##_work = CODE_WORK_MAX;                                                          \
    struct binary name##_binary = {0};                                                             \
    struct code name = {&name##_binary,                                                            \
                        START,                                                                     \
                        START + sizeof(name##_words),                                              \
                        (uint8_t *)name##_words,                                                   \
                        .work_left = &name##_work,                                                 \
                        .dialect = &dialect_arm64}

static const struct value *at_end(const struct flow *flow)
{
    assert_true(flow->count > 0);
    return flow->steps[flow->count - 1].before.registers;
}

static void follows_loads_pairs_and_spills_across_a_call(void **state)
{
    LOAD_CODE(code, 0xa9bf7bfd, /* stp x29, x30, [sp, #-16]! */
              0xf941b672,       /* ldr x18, [x19, #872] */
              0x9100a251,       /* add x17, x18, #0x28 */
              0x88dffe36,       /* ldar w22, [x17] */
              0xf9002be1,       /* str x1, [sp, #80] */
              0x94000400,       /* bl */
              0xf9402be2,       /* ldr x2, [sp, #80] */
              0xa8c17bfd,       /* ldp x29, x30, [sp], #16 */
              RET);
    SCOPED_FLOW flow = flow_block(&code, START, 64);
    const struct value *registers = at_end(&flow);

    (void)state;
    assert_true(
        value_equal(registers[GHC_R1], value_field(value_field(value_entry(GHC_BASE), 872), 0x28)));
    assert_int_equal(registers[GHC_R1].load_size, 4);
    assert_true(value_equal(registers[C_ARG3], value_entry(C_ARG2)));
    assert_true(value_equal(registers[C_SP], value_entry(C_SP)));
    assert_int_equal(registers[C_ARG2].root, ROOT_UNKNOWN);
    assert_true(registers[C_ARG1].root >= ROOT_RESULT);
}

static void a_pair_can_load_its_own_base(void **state)
{
    LOAD_CODE(code, 0xa9410400, /* ldp x0, x1, [x0, #16] */
              RET);
    SCOPED_FLOW flow = flow_block(&code, START, 64);

    (void)state;
    assert_true(value_equal(at_end(&flow)[C_ARG1], value_field(value_entry(C_ARG1), 16)));
    assert_true(value_equal(at_end(&flow)[C_ARG2], value_field(value_entry(C_ARG1), 24)));
}

static void what_is_not_understood_spoils_what_it_writes(void **state)
{
    LOAD_CODE(code, 0xc85ffc34, /* ldaxr x20, [x1] */
              0xc815fc25,       /* stlxr w21, x5, [x1] */
              0x9e660016,       /* fmov x22, d0 */
              0xf2a00037,       /* movk x23, #1, lsl #16 */
              0xfa421024,       /* ccmp x1, x2, #4, ne */
              RET);
    SCOPED_FLOW flow = flow_block(&code, START, 64);
    const struct value *registers = at_end(&flow);

    (void)state;
    assert_int_equal(registers[GHC_SP].root, ROOT_UNKNOWN);
    assert_int_equal(registers[GHC_HP].root, ROOT_UNKNOWN);
    assert_int_equal(registers[GHC_R1].root, ROOT_UNKNOWN);
    assert_int_equal(registers[GHC_R2].root, ROOT_UNKNOWN);
    assert_true(value_equal(registers[C_ARG5], value_entry(C_ARG5)));
}

static void an_address_is_followed_through_its_slot_and_a_linkers_detour(void **state)
{
    LOAD_CODE(code, 0xb0000003, /* adrp x3, the next page */
              0x14000002,       /* b 2f */
              RET,              /* 1: */
              0xf9400463,       /* 2: ldr x3, [x3, #8] */
              0x17fffffe);      /* b 1b */
    uint64_t slots[] = {0, 0x5000};

    (void)state;
    code.slots_start = 0x2000;
    code.slots = slots;
    code.slot_count = 2;

    SCOPED_FLOW flow = flow_block(&code, START, 64);

    assert_int_equal(value_as_address(at_end(&flow)[C_ARG4]), 0x5000);
}

static void probes_go_only_where_the_kernel_is_faithful(void **state)
{
    LOAD_CODE(code, 0x94000400, /* bl */
              0xa9410400,       /* ldp */
              0xc85ffc34,       /* ldaxr */
              0x58000040,       /* ldr of a literal */
              0xd503233f,       /* paciasp */
              0xd63f0020,       /* blr */
              0x0000001e);      /* the type in an info table */
    bool emulated;

    (void)state;
    assert_true(decoder_takes_probe(&code, START, &emulated) && emulated);
    assert_true(decoder_takes_probe(&code, START + 4, &emulated) && !emulated);
    for (uint64_t at = START + 6; at < START + 28; at += 2)
        assert_false(decoder_takes_probe(&code, at, &emulated));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(follows_loads_pairs_and_spills_across_a_call),
        cmocka_unit_test(a_pair_can_load_its_own_base),
        cmocka_unit_test(what_is_not_understood_spoils_what_it_writes),
        cmocka_unit_test(an_address_is_followed_through_its_slot_and_a_linkers_detour),
        cmocka_unit_test(probes_go_only_where_the_kernel_is_faithful),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
