#include <inttypes.h>

#include "dump/formats.h"
#include "dump/groups.h"
#include "render/units.h"
#include "support/colour.h"
#include "support/text.h"

#define THREADS_NAMED 4 /* of a group */
#define FINDINGS_SHOWN 5
#define CYCLE_THREADS_SHOWN 16
#define FRAME_LINES_MAX 32

struct page {
    FILE *out;
    struct dump *dump;
    struct region *region;
    bool colours;
};

static const char *counted(struct page *page, size_t count, const char *noun)
{
    return region_format(page->region, "%s %s%s", units_exact((long long)count).text, noun,
                         text_plural((long long)count));
}

/* One line that is not wrapped. Users' text may be anywhere in it. */
__attribute__((format(printf, 3, 4))) static void line(struct page *page, const char *colour,
                                                       const char *format, ...)
{
    bool coloured = colour && page->colours;
    va_list arguments;

    va_start(arguments, format);
    fprintf(page->out, "%s%s%s\n", coloured ? colour : "",
            text_escape_in(page->region, region_vformat(page->region, format, arguments)),
            coloured ? COLOUR_RESET : "");
    va_end(arguments);
}

static const char *thread_name(struct page *page, uint64_t id)
{
    const struct dump_thread *thread = dump_find(page->dump, id);

    return thread && thread->label
               ? region_format(page->region, "%" PRIu64 " (%s)", id, thread->label)
               : region_format(page->region, "%" PRIu64, id);
}

static const char *thread_names(struct page *page, const struct group *group)
{
    size_t count = group->threads.count;
    const char *text = "";

    for (size_t i = 0; i < count && i < THREADS_NAMED; i++)
        text = region_format(page->region, "%s%s%s", text, i ? ", " : "",
                             thread_name(page, group->threads.items[i]->id));
    return count > THREADS_NAMED
               ? region_format(page->region, "%s and %s more", text,
                               units_exact((long long)(count - THREADS_NAMED)).text)
               : text;
}

static const char *object_noun(const struct dump_thread *thread)
{
    return thread->state == HEAP_MVAR        ? "MVar"
           : thread->state == HEAP_STM       ? "TVar"
           : thread->state == HEAP_BLACKHOLE ? "black hole"
           : thread->awaited_id              ? "mutex"
                                             : "futex";
}

/* "MVar 0x42001a3f80", or "mutex 0x55d0c0a4c060, held by thread 7 (writer)". */
static const char *object_text(struct page *page, const struct dump_thread *thread,
                               const struct group *group)
{
    const char *noun = object_noun(thread);
    const char *text = group->object
                           ? region_format(page->region, "%s 0x%" PRIx64, noun, group->object)
                           : region_format(page->region, "different %s%s", noun,
                                           noun[strlen(noun) - 1] == 'x' ? "es" : "s");

    if (!thread->awaited_id || !group->same_awaited)
        return text;
    return region_format(page->region, "%s, %s by thread %s", text,
                         thread->state == HEAP_BLACKHOLE ? "being evaluated" : "held",
                         thread_name(page, thread->awaited_id));
}

static const char *call_text(struct page *page, const struct dump_thread *thread,
                             const struct group *group)
{
    const char *text =
        thread->system_call ? region_format(page->region, " in %s", thread->system_call) : "";

    if (!group->same_descriptor)
        return region_format(page->region, "%s on different descriptors", text);
    if (thread->descriptor < 0)
        return text;
    return region_format(page->region, "%s on descriptor %d%s%s%s", text, thread->descriptor,
                         thread->file ? " (" : "", thread->file ?: "", thread->file ? ")" : "");
}

