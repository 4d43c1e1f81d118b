#include "host/choose.h"

#include <math.h>
#include <string.h>

enum {
    /* Queries, with a group's heads packed, that one tile of a general kernel holds. */
    DECODE_ROWS = 64,
    DECODE_QUERIES = 16,
    /* A plain kernel's tile, roughly, and the keys that make idle SMs cost more than a split. */
    PLAIN_ROWS = 128,
    LONG_KEYS = 2048,
    FEW_KEYS = 512,
    SMALLEST_TILE_HEAD_DIM = 64,
    /* Queries to a KV head that repay a pass over V, and that fill the tiles of one head. */
    MANY_QUERIES = 1024,
    /* What a tile's start and end cost, in rows of the other side. */
    TILE_OVERHEAD = 96,
    CLUSTER_TILE_OVERHEAD = 176,
    FIRST_BF16_SM = 80,
    HOPPER_SM = 90,
    MAX_FP8_HEAD_DIM = 256,
    MAX_TURING_HEAD_DIM = 256
};

static const char *const dtype_names[FAB_DTYPE_COUNT] = {"fp16", "bf16", "fp8"};

static unsigned needed_features(const fabattn_params *p, fabattn_pass pass)
{
    unsigned features = 0;
    if (p->softcap > 0)
        features |= FABATTN_FEATURE_SOFTCAP;
    if (p->alibi_slopes || p->scale < 0)
        features |= FABATTN_FEATURE_ALIBI;
    if (p->dropout_p > 0)
        features |= FABATTN_FEATURE_DROPOUT;
    if (p->seqlen_new || p->rotary_dim || p->leftpad_k || p->cache_batch_idx)
        features |= FABATTN_FEATURE_CACHE;
    if (fab_biased(p))
        features |= FABATTN_FEATURE_BIAS;
    if (p->chunk)
        features |= FABATTN_FEATURE_CHUNK;
    if (p->qv.data)
        features |= FABATTN_FEATURE_LATENT;
    if (p->block_table)
        features |= FABATTN_FEATURE_PAGED;
    if (p->num_splits > 1 && pass == FABATTN_FORWARD)
        features |= FABATTN_FEATURE_SPLIT;
    return features;
}

static int64_t packed_rows(const fabattn_params *p)
{
    return (int64_t)p->seqlen_q * (p->heads / p->kv_heads);
}

/* Whether packed heads and split-KV pay: the queries are so few that a plain kernel would waste its
 * rows or leave SMs idle, in all sequences or in the typical one. */
static bool wants_split(const fabattn_params *p, const struct fab_gpu *gpu)
{
    const int64_t plain_tiles = fab_ceil_div(p->seqlen_q, PLAIN_ROWS) * p->batch * p->heads;
    const int64_t typical = fab_query_rows(p) / fab_max(p->batch, 1);
    const bool starves = p->seqlen_k >= LONG_KEYS && plain_tiles * 4 <= gpu->multiprocessors;
    const bool mixed = p->cu_seqlens_q && fab_serving(p) && typical * 4 < p->seqlen_q;
    const bool packs = p->heads > p->kv_heads && typical <= PLAIN_ROWS / 2;
    const bool short_chunks = p->block_table && typical < MANY_QUERIES;
    return short_chunks || p->seqlen_q <= DECODE_QUERIES || packed_rows(p) <= DECODE_ROWS ||
           mixed || packs || (p->num_splits == 0 && starves);
}

/* Whether a tile would be too small for a persistent block, which has no second one beside it to
 * hide its start and end. */
static bool has_small_tiles(const fabattn_params *p)
{
    const int most_rows = p->seqlen_k <= PLAIN_ROWS ? DECODE_ROWS
                          : p->seqlen_k <= FEW_KEYS ? DECODE_ROWS / 2
                                                    : FAB_WARP_ROWS;
    return packed_rows(p) <= most_rows;
}

/* Short sequences with no heads to pack and no keys to split. From head dim 72, a general kernel
 * has no smaller tile for them than a plain one. */
static bool gains_nothing_by_split(const fabattn_params *p)
{
    return p->heads == p->kv_heads && p->seqlen_q > DECODE_QUERIES && p->seqlen_k <= PLAIN_ROWS &&
           p->head_dim > SMALLEST_TILE_HEAD_DIM;
}

/* What a row must have, and must not. */
struct demand {
    fabattn_pass pass;
    unsigned features;
    bool not_persistent, least_workspace;
};

