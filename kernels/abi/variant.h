/* The vocabulary of families.def and variants.def, and what a row asks of a multiprocessor. */
#ifndef FAB_ABI_VARIANT_H
#define FAB_ABI_VARIANT_H

#include "fabattn.h"

#ifdef __CUDACC__
#define FAB_CONSTEXPR constexpr
#else
#define FAB_CONSTEXPR static inline
#endif

enum { FAB_ANY_SM = 1000 };

enum fab_trait {
    FAB_TMA = 1 << 0,        /* a producer warpgroup loads through tensor maps */
    FAB_PERSISTENT = 1 << 1, /* one block to a multiprocessor takes tile after tile */
    FAB_E4M3 = 1 << 2,       /* inputs are FP8, and V is widened to fp16: */
    FAB_WIDENS = 1 << 3,     /* by one more warpgroup, */
    FAB_WIDE_V = 1 << 4      /* or ahead, in the workspace */
};

enum fab_family {
#define FAMILY(name, ...) FAB_FAMILY_##name,
#include "families.def"
#undef FAMILY
    FAB_FAMILY_COUNT
};

FAB_CONSTEXPR int fab_family_has(enum fab_family family, enum fab_trait trait)
{
    const unsigned traits[] = {
#define FAMILY(name, folder, first_sm, last_sm, suffix, first_cuda, its_traits) its_traits,
#include "families.def"
#undef FAMILY
    };
    return (traits[family] & trait) != 0;
}

enum fab_source {
    FAB_SOURCE_forward,
    FAB_SOURCE_forward_wide,
    FAB_SOURCE_backward,
    FAB_SOURCE_backward_wide,
    FAB_SOURCE_append,
    FAB_SOURCE_widen,
    FAB_SOURCE_cross_entropy,
    FAB_SOURCE_setup,
    FAB_SOURCE_pack_mask,
    FAB_SOURCE_list_blocks,
    FAB_SOURCE_combine,
    FAB_SOURCE_probabilities,
    FAB_SOURCE_prepare,
    FAB_SOURCE_sink_gradient,
    FAB_SOURCE_finish,
    FAB_SOURCE_sum_parts
};

/* The `features` column. */
enum {
    FAB_SOFTCAP = FABATTN_FEATURE_SOFTCAP,
    FAB_DROPOUT = FABATTN_FEATURE_DROPOUT,
    FAB_BIAS = FABATTN_FEATURE_BIAS,
    FAB_PLAIN = FAB_SOFTCAP | FABATTN_FEATURE_CACHE,
    FAB_PAGED = FAB_PLAIN | FABATTN_FEATURE_PAGED,
    FAB_SERVING = FAB_PAGED | FABATTN_FEATURE_SPLIT | FABATTN_FEATURE_CHUNK,
    FAB_UNPAGED = FAB_SERVING & ~FABATTN_FEATURE_PAGED,
    FAB_LATENT = FAB_SERVING | FABATTN_FEATURE_LATENT,
    FAB_TRAINING = FAB_SOFTCAP | FAB_DROPOUT | FAB_BIAS | FABATTN_FEATURE_ALIBI,
    FAB_ALL = FAB_TRAINING | FAB_SERVING
};

/* The `options` column. */
enum {
    FAB_HOLD = 1 << 0,       /* what fits of the tile's own Q, or K and V, stays in registers */
    FAB_PING_PONG = 1 << 1,  /* warpgroups take turns at the tensor cores */
    FAB_WHOLE_DQ = 1 << 2,   /* warpgroups take turns at all the columns of dQ */
    FAB_ROUNDED_P = 1 << 3,  /* in bf16, dS is made from P as it is rounded for dV */
    FAB_LATE_DP = 1 << 4,    /* in both dtypes, and dP waits for P, which saves registers */
    FAB_DECODES = 1 << 5,    /* taken only if one tile holds all of a KV head's queries */
    FAB_LEAN = 1 << 6,       /* for SM 9.0, ptxas spends no more registers than it must */
    FAB_INNER_LOOP = 1 << 7, /* blocks of keys that need no mask have a leaner loop of their own */
    FAB_CLUSTER = 1 << 8     /* two blocks take a tile's rows between them, and share K and V */
};

/* As `speed`: the row runs only when it is named. */
enum { FAB_BY_NAME = 0 };

enum {
    FAB_WARP = 32,
    FAB_WARP_ROWS = 16,
    FAB_WARPGROUP_ROWS = 64,
    FAB_ROW_STATS_BYTES = 12,          /* of one query; see device/common/query_rows.cuh */
    FAB_STAGED_STATS_BYTES = 8,        /* what device/sm80/backward.cu copies of those */
    FAB_TASK_BYTES = 128,              /* and its Task */
    FAB_PERSISTENT_BYTES = 227 * 1024, /* all the shared memory that a block can have */
    /* Two blocks of this size fit an A100 or an H100, and a third does not. The planner cuts keys
     * for two, and a third that the registers happen to allow would leave a short last wave. */
    FAB_PAIRED_BYTES = 76 * 1024,
};

/* One row, less its name. */
struct fab_shape {
    enum fab_family family;
    enum fab_source source;
    int min_head_dim, head_dim, head_dim_v, tile_m, tile_n, warps, stages;
    unsigned features, options;
    int speed;
};

#define FAB_SHAPE(family, source, ...)                                                             \
    {                                                                                              \
        FAB_FAMILY_##family, FAB_SOURCE_##source, __VA_ARGS__                                      \
    }

FAB_CONSTEXPR int fab_threads(struct fab_shape s)
{
    const int helpers = fab_family_has(s.family, FAB_TMA) + fab_family_has(s.family, FAB_WIDENS);
    return (s.warps + 4 * helpers) * FAB_WARP;
}

/* The blocks that work on one tile. */
FAB_CONSTEXPR int fab_cluster_size(struct fab_shape s)
{
    return s.options & FAB_CLUSTER ? 2 : 1;
}

/* Each kernel asserts that its own layout fits in this. */
FAB_CONSTEXPR int fab_shared_bytes(struct fab_shape s)
{
    const int queries = 2 * s.tile_m * s.head_dim;
    const int keys = 2 * s.tile_n * s.head_dim;
    const int scores = 2 * s.tile_m * s.tile_n;

    if (fab_family_has(s.family, FAB_PERSISTENT))
        return FAB_PERSISTENT_BYTES;
    if (s.source == FAB_SOURCE_forward) {
        const int bytes = queries + s.stages * 2 * keys;
        return (s.options & FAB_DECODES) && bytes < FAB_PAIRED_BYTES ? FAB_PAIRED_BYTES : bytes;
    }
    if (s.source == FAB_SOURCE_backward)
        return 2 * (keys + scores) + s.stages * (2 * queries + FAB_STAGED_STATS_BYTES * s.tile_m) +
               FAB_TASK_BYTES;
    return 0;
}

#endif
