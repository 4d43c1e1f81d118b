#include "host/launch.h"

#include "host/arguments.h"
#include "host/schedule.h"
#include "host/tensor_map.h"

enum {
    /* For varlen sequences, where there is seldom anything to blank. */
    WATCHING_BLOCKS = 32,
    COMBINE_BLOCKS_PER_SM = 4
};

struct call {
    struct fab_tensor_maps maps;
    struct fab_args args; /* a launch copies it, so it may change between launches */
    struct fab_device *device;
    const struct fab_plan *plan;
};

static fabattn_status run(struct call *call, enum fab_variant_id variant, int64_t blocks)
{
    if (blocks == 0)
        return FABATTN_OK;
    void *parameters[] = {&call->args, &call->maps};
    const int given = call->args.p.dtype;
    const int dtype = variant == call->plan->variant ? given : fab_common_dtype(given);
    return fab_device_launch(call->device, &(struct fab_kernel_call){.variant = variant,
                                                                     .dtype = dtype,
                                                                     .blocks = blocks,
                                                                     .stream = call->args.p.stream,
                                                                     .parameters = parameters,
                                                                     .dependent = true});
}

/* For a kernel in which each warp takes a row. */
static fabattn_status run_rows(struct call *call, enum fab_variant_id variant, int64_t rows)
{
    return run(call, variant, fab_ceil_div(rows, fab_variants[variant].shape.warps));
}

static int64_t padded(int length)
{
    return fab_ceil_div(length, FAB_PROBABILITY_PADDING) * FAB_PROBABILITY_PADDING;
}

/* The blocks of the setup kernel that write the results of rows which no tile owns. */
static int blanking_blocks(const struct call *call)
{
    const struct fab_args *a = &call->args;
    const fabattn_params *p = &a->p;
    if (p->batch == 0)
        return 0;
    const int all = fab_device_gpu(call->device)->multiprocessors;
    if (p->zero_spare_rows && (p->seqused_q || (a->backward && p->seqused_k)))
        return all;
    if (a->keeps_queries)
        return p->cu_seqlens_q && p->zero_spare_rows ? WATCHING_BLOCKS : 0;
    if (fab_varlen(p) || fab_cached(p) || p->seqused_q)
        return WATCHING_BLOCKS;
    const int diagonal = p->seqlen_k - p->seqlen_q;
    const bool blind_queries = p->seqlen_k == 0 || diagonal + p->window_right < 0;
    const bool unseen_keys = p->seqlen_q == 0 || diagonal > p->window_left;
    return blind_queries || (a->backward && unseen_keys) ? all : 0;
}

/* In the backward pass `prepare` clears the tile counter, so most calls need no setup. */
static fabattn_status set_up(struct call *call)
{
    const struct fab_args *a = &call->args;
    const int blanking = blanking_blocks(call);
    if (blanking > 0 || a->key_tiles.list)
        return run(call, FAB_VARIANT_setup, FAB_LISTING_BLOCKS + blanking);
    return run(call, FAB_VARIANT_setup, a->query_tiles.list || (a->tile_counter && !a->backward));
}

static fabattn_status read_mask(struct call *call)
{
    const struct fab_mask_space *m = &call->args.mask;
    FAB_TRY(run_rows(call, FAB_VARIANT_pack_mask, fab_mask_squares(m) / FAB_SQUARES_AT_ONCE));
    return run_rows(call, FAB_VARIANT_list_blocks, fab_mask_lists(m));
}

static fabattn_status combine(struct call *call)
{
    const struct fab_args *a = &call->args;
    const int64_t queries = a->split.room / fab_max(a->query_tiles.parts, 2);
    const int64_t warps = queries * a->p.heads * fab_ceil_div(a->p.head_dim_v, FAB_COMBINE_COLUMNS);
    const int most = fab_device_gpu(call->device)->multiprocessors * COMBINE_BLOCKS_PER_SM;
    return run(call, FAB_VARIANT_combine,
               fab_min(fab_ceil_div(warps, fab_variants[FAB_VARIANT_combine].shape.warps), most));
}

static fabattn_status forward(struct call *call)
{
    struct fab_args *a = &call->args;
    fabattn_params *p = &a->p;
    FAB_TRY(run_rows(call, FAB_VARIANT_append, a->appended + a->turned));
    if (a->turned)
        p->q = a->rotated_q;
    FAB_TRY(run_rows(call, FAB_VARIANT_widen, fab_ceil_div(a->widened, FAB_WARP)));
    FAB_TRY(set_up(call));
    FAB_TRY(run(call, call->plan->variant, call->plan->blocks));
    if (call->plan->blocks > 0)
        FAB_TRY(combine(call));
    if (p->probabilities)
        FAB_TRY(run(call, FAB_VARIANT_probabilities,
                    padded(p->seqlen_q) / FAB_WARP_ROWS * p->batch * p->heads));
    return FABATTN_OK;
}

/* The tiles that are cut are the last, but for the others in their first section. */
static fabattn_status sum_parts(struct call *call)
{
    const struct fab_schedule *s = &call->args.key_tiles;
    const int64_t lanes =
        fab_min(fab_max(fab_cut_lanes(s) + s->section, s->last_section), s->lanes);
    return run(call, FAB_VARIANT_sum_parts, s->parts > 1 ? lanes * s->slots : 0);
}

static fabattn_status backward(struct call *call)
{
    const struct fab_args *a = &call->args;
    const int query_tiles = fab_schedule_tiles(&a->query_tiles);
    FAB_TRY(set_up(call));
    FAB_TRY(run(call, FAB_VARIANT_prepare, query_tiles));
    if (a->p.dsinks)
        FAB_TRY(run(call, FAB_VARIANT_sink_gradient, a->p.heads));
    FAB_TRY(run(call, call->plan->variant, call->plan->blocks));
    FAB_TRY(sum_parts(call));
    return a->dq.finished_apart ? run(call, FAB_VARIANT_finish, query_tiles) : FABATTN_OK;
}

static fabattn_status launch_in_context(struct call *call)
{
    const struct fab_shape *shape = &fab_variants[call->plan->variant].shape;
    if (fab_family_has(shape->family, FAB_TMA) && call->plan->blocks > 0)
        FAB_TRY(fab_tensor_maps_encode(&call->maps, &call->args, shape));
    FAB_TRY(read_mask(call));
    return call->args.backward ? backward(call) : forward(call);
}

fabattn_status fab_launch(struct fab_device *device, const fabattn_params *p, fabattn_pass pass,
                          const struct fab_plan *plan)
{
    struct call call = {.device = device, .plan = plan};
    fab_args_fill(&call.args, p, pass, plan);
    bool switched = false;
    FAB_TRY(fab_device_enter(device, &switched));
    const fabattn_status status = launch_in_context(&call);
    fab_device_leave(switched);
    return status;
}
