/* A study's result, for people, for scripts and for Coz's viewer. */
#pragma once

#include <stdio.h>

#include "causal/study.h"

/* What --json prints. The caller owns it. */
json_t *ranking_make(const struct study *study);

void ranking_print(FILE *out, const json_t *ranking);
void ranking_write_coz(FILE *out, const struct study *study);
