/*
 * The kernel keeps a USDT semaphore in the first writable mapping of its page of the file. lld and
 * mold put that page in two segments, and the first stays writable until the loader has relocated
 * it. A breakpoint that is placed before then raises a copy that the program never reads; removing
 * it later would take the true semaphore below 0, so the kernel complains and leaks the uprobe.
 */
#pragma once

#include "runtime/target.h"

/*
 * In files that are laid out so, raises each true semaphore to the number of its breakpoints, which
 * is what the kernel will take off it. The images must still be open. It can block.
 */
void semaphores_mend(const struct target *target, pid_t pid);
