#include "timeline/tracks.h"

#include <inttypes.h>
#include <stdio.h>
#include <sys/param.h>

#include "lib/memory.h"

/* Holds any label that perfd gives, with every byte spelt out. */
#define KEY_BYTES 1024

static struct track_group *find_group(const struct tracks *tracks, const char *key)
{
    struct track_group *group;

    HASH_FIND_STR(tracks->groups, key, group);
    return group;
}

static struct track_group *get_group(struct tracks *tracks, const char *key, const char *name)
{
    struct track_group *group = find_group(tracks, key);

    if (!group) {
        group = REGION_NEW(&tracks->region, struct track_group,
                           .key = region_format(&tracks->region, "%s", key));
        HASH_ADD_KEYPTR(hh, tracks->groups, group->key, strlen(group->key), group);
    }
    /* An OS thread goes by its latest label. */
    if (!group->name || strcmp(group->name, name) != 0) {
        free(group->name);
        group->name = memory_copy_text(name);
    }
    return group;
}

/* Sets `*own_tid` if the group is that of one OS thread. */
static struct track_group *group_of(struct tracks *tracks, const struct slice *slice,
                                    int64_t *own_tid)
{
    char key[KEY_BYTES];

    if (slice->thread.haskell)
        snprintf(key, sizeof(key), "label %s", slice->label);
    else
        snprintf(key, sizeof(key), "thread %" PRId64, slice->thread.id);
    if (HASH_COUNT(tracks->groups) >= TRACKS_GROUPS_MAX && !find_group(tracks, key))
        return get_group(tracks, TRACKS_OTHERS, TRACKS_OTHERS);
    *own_tid = slice->thread.haskell ? 0 : slice->thread.id;
    return get_group(tracks, key, *slice->label ? slice->label : TRACKS_UNLABELLED);
}

static void disown(struct tracks *tracks, struct track *track)
{
    if (track && track->owned && tracks->owned) {
        HASH_DELETE(hh, tracks->owned, track);
        track->owned = track->held = false;
    }
}

static struct track *find_free(struct tracks *tracks, const struct track_group *group,
                               int64_t from_ns)
{
    list_each(track, &group->tracks) {
        if (!track->held && track->end_ns <= from_ns) {
            disown(tracks, track);
            return track;
        }
    }
    return NULL;
}

static struct track *add_track(struct tracks *tracks, struct track_group *group, int64_t own_tid)
{
    struct track *track = region_allocate(&tracks->region, sizeof(*track));

    track->tid = own_tid && group->tracks.count == 0 ? own_tid : ++*tracks->last_tid;
    list_add(&tracks->region, &group->tracks, track);
    tracks->count++;
    return track;
}

/* A track of the slice's group on which nothing lies after `from_ns`; or NULL. */
static struct track *take_track(struct tracks *tracks, const struct slice *slice, int64_t from_ns)
{
    int64_t own_tid = 0;
    struct track_group *group = group_of(tracks, slice, &own_tid);
    struct track *track = find_free(tracks, group, from_ns);

    return track || tracks->count >= TRACKS_MAX ? track : add_track(tracks, group, own_tid);
}

static struct track *owned_by(const struct tracks *tracks, const struct track_thread *thread)
{
    struct track *track;

    HASH_FIND(hh, tracks->owned, thread, sizeof(*thread), track);
    return track;
}

/* A child ends before its parent, so its track must have room for the parent, and keep it. */
static struct track *nest(struct tracks *tracks, const struct slice *slice)
{
    struct track *track = owned_by(tracks, &slice->thread);

    if (!track)
        track = take_track(tracks, slice, slice->outer_start_ns ?: slice->start_ns);
    if (!track || !slice->outer_start_ns)
        return track;
    if (!track->owned) {
        track->owner = slice->thread;
        HASH_ADD(hh, tracks->owned, owner, sizeof(track->owner), track);
    }
    track->owned = track->held = true;
    return track;
}

int64_t tracks_place(struct tracks *tracks, const struct slice *slice)
{
    struct track *track =
        slice->apart ? take_track(tracks, slice, slice->start_ns) : nest(tracks, slice);

    tracks_skip(tracks, slice);
    if (!track)
        return 0;
    track->end_ns = MAX(track->end_ns, slice->end_ns);
    return track->tid;
}

void tracks_skip(struct tracks *tracks, const struct slice *slice)
{
    if (!slice->outer_start_ns)
        disown(tracks, owned_by(tracks, &slice->thread));
}

int64_t tracks_place_own(struct tracks *tracks, const char *name, int64_t start_ns, int64_t end_ns)
{
    struct track_group *group = get_group(tracks, name, name);
    struct track *track = find_free(tracks, group, start_ns);

    if (!track)
        track = add_track(tracks, group, 0);
    track->end_ns = end_ns;
    return track->tid;
}

void tracks_loosen(struct tracks *tracks)
{
    for (struct track *track = tracks->owned; track; track = track->hh.next)
        track->held = false;
}

void tracks_clear(struct tracks *tracks)
{
    for (struct track_group *group = tracks->groups; group; group = group->hh.next)
        free(group->name);
    HASH_CLEAR(hh, tracks->owned);
    HASH_CLEAR(hh, tracks->groups);
    region_free(&tracks->region);
    tracks->count = 0;
}
