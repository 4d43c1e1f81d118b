#include "host/tensor_map.h"

#include "host/driver.h"

enum { RANK = 5, PANEL_COLUMNS = 64, ELEMENT_BYTES = 2, LEAST_STRIDE = 8, LARGEST_UNIT = 1 << 30 };

/* What q and out, or k and v, have in common. */
struct layout {
    int64_t batch, rows; /* as far as the host knows them */
    int heads, box_heads, box_rows;
    bool gathered; /* with cp.async, which takes the unit from the map in 32 bits */
};

static fabattn_status encode(struct fab_tensor_map *map, const fabattn_tensor *t, int columns,
                             struct layout layout)
{
    int64_t unit = fab_max(fab_common_divisor(t->batch_stride, t->row_stride), LEAST_STRIDE);
    if (layout.gathered && unit > LARGEST_UNIT)
        unit = fab_common_divisor(unit, LARGEST_UNIT);
    const int64_t row_units = t->row_stride / unit;
    const int64_t batch_units = t->batch_stride / unit;
    if (row_units * layout.box_rows > FAB_MAP_BIAS ||
        (double)row_units * (double)layout.rows + (double)batch_units * (double)layout.batch >
            INT32_MAX - FAB_MAP_BIAS)
        return FAB_FAIL(
            INVALID,
            "a tensor's batch and row strides (%lld, %lld) are too large for having so small a "
            "common divisor; make it contiguous, or set FABATTN_KERNEL to \"sm80\"",
            (long long)t->batch_stride, (long long)t->row_stride);
    map->row_units = (int32_t)row_units;
    map->batch_units = (int32_t)batch_units;

    const uint64_t unit_bytes = (uint64_t)unit * ELEMENT_BYTES;
    map->unit_bytes = (uint32_t)unit_bytes;
    const uint64_t sizes[RANK] = {(uint64_t)columns, (uint64_t)layout.heads,
                                  (uint64_t)layout.box_rows, INT32_MAX, FAB_MAP_BIAS + 1};
    const uint64_t strides[RANK - 1] = {(uint64_t)t->head_stride * ELEMENT_BYTES,
                                        (uint64_t)t->row_stride * ELEMENT_BYTES, unit_bytes,
                                        -unit_bytes & (UINT64_MAX / FAB_MAP_BIAS)};
    const uint32_t box[RANK] = {PANEL_COLUMNS, (uint32_t)layout.box_heads,
                                (uint32_t)layout.box_rows, 1, 1};
    const uint32_t steps[RANK] = {1, 1, 1, 1, 1};
    return fab_driver_check(fab_driver.encode_tensor_map(
                                map->opaque, CU_TENSOR_UINT16, RANK, t->data, sizes, strides, box,
                                steps, 0, CU_TENSOR_SWIZZLE_128, CU_TENSOR_L2_PROMOTION_128, 0),
                            "make a tensor map");
}

fabattn_status fab_tensor_maps_encode(struct fab_tensor_maps *maps, const struct fab_args *a,
                                      const struct fab_shape *shape)
{
    if (!fab_driver.encode_tensor_map)
        return FAB_FAIL(DRIVER, "the SM 9.0 kernels need NVIDIA driver 525 or newer");
    const fabattn_params *p = &a->p;
    /* In the forward pass each warpgroup has its own tile of queries, and each warp of output. */
    struct layout queries = {
        p->batch, p->cu_seqlens_q ? p->total_q : p->seqlen_q, p->heads, a->pack,
        .box_rows = a->backward ? shape->tile_m : FAB_WARPGROUP_ROWS / a->pack};
    struct layout keys = {p->batch,    p->cu_seqlens_k ? p->total_k : p->seqlen_k,
                          p->kv_heads, 1,
                          a->key_box,  a->gathers};
    if (p->block_table)
        keys.rows = p->page_size;
    FAB_TRY(encode(&maps->q, p->rotary_dim ? &a->rotated_q : &p->q, a->key_elements, queries));
    FAB_TRY(encode(&maps->k, &p->k, a->key_elements, keys));
    FAB_TRY(a->widened ? encode(&maps->v, &a->wide_v, p->head_dim_v, keys)
                       : encode(&maps->v, &p->v, a->value_elements, keys));
    if (p->qv.data)
        FAB_TRY(encode(&maps->qv, &p->qv, p->head_dim_v, queries));
    if (p->bias.data)
        FAB_TRY(encode(&maps->bias, &p->bias, p->seqlen_k, queries));
    if (shape->features & FABATTN_FEATURE_SPLIT) /* it writes from registers */
        return FABATTN_OK;
    if (!a->backward) {
        queries.box_heads = 1;
        queries.box_rows = FAB_WARP_ROWS;
    }
    return encode(&maps->out, a->backward ? &p->dout : &p->out, p->head_dim_v, queries);
}
