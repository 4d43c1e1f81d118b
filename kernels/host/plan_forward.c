/* The forward pass: how heads are packed into tiles, and who cuts the keys for split-KV. The host
 * does if all sequences are alike, and otherwise the tile scheduler on the device. */
#include "host/planner.h"
#include "host/schedule.h"

/* In the time of one block of keys. */
enum { TILE_OVERHEAD = 3, COMBINE_OVERHEAD = 3 };

/* Bytes of K and V that one block reads in a few times what the scheduler's kernels take. Parts up
 * to this long, in up to so many waves, are not worth balancing. */
enum { SHORT_PART = 1 << 19, SHORT_WAVES = 3 };

/* Sequences whose lengths every block may compare (see lengths_are_even). */
enum { MOST_COMPARED = 512 };

static int64_t key_bytes(const fabattn_params *p, int64_t keys)
{
    return keys * (p->head_dim + p->head_dim_v) * 2 / fab_per_element(p);
}

/* The blocks of keys that a tile takes at most. */
static int64_t most_blocks(const fabattn_params *p, const struct fab_shape *shape)
{
    return fab_ceil_div(fab_min(p->seqlen_k, (int64_t)p->window_left + p->seqlen_q), shape->tile_n);
}

/* Any beyond the blocks would be empty, and take workspace all the same. */
static int asked_parts(const fabattn_params *p, const struct fab_shape *shape)
{
    return (int)fab_max(fab_min(p->num_splits, most_blocks(p, shape)), 1);
}

/* The parts that finish soonest, counting whole waves of tiles. */
static int even_parts(int64_t tiles, int64_t blocks, int workers)
{
    const int64_t most =
        fab_min(fab_min(blocks, FABATTN_MAX_SPLITS), INT64_C(8) * workers / fab_max(tiles, 1));
    int best = 1;
    int64_t best_cost = fab_ceil_div(tiles, workers) * (blocks + TILE_OVERHEAD);
    for (int parts = 2; parts <= most; parts++) {
        const int64_t cost =
            fab_ceil_div(tiles * parts, workers) * (fab_ceil_div(blocks, parts) + TILE_OVERHEAD) +
            COMBINE_OVERHEAD;
        if (cost < best_cost) {
            best = parts;
            best_cost = cost;
        }
    }
    return best;
}

/* A group's query heads share a tile's rows: on SM 9.0, each warpgroup's. */
static void pack_heads(struct fab_plan *plan, const fabattn_params *p,
                       const struct fab_shape *shape)
{
    const int group = p->heads / p->kv_heads;
    const int unit = fab_family_has(shape->family, FAB_TMA) ? FAB_WARPGROUP_ROWS : shape->tile_m;
    /* The dropout pattern is drawn for 16 queries of one head at a time. */
    if ((shape->features & FABATTN_FEATURE_SPLIT) && p->dropout_p == 0)
        plan->pack = (int)fab_min(group, unit);
    plan->query_tiles.heads = p->kv_heads * (int)fab_ceil_div(group, plan->pack);
    plan->query_tiles.tile_rows = shape->tile_m / unit * (unit / plan->pack);
}

/* Lets the scheduler cut what it lists, and gives the slots that this may add. */
static int64_t let_scheduler_cut(struct fab_plan *plan, const fabattn_params *p, int64_t blocks,
                                 int workers)
{
    struct fab_split *split = &plan->split;
    const struct fab_schedule *tiles = &plan->query_tiles;
    const int64_t queries = fab_min(tiles->tile_rows, p->cu_seqlens_q ? p->total_q : p->seqlen_q);
    const int64_t mean_rows = fab_min(queries, fab_query_rows(p) / p->batch) * plan->pack;
    split->least_blocks = 2 + (int)(mean_rows / FAB_WARP_ROWS);
    split->most_parts = (int)fab_min(fab_max(blocks / split->least_blocks, 1), FABATTN_MAX_SPLITS);
    split->workers = workers;
    if (split->most_parts == 1)
        return 0;
    const int64_t slots = FAB_MOST_PARTS_PER_WORKER * workers / tiles->heads + 2;
    split->room = (int)fab_min(slots * queries, fab_query_rows(p) * split->most_parts);
    return slots;
}

