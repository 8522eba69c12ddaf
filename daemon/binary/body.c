#include "binary/body.h"

#include <stdlib.h>
#include <string.h>

#include <perfd/sites.h>

#include "binary/stand_ins.h"
#include "lib/memory.h"

#define ENTRY_STEPS_MAX 8
#define SUM_STEPS_MAX 8

#define MIXES_DATA "may hold data among its instructions"
#define TOO_LARGE "is too large to analyse"

struct place {
    struct piece *piece;
    struct step *step;
};

struct walk {
    struct code_file *file;
    struct body *body;
    struct piece pieces[BODY_PIECES_MAX];
    size_t piece_count;
    uint64_t bytes;
    struct place *pending;
    size_t pending_count, pending_capacity;
    bool has_hidden_paths; /* a switch or an exception leads where no direct jump does */
};

/* Gives a piece with no steps. False if neither the unwind table nor a symbol covers it. */
static bool piece_find_bounds(const struct code_file *file, uint64_t address, struct piece *piece)
{
    const struct frame_record *record = frames_find(file->frames, address);
    const struct name *name = record ? NULL : names_around(file->names, address);

    if (record)
        *piece = (struct piece){.start = record->start, .end = record->end, .record = record};
    else if (name)
        *piece = (struct piece){.start = name->address, .end = name->address + name->size};
    return (record || name) && piece_holds(piece, address);
}

static bool decode(const struct code_file *file, struct piece *piece, const uint8_t *bytes)
{
    struct frame_cursor cursor;
    size_t capacity = 0;
    struct step step;

    if (piece->record)
        frames_begin(file->frames, piece->record, &cursor);
    for (uint64_t at = piece->start; at < piece->end; at += step.length) {
        if (!PROCESSOR.decode(&step, at, bytes + (at - piece->start), piece->end - at) ||
            step.strange)
            return false;
        /* Its own address is that of code. */
        if (piece_holds(piece, step.operand) && (step.uses_memory || step.operand != piece->start))
            return false;
        step.framed = piece->record && frames_has_frame(&cursor, at);
        piece->steps = memory_grow(piece->steps, piece->count, &capacity, sizeof(step));
        piece->steps[piece->count++] = step;
    }
    return true;
}

/* False if the piece may hold data. The caller frees its steps in any case. */
static bool piece_decode(const struct code_file *file, struct piece *piece)
{
    uint64_t size = piece->end - piece->start;
    uint8_t *bytes = memory_zeroed(size + 1, 1);
    bool is_code =
        binary_read(file->binary, piece->start, bytes, size) == size && decode(file, piece, bytes);

    free(bytes);
    return is_code;
}

static void refuse(struct walk *walk, const char *reason)
{
    if (!walk->body->refusal)
        walk->body->refusal = reason;
}

/* The piece that holds `address`. Null once the body is refused. */
static struct piece *get_piece(struct walk *walk, uint64_t address)
{
    struct code_file *file = walk->file;
    struct piece found;
    uint64_t offset;

    for (size_t i = 0; i < walk->piece_count; i++) {
        if (piece_holds(&walk->pieces[i], address))
            return &walk->pieces[i];
    }
    if (!piece_find_bounds(file, address, &found) ||
        !binary_code_offset(file->binary, found.start, &offset)) {
        refuse(walk, "has code whose bounds neither a symbol nor the unwind table gives");
        return NULL;
    }

    uint64_t size = found.end - found.start;

    if (walk->piece_count == BODY_PIECES_MAX || size > BODY_BYTES_MAX - walk->bytes ||
        file->decoded_bytes > BODY_FILE_BYTES_MAX) {
        refuse(walk, TOO_LARGE);
        return NULL;
    }

    struct piece *piece = &walk->pieces[walk->piece_count++];

    *piece = found;
    walk->bytes += size;
    file->decoded_bytes += size;
    walk->has_hidden_paths |= piece->record && piece->record->has_handlers;
    if (!piece_decode(file, piece))
        refuse(walk, MIXES_DATA);
    return walk->body->refusal ? NULL : piece;
}

static void reach(struct walk *walk, struct piece *piece, struct step *step)
{
    if (step->reached)
        return;
    step->reached = true;
    walk->pending = memory_grow(walk->pending, walk->pending_count, &walk->pending_capacity,
                                sizeof(struct place));
    walk->pending[walk->pending_count++] = (struct place){piece, step};
}

static struct step *reach_address(struct walk *walk, uint64_t address)
{
    struct piece *piece = get_piece(walk, address);
    struct step *step = piece ? piece_step_at(piece, address) : NULL;

