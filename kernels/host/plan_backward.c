/* The backward pass: in how many parts a tile of keys meets its queries, and the room for dQ. */
#include "host/planner.h"
#include "host/schedule.h"

/* In the time that a tile of keys takes for one query of one head. */
enum {
    TILE_OVERHEAD = 128,
    PART_OVERHEAD = 320, /* dK and dV are written and read again in fp32 */
    SUM_OVERHEAD = 128,  /* the kernel that does so */
    LEAST_PART = 256
};

enum { LEAST_GAIN = 50 }; /* as one part in so many */

/* From here, with no mask, passes over dQ before and after cost less than waiting for turns. */
enum { FINISH_APART_KEYS = 4096 };

/* The tiles of keys, uncut. For varlen sequences these are estimates. */
struct load {
    int64_t tiles;
    int64_t longest, mean; /* queries that one meets, for each head */
    bool triangle;         /* as under a causal mask */
};

static int64_t queries_met(const fabattn_params *p, int64_t queries, int tile_n)
{
    return fab_min(queries, (int64_t)p->window_left + p->window_right + tile_n);
}

static struct load load_of(const fabattn_params *p, int tile_n)
{
    const int64_t in_longest = fab_ceil_div(p->seqlen_k, tile_n);
    const int64_t tiles =
        p->cu_seqlens_k ? fab_ceil_div(p->total_k, tile_n) : in_longest * p->batch;
    const int64_t longest = queries_met(p, p->seqlen_q, tile_n);
    const int64_t typical = queries_met(p, fab_query_rows(p) / p->batch, tile_n);
    const int64_t mean = fab_max(typical, longest * fab_min(in_longest, tiles) / fab_max(tiles, 1));
    const bool triangle = fab_banded(p) && longest == p->seqlen_q && p->seqlen_k < 2 * longest;
    return (struct load){tiles * p->kv_heads, longest, triangle ? mean / 2 : mean, triangle};
}

/* A tile takes a whole group of query heads and all their queries, unless that leaves SMs idle.
 * Then it is cut by heads, and past one head to a part, by queries. */
struct cut {
    int head_parts, query_parts;
    int64_t lanes, all_lanes; /* only the last ones are cut */
};

/* When the last tile ends. Equal tiles run in whole waves; unequal ones fill the gaps. */
static int64_t duration(const fabattn_params *p, struct load load, int workers, struct cut cut)
{
    const int group = p->heads / p->kv_heads;
    const int parts = cut.head_parts * cut.query_parts;
    const int64_t overhead = TILE_OVERHEAD + (parts > 1 ? PART_OVERHEAD : 0);
    const int64_t longest =
        fab_ceil_div(group, cut.head_parts) * load.longest / cut.query_parts + overhead;
    const int64_t mean = group * load.mean / parts + overhead;
    const int64_t tiles = load.tiles * cut.lanes / cut.all_lanes, uncut = load.tiles - tiles;
    const int64_t work = uncut * (group * load.mean + TILE_OVERHEAD) + tiles * parts * mean;
    /* Long tiles also drift apart, and so miss in L2. Taking turns keeps them together. */
    const int64_t tail =
        !fab_unequal_tiles(p) || (load.triangle && !p->deterministic) ? longest / 2 : mean / 8;
    const int64_t attention = fab_unequal_tiles(p) || uncut > 0
                                  ? fab_max(longest, work / workers + tail)
                                  : fab_ceil_div(tiles * parts, workers) * longest;
    return attention + (parts > 1 ? SUM_OVERHEAD : 0);
}

static void choose_parts(struct fab_plan *plan, const fabattn_params *p,
                         const struct fab_shape *shape, int workers)
{
    plan->key_tiles.parts = plan->query_parts = 1;
    if (fab_empty(p))
        return;
    const int group = p->heads / p->kv_heads;
    const struct load load = load_of(p, shape->tile_n);
    const int64_t all = (int64_t)p->kv_heads * (p->cu_seqlens_k ? 1 : p->batch);
    /* Enough parts to keep the other SMs busy while the last whole tile runs. */
    const int64_t last_tiles = workers * load.longest / fab_max(load.mean, 1);
    const int64_t lanes =
        fab_min(fab_ceil_div(fab_max(last_tiles, 1), fab_max(load.tiles / all, 1)), all);
    const int64_t most = fab_min(fab_min(group * load.longest / LEAST_PART, FABATTN_MAX_SPLITS),
                                 INT64_C(16) * workers / fab_max(load.tiles * lanes / all, 1));
    if (most < 2)
        return;
    int64_t best = duration(p, load, workers, (struct cut){1, 1, all, all});
    if (lanes < all) /* a small gain is lost to the clock, which rises while SMs are idle */
        best -= best / LEAST_GAIN;
    for (int parts = 2; parts <= most; parts += parts < group ? 1 : group) {
        const int head_parts = (int)fab_min(parts, group);
        if (parts > group && fab_banded(p))
            break;
        const struct cut cut = {head_parts, parts / head_parts, lanes, all};
        const int64_t time = duration(p, load, workers, cut);
        if (time < best) {
            best = time;
            plan->key_tiles.parts = parts;
            plan->key_tiles.uncut_lanes = (int32_t)(all - lanes);
            plan->query_parts = cut.query_parts;
        }
    }
}

/* Tiles along dense sequences, or a list of those along varlen ones. */
static fabattn_status plan_tiles(struct fab_schedule *tiles, uint64_t *list_bytes,
                                 const fabattn_params *p, bool varlen, int64_t rows)
{
    if (!varlen || rows == 0)
        return fab_schedule_make(tiles, p->batch,
                                 fab_ceil_div(rows / fab_max(p->batch, 1), tiles->tile_rows));
    const int64_t slots = fab_varlen_slots(p, rows, tiles->tile_rows);
    *list_bytes = fab_list_bytes(slots);
    return fab_schedule_make(tiles, 1, slots);
}