/* What the group's threads do, of which `thread` is one. */
static const char *state_text(struct page *page, const struct dump_thread *thread,
                              const struct group *group)
{
    struct region *region = page->region;

    if (thread->moved)
        return "never at rest while being read";
    if (thread->stopped)
        return "stopped by a signal or a debugger";
    if (thread->object)
        return region_format(
            region, "waiting %sfor %s", thread->state == HEAP_STM ? "in STM " : "",
            thread->tvar_count > 1 && group->object
                ? region_format(region, "%s or others", object_text(page, thread, group))
                : object_text(page, thread, group));
    switch (thread->state) {
    case HEAP_RUNNING:
        return page->dump->haskell ? "running" : "running, or waiting for a CPU";
    case HEAP_RUNNABLE:
        return "ready to run";
    case HEAP_MVAR:
        return "waiting for an MVar";
    case HEAP_STM:
        return "waiting in STM";
    case HEAP_BLACKHOLE:
        return "waiting for a black hole";
    case HEAP_IO:
        return region_format(region, "waiting for I/O%s", call_text(page, thread, group));
    case HEAP_DELAY:
        return region_format(region, "sleeping%s", call_text(page, thread, group));
    case HEAP_FOREIGN:
        return region_format(region, "in %s foreign call%s%s", thread->unsafe ? "an unsafe" : "a",
                             thread->system_call ? ", waiting" : "",
                             call_text(page, thread, group));
    case HEAP_OTHER:
        break;
    }
    if (thread->awaited_id && group->same_awaited)
        return region_format(region, "waiting in throwTo for thread %s",
                             thread_name(page, thread->awaited_id));
    return thread->awaited_id ? "waiting in throwTo"
                              : region_format(region, "waiting%s", call_text(page, thread, group));
}

static const char *own_state_text(struct page *page, const struct dump_thread *thread)
{
    return state_text(
        page, thread,
        &(struct group){.object = thread->object, .same_descriptor = true, .same_awaited = true});
}

static void print_summary(struct page *page, bool with_runtime)
{
    const struct dump *dump = page->dump;
    size_t states[HEAP_OTHER + 1] = {0}, shown = 0, of_runtime = 0, hidden = 0;
    const char *text = "";

    for (const struct dump_thread *at = dump->threads; at < dump->threads + dump->count; at++) {
        if (at->hidden) {
            hidden++;
        } else if (at->of_runtime && !with_runtime) {
            of_runtime++;
        } else {
            shown++;
            states[at->state]++;
        }
    }
    for (enum heap_state state = 0; state <= HEAP_OTHER; state++)
        if (states[state])
            text =
                region_format(page->region, "%s%s %s %s", text, *text ? "," : ":",
                              units_exact((long long)states[state]).text, heap_state_name(state));
    line(page, COLOUR_BOLD, "%s (pid %d), %s%s%s", dump->process.comm, dump->process.pid,
         dump->incomplete ? "at least " : "",
         counted(page, shown, dump->haskell ? "Haskell thread" : "OS thread"), text);
    if (hidden)
        line(page, NULL, "--label leaves out %s.", counted(page, hidden, "thread"));
    if (of_runtime)
        line(page, COLOUR_DIM, "--rts-threads adds %s of GHC's runtime.",
             counted(page, of_runtime, "thread"));
}

static void print_rest(struct page *page, size_t count, size_t shown)
{
    if (count > shown)
        line(page, NULL, "  and %s more", units_exact((long long)(count - shown)).text);
}

static void print_deadlocks(struct page *page)
{
    size_t count = page->dump->deadlocks.count;

    for (size_t i = 0; i < count && i < FINDINGS_SHOWN; i++) {
        const struct dump_cycle *cycle = page->dump->deadlocks.items[i];

        fputc('\n', page->out);
        line(page, COLOUR_RED, "Deadlock: %s %s", counted(page, cycle->count, "thread"),
             cycle->count == 1 ? "waits for itself" : "wait for each other");
        for (size_t j = 0; j < cycle->count && j < CYCLE_THREADS_SHOWN; j++)
            text_paragraph(page->out, "  thread ", "%s is %s",
                           thread_name(page, cycle->items[j]->id),
                           own_state_text(page, cycle->items[j]));
        print_rest(page, cycle->count, CYCLE_THREADS_SHOWN);
    }
    if (count > FINDINGS_SHOWN)
        line(page, COLOUR_RED, "--json has %s.",
             counted(page, count - FINDINGS_SHOWN, "more deadlock"));
}

static void print_windows(struct page *page)
{
    size_t count = 0;

    list_each(window, &page->dump->windows) {
        const struct dump_thread *thread = window->thread;

        if ((thread && thread->hidden) || count++ >= FINDINGS_SHOWN)
            continue;
        if (count == 1) {
            fputc('\n', page->out);
            line(page, COLOUR_YELLOW, "Oldest open windows");
        }
        text_paragraph(
            page->out,
            region_format(page->region, "  %-7s  ", units_time((double)window->age_ns).text),
            "%s, %s", window->tag,
            thread ? region_format(page->region, "on thread %s, %s", thread_name(page, thread->id),
                                   own_state_text(page, thread))
                   : "on no thread that is listed");
    }
    print_rest(page, count, FINDINGS_SHOWN);
}

