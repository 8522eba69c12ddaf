/*
 * The history's SQLite file, for one thread at a time. The first error sticks: all later steps do
 * nothing, so a caller need only look at the result of database_end.
 */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "lib/failure.h"

#define DATABASE_FILE "history.db"
#define DATABASE_STATEMENTS_MAX 64
#define DATABASE_PATIENCE_MS 2000 /* with another program that has locked it */

struct database;

/*
 * Makes the directory and the file if need be, and changes no file that it cannot use. One that it
 * may not write is opened for reading. Fails with -EEXIST if another perfd has it. With no
 * directory, it is an empty one that is only in memory.
 */
int database_open(const char *directory, struct database **result, struct failure *failure);
void database_close(struct database *database);

void database_begin(struct database *database, bool writing);

/*
 * Commits, or after an error takes it all back. Fails with -EBUSY if the file is locked, with
 * -EUCLEAN if it is damaged, and else with -ENOSPC or -EIO.
 */
int database_end(struct database *database, struct failure *failure);

/*
 * Starts `sql`, which must be a literal, afresh. Each letter of `types` binds arguments: i a
 * uint64_t, t a text, b a pointer and a size_t, and I or T an array of the first two and its size_t
 * length. Texts and bytes must last while it is stepped.
 */
sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...);

/* Whether there is another row. */
bool database_step(struct database *database, sqlite3_stmt *statement);

/* Starts it likewise, and steps to the end. Returns the first column of the last row, or 0. */
uint64_t database_run(struct database *database, const char *sql, const char *types, ...);

/* A column that is not of that type, or is negative, means that the file is damaged. */
uint64_t database_count(struct database *database, sqlite3_stmt *statement, int column);
const char *database_text(struct database *database, sqlite3_stmt *statement, int column);

void database_damaged(struct database *database, const char *what);

/* Without the pages that the next commit frees. */
uint64_t database_bytes(struct database *database);
