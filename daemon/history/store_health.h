/* A period's health in the history's file. Each call is within a transaction. */
#pragma once

#include "history/database.h"
#include "model/health.h"

/* Makes the tables if the file lacks them. */
void store_health_prepare(struct database *database);
void store_health_write(struct database *database, uint64_t period, const struct health *health);

/* Adds the period's to `sum`. If it has none, its traced time is one without measured pauses. */
void store_health_read(struct database *database, uint64_t period, uint64_t traced_ns,
                       struct health *sum);