static void print_shared(struct page *page, const struct groups *groups)
{
    if (!groups->count)
        return;
    fputc('\n', page->out);
    line(page, COLOUR_YELLOW, "Waiting for the same thing");
    for (size_t i = 0; i < groups->count && i < FINDINGS_SHOWN; i++) {
        const struct group *group = groups->items[i];

        text_paragraph(
            page->out, "  ", "%s for %s: %s", counted(page, group->threads.count, "thread"),
            object_text(page, group->threads.items[0], group), thread_names(page, group));
    }
    print_rest(page, groups->count, FINDINGS_SHOWN);
}

static bool same_frame(const struct frame *a, const struct frame *b)
{
    return strcmp(a->name, b->name) == 0 && a->line == b->line;
}

static void print_stack(struct page *page, const struct dump_stack *stack)
{
    size_t at = 0, end = 0;

    for (size_t lines = 0; at < stack->count && lines < FRAME_LINES_MAX; at = end, lines++) {
        const struct frame *frame = &stack->frames[at];

        while (end < stack->count && same_frame(frame, &stack->frames[end]))
            end++;
        line(page, NULL, "    %s%s%s", frame->name,
             frame->source && frame->line
                 ? region_format(page->region, "  %s:%u", frame->source, frame->line)
                 : "",
             end - at > 1 ? region_format(page->region, "  (%zu frames)", end - at) : "");
    }
    if (at < stack->count)
        line(page, COLOUR_DIM, "    --json has %s", counted(page, stack->count - at, "more frame"));
}

static void print_waited(struct page *page, const struct group *group)
{
    struct figure least = units_time((double)group->least_waited_ns);
    struct figure most = units_time((double)group->most_waited_ns);
    size_t untimed = group->threads.count - group->timed;
    bool differ = strcmp(least.text, most.text) != 0;

    if (group->timed)
        line(page, NULL, "  waited   %s%s%s%s", differ ? least.text : "", differ ? " to " : "",
             most.text,
             untimed ? region_format(page->region, "; not known for %s",
                                     counted(page, untimed, "thread"))
                     : "");
}

static void print_group(struct page *page, const struct group *group)
{
    const struct dump_thread *first = group->threads.items[0];
    size_t count = group->threads.count, in_windows = 0;
    const char *windows = "";

    fputc('\n', page->out);
    line(page, COLOUR_BOLD, "%s %s", counted(page, count, "thread"),
         state_text(page, first, group));
    text_paragraph(page->out, count > 1 ? "  threads  " : "  thread   ", "%s",
                   thread_names(page, group));
    print_waited(page, group);
    list_each(thread, &group->threads)
        in_windows += thread->windows != NULL;
    for (const struct dump_window *window = first->windows; window; window = window->inner)
        windows = region_format(page->region, "%s%s%s (%s)", windows, *windows ? " > " : "",
                                window->tag, units_time((double)window->age_ns).text);
    if (in_windows)
        text_paragraph(page->out, "  inside   ", "%s%s", windows,
                       count > 1
                           ? region_format(page->region,
                                           " on thread %" PRIu64 "; %s of them %s in a window",
                                           first->id, units_exact((long long)in_windows).text,
                                           in_windows > 1 ? "are" : "is")
                           : "");
    print_stack(page, first->stack);
}

void dump_print_text(FILE *out, struct dump *dump, size_t groups_max, bool with_runtime_threads)
{
    struct page page = {out, dump, &dump->region, colour_wanted(out)};
    struct groups shared = groups_by_object(dump, with_runtime_threads);
    struct groups groups = groups_by_stack(dump, with_runtime_threads);
    size_t left_out = 0;

    print_summary(&page, with_runtime_threads);
    print_deadlocks(&page);
    print_windows(&page);
    print_shared(&page, &shared);
    for (size_t i = 0; i < groups.count; i++) {
        if (i < groups_max)
            print_group(&page, groups.items[i]);
        else
            left_out += groups.items[i]->threads.count;
    }
    if (left_out || dump->notes.count)
        fputc('\n', out);
    if (left_out)
        line(&page, NULL, "-n %zu adds %s, in %s.", groups.count,
             counted(&page, left_out, "thread"),
             counted(&page, groups.count - groups_max, "group"));
    list_each(note, &dump->notes)
        text_paragraph(out, "note: ", "%s", note->text);
}
