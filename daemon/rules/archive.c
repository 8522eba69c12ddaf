#include "rules/archive.h"

#include <errno.h>
#include <stdio.h>

#include "lib/clock.h"

bool archive_stopped_for_good(const struct failure *stopped)
{
    return stopped->code == -EUCLEAN || stopped->code == -EEXIST;
}

void archive_close(struct archive *archive)
{
    database_close(archive->database);
    archive->database = NULL;
}

/* A file that cannot be written can still be read, unless it is damaged. */
static void stop_archive(struct archive *archive, const struct failure *failure)
{
    archive->stopped = *failure;
    if (failure->code == -EUCLEAN)
        archive_close(archive);
}

static void write_file(struct archive *archive, struct errand *errand)
{
    uint64_t now_s = clock_now_ns() / NS_PER_S;
    struct expiry_clock now = {clock_read_ns(CLOCK_REALTIME) / NS_PER_S,
                               now_s - archive->written_s};

    if (!store_write(archive->database, errand->digests, now, errand->bytes_max, &archive->usage,
                     &errand->failure))
        archive->written_s = now_s;
}

void archive_write(struct archive *archive, struct errand *errand)
{
    struct failure *failure = &errand->failure;

    if (!archive_stopped_for_good(&archive->stopped)) {
        if (archive->database ||
            database_open(archive->directory, &archive->database, failure) == 0)
            write_file(archive, errand);
        if (failure->code == -EBUSY)
            return;
        stop_archive(archive, failure);
        failure->code = 0;
    }
    if (archive->stopped.code && !archive_stopped_for_good(&archive->stopped))
        return;
    digest_free(errand->digests);
    errand->digests = NULL;
}

static void answer_query(struct archive *archive, struct errand *errand)
{
    struct history_query *query = errand->query;
    struct store_reading reading = {0};
    char waiting[FAILURE_MESSAGE_MAX + sizeof(ARCHIVE_WAITING)];

    snprintf(waiting, sizeof(waiting), ARCHIVE_WAITING, archive->stopped.message);
    if (archive->database &&
        store_read(archive->database, errand->digests, &query->filter,
                   clock_read_ns(CLOCK_REALTIME) / NS_PER_S, &reading, &errand->failure) == 0)
        query->read(query, &reading, archive->stopped.code ? waiting : NULL);
    else if (errand->failure.code == -EUCLEAN)
        stop_archive(archive, &errand->failure);
    if (!archive->database)
        failure_set(&errand->failure, -EIO, ARCHIVE_STOPPED, archive->stopped.message);
    digest_free(reading.sum);
}

void archive_run(struct archive *archive, struct errand *errand)
{
    if (errand->reopens && archive->stopped.code) {
        archive_close(archive);
        archive->stopped.code = 0;
    }
    archive_write(archive, errand);
    if (errand->query && !errand->failure.code)
        answer_query(archive, errand);
}
