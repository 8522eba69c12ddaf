/*
 * The code that sends markers, as opposed to the runtime that takes them: whether a file has any,
 * whether that asks the package ghc-trace-events first, and where its literals are.
 */
#pragma once

#include "runtime/ghc/analysis.h"

/* For a file without the runtime. It gets details only if it is Haskell. */
void senders_find_imports(const struct binary *binary, struct findings *findings);

void senders_locate_literals(const struct binary *binary, struct ghc_file *file);
enum marker_use senders_judge(const struct analysis *analysis, bool has_callers);
