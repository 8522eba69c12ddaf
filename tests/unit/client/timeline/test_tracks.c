#include "timeline/tracks.h"
#include "unit.h"

#define THREADS 6
#define DEPTH 4
#define SLICES 600

struct placed {
    struct slice slice;
    int64_t tid;
};

/* A thread as perfd sees it. */
struct actor {
    int64_t id;
    size_t count;
    struct {
        int64_t start_ns;
        bool apart;
    } open[DEPTH];
};

static struct slice close_window(struct actor *actor, size_t which, int64_t now_ns)
{
    struct slice slice = {.thread = {1, actor->id},
                          .label = actor->id % 2 ? "odd" : "even",
                          .start_ns = actor->open[which].start_ns,
                          .end_ns = now_ns,
                          .outer_start_ns = actor->count > 1 ? actor->open[0].start_ns : 0,
                          .apart = actor->open[which].apart};

    for (actor->count--; which < actor->count; which++) {
        actor->open[which] = actor->open[which + 1];
        actor->open[which].apart |= !slice.apart;
    }
    return slice;
}

/* With `troubled`, windows also close out of order, are filtered out and are lost. */
static size_t simulate(struct tracks *tracks, uint64_t seed, bool troubled, struct placed *placed)
{
    struct actor actors[THREADS] = {0};
    size_t count = 0;

    for (int64_t now_ns = 1; count < SLICES; now_ns++) {
        struct actor *actor = &actors[unit_random(&seed) % THREADS];
        uint64_t fate = troubled ? unit_random(&seed) % 20 : 19;
        struct slice slice;

        if (!actor->count)
            actor->id = now_ns;
        if (!actor->count || (actor->count < DEPTH && unit_random(&seed) % 5 < 2)) {
            actor->open[actor->count].start_ns = now_ns;
            actor->open[actor->count++].apart = false;
            continue;
        }
        slice = close_window(actor, fate % 4 ? actor->count - 1 : unit_random(&seed) % actor->count,
                             now_ns);
        if (fate == 1)
            tracks_loosen(tracks);
        else if (fate == 2)
            tracks_skip(tracks, &slice);
        else
            placed[count++] = (struct placed){slice, tracks_place(tracks, &slice)};
    }
    return count;
}

static void check_pair(const struct placed *earlier, const struct placed *later, bool troubled)
{
    bool meet = later->slice.start_ns < earlier->slice.end_ns;
    bool child = later->slice.start_ns < earlier->slice.start_ns &&
                 later->slice.thread.id == earlier->slice.thread.id;

    if (earlier->tid == later->tid) {
        assert_string_equal(earlier->slice.label, later->slice.label);
        assert_true(!meet || child);
    } else if (!troubled) {
        assert_false(child);
    }
}

static void test_slices_on_one_track_nest(void **state)
{
    static struct placed placed[SLICES];

    (void)state;
    for (uint64_t seed = 0; seed < 40; seed++) {
        int64_t last_tid = TRACKS_FIRST_TID;
        struct tracks tracks = {.last_tid = &last_tid};
        bool troubled = seed % 2;
        size_t count = simulate(&tracks, seed, troubled, placed);

        for (size_t i = 0; i < count; i++) {
            assert_true(placed[i].tid > TRACKS_FIRST_TID);
            for (size_t j = 0; j < i; j++)
                check_pair(&placed[j], &placed[i], troubled);
        }
        /* Hundreds of threads, of which few live at once. */
        assert_in_range(tracks.count, 2, 2 * THREADS * (troubled ? DEPTH : 2));
        tracks_clear(&tracks);
    }
}

static void test_limits(void **state)
{
    int64_t last_tid = TRACKS_FIRST_TID;
    struct tracks tracks = {.last_tid = &last_tid};
    struct slice slice = {.label = "os"};

    (void)state;
    for (int64_t id = 1; id <= 3 * TRACKS_GROUPS_MAX; id++) {
        slice = (struct slice){.thread.id = id, .label = "os", .start_ns = id, .end_ns = id + 1};
        assert_int_equal(tracks_place(&tracks, &slice),
                         id <= TRACKS_GROUPS_MAX ? id : TRACKS_FIRST_TID + 1);
    }
    for (int64_t id = 0; tracks.count < TRACKS_MAX; id++) {
        slice = (struct slice){
            .thread.id = 1 + id % TRACKS_GROUPS_MAX, .label = "os", .end_ns = 1, .apart = true};
        assert_int_not_equal(tracks_place(&tracks, &slice), 0);
    }
    assert_int_equal(tracks_place(&tracks, &slice), 0);
    assert_int_not_equal(tracks_place_own(&tracks, "gaps", 0, 1), 0);
    tracks_clear(&tracks);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_slices_on_one_track_nest),
        cmocka_unit_test(test_limits),
    };

    return cmocka_run_group_tests(tests, NULL, NULL);
}
