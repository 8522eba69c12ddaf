#include "history/database.h"

#include <endian.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "history/schema.h"
#include "lib/file.h"
#include "lib/memory.h"

#define TEXT_OF(number) #number
#define NUMBER(number) TEXT_OF(number)
#define MARK_FILE "PRAGMA application_id = " NUMBER(SCHEMA_APPLICATION_ID) ";"
#define MARK_VERSION "PRAGMA user_version = " NUMBER(SCHEMA_VERSION) ";"
#define MOVE_IT "; move it away to begin a new history"

struct database {
    sqlite3 *sqlite;
    int directory_fd; /* locked, since two daemons would both count the same windows */
    char path[PATH_MAX];
    int unwritable; /* the errno that says why, or 0 */
    struct failure failure;
    size_t statement_count;
    struct {
        const char *sql;
        sqlite3_stmt *statement;
    } statements[DATABASE_STATEMENTS_MAX];
};

/* As https://sqlite.org/fileformat.html has it. */
struct header {
    char magic[16];
    uint8_t before[44];
    uint32_t user_version;
    uint32_t incremental_vacuum;
    uint32_t application_id;
};

void database_damaged(struct database *database, const char *what)
{
    if (!database->failure.code)
        failure_set(&database->failure, -EUCLEAN, "%s is damaged (%.200s)" MOVE_IT, database->path,
                    what);
}

/* Returns whether all is well so far. */
static bool check(struct database *database, int result)
{
    struct failure *failure = &database->failure;
    int error;

    if (failure->code || result == SQLITE_OK || result == SQLITE_ROW || result == SQLITE_DONE)
        return !failure->code;
    error = result == SQLITE_IOERR || result == SQLITE_CANTOPEN
                ? sqlite3_system_errno(database->sqlite)
                : 0;
    if (result == SQLITE_BUSY)
        failure_set(failure, -EBUSY, "another program has locked %s", database->path);
    else if (result == SQLITE_FULL || error == ENOSPC || error == EDQUOT)
        failure_set(failure, -ENOSPC, "the disk that holds %s is full", database->path);
    else if (result == SQLITE_CORRUPT || result == SQLITE_NOTADB || result == SQLITE_ERROR ||
             result == SQLITE_CONSTRAINT)
        database_damaged(database, sqlite3_errmsg(database->sqlite));
    else if (sqlite3_extended_errcode(database->sqlite) == SQLITE_READONLY_DBMOVED)
        failure_set(failure, -EIO, "%s has been moved or deleted", database->path);
    else if (result == SQLITE_READONLY && database->unwritable)
        failure_set(failure, -EIO, "cannot write %s: %s", database->path,
                    strerror(database->unwritable));
    else
        failure_set(failure, -EIO, "cannot use %s: %s", database->path,
                    error ? strerror(error) : sqlite3_errmsg(database->sqlite));
    return false;
}

static void execute(struct database *database, const char *sql)
{
    if (!database->failure.code)
        check(database, sqlite3_exec(database->sqlite, sql, NULL, NULL, NULL));
}

static sqlite3_stmt *prepared(struct database *database, const char *sql)
{
    sqlite3_stmt *statement;

    for (size_t i = 0; i < database->statement_count; i++) {
        if (database->statements[i].sql == sql) {
            sqlite3_reset(database->statements[i].statement);
            return database->statements[i].statement;
        }
    }
    if (database->statement_count == DATABASE_STATEMENTS_MAX)
        abort();
    if (!check(database, sqlite3_prepare_v2(database->sqlite, sql, -1, &statement, NULL)))
        return NULL;
    database->statements[database->statement_count].sql = sql;
    return database->statements[database->statement_count++].statement = statement;
}