    if (!step) {
        refuse(walk, "jumps into the middle of an instruction");
        return NULL;
    }
    step->jumped_to = true;
    reach(walk, piece, step);
    return step;
}

static void add_exit(struct walk *walk, struct place place, enum exit_kind kind)
{
    struct body *body = walk->body;

    if (body->exit_count == BODY_EXITS_MAX) {
        refuse(walk, "has too many exits");
        return;
    }
    body->exits = memory_resize(body->exits, body->exit_count + 1, sizeof(*body->exits));
    body->exits[body->exit_count++] =
        (struct body_exit){.step = *place.step, .kind = kind, .own = place.piece == walk->pieces};
}

static bool is_linkage_stub(const struct binary *binary, uint64_t address)
{
    const struct binary_section *section = binary_code_section_at(binary, address);

    return section &&
           (strncmp(section->name, ".plt", 4) == 0 || strcmp(section->name, ".iplt") == 0);
}

/* As opposed to a part of a function, which begins with that function's frame in place. */
static bool is_entry(struct code_file *file, const struct piece *bounds, uint64_t address)
{
    const struct name *name = names_around(file->names, address);
    struct frame_cursor cursor;

    if (name && names_is_cold(name->text))
        return false;
    if (address != bounds->start && !(name && name->address == address))
        return false;
    if (!bounds->record)
        return true;
    frames_begin(file->frames, bounds->record, &cursor);
    file->decoded_bytes += cursor.program.end - cursor.program.at;
    return !frames_has_frame(&cursor, address);
}

static void follow_jump(struct walk *walk, struct place place)
{
    uint64_t target = place.step->target;
    struct piece bounds;

    if (target == walk->body->address) {
        add_exit(walk, place, EXIT_LOOP);
        return;
    }
    if (piece_holds(place.piece, target)) {
        reach_address(walk, target);
        return;
    }

    bool is_known = piece_find_bounds(walk->file, target, &bounds);

    /* A compiler lets a path that cannot be taken lead to the function's end. */
    for (size_t i = 0; i < walk->piece_count; i++) {
        if (target == walk->pieces[i].end && (place.step->framed || !is_known))
            return;
    }
    walk->file->decoded_bytes += walk->file->binary->section_count;
    if (walk->file->decoded_bytes > BODY_FILE_BYTES_MAX)
        refuse(walk, TOO_LARGE);
    else if (is_linkage_stub(walk->file->binary, target) || (!is_known && !place.step->framed))
        add_exit(walk, place, EXIT_OUTWARD);
    else if (is_known && is_entry(walk->file, &bounds, target))
        add_exit(walk, place, EXIT_TAIL);
    else
        reach_address(walk, target);
}

/* Whether an indirect jump is known to stay in the function. */
static bool is_switch(const struct walk *walk, struct place place)
{
    const struct step *jump = place.step;
    uint64_t first_case = 0;

    if (jump->by_symbol)
        return false;
    if (jump->framed || jump->stays)
        return true;
    if (jump->table) {
        binary_read(walk->file->binary, jump->table, &first_case, sizeof(first_case));
        return piece_holds(place.piece, first_case) && first_case != place.piece->start;
    }
    for (const struct step *step = jump;
         step > place.piece->steps && jump - step < SUM_STEPS_MAX;) {
        step--;
        if (step->flow != FLOW_ON)
            break;
        if ((uint64_t)step->writes >> jump->jump_register & 1)
            return step->sums;
    }
    return false;
}

/* Code ends without a return after a call that never comes back, or where it cannot be reached. */
static void go_on(struct walk *walk, struct place place)
{
    const struct step *last = place.step;

    if (place.step + 1 < place.piece->steps + place.piece->count) {
        reach(walk, place.piece, place.step + 1);
        return;
    }
    while (last > place.piece->steps && last->padding)
        last--;
    if ((last->flow == FLOW_ON || last->flow == FLOW_BRANCH) && !last->framed)
        refuse(walk, "runs on past its end");
}

static void visit(struct walk *walk, struct place place)
{
    const struct step *step = place.step;

    if (step->flow == FLOW_RETURN)
        add_exit(walk, place, EXIT_RETURN);
    else if (step->flow == FLOW_INDIRECT && is_switch(walk, place))
        walk->has_hidden_paths = true;
    else if (step->flow == FLOW_INDIRECT)
        add_exit(walk, place, EXIT_OUTWARD);
    else if (step->flow == FLOW_JUMP || step->flow == FLOW_BRANCH)
        follow_jump(walk, place);
    else if (step->flow == FLOW_CALL && piece_holds(place.piece, step->target) &&
             step->target != place.piece->start && step->target != walk->body->address)
        refuse(walk, "calls into its own middle");
    if (step_goes_on(step))
        go_on(walk, place);
}