/* The sizes follow from how device/common/query_rows.cuh places a sequence. */
static fabattn_status plan_query_space(struct fab_plan *plan, const fabattn_params *p,
                                       const struct fab_shape *shape)
{
    const bool persistent = fab_family_has(shape->family, FAB_PERSISTENT);
    const int64_t rows = fab_query_rows(p);
    const int64_t keys = p->cu_seqlens_k ? p->total_k : p->seqlen_k;
    const int64_t summing = p->cu_seqlens_k ? fab_min(p->batch, keys / shape->tile_n) : p->batch;
    const bool has_sums = rows > 0 && keys > shape->tile_n;
    const bool long_rows = !fab_unequal_tiles(p) && keys >= FINISH_APART_KEYS;
    /* Under a mask, no tile of keys knows whether it is the first or the last to add. */
    const bool in_turns =
        has_sums && ((persistent && !long_rows && !p->mask.data) || p->deterministic);

    const int64_t stats = rows > 0 ? (rows + INT64_C(3) * p->batch) / 4 + 1 : 0;
    const int64_t sums = has_sums ? rows / FAB_WARP_ROWS + summing + 1 : 0;
    const int64_t turns = in_turns ? rows / shape->tile_m + p->batch : 0;
    FAB_TRY(fab_check_count(rows));
    FAB_TRY(fab_check_count(fab_max(stats, fab_max(sums, turns)) * p->heads));
    plan->dq = (struct fab_query_space){.stats_per_head = (int32_t)stats,
                                        .sums_per_head = (int32_t)sums,
                                        .turns_per_head = (int32_t)turns,
                                        .batch_rows = p->cu_seqlens_q ? 0 : p->seqlen_q,
                                        .finished_apart = has_sums && !(persistent && in_turns),
                                        .vector_sums = persistent};
    uint64_t *bytes = plan->region_bytes;
    bytes[FAB_REGION_ROW_STATS] = (uint64_t)(stats * p->heads) * 4 * FAB_ROW_STATS_BYTES;
    bytes[FAB_REGION_DQ_SUMS] =
        (uint64_t)(sums * p->heads * p->head_dim) * FAB_WARP_ROWS * sizeof(float);
    bytes[FAB_REGION_DQ_TURNS] = (uint64_t)(turns * p->heads) * sizeof(struct fab_turns);
    if (in_turns || persistent)
        bytes[FAB_REGION_TILE_COUNTER] = sizeof(int32_t);
    return FABATTN_OK;
}

/* A lane's tiles share Q, dO and the sums of dQ. But those that wait for each other should start
 * apart, so a section has some lanes however large they are. */
static void choose_sections(struct fab_schedule *keys, const fabattn_params *p,
                            const struct fab_gpu *gpu, bool in_turns)
{
    if (!in_turns && !fab_unequal_tiles(p))
        return;
    const int64_t query_bytes = 6 * p->head_dim + 2 * p->head_dim_v;
    const int64_t lane_bytes = query_bytes * p->seqlen_q * (p->heads / p->kv_heads) /
                               (keys->uncut_lanes ? 1 : keys->parts);
    const int least = !in_turns ? 1 : p->deterministic ? 4 : 2;
    fab_schedule_sections(keys, p, gpu, fab_min(lane_bytes, fab_cache_share(gpu) / least), 1);
    if (keys->uncut_lanes > 0)
        keys->last_section = (int32_t)fab_min(
            fab_cut_lanes(keys), fab_max(keys->last_section, (int64_t)keys->section * keys->parts));
}

fabattn_status fab_plan_backward(struct fab_plan *plan, const fabattn_params *p,
                                 const struct fab_gpu *gpu)
{
    const struct fab_shape *shape = &fab_variants[plan->variant].shape;
    struct fab_schedule *keys = &plan->key_tiles;
    struct fab_schedule *queries = &plan->query_tiles;
    uint64_t *bytes = plan->region_bytes;
    FAB_TRY(plan_query_space(plan, p, shape));

    *keys = (struct fab_schedule){.heads = p->kv_heads, .tile_rows = shape->tile_n};
    choose_parts(plan, p, shape, fab_workers(shape, gpu));
    plan->most_parts = keys->parts;
    FAB_TRY(plan_tiles(keys, &bytes[FAB_REGION_KEY_LIST], p, p->cu_seqlens_k, fab_key_rows(p)));
    choose_sections(keys, p, gpu, bytes[FAB_REGION_DQ_TURNS] > 0);
    const int64_t reach = (int64_t)p->window_left + p->window_right + shape->tile_n;
    plan->walk_period = (int)fab_ceil_div(reach, shape->tile_m);

    const int small_rows = fab_variants[FAB_VARIANT_prepare].shape.warps * FAB_WARP_ROWS;
    *queries = (struct fab_schedule){.heads = p->heads, .parts = 1, .tile_rows = small_rows};
    FAB_TRY(
        plan_tiles(queries, &bytes[FAB_REGION_QUERY_LIST], p, p->cu_seqlens_q, fab_query_rows(p)));
    /* A row's heads are neighbours in memory. */
    queries->section = queries->last_section = p->heads;

    bytes[FAB_REGION_PARTIAL] = (uint64_t)(fab_lane_keys(p) * fab_cut_lanes(keys)) *
                                (uint64_t)(p->head_dim + p->head_dim_v) * sizeof(float);
    return FABATTN_OK;
}