static sqlite3_stmt *start(struct database *database, const char *sql, const char *types,
                           va_list arguments)
{
    sqlite3_stmt *statement = database->failure.code ? NULL : prepared(database, sql);
    int place = 1;

    for (; statement && *types; types++) {
        const void *data;
        size_t count;

        if (*types == 'i') {
            sqlite3_bind_int64(statement, place++, (int64_t)va_arg(arguments, uint64_t));
            continue;
        }
        data = va_arg(arguments, const void *);
        count = *types == 't' ? 0 : va_arg(arguments, size_t);
        if (*types == 't')
            sqlite3_bind_text(statement, place++, data, -1, SQLITE_STATIC);
        else if (*types == 'b')
            sqlite3_bind_blob(statement, place++, data, (int)count, SQLITE_STATIC);
        for (size_t i = 0; *types == 'I' && i < count; i++)
            sqlite3_bind_int64(statement, place++, ((const int64_t *)data)[i]);
        for (size_t i = 0; *types == 'T' && i < count; i++)
            sqlite3_bind_text(statement, place++, ((const char *const *)data)[i], -1,
                              SQLITE_STATIC);
    }
    return statement;
}

sqlite3_stmt *database_query(struct database *database, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement;
    va_list arguments;

    va_start(arguments, types);
    statement = start(database, sql, types, arguments);
    va_end(arguments);
    return statement;
}

bool database_step(struct database *database, sqlite3_stmt *statement)
{
    int result = database->failure.code ? SQLITE_DONE : sqlite3_step(statement);

    return check(database, result) && result == SQLITE_ROW;
}

uint64_t database_run(struct database *database, const char *sql, const char *types, ...)
{
    sqlite3_stmt *statement;
    uint64_t value = 0;
    va_list arguments;

    va_start(arguments, types);
    statement = start(database, sql, types, arguments);
    va_end(arguments);
    while (database_step(database, statement))
        value = sqlite3_column_int64(statement, 0);
    return value;
}

static void bad_column(struct database *database, sqlite3_stmt *statement, int column)
{
    char what[96];

    snprintf(what, sizeof(what), "a bad value of %s", sqlite3_column_name(statement, column));
    database_damaged(database, what);
}

uint64_t database_count(struct database *database, sqlite3_stmt *statement, int column)
{
    if (sqlite3_column_type(statement, column) == SQLITE_INTEGER &&
        sqlite3_column_int64(statement, column) >= 0)
        return sqlite3_column_int64(statement, column);
    bad_column(database, statement, column);
    return 0;
}

const char *database_text(struct database *database, sqlite3_stmt *statement, int column)
{
    const unsigned char *text = sqlite3_column_type(statement, column) == SQLITE_TEXT
                                    ? sqlite3_column_text(statement, column)
                                    : NULL;

    if (!text)
        bad_column(database, statement, column);
    return text ? (const char *)text : "";
}

uint64_t database_bytes(struct database *database)
{
    uint64_t pages = database_run(database, "PRAGMA page_count", "");

    pages -= database_run(database, "PRAGMA freelist_count", "");
    return pages * database_run(database, "PRAGMA page_size", "");
}

void database_begin(struct database *database, bool writing)
{
    execute(database, writing ? "BEGIN IMMEDIATE" : "BEGIN");
}

int database_end(struct database *database, struct failure *failure)
{
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_reset(database->statements[i].statement);
    execute(database, "COMMIT");
    if (!database->failure.code)
        return 0;
    sqlite3_exec(database->sqlite, "ROLLBACK", NULL, NULL, NULL);
    *failure = database->failure;
    database->failure.code = 0;
    return failure->code;
}

/* If there is nothing to read either, errno says why it cannot be written. */
static int open_file(struct database *database)
{
    int fd = openat(database->directory_fd, DATABASE_FILE, O_RDWR | O_CREAT | O_CLOEXEC, 0600);

    if (fd >= 0 || (errno != EROFS && errno != EACCES && errno != EPERM))
        return fd;
    database->unwritable = errno;
    fd = openat(database->directory_fd, DATABASE_FILE, O_RDONLY | O_CLOEXEC);
    errno = database->unwritable;
    return fd;
}

