#include "host/arguments.h"

#include <math.h>
#include <stddef.h>

#define LOG2_E 1.4426950408889634

enum { DROPOUT_DRAWS = 128, EACH_BYTE = 0x01010101 };

/* Granlund and Montgomery, "Division by invariant integers using multiplication". */
static struct fab_divisor divisor(int32_t d)
{
    uint32_t shift = 0;
    while (INT64_C(1) << shift < d)
        shift++;
    const uint64_t excess = (uint64_t)((INT64_C(1) << shift) - d);
    return (struct fab_divisor){(uint32_t)((excess << 32) / (uint64_t)d + 1), shift};
}

static struct fab_schedule with_divisors(struct fab_schedule s)
{
    s.by_heads = divisor((int32_t)fab_max(s.heads, 1));
    s.by_parts = divisor((int32_t)fab_max(s.parts, 1));
    return s;
}

static void fill_scales(struct fab_args *a, const fabattn_params *p)
{
    double scale = (p->softcap > 0 ? p->softcap : p->scale) * LOG2_E;
    if (p->alibi_slopes || scale < 0) {
        int exponent = 0;
        const double mantissa = frexp(scale, &exponent);
        a->alibi_scale = ldexpf(scale < 0 ? -1 : 1, exponent);
        scale = fabs(mantissa);
    }
    a->term_scale = (float)(LOG2_E / scale);
    a->exp_scale = (float)scale;
    a->tanh_scale = p->softcap > 0 ? p->scale / p->softcap : 0;
}

static void fill_dropout(struct fab_args *a, float rate)
{
    const double threshold = (double)rate * DROPOUT_DRAWS;
    const uint32_t whole = (uint32_t)threshold;
    a->keep_scale = 1 / (1 - rate);
    a->keep_addend = (DROPOUT_DRAWS - whole) * EACH_BYTE;
    a->drop_fraction = (uint32_t)((threshold - whole) * 0x1p32);
}

static void place_regions(struct fab_args *a, const struct fab_plan *plan, void *workspace)
{
    a->tile_counter = fab_plan_region(plan, workspace, FAB_REGION_TILE_COUNTER);
    a->query_tiles.list = fab_plan_region(plan, workspace, FAB_REGION_QUERY_LIST);
    a->key_tiles.list = fab_plan_region(plan, workspace, FAB_REGION_KEY_LIST);
    a->split.merges = fab_plan_region(plan, workspace, FAB_REGION_MERGE_LIST);
    a->partial = fab_plan_region(plan, workspace, FAB_REGION_PARTIAL);
    a->partial_softmax = fab_plan_region(plan, workspace, FAB_REGION_PARTIAL_SOFTMAX);
    a->rotated_q.data = fab_plan_region(plan, workspace, FAB_REGION_ROTATED_Q);
    a->wide_v.data = fab_plan_region(plan, workspace, FAB_REGION_WIDE_V);
    a->dq.stats = fab_plan_region(plan, workspace, FAB_REGION_ROW_STATS);
    a->dq.sums = fab_plan_region(plan, workspace, FAB_REGION_DQ_SUMS);
    a->dq.turns = fab_plan_region(plan, workspace, FAB_REGION_DQ_TURNS);
    a->mask.squares = fab_plan_region(plan, workspace, FAB_REGION_MASK_SQUARES);
    a->mask.bits = fab_plan_region(plan, workspace, FAB_REGION_MASK_BITS);
    a->mask.lists = fab_plan_region(plan, workspace, FAB_REGION_MASK_LISTS);
}

void fab_args_fill(struct fab_args *a, const fabattn_params *p, fabattn_pass pass,
                   const struct fab_plan *plan)
{
    const struct fab_shape *shape = &fab_variants[plan->variant].shape;
    const int32_t page_size = p->block_table ? p->page_size : 1;
    const int32_t power_of_two = shape->tile_n & -shape->tile_n;
    const int32_t key_box =
        p->block_table ? (int32_t)fab_common_divisor(page_size, power_of_two) : shape->tile_n;
    const int32_t group = p->heads / p->kv_heads;
    const int64_t v_row = (int64_t)p->kv_heads * p->head_dim_v;
    const int64_t row = (int64_t)p->heads * p->head_dim;
    *a = (struct fab_args){
        .p = *p,
        .query_tiles = with_divisors(plan->query_tiles),
        .key_tiles = plan->key_tiles,
        .even_tiles = with_divisors(plan->even_tiles),
        .split = plan->split,
        .warming = plan->warming,
        .backward = pass == FABATTN_BACKWARD,
        .tile_m = shape->tile_m,
        .tile_n = shape->tile_n,
        /* Dropout counts queries as the backward pass does. */
        .keeps_queries =
            pass == FABATTN_FORWARD && fab_cached(p) && !fab_empty(p) && p->dropout_p == 0,
        .keeps_keys = fab_biased(p),
        .group = group,
        .pack = plan->pack,
        .query_parts = plan->query_parts,
        .walk_period = plan->walk_period,
        .key_box = key_box,
        .gathers = p->block_table && key_box < FAB_LEAST_BOX,
        .key_elements = p->head_dim / fab_per_element(p),
        .value_elements = p->head_dim_v / fab_per_element(p),
        .appended = (int32_t)(fab_new_rows(p) * p->kv_heads),
        .turned = p->rotary_dim ? (int32_t)(fab_query_rows(p) * p->heads) : 0,
        .widened = (int32_t)(plan->region_bytes[FAB_REGION_WIDE_V] / FAB_WIDENED_BYTES),
        .by_page_size = divisor(page_size),
        .by_group = divisor(group),
        .by_pack = divisor(plan->pack),
        .by_packs = divisor((int32_t)fab_ceil_div(group, plan->pack)),
        .by_chunk = divisor((int32_t)fab_max(p->chunk, 1)),
        .lane_keys = fab_lane_keys(p),
        .rotated_q = {NULL, p->cu_seqlens_q ? 0 : row * p->seqlen_q, row, p->head_dim},
        .wide_v = {NULL, p->cu_seqlens_k ? 0 : v_row * p->seqlen_k, v_row, p->head_dim_v},
        .dq = plan->dq,
        .mask = plan->mask,
    };
    fill_scales(a, p);
    fill_dropout(a, p->dropout_p);
    place_regions(a, plan, p->workspace);
}
