/* Scoring a pair only once. Its table tells both what x says of z and what z says of x. The earlier
 * source takes it as the target, and leaves the other half in the mirror until its target's turn.
 *
 * What a panel of targets has fetched is dead, so only the first sources get memory of their own,
 * and the later ones reuse it. The mirror covers as many sources as there is room for. The first
 * have the most bins, and so save the most. Every sum is the same from either side, so it changes
 * no bit. */
#ifndef GPUK_NETWORK_SCORE_MIRROR_H
#define GPUK_NETWORK_SCORE_MIRROR_H

#include "network/score/plan.h"

/* What one panel of sources leaves for a later panel: a row of its slots from each source. */
typedef struct gpuk_impl_mirror_tile {
    int64_t origin; /* What to add to a slot's place to find it in the first row. */
    int64_t width;
} gpuk_impl_mirror_tile;

typedef struct gpuk_impl_mirror {
    int32_t sources; /* Those before this one have rows. */
    int32_t owners;  /* Those before this one reuse no memory. */
    int32_t panels;
    int32_t lead; /* How many panels may be scored from the first that is yet to fetch. */
    int64_t size; /* Of `specific`. */
    const gpuk_impl_mirror_tile *tiles; /* [panels][panels] */
    double *specific;
} gpuk_impl_mirror;

/* Numbers all slots, panel by panel: first a panel's columns, and then its last slots. */
GPUK_IMPL_INLINE int32_t gpuk_impl_slot_place(const gpuk_impl_table *table, int32_t x,
                                              int32_t slot) {
    return slot < table->bins[x] - 1 ? gpuk_impl_column(table, x, slot) + (x & -GPUK_IMPL_PANEL)
                                     : gpuk_impl_end_column(table, x) + x;
}

/* Target z finds the sources before this one in the mirror. It is the first of a panel. */
GPUK_IMPL_INLINE int32_t gpuk_impl_first_unmirrored(const gpuk_impl_mirror *mirror, int32_t z) {
    return GPUK_IMPL_MIN(z & -GPUK_IMPL_PANEL, mirror->sources);
}

/* Whether target z scores the pair for source x too. */
GPUK_IMPL_INLINE bool gpuk_impl_is_mirrored(const gpuk_impl_mirror *mirror, int32_t x, int32_t z) {
    return z < gpuk_impl_first_unmirrored(mirror, x);
}

/* Where target z leaves its sums for the slots of source x's panel, by their places. */
GPUK_IMPL_INLINE int64_t gpuk_impl_mirror_row(const gpuk_impl_mirror *mirror, int32_t z,
                                              int32_t x) {
    const gpuk_impl_mirror_tile tile =
        mirror->tiles[(int64_t)((uint32_t)z / GPUK_IMPL_PANEL) * mirror->panels +
                      (uint32_t)x / GPUK_IMPL_PANEL];
    return tile.origin + (uint32_t)z % GPUK_IMPL_PANEL * tile.width;
}

/* Whether the targets before `end` may be scored, once those before `fetched` have fetched. */
static inline bool gpuk_impl_mirror_allows(const gpuk_impl_mirror *mirror, int32_t fetched,
                                           int32_t end) {
    const int32_t reach = (fetched / GPUK_IMPL_PANEL + mirror->lead) * GPUK_IMPL_PANEL;
    return GPUK_IMPL_MIN(end, mirror->sources) <= GPUK_IMPL_MAX(reach, mirror->owners);
}

static inline int64_t gpuk_impl_mirror_tiles(const gpuk_impl_table *table) {
    return gpuk_impl_panels(table) * gpuk_impl_panels(table);
}

/* Puts a tile for a panel at `start`, and returns its end. */
static inline int64_t gpuk_impl_place_tile(const gpuk_impl_table *table, int64_t panel,
                                           int64_t start, gpuk_impl_mirror_tile *tile) {
    const int32_t x = (int32_t)panel * GPUK_IMPL_PANEL, column = gpuk_impl_column(table, x, 0);
    tile->origin = start - column - x;
    tile->width = gpuk_impl_end_column(table, x) - column + GPUK_IMPL_PANEL;
    return start + GPUK_IMPL_PANEL * tile->width;
}

/* The owners' tiles lie in the order in which they are fetched. The others' follow each other from
 * the start, for as long as they keep behind those that are alive. */
static inline gpuk_impl_mirror gpuk_impl_lay_out_mirror(const gpuk_impl_table *table,
                                                        int32_t owning, int32_t lead,
                                                        gpuk_impl_mirror_tile *tiles) {
    const int64_t panels = gpuk_impl_panels(table);
    gpuk_impl_mirror mirror = {
        owning * GPUK_IMPL_PANEL, owning * GPUK_IMPL_PANEL, (int32_t)panels, lead, 0, tiles, NULL};
    for (int64_t to = 1; to < panels; to++)
        for (int64_t from = 0; from < GPUK_IMPL_MIN(to, owning); from++)
            mirror.size = gpuk_impl_place_tile(table, to, mirror.size, &tiles[from * panels + to]);
    for (int64_t from = owning, end = 0; owning > 0 && from >= lead && from < panels - 1; from++) {
        for (int64_t to = from + 1; to < panels; to++)
            end = gpuk_impl_place_tile(table, to, end, &tiles[from * panels + to]);
        const int32_t alive = (int32_t)(from + 1 - lead) * GPUK_IMPL_PANEL;
        if (end > gpuk_impl_mirror_row(&mirror, 0, alive) + gpuk_impl_slot_place(table, alive, 0))
            break;
        mirror.sources += GPUK_IMPL_PANEL;
    }
    return mirror;
}

/* The mirror that covers the most within `bytes`, without its values. */
static inline gpuk_impl_mirror gpuk_impl_plan_mirror(const gpuk_impl_plan *plan,
                                                     const gpuk_impl_scores *out, int64_t bytes,
                                                     int32_t lead, gpuk_impl_mirror_tile *tiles) {
    const gpuk_impl_table *table = &plan->table;
    int32_t owning = 0;
    bool grows = plan->targets.count == table->sources && gpuk_impl_needs_specific(out) &&
                 table->sources > GPUK_IMPL_PANEL;
    while (grows) {
        const gpuk_impl_mirror next = gpuk_impl_lay_out_mirror(table, owning + 1, lead, tiles);
        owning += 8 * next.size <= bytes;
        grows = 8 * next.size <= bytes && next.sources + GPUK_IMPL_PANEL < table->sources;
    }
    return gpuk_impl_lay_out_mirror(table, owning, lead, tiles);
}

#endif
