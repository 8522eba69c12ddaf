/* An OS thread that was read at rest, in the terms of a dump. */
#pragma once

#include "dump/dump.h"
#include "dump/task.h"
#include "sampling/frames.h"

/* The task must be in a system call. */
const char *describe_call_name(struct dump *dump, const struct task *task);

/* Sets the system call and the descriptor, and returns the state that they stand for. */
enum heap_state describe_call(struct dump *dump, struct dump_thread *thread,
                              const struct task *task);

/* Returns the places, for dump_intern_stack. */
uint64_t describe_stack(struct dump *dump, const struct task *task, struct frames *frames);
