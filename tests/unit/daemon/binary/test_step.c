#include "unit.h"

#include <perfd/sites.h>

#include "binary/processor.h"
#include "lib/memory.h"

#define ADDRESS 0x1000

static struct step x86(const char *bytes, size_t size)
{
    struct step step;

    assert_true(processor_x86_64.decode(&step, ADDRESS, (const uint8_t *)bytes, size));
    assert_int_equal(step.length, size);
    return step;
}

#define X86(bytes) x86(bytes, sizeof(bytes) - 1)

static struct step arm64(uint32_t word)
{
    struct step step;

    assert_true(processor_arm64.decode(&step, ADDRESS, (const uint8_t *)&word, sizeof(word)));
    return step;
}

static void what_the_kernel_would_mishandle_is_not_probed(void **state)
{
    const struct step steps[] = {
        X86("\xc5\xf8\x77"), /* vzeroupper, whose opcode is that of ja */
        X86("\x41\x90"),     /* xchg %eax, %r8d */
        X86("\xf0\xff\x07"), /* lock incl (%rdi) */
        X86("\x3e\xff\xe0"), /* notrack jmp *%rax */
        X86("\x0f\x05"),     /* syscall */
        X86("\xe3\x10"),     /* jrcxz */
        X86("\xf3\xa4"),     /* rep movsb */
        X86("\xe8\0\0\0\0"), /* call */
        arm64(0xc85f7c01),   /* ldxr x1, [x0] */
        arm64(0xd65f0bff),   /* retaa */
        arm64(0xd503233f),   /* paciasp */
        arm64(0xd4000001),   /* svc 0 */
    };

    (void)state;
    for (size_t i = 0; i < ARRAY_LENGTH(steps); i++)
        assert_false(steps[i].probeable);
    assert_true(X86("\xf3\xc3").probeable && !X86("\xf3\xc3").emulated);
    assert_true(X86("\xf2\xeb\x02").emulated && X86("\x90").emulated);
    assert_false(X86("\x41\x90").emulated || X86("\x48\x57").emulated ||
                 X86("\x3e\x74\x02").emulated);
    assert_true(X86("\x41\x57").probeable && X86("\x41\x57").emulated);
    assert_true(arm64(0xa9bf7bfd).probeable && !arm64(0xa9bf7bfd).emulated); /* stp */
    assert_true(arm64(0xd65f03c0).probeable && arm64(0xd65f03c0).flow == FLOW_RETURN);
}

static void targets_are_absolute(void **state)
{
    (void)state;
    assert_int_equal(X86("\xeb\xfe").target, ADDRESS);
    assert_int_equal(X86("\x0f\x84\x10\0\0\0").target, ADDRESS + 0x16);
    assert_int_equal(arm64(0x17ffffff).target, ADDRESS - 4); /* b */
    assert_int_equal(arm64(0x54ffffc1).target, ADDRESS - 8); /* b.ne */
    assert_int_equal(arm64(0x37ffffe0).target, ADDRESS - 4); /* tbnz */
    assert_int_equal(arm64(0xb4000040).taken, 0);            /* cbz, which flags do not decide */
}

/* After a comparison, each condition must mean what C says. arm64's carry is x86's, negated. */
static void conditions_agree_with_arithmetic(void **state)
{
    (void)state;
    for (int a = -128; a < 128; a += 5) {
        for (int b = -128; b < 128; b += 15) {
            int8_t difference = (int8_t)(a - b);
            bool below = (uint8_t)a < (uint8_t)b, even = !__builtin_parity((uint8_t)difference);
            unsigned flags = (difference != a - b) * CALL_FLAG_OVERFLOW | below * CALL_FLAG_CARRY |
                             (a == b) * CALL_FLAG_ZERO | (difference < 0) * CALL_FLAG_SIGN;
            const struct {
                unsigned x86, arm64;
                bool holds;
            } conditions[] = {{0, 6, difference != a - b},
                              {2, 3, below},
                              {4, 0, a == b},
                              {6, 9, below || a == b},
                              {8, 4, difference < 0},
                              {12, 11, a < b},
                              {14, 13, a <= b}};

            for (size_t i = 0; i < 2 * ARRAY_LENGTH(conditions); i++) {
                const char jump[] = {(char)(0x70 | (conditions[i / 2].x86 ^ i % 2)), 0};
                uint32_t branch = 0x54000000 | (conditions[i / 2].arm64 ^ i % 2);
                bool holds = conditions[i / 2].holds != i % 2;

                assert_int_equal(x86(jump, 2).taken >> flags & 1, holds);
                assert_int_equal(arm64(branch).taken >> (flags ^ CALL_FLAG_CARRY) & 1, holds);
            }
            assert_int_equal(X86("\x7a\0").taken >> (flags | even * CALL_FLAG_PARITY) & 1, even);
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(what_the_kernel_would_mishandle_is_not_probed),
        cmocka_unit_test(targets_are_absolute),
        cmocka_unit_test(conditions_agree_with_arithmetic),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
