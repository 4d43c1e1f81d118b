#include "host/params.h"

#include "host/schedule.h"

#include <math.h>
#include <stddef.h>
#include <string.h>

/* Where the struct ended in its first release. */
#define FIRST_SIZE (offsetof(fabattn_params, softmax_d) + sizeof(float *))
/* TMA takes strides below 2^40 bytes. */
#define MAX_STRIDE (INT64_C(1) << 39)

enum { MAX_LATENT_HEAD_DIM = 64 };

fabattn_status fab_copy_versioned(void *p, size_t known, const void *given, size_t size)
{
    for (size_t i = known; i < size; i++)
        REQUIRE(((const unsigned char *)given)[i] == 0,
                "params sets a field newer than this library (%s); rebuild the bundle",
                FABATTN_VERSION);
    memset(p, 0, known);
    memcpy(p, given, size < known ? size : known);
    return FABATTN_OK;
}

static fabattn_status copy_versioned(fabattn_params *p, const fabattn_params *given)
{
    REQUIRE(given, "params is NULL");
    REQUIRE(given->size >= FIRST_SIZE, "params.size is %u; start from FABATTN_PARAMS_INIT",
            (unsigned)given->size);
    return fab_copy_versioned(p, sizeof *p, given, given->size);
}

static fabattn_status check_sizes(const fabattn_params *p)
{
    const int multiple = 8 * fab_per_element(p);
    const struct {
        const char *name;
        int32_t value, least, most;
    } ranges[] = {
        {"dtype", p->dtype, FABATTN_FP16, FABATTN_FP8},
        {"batch", p->batch, 0, FAB_MAX_LENGTH},
        {"heads", p->heads, 1, FAB_MAX_LENGTH},
        {"kv_heads", p->kv_heads, 1, p->heads},
        {"head_dim", p->head_dim, 8, p->qv.data ? MAX_LATENT_HEAD_DIM : FABATTN_MAX_HEAD_DIM},
        {"head_dim_v", p->head_dim_v, 0, p->qv.data ? FABATTN_MAX_HEAD_DIM : p->head_dim},
        {"seqlen_q", p->seqlen_q, 0, FAB_MAX_LENGTH},
        {"seqlen_k", p->seqlen_k, 0, FAB_MAX_LENGTH},
        {"total_q", p->total_q, 0, FAB_MAX_LENGTH},
        {"total_k", p->total_k, 0, FAB_MAX_LENGTH},
        {"seqlen_new", p->seqlen_new, 0, p->cu_seqlens_new ? FAB_MAX_LENGTH : p->seqlen_k},
        {"chunk", p->chunk, 0, INT32_MAX},
        {"num_splits", p->num_splits, 0, FABATTN_MAX_SPLITS},
        {"rotary_dim", p->rotary_dim, 0, p->head_dim},
    };
    for (size_t i = 0; i < FAB_COUNT(ranges); i++)
        REQUIRE(ranges[i].least <= ranges[i].value && ranges[i].value <= ranges[i].most,
                "%s is %d; it must be from %d to %d", ranges[i].name, ranges[i].value,
                ranges[i].least, ranges[i].most);
    REQUIRE(p->heads % p->kv_heads == 0, "heads (%d) must be a multiple of kv_heads (%d)", p->heads,
            p->kv_heads);
    REQUIRE(p->head_dim % multiple == 0, "head_dim is %d; pad it with zeros to a multiple of %d",
            p->head_dim, multiple);
    REQUIRE(p->head_dim_v % multiple == 0,
            "head_dim_v is %d; pad it with zeros to a multiple of %d", p->head_dim_v, multiple);
    REQUIRE((int64_t)p->batch * p->heads <= INT32_MAX,
            "batch * heads is past 2^31; split the batch");
    return FABATTN_OK;
}

static fabattn_status check_options(const fabattn_params *p)
{
    REQUIRE(isfinite(p->scale), "scale is %g; it must be finite", (double)p->scale);
    REQUIRE(isfinite(p->softcap) && p->softcap >= 0, "softcap is %g; it must be positive, or 0",
            (double)p->softcap);
    REQUIRE(p->dropout_p >= 0 && p->dropout_p < 1, "dropout_p is %g; it must be in [0, 1)",
            (double)p->dropout_p);
    return FABATTN_OK;
}

