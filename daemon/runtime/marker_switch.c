#include "runtime/marker_switch.h"

#include <errno.h>

#include "runtime/live_data.h"

int marker_switch_open(pid_t pid, uint64_t address)
{
    int fd = address ? live_data_open(pid) : -1;

    return fd < 0 ? -1 : fd;
}

int marker_switch_get(int memory_fd, uint64_t address, bool *enabled)
{
    uint8_t flag;
    int result = address ? live_data_read(memory_fd, address, &flag, 1) : -EOPNOTSUPP;

    if (result < 0)
        return result;
    if (flag > 1)
        return -EBADMSG;
    *enabled = flag;
    return 0;
}

int marker_switch_set(pid_t pid, int memory_fd, uint64_t address, bool enabled)
{
    uint8_t flag = enabled;
    bool before;
    int result = marker_switch_get(memory_fd, address, &before);

    if (result < 0 || before == enabled)
        return result;
    return live_data_write(pid, memory_fd, address, &flag, 1);
}
