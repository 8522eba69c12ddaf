#include "session/slowest.h"

#include "support/clock.h"

static bool has(uint32_t metrics, const struct column *column)
{
    return column->metric < METRIC_MAX && (metrics & METRIC_BIT(column->metric));
}

static void write_children(struct writer *out, const struct slow_window *window)
{
    const struct slow_child *child = slow_children(window);

    write_open(out, "children", '[');
    for (uint32_t left = window->child_count; left; left--, child++) {
        write_open(out, NULL, '{');
        write_text(out, "tag", child->tag ? child->tag->text : TAG_OVERFLOW);
        write_count(out, "count", child->count);
        write_count(out, "wall_ns", child->wall_ns);
        write_count(out, "cpu_ns", child->cpu_ns);
        write_close(out, '}');
    }
    write_close(out, ']');
}

void slowest_write_fields(struct writer *out, const struct slow_window *window, pid_t pid,
                          const struct caveats *caveats)
{
    const struct column *column, *end = caveats->columns + caveats->column_count;

    write_count(out, "pid", pid);
    write_open(out, "thread", '{');
    write_text(out, "kind", window->thread.kind == THREAD_HASKELL ? "haskell" : "os");
    write_count(out, "id", window->thread.id);
    write_optional_text(out, "label", slow_label(window));
    write_close(out, '}');
    write_open(out, "metrics", '{');
    for (column = caveats->columns; column < end; column++) {
        if (has(window->present, column))
            write_count(out, column->name, slow_value(window, column->metric));
    }
    write_close(out, '}');
    if (window->scaled & window->present) {
        write_open(out, "scaled", '[');
        for (column = caveats->columns; column < end; column++) {
            if (has(window->scaled & window->present, column))
                write_text(out, NULL, column->name);
        }
        write_close(out, ']');
    }
    /* One that closed on another thread has only its wall time. */
    if (window->present & METRIC_BIT(METRIC_CPU)) {
        write_count(out, "self_wall_ns", window->self_wall_ns);
        write_children(out, window);
    }
}

int64_t slowest_clock_offset_ns(void)
{
    int64_t offset_ns = 0;
    uint64_t best_ns = UINT64_MAX;

    /* A preemption between the two clocks would shift every window. */
    for (int tries = 0; tries < 3; tries++) {
        uint64_t before_ns = clock_now_ns(), unix_ns = clock_ns(CLOCK_REALTIME);
        uint64_t took_ns = clock_now_ns() - before_ns;

        if (took_ns < best_ns) {
            best_ns = took_ns;
            offset_ns = (int64_t)(unix_ns - before_ns);
        }
    }
    return offset_ns;
}