/* Before SQLite sees the file, since it would mend or convert another program's. */
static int check_header(struct database *database, struct failure *failure)
{
    SCOPED_FD fd = open_file(database);
    struct header header = {0};
    ssize_t bytes = fd < 0 ? -1 : pread(fd, &header, sizeof(header), 0);

    if (bytes < 0)
        return failure_set(failure, -EIO, "cannot open %s: %s", database->path, strerror(errno));
    if (bytes == 0)
        return 0;
    if (memcmp(header.magic, "SQLite format 3", sizeof(header.magic)) != 0 ||
        bytes < (ssize_t)sizeof(header))
        return failure_set(failure, -EUCLEAN, "%s is damaged, or is no SQLite database" MOVE_IT,
                           database->path);
    if (be32toh(header.application_id) != SCHEMA_APPLICATION_ID)
        return failure_set(failure, -EUCLEAN, "%s is another program's database" MOVE_IT,
                           database->path);
    if (be32toh(header.user_version) != SCHEMA_VERSION)
        return failure_set(
            failure, -EUCLEAN,
            "%s has version %u, and this perfd reads only version %d; upgrade perfd, "
            "or move the file away",
            database->path, be32toh(header.user_version), SCHEMA_VERSION);
    return 0;
}

static int lock_directory(struct database *database, const char *directory, struct failure *failure)
{
    if (mkdir(directory, 0700) < 0 && errno != EEXIST)
        return failure_set(failure, -EIO, "cannot make %s: %s", directory, strerror(errno));
    database->directory_fd = open(directory, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
    if (database->directory_fd < 0)
        return failure_set(failure, -EIO, "cannot open %s: %s", directory, strerror(errno));
    if (flock(database->directory_fd, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK)
        return failure_set(failure, -EEXIST, "another perfd keeps its history in %s", directory);
    return 0;
}

static int prepare_file(struct database *database, struct failure *failure)
{
    sqlite3_stmt *verdict;

    if (check(database,
              sqlite3_open_v2(database->path, &database->sqlite, SQLITE_OPEN_READWRITE, NULL)))
        sqlite3_busy_timeout(database->sqlite, DATABASE_PATIENCE_MS);
    execute(database, "PRAGMA trusted_schema = OFF; PRAGMA foreign_keys = ON;"
                      "PRAGMA temp_store = MEMORY; PRAGMA secure_delete = OFF");
    database_begin(database, false);
    if (database_run(database, "PRAGMA user_version", "") == 0) {
        /* Setting auto_vacuum outside a transaction would commit a file with no mark of perfd's. */
        execute(database, "PRAGMA auto_vacuum = FULL;" MARK_FILE MARK_VERSION SCHEMA_TABLES);
    } else {
        verdict = database_query(database, "PRAGMA quick_check(1)", "");
        if (database_step(database, verdict) &&
            strcmp(database_text(database, verdict, 0), "ok") != 0)
            database_damaged(database, "it fails SQLite's quick_check");
    }
    return database_end(database, failure);
}

int database_open(const char *directory, struct database **result, struct failure *failure)
{
    struct database *database = memory_zeroed(1, sizeof(*database));

    *database = (struct database){.directory_fd = -1, .path = ":memory:"};
    /* SQLite would take a path that starts with file: for a URI. */
    if (directory)
        snprintf(database->path, sizeof(database->path), "%s%s/" DATABASE_FILE,
                 directory[0] == '/' ? "" : "./", directory);
    if ((directory &&
         (lock_directory(database, directory, failure) || check_header(database, failure))) ||
        prepare_file(database, failure)) {
        database_close(database);
        return failure->code;
    }
    *result = database;
    return 0;
}

void database_close(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < database->statement_count; i++)
        sqlite3_finalize(database->statements[i].statement);
    sqlite3_close(database->sqlite);
    file_close(&database->directory_fd);
    free(database);
}
