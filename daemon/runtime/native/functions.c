/* The sites of the functions that --func names, and of those that they end by jumping to. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "binary/body.h"
#include "lib/clock.h"
#include "lib/memory.h"
#include "runtime/native/choice.h"

#define FOLLOWED_MAX 8 /* functions that one function's tail calls are followed into */

struct traced {
    struct body body;
    uint16_t name; /* 0 if it is only followed */
};

struct plan {
    struct code_file file;
    struct findings *findings;
    struct traced *traced;
    size_t count;
};

static bool is_go(const struct binary *binary)
{
    return binary_section_named(binary, ".go.buildinfo") ||
           binary_section_named(binary, ".note.go.buildid") ||
           binary_section_named(binary, ".gopclntab");
}

static struct traced *find_traced(const struct plan *plan, uint64_t address)
{
    for (size_t i = 0; i < plan->count; i++) {
        if (plan->traced[i].body.address == address)
            return &plan->traced[i];
    }
    return NULL;
}

static struct traced *add_traced(struct plan *plan, uint64_t address)
{
    struct traced *traced = &plan->traced[plan->count++];

    body_read(&plan->file, address, &traced->body);
    return traced;
}

static bool can_end(const struct body *body)
{
    for (size_t i = 0; i < body->exit_count; i++) {
        if (body->exits[i].kind != EXIT_LOOP)
            return true;
    }
    return false;
}

/* Returns why not, or null. */
static const char *trace(struct plan *plan, const struct chosen *chosen)
{
    const struct name *name = chosen->name;
    struct traced *traced;

    if (is_go(plan->file.binary))
        return "is in a Go program, whose goroutines move between threads and stacks, so that a "
               "return cannot be matched to its call";
    /* The kernel runs a probed instruction from the file's bytes. */
    if (plan->file.binary->has_text_relocations)
        return "is in a file with text relocations, which a probe would undo; build it with -fPIC";
    if (names_is_haskell(name->text) && !frames_find(plan->file.frames, name->address))
        return "is Haskell code, which neither calls nor returns as C does; mark it with "
               "traceEventIO";
    if (name->type == STT_GNU_IFUNC)
        return "is an IFUNC, which the loader replaces with one of several variants; name those, "
               "as in '__strlen_*', with the library's debug symbols installed";
    traced = add_traced(plan, name->address);
    if (traced->body.refusal)
        return traced->body.refusal;
    if (!can_end(&traced->body))
        return "never returns";
    traced->name = matches_add_name(plan->findings, chosen->tag);
    return NULL;
}

/* The nearest first. */
static void follow_tails(struct plan *plan, size_t origin)
{
    size_t first = plan->count;

    for (size_t at = origin; at < plan->count; at = at == origin ? first : at + 1) {
        const struct body *body = &plan->traced[at].body;

        for (size_t i = 0; !body->refusal && i < body->exit_count; i++) {
            const struct body_exit *exit = &body->exits[i];

            if (exit->kind == EXIT_TAIL && plan->count - first < FOLLOWED_MAX &&
                !find_traced(plan, exit->step.target))
                add_traced(plan, exit->step.target);
        }
    }
}

/* One instruction has one site, whatever parts it plays. Null if there are too many. */
static struct call_site *site_at(struct plan *plan, const struct step *step)
{
    struct site *site =
        findings_add_site(plan->findings, plan->file.binary, step->address,
                          (struct site){.kind = SITE_CALL, .stepped = !step->emulated});

    return site ? &site->call : NULL;
}

static enum call_role role_of(const struct plan *plan, const struct body_exit *exit)
{
    const struct traced *callee =
        exit->kind == EXIT_TAIL ? find_traced(plan, exit->step.target) : NULL;

    if (exit->kind == EXIT_RETURN)
        return CALL_RETURN;
    if (exit->kind == EXIT_LOOP)
        return CALL_LOOP;
    return callee && !callee->body.refusal ? CALL_JUMP : CALL_LEAVE;
}

/* Returns the site, or null if it is not this exit's to set. */
static struct call_site *add_exit(struct plan *plan, const struct traced *traced,
                                  const struct body_exit *exit, const struct step *step)
{
    struct call_site *site = site_at(plan, step);

    /* Where functions share code, its owner knows best. */
    if (!site || (site->role != CALL_NONE && !exit->own))
        return NULL;
    site->role = role_of(plan, exit);
    if (exit->own && !site->enters)
        site->name = traced->name;
    return site;
}

static void add_plain_exit(struct plan *plan, const struct traced *traced,
                           const struct body_exit *exit)
{
    struct call_site *site = add_exit(plan, traced, exit, &exit->step);

    if (site)
        site->taken = exit->step.taken;
}

static void add_sites(struct plan *plan, const struct traced *traced)
{
    const struct body *body = &traced->body;
    struct call_site *site = site_at(plan, &body->entry);

    if (site && !(site->enters && site->name)) {
        site->enters = true;
        site->depth = body->entry_depth;
        site->name = traced->name;
    }
    for (size_t i = 0; i < body->exit_count; i++) {
        if (!body->exits[i].stand_in_count)
            add_plain_exit(plan, traced, &body->exits[i]);
    }
}

