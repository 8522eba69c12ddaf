#include <inttypes.h>

#include "dump/formats.h"
#include "lib/writer.h"
#include "render/json.h"

#define SCHEMA 1

static void write_address(struct writer *out, const char *key, uint64_t address)
{
    char text[24];

    snprintf(text, sizeof(text), "0x%" PRIx64, address);
    write_text(out, key, text);
}

static void write_object(struct writer *out, const struct dump_thread *thread)
{
    char text[40];

    if (thread->object) {
        write_address(out, "object", thread->object);
        return;
    }
    if (thread->descriptor >= 0)
        snprintf(text, sizeof(text), "descriptor %d", thread->descriptor);
    else
        snprintf(text, sizeof(text), "thread %" PRIu64, thread->awaited_id);
    write_text(out, "object", thread->descriptor >= 0 || thread->awaited_id ? text : NULL);
}

static void write_window(struct writer *out, const struct dump_window *window)
{
    write_open(out, NULL, '{');
    write_text(out, "tag", window->tag);
    write_count(out, "age_ns", window->age_ns);
    write_close(out, '}');
}

static void write_details(struct writer *out, const struct dump_thread *thread)
{
    if (thread->system_call)
        write_text(out, "system_call", thread->system_call);
    if (thread->descriptor >= 0)
        write_count(out, "descriptor", thread->descriptor);
    if (thread->file)
        write_text(out, "file", thread->file);
    if (thread->awaited_id)
        write_count(out, "waits_for_thread", thread->awaited_id);
    if (thread->tvar_count) {
        write_open(out, "tvars", '[');
        for (size_t i = 0; i < thread->tvar_count; i++)
            write_address(out, NULL, thread->tvars[i]);
        write_close(out, ']');
    }
    if (thread->of_runtime)
        write_bool(out, "runtime", true);
    if (thread->unsafe)
        write_bool(out, "unsafe", true);
    if (thread->stopped)
        write_bool(out, "stopped", true);
    if (thread->moved)
        write_bool(out, "moved", true);
}

/* `spelt` keeps the text of each stack, which many threads may share. */
static void write_stack(struct writer *out, const struct dump_stack *stack, struct writer *spelt)
{
    if (!spelt->text) {
        write_open(spelt, NULL, '[');
        for (size_t i = 0; i < stack->count; i++)
            write_text(spelt, NULL, stack->frames[i].name);
        spelt->text = memory_resize(spelt->text, spelt->capacity = spelt->bytes, 1);
    }
    write_open(out, "stack", '[');
    write_raw(out, spelt->text + 1, spelt->bytes - 1);
    write_close(out, ']');
}

static void write_thread(struct writer *out, const struct dump *dump,
                         const struct dump_thread *thread, struct writer *stacks)
{
    write_open(out, NULL, '{');
    write_text(out, "kind", dump->haskell ? "haskell" : "os");
    write_count(out, "id", thread->id);
    if (thread->label_is_spelt)
        write_text(out, "label", thread->label);
    else
        write_label(out, thread->label);
    write_text(out, "state", heap_state_name(thread->state));
    write_object(out, thread);
    write_details(out, thread);
    if (thread->waited_ns == DUMP_UNKNOWN)
        write_text(out, "waited_ns", NULL);
    else
        write_count(out, "waited_ns", thread->waited_ns);
    if (thread->knows_windows) {
        write_open(out, "windows", '[');
        for (const struct dump_window *window = thread->windows; window; window = window->inner)
            write_window(out, window);
        write_close(out, ']');
    } else {
        write_text(out, "windows", NULL);
    }
    write_stack(out, thread->stack, &stacks[thread->stack->index]);
    write_close(out, '}');
}

static void write_findings(struct writer *out, const struct dump *dump)
{
    write_open(out, "deadlocks", '[');
    list_each(cycle, &dump->deadlocks) {
        write_open(out, NULL, '[');
        list_each(thread, cycle)
            write_count(out, NULL, thread->id);
        write_close(out, ']');
    }
    write_close(out, ']');
    if (dump->windows.present) {
        write_open(out, "other_windows", '[');
        list_each(window, &dump->windows)
            if (!window->thread)
                write_window(out, window);
        write_close(out, ']');
    } else {
        write_text(out, "other_windows", NULL);
    }
    write_open(out, "notes", '[');
    list_each(note, &dump->notes)
        write_text(out, NULL, note->text);
    write_close(out, ']');
}

void dump_print_json(FILE *out, const struct dump *dump)
{
    struct writer writer = {.drain = render_json_piece, .context = out};
    struct writer *stacks = memory_zeroed(dump->stack_count + 1, sizeof(*stacks));

    write_open(&writer, NULL, '{');
    write_count(&writer, "schema", SCHEMA);
    write_count(&writer, "pid", dump->process.pid);
    write_text(&writer, "comm", dump->process.comm);
    write_open(&writer, "threads", '[');
    for (size_t i = 0; i < dump->count; i++)
        if (!dump->threads[i].hidden)
            write_thread(&writer, dump, &dump->threads[i], stacks);
    write_close(&writer, ']');
    write_findings(&writer, dump);
    write_close(&writer, '}');
    write_raw(&writer, "\n", 1);
    render_json_piece(out, writer.text, writer.bytes);
    free(writer.text);
    for (size_t i = 0; i < dump->stack_count; i++)
        free(stacks[i].text);
    free(stacks);
}
