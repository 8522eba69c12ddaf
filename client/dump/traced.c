#include "dump/traced.h"

#include <errno.h>

#include "link/daemon.h"
#include "report/notes.h"

#define TIMEOUT_SECONDS 10
#define UNKNOWN "times waited and open windows are not known"

/* The columns of a row of the reply's `threads`. */
enum {
    COLUMN_ID,
    COLUMN_LEFT_NS,
    COLUMN_READY_NS,
    COLUMN_TID
};

static int64_t column(const json_t *row, size_t index)
{
    return json_integer_value(json_array_get(row, index));
}

/* A wait that began after the dump did may not be the one that it shows. */
static void set_waited(const struct dump *dump, struct dump_thread *thread, int64_t since_ns,
                       int64_t now_ns)
{
    if (since_ns > 0 && (uint64_t)since_ns <= dump->began_ns && now_ns >= since_ns &&
        thread->state != HEAP_RUNNING && !thread->moved)
        thread->waited_ns = now_ns - since_ns;
}

static void take_haskell_threads(struct dump *dump, const json_t *rows, int64_t now_ns)
{
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *row = json_array_get(rows, i);
        struct dump_thread *thread = dump_find(dump, column(row, COLUMN_ID));
        int64_t ready_ns = column(row, COLUMN_READY_NS);

        if (!thread)
            continue;
        thread->knows_windows = dump->windows.present;
        if (thread->state == HEAP_RUNNABLE)
            set_waited(dump, thread, ready_ns, now_ns);
        else if (!ready_ns || (uint64_t)ready_ns > dump->began_ns)
            set_waited(dump, thread, column(row, COLUMN_LEFT_NS), now_ns);
        if (thread->state == HEAP_FOREIGN && !thread->tid)
            thread->tid = (pid_t)column(row, COLUMN_TID);
    }
}

static int compare_row(const void *tid, const void *row)
{
    return *(const pid_t *)tid - (pid_t)column(*(json_t *const *)row, COLUMN_ID);
}

static int compare_rows(const void *a, const void *b)
{
    return compare_row(&(pid_t){(pid_t)column(*(json_t *const *)a, COLUMN_ID)}, b);
}

/* A Haskell thread in a foreign call waits as its OS thread does. */
static void take_os_threads(struct dump *dump, const json_t *rows, int64_t now_ns)
{
    size_t count = json_array_size(rows);
    json_t **by_tid = (json_t **)memory_zeroed(count + 1, sizeof(void *));

    for (size_t i = 0; i < count; i++)
        by_tid[i] = json_array_get(rows, i);
    qsort((void *)by_tid, count, sizeof(void *), compare_rows);
    for (struct dump_thread *thread = dump->threads; thread < dump->threads + dump->count;
         thread++) {
        json_t **row = !dump->haskell || thread->state == HEAP_FOREIGN
                           ? (json_t **)bsearch(&thread->tid, (void *)by_tid, count, sizeof(void *),
                                                compare_row)
                           : NULL;

        if (row && thread->waited_ns == DUMP_UNKNOWN)
            set_waited(dump, thread, column(*row, COLUMN_LEFT_NS), now_ns);
        if (row && !dump->haskell)
            thread->knows_windows = dump->windows.present;
    }
    free((void *)by_tid);
}

static void take_window(struct dump *dump, const json_t *entry, int64_t now_ns)
{
    const char *kind = json_string_value(json_object_get(entry, "kind"));
    const char *tag = json_string_value(json_object_get(entry, "tag"));
    int64_t start_ns = json_integer_value(json_object_get(entry, "start_ns"));
    struct dump_thread *thread =
        kind && strcmp(kind, dump->haskell ? "haskell" : "os") == 0
            ? dump_find(dump, json_integer_value(json_object_get(entry, "id")))
            : NULL;
    struct dump_window *window;

    if (json_is_true(json_object_get(entry, "uncertain"))) {
        notes_add(&dump->region, &dump->notes,
                  "markers were lost, so windows that may have closed unseen are left out");
        if (thread)
            thread->knows_windows = false;
        return;
    }
    /* One that opened after the dump began may not go with the stack that was read. */
    if ((uint64_t)start_ns > dump->began_ns && thread && thread->state != HEAP_RUNNING) {
        thread->knows_windows = thread->windows != NULL;
        return;
    }
    window =
        REGION_NEW(&dump->region, struct dump_window, region_format(&dump->region, "%s", tag ?: ""),
                   now_ns > start_ns ? now_ns - start_ns : 0, thread, NULL);
    list_add(&dump->region, &dump->windows, window);
    if (thread) {
        thread->knows_windows = true;
        LL_APPEND2(thread->windows, window, inner);
    }
}

static double rank_by_age(const void *window, const void *context)
{
    (void)context;
    return (double)((const struct dump_window *)window)->age_ns;
}

static void take_reply(struct dump *dump, const json_t *reply)
{
    int64_t now_ns = json_integer_value(json_object_get(reply, "now_ns"));
    const json_t *windows = json_object_get(reply, "windows");
    const json_t *labels = json_object_get(reply, "labels");

    dump->windows.present = json_is_array(windows);
    if (dump->haskell)
        take_haskell_threads(dump, json_object_get(reply, "haskell_threads"), now_ns);
    take_os_threads(dump, json_object_get(reply, "os_threads"), now_ns);
    for (size_t i = 0; i < json_array_size(windows); i++)
        take_window(dump, json_array_get(windows, i), now_ns);
    list_sort(&dump->windows, rank_by_age, NULL, NULL);
    for (size_t i = 0; i < json_array_size(labels); i++) {
        const json_t *entry = json_array_get(labels, i);
        const char *label = json_string_value(json_object_get(entry, "label"));
        struct dump_thread *thread =
            dump_find(dump, json_integer_value(json_object_get(entry, "id")));

        if (thread && label && !thread->label) {
            thread->label = region_format(&dump->region, "%s", label);
            thread->label_is_spelt = true;
        }
    }
    if (!json_is_true(json_object_get(reply, "probed")))
        notes_add(&dump->region, &dump->notes,
                  UNKNOWN ", since the process has no probes now; 'perfctl status' says why");
    else if (dump->haskell && !json_is_true(json_object_get(reply, "slices")))
        notes_add(&dump->region, &dump->notes,
                  "times waited are not known, since slices are not probed now; attaching with "
                  "--max-overhead off keeps those probes");
}

void traced_add(struct dump *dump, const char *socket, bool wants_labels)
{
    const char *path = daemon_socket(socket);
    struct connection connection;
    json_t *reply = NULL;
    int error = connection_open(&connection, path, TIMEOUT_SECONDS);

    if (!error)
        connection_call(&connection, "Waits",
                        json_pack("{s:i,s:b}", "pid", dump->process.pid, "labels", wants_labels),
                        &reply);
    if (reply)
        take_reply(dump, reply);
    else if (error == -ENOENT || error == -ECONNREFUSED ||
             (!error && connection_refused(&connection, "NotAttached")))
        notes_add(&dump->region, &dump->notes,
                  UNKNOWN ", since the process is not attached; they are for what begins after "
                          "'perfctl attach'");
    else if (error)
        notes_add(&dump->region, &dump->notes, UNKNOWN ": cannot connect to %s: %s", path,
                  strerror(-error));
    else
        notes_add(&dump->region, &dump->notes, UNKNOWN ": %s", connection.message);
    json_decref(reply);
    connection_close(&connection);
}
