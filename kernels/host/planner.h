/* Decides how a call runs: which kernel, in how many parts, in what order, with what workspace.
 * It is arithmetic on sizes, and never touches the driver. */
#ifndef FAB_PLANNER_H
#define FAB_PLANNER_H

#include "host/params.h"
#include "host/variants.h"

/* The pieces of a workspace; fab_args says what each holds. */
enum fab_region {
    FAB_REGION_TILE_COUNTER,
    FAB_REGION_QUERY_LIST,
    FAB_REGION_KEY_LIST,
    FAB_REGION_MERGE_LIST,
    FAB_REGION_PARTIAL,
    FAB_REGION_PARTIAL_SOFTMAX,
    FAB_REGION_ROTATED_Q,
    FAB_REGION_WIDE_V,
    FAB_REGION_ROW_STATS,
    FAB_REGION_DQ_SUMS,
    FAB_REGION_DQ_TURNS,
    FAB_REGION_MASK_SQUARES,
    FAB_REGION_MASK_BITS,
    FAB_REGION_MASK_LISTS,
    FAB_REGION_COUNT
};

/* A forward pass can do without most of its workspace, at a cost in speed. */
enum fab_budget { FAB_FASTEST, FAB_LEAST_WORKSPACE };

struct fab_plan {
    enum fab_variant_id variant;
    /* As in fab_args, but for the addresses. */
    struct fab_schedule query_tiles, key_tiles, even_tiles;
    struct fab_split split;
    struct fab_warming warming;
    struct fab_query_space dq;
    struct fab_mask_space mask;
    int pack, query_parts, walk_period;

    int most_parts;                          /* that any tile is cut into */
    int blocks;                              /* in the attention kernel's grid */
    uint64_t region_bytes[FAB_REGION_COUNT]; /* 0: not used */
    uint64_t workspace_bytes;
};

/* `p` comes from fab_params_read. p->kernel is a prefix, not NULL. */
fabattn_status fab_plan_make(struct fab_plan *plan, const fabattn_params *p, fabattn_pass pass,
                             const struct fab_gpu *gpu, enum fab_budget budget);

/* Its two halves, for a plan whose variant is chosen. */
fabattn_status fab_plan_forward(struct fab_plan *plan, const fabattn_params *p,
                                const struct fab_gpu *gpu, enum fab_budget budget);
fabattn_status fab_plan_backward(struct fab_plan *plan, const fabattn_params *p,
                                 const struct fab_gpu *gpu);

/* Its last step, once the tiles are known. */
fabattn_status fab_plan_mask(struct fab_plan *plan, const fabattn_params *p, fabattn_pass pass);

static inline int64_t fab_mask_squares(const struct fab_mask_space *m)
{
    return (int64_t)m->batches * m->heads * m->down * m->across;
}

static inline int64_t fab_mask_lists(const struct fab_mask_space *m)
{
    return (int64_t)m->batches * m->list_heads * m->tiles;
}

/* Where a region lies in `workspace`, or NULL if the plan does not use it. */
void *fab_plan_region(const struct fab_plan *plan, void *workspace, enum fab_region region);

#endif