static bool meets(const struct fab_shape *shape, struct demand demand)
{
    return fab_variant_does(shape, demand.pass) &&
           (shape->features & demand.features) == demand.features &&
           !(shape->features & ~demand.features & FABATTN_FEATURE_LATENT) &&
           !(demand.least_workspace && fab_family_has(shape->family, FAB_WIDE_V)) &&
           !(demand.not_persistent && fab_family_has(shape->family, FAB_PERSISTENT));
}

static bool is_whole_name(const char *prefix)
{
    for (size_t i = 0; prefix[0] && i < FAB_VARIANT_COUNT; i++)
        if (strcmp(fab_variants[i].name, prefix) == 0)
            return true;
    return false;
}

/* Of the rows that are made for one kind of call. */
static bool suits(const struct fab_shape *shape, const fabattn_params *p)
{
    if (shape->options & FAB_DECODES)
        return packed_rows(p) <= shape->tile_m;
    return !fab_family_has(shape->family, FAB_WIDE_V) ||
           (!fab_cached(p) && fab_query_rows(p) / fab_max(p->batch, 1) >= MANY_QUERIES);
}

/* A row that is `named` in full also serves where the table would take another. */
static bool serves(enum fab_variant_id id, const fabattn_params *p, const struct fab_gpu *gpu,
                   bool named)
{
    const struct fab_variant *variant = &fab_variants[id];
    const struct fab_shape *shape = &variant->shape;
    if (p->head_dim > shape->head_dim || p->head_dim_v > shape->head_dim_v ||
        !gpu->images[id][p->dtype])
        return false;
    if (named)
        return strcmp(variant->name, p->kernel) == 0;
    return p->head_dim >= shape->min_head_dim && shape->speed != FAB_BY_NAME && suits(shape, p) &&
           strncmp(variant->name, p->kernel, strlen(p->kernel)) == 0;
}

/* The rows that whole tiles cover of a typical sequence. */
static double covered(const fabattn_params *p, int64_t rows, int longest, int tile)
{
    const int64_t mean = rows / fab_max(p->batch, 1);
    return (double)(mean == longest ? fab_ceil_div(mean, tile) * tile
                                    : fab_max(mean + tile / 2, tile));
}

/* In proportion to the time that a row would take. */
static double cost(const struct fab_shape *shape, const fabattn_params *p,
                   const struct fab_gpu *gpu)
{
    const bool forward = fab_variant_does(shape, FABATTN_FORWARD);
    const double queries = covered(p, fab_query_rows(p), p->seqlen_q, shape->tile_m);
    const double keys = covered(p, fab_key_rows(p), p->seqlen_k, shape->tile_n);
    /* A tile lies along one side, and walks what the band shows it of the other. */
    const int tile = forward ? shape->tile_m : shape->tile_n;
    const int step = forward ? shape->tile_n : shape->tile_m;
    const double own = forward ? queries : keys;
    /* A forward warpgroup skips what it does not see, which saves about half of its time. */
    const int unit = forward && fab_family_has(shape->family, FAB_TMA) ? FAB_WARPGROUP_ROWS : tile;
    const double busy =
        forward ? (own + covered(p, fab_query_rows(p), p->seqlen_q, unit)) / 2 / own : 1;
    double walked = forward ? keys : queries;
    if (fab_banded(p)) {
        const int64_t grain = fab_common_divisor(unit, step);
        const int64_t window =
            fab_ceil_div(p->window_left, grain) + fab_ceil_div(p->window_right, grain);
        const double edges = (double)fab_min(tile + step - fab_common_divisor(tile, step),
                                             (tile + unit) / 2 + step - grain);
        const double triangle = walked - fmin(own, walked) / 2 + edges / 2;
        walked = fmin(fmin(walked, triangle), (double)(window * grain) + edges);
    }
    const int cluster = fab_cluster_size(*shape);
    const int at_once = gpu->multiprocessors / cluster;
    const double waves = own / tile * p->batch * p->heads / at_once;
    walked += cluster > 1 ? CLUSTER_TILE_OVERHEAD : TILE_OVERHEAD;
    return (fab_banded(p) ? fmax(waves, 1) : ceil(waves)) * busy * tile * walked / cluster /
           shape->speed;
}

static bool are_rivals(const struct fab_shape *a, const struct fab_shape *b)
{
    return a->family == b->family && a->source == b->source && a->head_dim == b->head_dim &&
           a->head_dim_v == b->head_dim_v && a->features == b->features;
}

static bool find(enum fab_variant_id *found, const fabattn_params *p, const struct fab_gpu *gpu,
                 struct demand demand)
{
    const bool named = is_whole_name(p->kernel);
    const struct fab_shape *best = NULL;
    for (enum fab_variant_id id = 0; id < FAB_VARIANT_COUNT; id++) {
        const struct fab_shape *shape = &fab_variants[id].shape;
        if ((best ? are_rivals(best, shape) : meets(shape, demand)) && serves(id, p, gpu, named) &&
            (!best || cost(shape, p, gpu) < cost(best, p, gpu))) {
            best = shape;
            *found = id;
        }
    }
    return best;
}

