/* The reply of Services in Prometheus' text format. docs/metrics.md describes the series. */
#pragma once

#include <stdio.h>

#include "export/services.h"

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

void prometheus_print(FILE *out, const struct services *reply);
