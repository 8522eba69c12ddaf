/* The reply of Services in Prometheus' text format. docs/metrics.md describes the series. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#define PROMETHEUS_CONTENT_TYPE "text/plain; version=0.0.4; charset=utf-8"

/* Adds a field of its own to each service and tag. */
void prometheus_print(FILE *out, json_t *services);
