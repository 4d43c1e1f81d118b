#include "node/test_call.h"

#include "node/half.h"

enum { SPLITS = 3 };

static void *address(const struct stage *stage, void *base, enum region region)
{
    return stage->offsets[region] ? (uint8_t *)base + stage->offsets[region] : NULL;
}

static fabattn_tensor view(const struct stage *stage, void *base, enum region region)
{
    const struct scenario *scenario = stage->problem->scenario;
    bool fresh = region == REGION_K_NEW || region == REGION_V_NEW;
    bool keys = region_holds_keys(region);
    int64_t head_stride =
        (int64_t)stage_row_bytes(stage) / element_size(stage_dtype(stage, region));
    int64_t row_stride = head_stride * (keys || fresh ? scenario->kv_heads : scenario->heads);
    int rows = fresh ? stage->problem->appended[0] : stage->problem->max_queries;

    if (!stage->offsets[region])
        return (fabattn_tensor){0};
    if (keys)
        rows = scenario->page_size ? scenario->page_size : stage->key_room;
    return (fabattn_tensor){address(stage, base, region), rows * row_stride, row_stride,
                            head_stride};
}

static fabattn_tensor per_score_view(const struct stage *stage, void *base, enum region region)
{
    const struct per_score *tensor = stage_per_score(stage, region);
    const int64_t row = (int64_t)stage_per_score_stride(stage, region),
                  plane = row * tensor->queries;

    if (!stage->offsets[region])
        return (fabattn_tensor){0};
    return (fabattn_tensor){.data = address(stage, base, region),
                            .batch_stride = tensor->batch > 1 ? plane * tensor->heads : 0,
                            .row_stride = tensor->queries > 1 ? row : 0,
                            .head_stride = tensor->heads > 1 ? plane : 0};
}

static void set_cache_params(const struct stage *stage, void *base, fabattn_params *p)
{
    const struct scenario *scenario = stage->problem->scenario;

    p->seqused_k = address(stage, base, REGION_SEQUSED);
    p->leftpad_k = address(stage, base, REGION_LEFTPAD);
    p->cache_batch_idx = address(stage, base, REGION_BATCH_INDEX);
    p->block_table = address(stage, base, REGION_BLOCK_TABLE);
    p->page_size = scenario->page_size;
    if (p->page_size)
        p->block_table_stride = (stage->key_room + p->page_size - 1) / p->page_size;
    p->cu_seqlens_new = address(stage, base, REGION_CU_NEW);
    p->seqlen_new = p->cu_seqlens_new ? problem_appended_before(stage->problem, scenario->batch)
                                      : scenario->appended;
    p->rotary_start = address(stage, base, REGION_ROTARY_START);
    p->k_new = view(stage, base, REGION_K_NEW);
    p->v_new = view(stage, base, REGION_V_NEW);
    p->rotary_cos = address(stage, base, REGION_COS);
    p->rotary_sin = address(stage, base, REGION_SIN);
    p->rotary_positions = stage->problem->rotary_positions;
    p->rotary_dim = stage->problem->rotary_dim;
    p->rotary_interleaved = scenario->rotary == ROTARY_INTERLEAVED;
}

static fabattn_descale descale(const struct stage *stage, void *base, int which)
{
    const float *all = address(stage, base, REGION_DESCALES);

    if (!all)
        return (fabattn_descale){0};
    return (fabattn_descale){
        all + which, (int64_t)stage->problem->attention.kv_heads * DESCALE_COUNT, DESCALE_COUNT};
}

fabattn_params stage_params(const struct stage *stage, void *base)
{
    const struct scenario *scenario = stage->problem->scenario;
    const struct attention *a = &stage->problem->attention;
    fabattn_params p = {
        .size = sizeof p,
        .dtype = (int32_t)stage->dtype,
        .batch = a->batch + scenario->padding,
        .heads = a->heads,
        .kv_heads = a->kv_heads,
        .head_dim = a->head_dim,
        .seqlen_q = stage->problem->max_queries,
        .seqlen_k = stage->key_room,
        .causal = scenario->causal,
        .window_left = a->window_left,
        .window_right = scenario->causal ? -1 : a->window_right,
        .scale = scenario->gain != 0 ? (float)a->scale : 0,
        .softcap = (float)a->softcap,
        .q = view(stage, base, REGION_Q),
        .k = view(stage, base, REGION_K),
        .v = view(stage, base, REGION_V),
        .out = view(stage, base, REGION_OUT),
        .lse = address(stage, base, REGION_LSE),
        .cu_seqlens_q = address(stage, base, REGION_CU_Q),
        .cu_seqlens_k = address(stage, base, REGION_CU_K),
        .total_q = scenario->packed ? a->q_tokens : 0,
        .total_k = stage->offsets[REGION_CU_K] ? a->k_tokens : 0,
        .alibi_slopes = address(stage, base, REGION_SLOPES),
        .alibi_batch_stride = a->slopes ? a->heads : 0,
        .rng_state = address(stage, base, REGION_RNG),
        .probabilities = address(stage, base, REGION_PROBABILITIES),
        .dropout_p = (float)a->dropout_p,
        .deterministic = scenario->deterministic,
        .dout = view(stage, base, REGION_DOUT),
        .dq = view(stage, base, REGION_DQ),
        .dk = view(stage, base, REGION_DK),
        .dv = view(stage, base, REGION_DV),
        .softmax_d = address(stage, base, REGION_DELTA),
        /* dsinks implies it. */
        .zero_spare_rows = scenario->zero_spare_rows && !stage->offsets[REGION_DSINKS],
        .head_dim_v = a->head_dim_v != a->head_dim ? a->head_dim_v : 0,
        .sinks = address(stage, base, REGION_SINKS),
        .dsinks = address(stage, base, REGION_DSINKS),
        .dlse = address(stage, base, REGION_DLSE),
        .seqused_q = address(stage, base, REGION_SEQUSED_Q),
        .chunk = a->chunk,
        .empty_lse_negative = a->empty_lse_negative,
        .qv = view(stage, base, REGION_QV),
        .q_descale = descale(stage, base, DESCALE_Q),
        .k_descale = descale(stage, base, DESCALE_K),
        .v_descale = descale(stage, base, DESCALE_V),
        .bias = per_score_view(stage, base, REGION_BIAS),
        .mask = per_score_view(stage, base, REGION_MASK),
        .dbias = per_score_view(stage, base, REGION_DBIAS),
    };

    /* Left to choose, the library would split these small problems and never run one whole. */
    if (stage->kind != STAGE_BACKWARD && !scenario->library_splits)
        p.num_splits = scenario->features & FABATTN_FEATURE_SPLIT ? SPLITS : 1;
    set_cache_params(stage, base, &p);
    return p;
}