/* Every sequence has the same tiles, some of which may turn out empty. */
static fabattn_status plan_even(struct fab_plan *plan, const fabattn_params *p, int parts)
{
    struct fab_schedule *tiles = &plan->query_tiles;
    const int64_t entries = parts > 1 ? (int64_t)p->batch * p->seqlen_q * parts : 0;
    FAB_TRY(fab_check_count(entries));
    plan->split.room = (int)entries;
    plan->most_parts = tiles->parts = parts;
    return fab_schedule_make(tiles, p->batch, fab_ceil_div(p->seqlen_q, tiles->tile_rows));
}

static fabattn_status plan_listed(struct fab_plan *plan, const fabattn_params *p,
                                  const struct fab_shape *shape, const struct fab_gpu *gpu)
{
    struct fab_schedule *tiles = &plan->query_tiles;
    struct fab_split *split = &plan->split;
    int64_t slots = p->cu_seqlens_q ? fab_varlen_slots(p, p->total_q, tiles->tile_rows)
                                    : p->batch * fab_ceil_div(p->seqlen_q, tiles->tile_rows);
    const int asked = asked_parts(p, shape);
    if (asked > 1) {
        FAB_TRY(fab_check_count(fab_query_rows(p) * asked));
        split->least_parts = split->most_parts = asked;
        split->room = (int)fab_query_rows(p) * asked;
        split->workers = 1;
        slots *= asked;
    } else if (p->num_splits == 0 && (shape->features & FABATTN_FEATURE_SPLIT) &&
               (fab_serving(p) || slots * tiles->heads < gpu->multiprocessors)) {
        slots += let_scheduler_cut(plan, p, most_blocks(p, shape), fab_workers(shape, gpu));
    }
    plan->most_parts = split->most_parts;
    plan->region_bytes[FAB_REGION_QUERY_LIST] = fab_list_bytes(slots);
    if (split->room > 0)
        plan->region_bytes[FAB_REGION_MERGE_LIST] = fab_list_bytes(split->room / 2);
    tiles->parts = 1;
    return fab_schedule_make(tiles, 1, slots);
}

/* The scheduler's list, and beside it `parts` for lengths that turn out alike. That needs a step of
 * decoding in which only seqused_k varies, since the setup kernel then does nothing: it does not
 * even clear the counter of persistent blocks. */
static fabattn_status plan_ragged(struct fab_plan *plan, const fabattn_params *p,
                                  const struct fab_shape *shape, const struct fab_gpu *gpu,
                                  int parts)
{
    const int64_t lanes = (int64_t)p->batch * plan->query_tiles.heads * parts;
    const bool counts =
        fab_family_has(shape->family, FAB_PERSISTENT) && lanes > gpu->multiprocessors;
    if (counts || p->seqlen_q > plan->query_tiles.tile_rows || p->batch > MOST_COMPARED ||
        p->dropout_p > 0 || p->cu_seqlens_k || p->leftpad_k || p->seqused_q)
        return plan_listed(plan, p, shape, gpu);
    struct fab_plan even = *plan;
    FAB_TRY(plan_even(&even, p, parts));
    FAB_TRY(plan_listed(plan, p, shape, gpu));
    plan->even_tiles = even.query_tiles;
    plan->even_tiles.section = plan->even_tiles.last_section = even.query_tiles.lanes;
    plan->split.room = (int)fab_max(plan->split.room, even.split.room);
    plan->most_parts = (int)fab_max(plan->most_parts, parts);
    return FABATTN_OK;
}

static fabattn_status plan_tiles(struct fab_plan *plan, const fabattn_params *p,
                                 const struct fab_shape *shape, const struct fab_gpu *gpu,
                                 enum fab_budget budget)
{
    const int asked = asked_parts(p, shape);
    if (fab_query_rows(p) == 0)
        return plan_even(plan, p, 1);
    if (budget == FAB_LEAST_WORKSPACE)
        return plan_even(plan, p, asked);
    if (p->cu_seqlens_q)
        return plan_listed(plan, p, shape, gpu);
    if (p->num_splits > 0 || !(shape->features & FABATTN_FEATURE_SPLIT))
        return plan_even(plan, p, asked);