/* FP8 and latent attention have only the SM 9.0 forward kernels. */
static fabattn_status check_serving(const fabattn_params *p, fabattn_pass pass)
{
    const bool fp8 = p->dtype == FABATTN_FP8;
    const char *const what = fp8 ? "FP8" : "qv";
    REQUIRE(fp8 || !(p->q_descale.data || p->k_descale.data || p->v_descale.data),
            "a descale is set, but the dtype is not FP8");
    if (!fp8 && !p->qv.data)
        return FABATTN_OK;
    REQUIRE(pass == FABATTN_FORWARD, "%s has no backward pass", what);
    REQUIRE(!(p->alibi_slopes || p->dropout_p > 0 || p->probabilities || p->scale < 0),
            "%s cannot be used with ALiBi, dropout, `probabilities` or a negative scale", what);
    REQUIRE(!fp8 || !(p->rotary_dim || p->qv.data),
            "FP8 cannot be used with rotary embedding or qv");
    return FABATTN_OK;
}

static fabattn_status check_cache(const fabattn_params *p, fabattn_pass pass)
{
    const bool appends = p->seqlen_new || p->rotary_dim;
    REQUIRE(pass == FABATTN_FORWARD ||
                !(p->leftpad_k || p->cache_batch_idx || p->block_table || appends),
            "a KV cache has no backward pass");
    REQUIRE(pass == FABATTN_FORWARD || !p->chunk, "chunked attention has no backward pass");
    REQUIRE(!p->block_table || p->page_size > 0, "page_size is %d; it must be positive",
            p->page_size);
    REQUIRE(!p->cache_batch_idx || !(p->block_table || p->cu_seqlens_k),
            "cache_batch_idx cannot be used with block_table or cu_seqlens_k");
    REQUIRE(!appends || p->seqused_k, "new keys and rotary embedding need seqused_k");
    REQUIRE(!appends || !p->cu_seqlens_k,
            "new keys and rotary embedding cannot be used with varlen keys");
    FAB_TRY(fab_check_count(fab_new_rows(p) * p->kv_heads +
                            (p->rotary_dim ? fab_query_rows(p) * p->heads : 0)));
    REQUIRE(p->rotary_dim % 2 == 0, "rotary_dim is %d; it must be even", p->rotary_dim);
    REQUIRE(!p->rotary_dim == !p->rotary_cos && !p->rotary_dim == !p->rotary_sin,
            "rotary_dim, rotary_cos and rotary_sin must be set together");
    REQUIRE(!p->rotary_dim || p->rotary_positions > 0,
            "rotary_positions is %d; it must be positive", p->rotary_positions);
    return FABATTN_OK;
}

static fabattn_status check_bias(const fabattn_params *p, fabattn_pass pass)
{
    REQUIRE(!fab_biased(p) || !(fab_varlen(p) || fab_cached(p) || p->seqused_q || p->chunk ||
                                p->dtype == FABATTN_FP8 || p->qv.data),
            "a bias or a mask cannot be used with varlen sequences, seqused_q, a KV cache, chunks, "
            "FP8 or qv; put the lengths or the chunks in the mask");
    if (pass == FABATTN_FORWARD || !p->dbias.data)
        return FABATTN_OK;
    const fabattn_tensor *t = &p->dbias;
    REQUIRE(p->bias.data, "dbias is set, but bias is not");
    REQUIRE(p->softcap == 0, "dbias cannot be used with a softcap");
    REQUIRE((uintptr_t)t->data % sizeof(float) == 0, "dbias.data must be 4-byte aligned");
    REQUIRE(t->batch_stride >= 0 && t->row_stride >= 0 && t->head_stride >= 0,
            "a stride of dbias is negative");
    REQUIRE(!p->deterministic || fab_empty(p) ||
                ((t->batch_stride || p->batch == 1) && (t->row_stride || p->seqlen_q == 1) &&
                 (t->head_stride || p->heads == 1)),
            "a deterministic run cannot sum dbias over a stride of 0; give it whole, and sum it");
    return FABATTN_OK;
}

static int32_t window_side(const fabattn_params *p, int32_t side)
{
    const int32_t most = p->chunk ? p->chunk - 1 : FAB_UNBOUNDED;
    return side < 0 || side > most ? most : side;
}

fabattn_status fab_params_read(fabattn_params *p, const fabattn_params *given, fabattn_pass pass)
{
    REQUIRE(pass == FABATTN_FORWARD || pass == FABATTN_BACKWARD,
            "pass is %d; it is no fabattn_pass", (int)pass);
    FAB_TRY(copy_versioned(p, given));
    FAB_TRY(check_sizes(p));
    FAB_TRY(check_options(p));
    FAB_TRY(check_cache(p, pass));
    FAB_TRY(check_serving(p, pass));
    FAB_TRY(check_bias(p, pass));
    if (p->head_dim_v == 0)
        p->head_dim_v = p->head_dim;
    if (p->scale == 0)
        p->scale = (float)(1 / sqrt(p->head_dim + (p->qv.data ? p->head_dim_v : 0)));
    p->chunk = (int32_t)fab_min(p->chunk, FAB_MAX_LENGTH);
    p->window_left = window_side(p, p->window_left);
    p->window_right = p->causal ? 0 : window_side(p, p->window_right);
    if (pass == FABATTN_BACKWARD && p->dsinks)
        p->zero_spare_rows = 1;
    return FABATTN_OK;
}

