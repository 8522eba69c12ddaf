/* A dump for people and for programs. Neither shows the threads that are `hidden`. */
#pragma once

#include <stdio.h>

#include "dump/dump.h"

#define DUMP_GROUPS_SHOWN 50 /* unless more are asked for */

void dump_print_text(FILE *out, struct dump *dump, size_t groups_max, bool with_runtime_threads);
void dump_print_json(FILE *out, const struct dump *dump);