static bool needs_hopper(const fabattn_params *p)
{
    return p->dtype == FABATTN_FP8 || p->qv.data;
}

static bool has_dtype(const struct fab_gpu *gpu, int dtype)
{
    for (size_t i = 0; i < FAB_VARIANT_COUNT; i++)
        if (fab_variants[i].shape.family != FAB_FAMILY_common && gpu->images[i][dtype])
            return true;
    return false;
}

/* The head dims of the sm80 rows decide what a build offers in 16 bits, so that it offers the same
 * on every GPU. */
static fabattn_status check_built(const fabattn_params *p, const struct fab_gpu *gpu)
{
    if (p->dtype == FABATTN_BF16 && gpu->code_sm < FIRST_BF16_SM)
        return FAB_FAIL(NOT_BUILT,
                        "bf16 needs SM 8.0 or newer, and this GPU runs code for SM %d.%d; use fp16",
                        gpu->code_sm / 10, gpu->code_sm % 10);
    if (p->head_dim > MAX_TURING_HEAD_DIM && gpu->code_sm < FIRST_BF16_SM)
        return FAB_FAIL(NOT_BUILT,
                        "head dim %d needs SM 8.0 or newer, and this GPU runs code for SM %d.%d",
                        p->head_dim, gpu->code_sm / 10, gpu->code_sm % 10);
    if (needs_hopper(p) && gpu->sm != HOPPER_SM)
        return FAB_FAIL(NOT_BUILT, "%s needs SM 9.0, and this GPU is SM %d.%d",
                        p->qv.data ? "qv" : "FP8", gpu->sm / 10, gpu->sm % 10);
    if (p->dtype == FABATTN_FP8 && p->head_dim > MAX_FP8_HEAD_DIM)
        return FAB_FAIL(INVALID, "head_dim is %d; with FP8 it must be at most %d", p->head_dim,
                        MAX_FP8_HEAD_DIM);
    if (!has_dtype(gpu, p->dtype))
        return FAB_FAIL(NOT_BUILT,
                        "%s was left out of this build; add \"%s\" to \"kernels.dtypes\" in the "
                        "manifest, then run: fabuild build",
                        dtype_names[p->dtype], dtype_names[p->dtype]);
    if (p->qv.data)
        return gpu->images[FAB_VARIANT_sm90_forward_latent][p->dtype]
                   ? FABATTN_OK
                   : FAB_FAIL(NOT_BUILT,
                              "the kernel for qv was left out of this build; it needs SM 9.0 as a "
                              "target, CUDA 12.0, the serving kernels and 512 in "
                              "\"kernels.head_dims\"");
    for (size_t i = 0; i < FAB_VARIANT_COUNT; i++) {
        const struct fab_shape *shape = &fab_variants[i].shape;
        if (fab_family_has(shape->family, FAB_TMA) == needs_hopper(p) &&
            shape->min_head_dim <= p->head_dim && p->head_dim <= shape->head_dim &&
            gpu->images[i][p->dtype])
            return FABATTN_OK;
    }
    return FAB_FAIL(
        NOT_BUILT,
        "head dim %d was left out of this build; add %d to \"kernels.head_dims\" in the "
        "manifest, then run: fabuild build",
        p->head_dim, p->head_dim);
}

fabattn_status fab_choose(enum fab_variant_id *chosen, const fabattn_params *p, fabattn_pass pass,
                          const struct fab_gpu *gpu, enum fab_budget budget)
{
    FAB_TRY(check_built(p, gpu));
    const unsigned needed = needed_features(p, pass);
    const unsigned split = gains_nothing_by_split(p) ? 0 : FABATTN_FEATURE_SPLIT;
    if (pass == FABATTN_FORWARD && wants_split(p, gpu) &&
        find(chosen, p, gpu, (struct demand){pass, needed | split, has_small_tiles(p), false}))
        return FABATTN_OK;
    if (find(chosen, p, gpu, (struct demand){pass, needed, false, budget == FAB_LEAST_WORKSPACE}))
        return FABATTN_OK;
    return FAB_FAIL(INVALID,
                    "no kernel named \"%.100s...\" serves this call on this GPU; set params.kernel "
                    "or FABATTN_KERNEL to \"%s\", or leave both unset",
                    p->kernel,
                    needs_hopper(p)     ? "sm90"
                    : gpu->code_sm < 80 ? "sm75"
                                        : "sm80");
}
