/* The room for what is made of a mask before either pass (see struct fab_mask_space). */
#include "host/planner.h"
#include "host/schedule.h"

enum { PADDING = FAB_SQUARES_AT_ONCE * FAB_SQUARE };

static int32_t squares_along(int rows)
{
    return (int32_t)fab_ceil_div(rows, PADDING) * FAB_SQUARES_AT_ONCE;
}

fabattn_status fab_plan_mask(struct fab_plan *plan, const fabattn_params *p, fabattn_pass pass)
{
    if (!p->mask.data || fab_empty(p))
        return FABATTN_OK;
    const struct fab_shape *shape = &fab_variants[plan->variant].shape;
    const bool forward = pass == FABATTN_FORWARD;
    const int group = forward && plan->pack == 1 ? 1 : p->heads / p->kv_heads;
    const int tile_rows = (forward ? plan->query_tiles : plan->key_tiles).tile_rows;
    const int64_t blocks = forward ? fab_ceil_div(p->seqlen_k, shape->tile_n)
                                   : fab_ceil_div(p->seqlen_q, shape->tile_m);
    struct fab_mask_space *m = &plan->mask;
    *m = (struct fab_mask_space){
        .batches = p->mask.batch_stride ? p->batch : 1,
        .heads = p->mask.head_stride ? p->heads : 1,
        .down = squares_along(p->mask.row_stride ? p->seqlen_q : 1),
        .across = squares_along(p->seqlen_k),
        .query_wrap = p->mask.row_stride ? -1 : PADDING - 1,
        .sharing = p->mask.head_stride ? group : p->heads,
        .list_heads = p->mask.head_stride ? p->heads / group : 1,
        .tiles = (int32_t)fab_ceil_div(forward ? p->seqlen_q : p->seqlen_k, tile_rows),
        .tile_rows = tile_rows,
        .list_room = 1 + (int32_t)blocks,
        /* A tile of keys that writes dQ itself, or that others wait for, must meet every block. */
        .skips = forward || (plan->dq.finished_apart && !p->deterministic),
    };
    FAB_TRY(fab_check_count((int64_t)m->down * m->across));
    FAB_TRY(fab_check_count(fab_mask_squares(m) / FAB_SQUARES_AT_ONCE));
    FAB_TRY(fab_check_count(fab_mask_lists(m)));
    FAB_TRY(fab_check_count(fab_mask_lists(m) * m->list_room));
    uint64_t *bytes = plan->region_bytes;
    bytes[FAB_REGION_MASK_SQUARES] = (uint64_t)fab_mask_squares(m);
    bytes[FAB_REGION_MASK_LISTS] = (uint64_t)(fab_mask_lists(m) * m->list_room) * sizeof *m->lists;
    if (fab_family_has(shape->family, FAB_TMA))
        bytes[FAB_REGION_MASK_BITS] = (uint64_t)fab_mask_squares(m) * FAB_SQUARE * sizeof *m->bits;
    return FABATTN_OK;
}
