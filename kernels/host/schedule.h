/* What the plans of both passes share: counting tiles, and ordering them (see fab_schedule). */
#ifndef FAB_SCHEDULE_H
#define FAB_SCHEDULE_H

#include "host/params.h"
#include "host/variants.h"

/* Refuses a count that the kernels could not index with an int. */
fabattn_status fab_check_count(int64_t count);

/* Completes a schedule whose heads, parts, uncut_lanes and tile_rows are set. With a list,
 * `sequences` is 1. The tiles go lane by lane until fab_schedule_sections says otherwise. */
fabattn_status fab_schedule_make(struct fab_schedule *schedule, int sequences, int64_t slots);

/* Sizes the sections for lanes that each keep `lane_bytes` in L2, `sharing` of them the same. */
void fab_schedule_sections(struct fab_schedule *schedule, const fabattn_params *p,
                           const struct fab_gpu *gpu, int64_t lane_bytes, int sharing);

/* The most slots that `total` rows can fill, however the sequences share them. */
int64_t fab_varlen_slots(const fabattn_params *p, int64_t total, int tile_rows);

/* The blocks of this shape that the GPU runs at once. */
int fab_workers(const struct fab_shape *shape, const struct fab_gpu *gpu);

/* The bytes that a section may keep in L2. */
static inline int64_t fab_cache_share(const struct fab_gpu *gpu)
{
    return gpu->l2_bytes / 4;
}

/* With a list, the most. */
static inline int fab_schedule_tiles(const struct fab_schedule *schedule)
{
    return schedule->lanes * schedule->slots;
}

static inline int fab_cut_lanes(const struct fab_schedule *schedule)
{
    return schedule->parts > 1 ? schedule->lanes - schedule->uncut_lanes : 0;
}

static inline uint64_t fab_list_bytes(int64_t slots)
{
    return sizeof(struct fab_slot_list) + (uint64_t)slots * sizeof(struct fab_slot);
}

static inline bool fab_unequal_tiles(const fabattn_params *p)
{
    return fab_banded(p) || fab_varlen(p);
}

#endif
