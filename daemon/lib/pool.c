#include "lib/pool.h"

#include <errno.h>
#include <pthread.h>
#include <stdbool.h>
#include <stdlib.h>
#include <sys/eventfd.h>

#include <utlist.h>

#include "lib/file.h"
#include "lib/memory.h"

struct pool {
    pthread_mutex_t lock;
    pthread_cond_t work;
    struct job *queued;
    struct job *finished;
    bool stopping;
    /* The event loop alone uses the rest. */
    int event_fd;
    sd_event_source *source;
    unsigned pending;
    unsigned thread_count;
    unsigned threads_max;
    pthread_t threads[POOL_THREADS_MAX];
};

/* Called with the lock held, and returns so. */
static void run_first(struct pool *pool)
{
    struct job *job = pool->queued;

    DL_DELETE(pool->queued, job);
    pthread_mutex_unlock(&pool->lock);
    job->run(job);
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->finished, job);
    eventfd_write(pool->event_fd, 1);
}

static void *work(void *context)
{
    struct pool *pool = context;

    pthread_mutex_lock(&pool->lock);
    while (!pool->stopping) {
        if (pool->queued)
            run_first(pool);
        else
            pthread_cond_wait(&pool->work, &pool->lock);
    }
    pthread_mutex_unlock(&pool->lock);
    return NULL;
}

static int on_finished(sd_event_source *source, int fd, uint32_t events, void *context)
{
    struct pool *pool = context;
    struct job *finished, *job, *next;
    eventfd_t count;

    (void)source, (void)events;
    eventfd_read(fd, &count);
    pthread_mutex_lock(&pool->lock);
    finished = pool->finished;
    pool->finished = NULL;
    pthread_mutex_unlock(&pool->lock);
    DL_FOREACH_SAFE(finished, job, next) {
        pool->pending--;
        job->done(job);
    }
    return 0;
}

int pool_new(sd_event *loop, unsigned threads_max, struct pool **result)
{
    struct pool *pool = memory_zeroed(1, sizeof(*pool));
    int error;

    pthread_mutex_init(&pool->lock, NULL);
    pthread_cond_init(&pool->work, NULL);
    pool->threads_max = threads_max < POOL_THREADS_MAX ? threads_max : POOL_THREADS_MAX;
    pool->event_fd = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    error = pool->event_fd < 0
                ? -errno
                : sd_event_add_io(loop, &pool->source, pool->event_fd, EPOLLIN, on_finished, pool);
    if (error < 0) {
        pool_free(pool);
        return error;
    }
    *result = pool;
    return 0;
}

void pool_free(struct pool *pool)
{
    if (!pool)
        return;
    pthread_mutex_lock(&pool->lock);
    pool->stopping = true;
    pthread_cond_broadcast(&pool->work);
    pthread_mutex_unlock(&pool->lock);
    for (unsigned i = 0; i < pool->thread_count; i++)
        pthread_join(pool->threads[i], NULL);
    sd_event_source_disable_unref(pool->source);
    file_close(&pool->event_fd);
    free(pool);
}

void pool_submit(struct pool *pool, struct job *job)
{
    if (++pool->pending > pool->thread_count && pool->thread_count < pool->threads_max &&
        pthread_create(&pool->threads[pool->thread_count], NULL, work, pool) == 0)
        pool->thread_count++;
    pthread_mutex_lock(&pool->lock);
    DL_APPEND(pool->queued, job);
    if (pool->thread_count)
        pthread_cond_signal(&pool->work);
    else
        run_first(pool);
    pthread_mutex_unlock(&pool->lock);
}

unsigned pool_pending(const struct pool *pool)
{
    return pool->pending;
}
