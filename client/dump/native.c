#include "dump/native.h"

#include <linux/futex.h>
#include <pthread.h>
#include <sys/syscall.h>

#include "dump/cycles.h"
#include "dump/describe.h"
#include "lib/proc.h"

#define MUTEX_CONTENDED 2 /* glibc's, in the word that it waits on */
#define MUTEX_FRAMES 4    /* from the system call up to pthread_mutex_lock */

struct tid_pair {
    pid_t inner, outer;
};

struct tid_table {
    struct tid_pair *items; /* by `inner` */
    size_t count;
};

static int compare_first_tid(const void *a, const void *b)
{
    return *(const pid_t *)a - *(const pid_t *)b;
}

/* By tid. The caller frees the result. */
static struct proc_thread *list_threads(const struct dump *dump, size_t *count)
{
    struct proc_thread *threads = NULL;

    if (proc_threads(dump->process.pid, &threads, count) < 0)
        *count = 0;
    if (*count)
        qsort(threads, *count, sizeof(*threads), compare_first_tid);
    return threads;
}

static struct tid_table read_tids(struct dump *dump)
{
    struct tid_table table = {0};
    struct task task;
    size_t count;
    struct proc_thread *threads = list_threads(dump, &count);

    table.items = region_allocate(&dump->region, (count + 1) * sizeof(*table.items));
    for (size_t i = 0; i < count; i++)
        if (task_read_status(dump->process.pid, threads[i].tid, &task))
            table.items[table.count++] = (struct tid_pair){task.inner_tid, task.tid};
    qsort(table.items, table.count, sizeof(*table.items), compare_first_tid);
    free(threads);
    return table;
}

static pid_t outer_tid(const struct tid_table *table, pid_t inner)
{
    const struct tid_pair *pair =
        inner > 0 ? bsearch(&inner, table->items, table->count, sizeof(*pair), compare_first_tid)
                  : NULL;

    return pair ? pair->outer : 0;
}

/* The tid, in the process's namespace, that holds the mutex for which it waits for good; or 0. */
static pid_t mutex_owner(const struct dump *dump, const struct task *task,
                         const struct frames *frames)
{
    bool locks = false;
    pthread_mutex_t mutex;

    for (size_t i = 0; i < frames->count && i < MUTEX_FRAMES; i++)
        locks |= strstr(frames->items[i].name, "pthread_mutex_lock") != NULL;
    if (!locks || (task->arguments[1] & FUTEX_CMD_MASK) != FUTEX_WAIT ||
        (uint32_t)task->arguments[2] != MUTEX_CONTENDED || task->arguments[3] ||
        !(task->arguments[1] & FUTEX_PRIVATE_FLAG) ||
        !dump_read_memory(dump, task->arguments[0], &mutex, sizeof(mutex)))
        return 0;
    return mutex.__data.__owner;
}

struct reading {
    struct dump *dump;
    struct tid_table tids;
    uint64_t *switches; /* of each thread, as it was read */
    struct task task;
    struct frames frames;
};

static bool read_thread(struct reading *reading, pid_t tid, struct dump_thread *thread)
{
    struct dump *dump = reading->dump;
    const struct task *task = &reading->task;
    uint64_t places = 0;

    if (!task_read(dump->process.pid, tid, dump->memory_fd, dump->space, &reading->task))
        return false;
    *thread = (struct dump_thread){
        .id = tid,
        .tid = tid,
        .label = task->name[0] ? region_format(&dump->region, "%s", task->name) : NULL,
        .waited_ns = DUMP_UNKNOWN,
        .descriptor = DUMP_UNKNOWN,
        .state = task->state == 'R' ? HEAP_RUNNING : HEAP_OTHER,
        .moved = task->state != 'R' && !task->at_rest,
        .stopped = task_is_stopped(task),
    };
    reading->frames.count = 0;
    if (task->at_rest)
        places = describe_stack(dump, task, &reading->frames);
    if (task->at_rest && !thread->stopped) {
        thread->state = describe_call(dump, thread, task);
        if (task->system_call == __NR_futex) {
            thread->object = task->arguments[0];
            thread->awaited_id =
                outer_tid(&reading->tids, mutex_owner(dump, task, &reading->frames));
        }
    }
    thread->stack = dump_intern_stack(dump, reading->frames.items, reading->frames.count, places);
    return true;
}

/* Asleep from its first reading until after all were read, and its mutex has the same owner. */
static bool still_waits(void *context, const struct dump_thread *thread)
{
    struct reading *reading = context;
    struct dump *dump = reading->dump;
    pthread_mutex_t mutex;

    return dump_read_memory(dump, thread->object, &mutex, sizeof(mutex)) &&
           (uint64_t)outer_tid(&reading->tids, mutex.__data.__owner) == thread->awaited_id &&
           task_read_status(dump->process.pid, thread->tid, &reading->task) &&
           reading->task.state == 'S' &&
           reading->task.switches == reading->switches[thread - dump->threads];
}

void native_read(struct dump *dump)
{
    struct reading *reading = memory_zeroed(1, sizeof(*reading));
    size_t count;
    struct proc_thread *threads = list_threads(dump, &count);

    reading->dump = dump;
    reading->tids = read_tids(dump);
    reading->switches = region_allocate(&dump->region, (count + 1) * sizeof(*reading->switches));
    dump->threads = region_allocate(&dump->region, (count + 1) * sizeof(*dump->threads));
    for (size_t i = 0; i < count; i++)
        if (read_thread(reading, threads[i].tid, &dump->threads[dump->count]))
            reading->switches[dump->count++] = reading->task.switches;
    cycles_find(dump);
    cycles_confirm(dump, still_waits, reading);
    free(threads);
    free(reading);
}
