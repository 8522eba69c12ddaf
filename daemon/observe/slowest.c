#include "observe/slowest.h"

#include "lib/clock.h"
#include "observe/reduced.h"
#include "observe/waited.h"

static void write_children(struct writer *out, const struct slow_child *child, size_t count,
                           bool has_cpu)
{
    write_open(out, "children", '[');
    for (; count; count--, child++) {
        write_open(out, NULL, '{');
        write_name(out, "tag", child->tag ? child->tag->text : TAG_OVERFLOW);
        write_count(out, "count", child->count);
        write_count(out, "wall_ns", child->wall_ns);
        if (has_cpu)
            write_count(out, "cpu_ns", child->cpu_ns);
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_thread(struct writer *out, struct thread_key thread, const char *label)
{
    write_open(out, "thread", '{');
    write_text(out, "kind", thread_kind_name(thread.kind));
    write_count(out, "id", thread.id);
    write_label(out, label);
    write_close(out, '}');
}

static void write_forks(struct writer *out, const struct slow_window *window)
{
    const struct slow_fork *fork = slow_forks(window);

    write_open(out, "forks", '[');
    for (size_t left = window->fork_count; left; left--, fork++) {
        write_open(out, NULL, '{');
        write_thread(out, fork->thread, fork->label);
        write_count(out, "after_ns", metric_gain(window->start_ns, fork->start_ns));
        write_count(out, "wall_ns", metric_gain(fork->start_ns, fork->end_ns));
        write_count(out, "cpu_ns", fork->cpu_ns);
        if (fork->thread.kind == THREAD_HASKELL &&
            metric_set_has(&window->present, METRIC_ALLOC_WITH_FORKS))
            write_count(out, "alloc_bytes", fork->alloc_bytes);
        write_bool(out, "last", fork->last);
        write_bool(out, "unfinished", fork->unfinished);
        waited_write(out, &fork->longest, fork->longest.count != 0, true);
        write_children(out, fork->children.tags, fork->children.count, true);
        write_close(out, '}');
    }
    write_close(out, ']');
}

static void write_awaited(struct writer *out, const struct awaited *awaited)
{
    write_open(out, "awaited", '{');
    write_thread(out, awaited->thread, awaited->label);
    write_count(out, "wall_ns", awaited->cost.wall_ns);
    write_count(out, "cpu_ns", awaited->cost.cpu_ns);
    if (awaited->queued_ns)
        write_count(out, "queued_ns", awaited->queued_ns);
    write_count(out, "ready_ns", awaited->ready_ns);
    waited_write(out, &awaited->longest, awaited->longest.count != 0, true);
    write_close(out, '}');
}

void slowest_write_fields(struct writer *out, const struct slow_window *window, pid_t pid,
                          const struct caveats *caveats)
{
    const struct column *column, *end = caveats->columns + caveats->column_count;
    bool has_cpu = metric_set_has(&window->present, METRIC_CPU);
    struct wait waits[SLOW_WAITS_MAX];

    write_count(out, "pid", pid);
    write_thread(out, window->thread, slow_label(window));
    if (window->status)
        write_count(out, "status", window->status);
    if (window->shared)
        write_bool(out, "shared", true);
    write_open(out, "metrics", '{');
    for (column = caveats->columns; column < end; column++) {
        if (metric_set_has(&window->present, column->metric))
            write_count(out, column->name, slow_value(window, column->metric));
    }
    write_close(out, '}');
    if (window->scaled) {
        write_open(out, "scaled", '[');
        for (column = caveats->columns; column < end; column++) {
            if (column->metric >= METRIC_COUNTERS &&
                (window->scaled >> (column->metric - METRIC_COUNTERS) & 1))
                write_text(out, NULL, column->name);
        }
        write_close(out, ']');
    }
    reduced_write_names(out, window->missing);
    /* One that closed on another thread has only its wall time. */
    if (has_cpu || window->missing) {
        write_count(out, "self_wall_ns", window->self_wall_ns);
        write_children(out, slow_children(window), window->child_count, has_cpu);
    }
    if (window->fork_count)
        write_forks(out, window);
    slow_waits(window, waits);
    waited_write(out, waits, window->wait_count,
                 metric_set_has(&window->present, METRIC_BLOCKED_FORKS));
    if (window->has_awaited)
        write_awaited(out, slow_awaited(window));
    if (window->throttled_ns)
        write_count(out, "throttled_ns", window->throttled_ns);
}

int64_t slowest_clock_offset_ns(void)
{
    int64_t offset_ns = 0;
    uint64_t best_ns = UINT64_MAX;

    /* A preemption between the two clocks would shift every window. */
    for (int tries = 0; tries < 3; tries++) {
        uint64_t before_ns = clock_now_ns(), unix_ns = clock_read_ns(CLOCK_REALTIME);
        uint64_t took_ns = clock_now_ns() - before_ns;

        if (took_ns < best_ns) {
            best_ns = took_ns;
            offset_ns = (int64_t)(unix_ns - before_ns);
        }
    }
    return offset_ns;
}
