#include "unit.h"

#include <errno.h>
#include <unistd.h>

#include "lib/proc.h"
#include "runtime/marker_switch.h"

static void only_a_boolean_byte_is_written(void **state)
{
    static volatile uint8_t flags[3] = {7, 0, 7};
    uint64_t address = (uintptr_t)&flags[1];
    int memory_fd = marker_switch_open(getpid(), address);
    int read_only_fd = proc_open_memory(getpid(), false);
    bool enabled;

    (void)state;
    assert_int_equal(marker_switch_set(getpid(), memory_fd, 0, true), -EOPNOTSUPP);
    assert_int_equal(marker_switch_set(getpid(), memory_fd, address, true), 0);
    assert_int_equal(marker_switch_get(memory_fd, address, &enabled), 0);
    assert_true(enabled);
    assert_true(flags[0] == 7 && flags[1] == 1 && flags[2] == 7);
    assert_int_equal(marker_switch_set(getpid(), read_only_fd, address, false), 0);
    assert_true(flags[0] == 7 && flags[1] == 0 && flags[2] == 7);
    close(read_only_fd);
    assert_int_equal(marker_switch_set(getpid(), memory_fd, address + 1, false), -EBADMSG);
    assert_int_equal(flags[2], 7);
    close(memory_fd);
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(only_a_boolean_byte_is_written)};

    return cmocka_run_group_tests(tests, NULL, NULL);
}