static void drain(struct walk *walk)
{
    while (walk->pending_count && !walk->body->refusal)
        visit(walk, walk->pending[--walk->pending_count]);
}

/*
 * A computed goto in a function without a frame looks like a tail call through a pointer. It gives
 * itself away by code that nothing else leads to. Should that mislead, calls count as unclosed.
 */
static void find_computed_gotos(struct walk *walk)
{
    const struct piece *piece = walk->pieces;
    struct body *body = walk->body;
    size_t kept = 0;

    if (!piece_has_left_overs(piece) || walk->has_hidden_paths)
        return;
    for (size_t i = 0; i < piece->count; i++) {
        struct step *step = &piece->steps[i];

        if (step->flow == FLOW_INDIRECT && !step->by_symbol) {
            step->stays = true;
            walk->has_hidden_paths |= step->reached;
        }
    }
    for (size_t i = 0; i < body->exit_count; i++) {
        const struct body_exit *exit = &body->exits[i];

        if (!exit->own || exit->step.flow != FLOW_INDIRECT || exit->step.by_symbol)
            body->exits[kept++] = *exit;
    }
    body->exit_count = kept;
}

/* Only a compiler's code is trusted to hold nothing but instructions, and it has unwind records. */
static void open_pieces(struct walk *walk)
{
    for (size_t i = 0; i < walk->piece_count && !walk->body->refusal; i++) {
        struct piece *piece = &walk->pieces[i];

        for (struct step *step = piece->steps; step < piece->steps + piece->count; step++) {
            if (!step_is_left_over(step))
                continue;
            if (!piece->record)
                refuse(walk, "has a jump table, but no unwind table that vouches for its code");
            reach(walk, piece, step);
            drain(walk);
        }
    }
}

/*
 * A later instruction serves as well if no other path joins before it, and nothing before it can
 * take time. It is cheaper if it is emulated, or has a probe anyway. Where hidden paths may join,
 * only a push is sure to be part of the prologue.
 */
static void choose_entry(struct walk *walk, const struct step *first)
{
    const struct step *end = walk->pieces->steps + walk->pieces->count, *chosen = NULL;
    uint32_t depth = 0;

    for (const struct step *step = first; step < end && step - first < ENTRY_STEPS_MAX; step++) {
        bool is_exit = step->flow == FLOW_RETURN || step->flow == FLOW_INDIRECT;
        bool is_cheap =
            (step->emulated || is_exit) && (!walk->has_hidden_paths || step->flow == FLOW_ON);

        if (step > first && step->jumped_to)
            break;
        if (step->probeable && (!chosen || is_cheap)) {
            chosen = step;
            walk->body->entry_depth = depth;
        }
        if (!step->passable || (chosen && (step->uses_memory || walk->file->slow_sites)))
            break;
        depth += step->pushes;
    }
    if (chosen)
        walk->body->entry = *chosen;
    else
        refuse(walk, "begins with an instruction that the kernel cannot probe safely");
}

/* Whether every way through the function is known, so that none can get around a probe. */
static bool knows_all_paths(const struct walk *walk)
{
    for (size_t i = 0; i < walk->piece_count; i++) {
        if (piece_has_left_overs(&walk->pieces[i]))
            return false;
    }
    return !walk->has_hidden_paths && walk->pieces->start == walk->body->address;
}

void body_read(struct code_file *file, uint64_t address, struct body *body)
{
    struct walk walk = {.file = file, .body = body};

    *body = (struct body){.address = address};

    const struct step *first = reach_address(&walk, address);

    if (first && first->framed)
        refuse(&walk, "is a part of another function");
    drain(&walk);
    if (!body->refusal)
        find_computed_gotos(&walk);
    if (walk.has_hidden_paths)
        open_pieces(&walk);
    if (first && !body->refusal)
        choose_entry(&walk, first);
    for (size_t i = 0; i < body->exit_count; i++) {
        if (!body->exits[i].step.probeable || !body->exits[i].step.taken)
            refuse(&walk, "ends or loops by an instruction that perfd cannot probe");
    }
    if (!body->refusal && !file->slow_sites && knows_all_paths(&walk))
        file->decoded_bytes += stand_ins_find(walk.pieces, walk.piece_count, body->entry.address,
                                              body->exits, body->exit_count);
    for (size_t i = 0; i < walk.piece_count; i++)
        free(walk.pieces[i].steps);
    free(walk.pending);
}

void body_clear(struct body *body)
{
    for (size_t i = 0; i < body->exit_count; i++)
        free(body->exits[i].stand_ins);
    free(body->exits);
}