/* The entries along each dimension of a tensor; 2 stands for "any number". */
struct extents {
    int64_t batch, rows, heads;
};

static fabattn_status bind_stride(const char *tensor, const char *name, int64_t *stride,
                                  int64_t entries, int per_element)
{
    if (entries == 1)
        *stride = 0;
    REQUIRE(*stride >= 0 && *stride < MAX_STRIDE && *stride % (INT64_C(8) * per_element) == 0,
            "%s.%s is %lld; it must be a non-negative multiple of %d, below 2^39", tensor, name,
            (long long)*stride, 8 * per_element);
    *stride /= per_element;
    return FABATTN_OK;
}

static fabattn_status bind_tensor(const char *name, fabattn_tensor *t, struct extents extents,
                                  int per_element)
{
    if (extents.batch == 0 || extents.rows == 0)
        return FABATTN_OK;
    REQUIRE(t->data, "%s.data is NULL", name);
    REQUIRE((uintptr_t)t->data % 16 == 0, "%s.data must be 16-byte aligned", name);
    FAB_TRY(bind_stride(name, "batch_stride", &t->batch_stride, extents.batch, per_element));
    FAB_TRY(bind_stride(name, "row_stride", &t->row_stride, extents.rows, per_element));
    return bind_stride(name, "head_stride", &t->head_stride, extents.heads, per_element);
}

static struct extents query_extents(const fabattn_params *p)
{
    if (p->cu_seqlens_q)
        return (struct extents){1, fab_query_rows(p), p->heads};
    return (struct extents){p->batch, p->seqlen_q, p->heads};
}

static struct extents key_extents(const fabattn_params *p)
{
    if (p->block_table || p->cache_batch_idx)
        return (struct extents){p->batch ? 2 : 0, p->seqlen_k, p->kv_heads};
    if (p->cu_seqlens_k)
        return (struct extents){1, fab_key_rows(p), p->kv_heads};
    return (struct extents){p->batch, p->seqlen_k, p->kv_heads};
}

fabattn_status fab_params_bind(fabattn_params *p, fabattn_pass pass)
{
    const struct extents queries = query_extents(p);
    const struct extents keys = key_extents(p);
    const struct extents added = {p->cu_seqlens_new ? fab_min(p->batch, 1) : p->batch,
                                  p->seqlen_new, p->kv_heads};
    const bool backward = pass == FABATTN_BACKWARD;
    const struct {
        const char *name;
        fabattn_tensor *tensor;
        const struct extents *extents;
        bool used;
    } tensors[] = {
        {"q", &p->q, &queries, true},
        {"k", &p->k, &keys, true},
        {"v", &p->v, &keys, true},
        {"out", &p->out, &queries, true},
        {"k_new", &p->k_new, &added, true},
        {"v_new", &p->v_new, &added, true},
        {"qv", &p->qv, &queries, p->qv.data},
        {"bias", &p->bias, &queries, p->bias.data},
        {"dout", &p->dout, &queries, backward},
        {"dq", &p->dq, &queries, backward},
        {"dk", &p->dk, &keys, backward},
        {"dv", &p->dv, &keys, backward},
    };
    for (size_t i = 0; i < FAB_COUNT(tensors); i++)
        if (tensors[i].used)
            FAB_TRY(bind_tensor(tensors[i].name, tensors[i].tensor, *tensors[i].extents,
                                tensors[i].tensor == &p->out ? 1 : fab_per_element(p)));
    if (p->mask.data)
        FAB_TRY(bind_tensor("mask", &p->mask, queries, 2));
    REQUIRE(p->lse || fab_query_rows(p) == 0 || !(backward || p->probabilities),
            "lse is NULL; the backward pass and `probabilities` need it");
    REQUIRE(!backward || !p->dsinks || (p->sinks && (p->softmax_d || fab_query_rows(p) == 0)),
            "dsinks needs sinks and softmax_d");
    REQUIRE(p->rng_state || p->dropout_p == 0, "rng_state is NULL; dropout needs it");
    return FABATTN_OK;
}
