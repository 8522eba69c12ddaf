#include "dump/task.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "lib/file.h"
#include "lib/memory.h"
#include "stacks/machine.h"
#include "stacks/recover.h"

#define ATTEMPTS 4
#define STATUS_BYTES_MAX 16384

static bool read_file(pid_t pid, pid_t tid, const char *name, char *text, size_t size)
{
    char path[64];

    snprintf(path, sizeof(path), "/proc/%d/task/%d/%s", pid, tid, name);
    return file_read_text(AT_FDCWD, path, text, size) == 0 && text[0];
}

/* The last number on the line that starts so, or 0. */
static uint64_t status_number(const char *status, const char *heading)
{
    const char *line = strstr(status, heading), *field;

    field = line ? memrchr(line, '\t', strchrnul(line + 1, '\n') - line) : NULL;
    return field ? strtoull(field, NULL, 10) : 0;
}

bool task_read_status(pid_t pid, pid_t tid, struct task *task)
{
    char text[STATUS_BYTES_MAX];
    const char *state;

    if (!read_file(pid, tid, "status", text, sizeof(text)) || !(state = strstr(text, "\nState:\t")))
        return false;
    task->tid = tid;
    task->inner_tid = (pid_t)status_number(text, "\nNSpid:") ?: tid;
    task->state = state[strlen("\nState:\t")];
    task->switches = status_number(text, "\nvoluntary_ctxt_switches:") +
                     status_number(text, "\nnonvoluntary_ctxt_switches:");
    return task->state != 'Z' && task->state != 'X';
}

bool task_is_stopped(const struct task *task)
{
    return task->state == 'T' || task->state == 't';
}

/* The file holds "running", or the call's number, its arguments unless that is -1, sp and ip. */
static bool read_call(pid_t pid, struct task *task, struct stack_copy *stack)
{
    char text[256], *at;

    if (!read_file(pid, task->tid, "syscall", text, sizeof(text)))
        return false;
    task->system_call = strtol(text, &at, 10);
    if (at == text)
        return false;
    for (size_t i = 0; i < ARRAY_LENGTH(task->arguments); i++)
        task->arguments[i] = task->system_call < 0 ? 0 : strtoull(at, &at, 16);
    stack->address = stack->registers[MACHINE_SP] = strtoull(at, &at, 16);
    stack->ip = strtoull(at, &at, 16);
    return true;
}

bool task_read(pid_t pid, pid_t tid, int memory_fd, struct space *space, struct task *task)
{
    uint8_t *bytes = memory_allocate(TASK_STACK_BYTES_MAX);
    struct stack_copy stack = {.bytes = bytes};
    bool lives = task_read_status(pid, tid, task);
    char name[sizeof(task->name) + 1];

    task->at_rest = false;
    for (int attempt = 0; lives && !task->at_rest && attempt < ATTEMPTS; attempt++) {
        uint64_t switches = task->switches;
        bool copied = task->state != 'R' && read_call(pid, task, &stack);
        ssize_t got =
            copied ? pread(memory_fd, bytes, TASK_STACK_BYTES_MAX, (off_t)stack.address) : 0;

        stack.size = got > 0 ? (size_t)got : 0;
        lives = task_read_status(pid, tid, task);
        task->at_rest = lives && copied && task->state != 'R' && task->switches == switches;
    }
    if (task->at_rest)
        task->unwound = recover_stack(space, &stack, task->steps, TASK_STEPS_MAX);
    free(bytes);
    /* The file ends with a newline, and the name may hold others. */
    if (!read_file(pid, tid, "comm", name, sizeof(name)))
        return false;
    snprintf(task->name, sizeof(task->name), "%.*s", (int)strlen(name) - 1, name);
    return lives;
}