static bool has_site(const struct plan *plan, const struct step *step)
{
    uint64_t offset = 0;

    binary_code_offset(plan->file.binary, step->address, &offset);
    for (size_t i = 0; i < plan->findings->site_count; i++) {
        if (plan->findings->sites[i].offset == offset)
            return true;
    }
    return false;
}

/* After all other sites. Where another function needs the return probed, a call would end twice. */
static void add_stand_ins(struct plan *plan, const struct traced *traced,
                          const struct body_exit *exit)
{
    if (exit->stand_in_count && has_site(plan, &exit->step)) {
        add_plain_exit(plan, traced, exit);
        return;
    }
    for (size_t i = 0; i < exit->stand_in_count; i++) {
        const struct stand_in *stand_in = &exit->stand_ins[i];
        struct call_site *site = add_exit(plan, traced, exit, &stand_in->step);

        if (site) {
            site->taken |= stand_in->taken; /* each way of a branch can lead to a return */
            site->depth = stand_in->depth;
        }
    }
}

static void plan_sites(struct plan *plan, const struct choice *choice)
{
    size_t chosen_count;

    plan->traced = memory_zeroed(choice->count * (1 + FOLLOWED_MAX), sizeof(*plan->traced));
    for (size_t i = 0; i < choice->count; i++) {
        const struct chosen *chosen = &choice->functions[i];
        const char *refusal = trace(plan, chosen);

        for (size_t item = 0; refusal && item < WANTED_ITEMS_MAX; item++) {
            if (chosen->items >> item & 1)
                matches_refuse(plan->findings, item, chosen->tag, refusal);
        }
        /* It stays, as a function that is not to be followed into. */
        if (refusal && find_traced(plan, chosen->name->address))
            plan->traced[plan->count - 1].body.refusal = refusal;
    }
    chosen_count = plan->count;
    for (size_t i = 0; i < chosen_count; i++)
        follow_tails(plan, i);
    for (size_t i = 0; i < plan->count; i++) {
        if (!plan->traced[i].body.refusal)
            add_sites(plan, &plan->traced[i]);
    }
    for (struct traced *traced = plan->traced; traced < plan->traced + plan->count; traced++) {
        for (size_t i = 0; !traced->body.refusal && i < traced->body.exit_count; i++)
            add_stand_ins(plan, traced, &traced->body.exits[i]);
        body_clear(&traced->body);
    }
    free(plan->traced);
}

static bool wants_functions(const struct question *question)
{
    struct wanted_item item;

    for (size_t i = 0; i < question->wanted->count; i++) {
        wanted_get(question->wanted, i, &item);
        if (item.kind == WANTED_FUNCTION && (question->items >> i & 1))
            return true;
    }
    return false;
}

static void explain_gaps(bool fits, const struct choice *choice, struct findings *findings)
{
    char *problem = findings->problem;

    if (choice->gave_up)
        snprintf(problem, FINDINGS_REASON_MAX,
                 "has names that take more than %d s to match, so --func does not search it",
                 CHOICE_CPU_S);
    else if (!fits)
        snprintf(
            problem, FINDINGS_REASON_MAX,
            "has more than %d names of code or %d MiB of symbols, which --func does not search",
            NAMES_MAX, NAMES_TABLE_BYTES_MAX >> 20);
    else if (choice->demangle_error)
        snprintf(problem, FINDINGS_REASON_MAX,
                 "has names that could not be demangled (%s%s), which --func knows only as nm "
                 "shows them",
                 choice->demangle_error == -EBADMSG ? "one stopped the demangler"
                                                    : "perfd cannot run a confined child: ",
                 choice->demangle_error == -EBADMSG ? "" : strerror(-choice->demangle_error));
    findings->is_partial = problem[0];
    findings->may_improve =
        !choice->gave_up && choice->demangle_error && choice->demangle_error != -EBADMSG;
}

void functions_find(const struct finder_input *input, struct findings *findings)
{
    struct frames frames;
    struct choice choice;
    struct names names;

    if (!wants_functions(input->question))
        return;

    bool fits = names_load(&names, input->binary, input->debug);

    findings->wants_symbols = !names.complete;
    if (is_go(input->binary))
        matches_of(findings)->is_go = true;
    choice_make(&names, input->question, CHOICE_CPU_S * NS_PER_S, &choice);
    explain_gaps(fits, &choice, findings);
    for (size_t i = 0; choice.count && i < WANTED_ITEMS_MAX; i++) {
        matches_of(findings)->items[i].found = choice.found[i];
        matches_of(findings)->function_count = choice.count;
    }
    if (choice.count && choice.count <= TARGET_FUNCTIONS_MAX) {
        struct plan plan = {.file = {input->binary, &names, &frames, input->slow_sites, 0},
                            .findings = findings};

        frames_load(&frames, input->binary);
        plan_sites(&plan, &choice);
        frames_clear(&frames);
    }
    choice_clear(&choice);
    names_clear(&names);
}