    const struct fab_schedule *tiles = &plan->query_tiles;
    const int64_t blocks = most_blocks(p, shape);
    const int64_t count = fab_ceil_div(p->seqlen_q, tiles->tile_rows) * p->batch * tiles->heads;
    const int parts = even_parts(count, blocks, fab_workers(shape, gpu));
    const bool ragged =
        p->batch > 1 && (p->cu_seqlens_k || p->seqused_k || p->leftpad_k || p->seqused_q);
    const int64_t short_parts = fab_ceil_div(key_bytes(p, blocks * shape->tile_n), SHORT_PART);
    if (!ragged || short_parts <= parts)
        return plan_even(plan, p, parts);
    if (!fab_family_has(shape->family, FAB_PERSISTENT) && short_parts <= FABATTN_MAX_SPLITS &&
        count * short_parts <= SHORT_WAVES * fab_workers(shape, gpu))
        return plan_even(plan, p, (int)short_parts);
    return plan_ragged(plan, p, shape, gpu, parts);
}

/* For a step of decoding that the scheduler lists. Latent attention is not bound by memory, and
 * under a mask the last keys may be hidden. */
static void plan_warming(struct fab_plan *plan, const fabattn_params *p,
                         const struct fab_shape *shape, const struct fab_gpu *gpu)
{
    const int64_t blocks = fab_min(fab_schedule_tiles(&plan->query_tiles), fab_workers(shape, gpu));
    if (!plan->region_bytes[FAB_REGION_QUERY_LIST] || !fab_cached(p) || p->qv.data ||
        fab_biased(p) || blocks == 0)
        return;
    plan->warming.blocks = (int32_t)blocks;
    plan->warming.keys = (int32_t)(fab_cache_share(gpu) / blocks / key_bytes(p, p->kv_heads));
}

fabattn_status fab_plan_forward(struct fab_plan *plan, const fabattn_params *p,
                                const struct fab_gpu *gpu, enum fab_budget budget)
{
    const struct fab_shape *shape = &fab_variants[plan->variant].shape;
    struct fab_schedule *tiles = &plan->query_tiles;
    pack_heads(plan, p, shape);
    FAB_TRY(plan_tiles(plan, p, shape, gpu, budget));

    /* A sequence's only tile shares its keys with no other, and its heads are neighbours. */
    if (p->seqlen_q <= tiles->tile_rows) {
        tiles->section = tiles->last_section = tiles->lanes;
        plan_warming(plan, p, shape, gpu);
    } else if (fab_unequal_tiles(p)) {
        fab_schedule_sections(tiles, p, gpu, key_bytes(p, p->seqlen_k), tiles->heads / p->kv_heads);
    }

    uint64_t *bytes = plan->region_bytes;
    const uint64_t partial_rows = (uint64_t)plan->split.room * (uint64_t)p->heads;
    bytes[FAB_REGION_PARTIAL] = partial_rows * (uint64_t)p->head_dim_v * sizeof(float);
    bytes[FAB_REGION_PARTIAL_SOFTMAX] = partial_rows * 2 * sizeof(float);
    if (p->rotary_dim)
        bytes[FAB_REGION_ROTATED_Q] = (uint64_t)(fab_query_rows(p) * p->heads * p->head_dim * 2);
    if (fab_family_has(shape->family, FAB_WIDE_V)) {
        bytes[FAB_REGION_WIDE_V] = (uint64_t)(fab_key_rows(p) * p->kv_heads * p->head_dim_v * 2);
        FAB_TRY(fab_check_count((int64_t)(bytes[FAB_REGION_WIDE_V] / FAB_WIDENED_BYTES)));
    }
    /* Even for equal tiles: a block whose SM another stream holds would keep its whole share. */
    if (budget == FAB_FASTEST && fab_family_has(shape->family, FAB_PERSISTENT) &&
        fab_schedule_tiles(tiles) > fab_workers(shape, gpu))
        bytes[FAB_REGION_TILE_COUNTER] = sizeof(int32_t);
    return FABATTN_OK;
}
