#include "host/schedule.h"

enum {
    /* Leaves room for what persistent blocks draw from the tile counter past the end. */
    MAX_COUNT = INT32_MAX / 2,
    MAX_RESIDENT = 2,     /* blocks that a multiprocessor's registers hold */
    DRIVER_SHARED = 1024, /* bytes that the driver keeps for each block */
};

fabattn_status fab_check_count(int64_t count)
{
    if (count > MAX_COUNT)
        return FAB_FAIL(INVALID, "the problem has more than 2^30 tiles or rows; split the batch");
    return FABATTN_OK;
}

fabattn_status fab_schedule_make(struct fab_schedule *schedule, int sequences, int64_t slots)
{
    const int64_t uncut = schedule->uncut_lanes;
    const int64_t lanes = uncut + ((int64_t)sequences * schedule->heads - uncut) * schedule->parts;
    FAB_TRY(fab_check_count(fab_max(lanes, slots)));
    FAB_TRY(fab_check_count(lanes * slots));
    schedule->lanes = (int32_t)lanes;
    schedule->slots = (int32_t)slots;
    schedule->section = schedule->last_section = 1;
    return FABATTN_OK;
}

/* A section of `lanes`, in whole groups of those that share. */
static int32_t section_of(const struct fab_schedule *schedule, int64_t lanes, int sharing)
{
    return (int32_t)fab_min(fab_ceil_div(fab_max(lanes, 1), sharing) * sharing, schedule->lanes);
}

/* Sections as wide as L2 has room for: what misses it costs more than any order gains.
 * Unequal tiles end with one wide enough to sort, longest first, so that all SMs stop together. */
void fab_schedule_sections(struct fab_schedule *schedule, const fabattn_params *p,
                           const struct fab_gpu *gpu, int64_t lane_bytes, int sharing)
{
    const int64_t cached = fab_cache_share(gpu) / fab_max(lane_bytes, 1) * sharing;
    const int64_t sorted = fab_ceil_div(gpu->multiprocessors * 3 / 2, fab_max(schedule->slots, 1));
    schedule->section = section_of(schedule, cached, sharing);
    schedule->last_section =
        section_of(schedule, fab_unequal_tiles(p) ? fab_max(cached, sorted) : cached, sharing);
}

int64_t fab_varlen_slots(const fabattn_params *p, int64_t total, int tile_rows)
{
    const int64_t sequences = fab_min(p->batch, total);
    return sequences + (total - sequences) / tile_rows;
}

int fab_workers(const struct fab_shape *shape, const struct fab_gpu *gpu)
{
    const int fit = gpu->shared_per_multiprocessor / (fab_shared_bytes(*shape) + DRIVER_SHARED);
    return (int)fab_max(fab_min(fit, MAX_RESIDENT), 1) * gpu->multiprocessors /
           fab_cluster_size(*shape);
}
