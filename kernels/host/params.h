/* From the caller's parameters to checked ones in normal form (see fab_args.p). */
#ifndef FAB_PARAMS_H
#define FAB_PARAMS_H

#include "host/library.h"

#include "abi/args.h"

#include <stdbool.h>
#include <stddef.h>

#define REQUIRE(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition))                                                                          \
            return FAB_FAIL(INVALID, __VA_ARGS__);                                                 \
    } while (0)

/* Copies `given`, of `size` bytes, to `p`, of `known` bytes. What an older header lacks becomes
 * zero, and what a newer one adds must be zero. */
fabattn_status fab_copy_versioned(void *p, size_t known, const void *given, size_t size);

/* Checks the sizes and options of `given`, which may come from an older or newer header. */
fabattn_status fab_params_read(fabattn_params *p, const fabattn_params *given, fabattn_pass pass);

/* Checks the addresses and strides too, which a launch needs and a plan does not. */
fabattn_status fab_params_bind(fabattn_params *p, fabattn_pass pass);

/* Rows of q, and of k, over the whole batch. */
static inline int64_t fab_query_rows(const fabattn_params *p)
{
    return p->cu_seqlens_q && p->batch ? p->total_q : (int64_t)p->batch * p->seqlen_q;
}

static inline int64_t fab_key_rows(const fabattn_params *p)
{
    return p->cu_seqlens_k && !p->block_table && p->batch ? p->total_k
                                                          : (int64_t)p->batch * p->seqlen_k;
}

/* The rows in one batch entry of k, which a lane of the backward pass runs along. */
static inline int64_t fab_lane_keys(const fabattn_params *p)
{
    return p->cu_seqlens_k ? fab_key_rows(p) : p->seqlen_k;
}

static inline bool fab_varlen(const fabattn_params *p)
{
    return p->cu_seqlens_q || p->cu_seqlens_k;
}

/* The setup kernel writes all the results of such a call. */
static inline bool fab_empty(const fabattn_params *p)
{
    return fab_query_rows(p) == 0 || fab_key_rows(p) == 0;
}

/* Rows of k_new. */
static inline int64_t fab_new_rows(const fabattn_params *p)
{
    return p->cu_seqlens_new && p->batch ? p->seqlen_new : (int64_t)p->batch * p->seqlen_new;
}

/* The inputs' values in one 16-bit element. */
static inline int fab_per_element(const fabattn_params *p)
{
    return p->dtype == FABATTN_FP8 ? 2 : 1;
}

/* Whether any option of a KV cache is set. */
static inline bool fab_cached(const fabattn_params *p)
{
    return p->seqused_k || p->leftpad_k || p->cache_batch_idx || p->block_table;
}

/* Whether the queries continue sequences whose keys are already there, as in serving. */
static inline bool fab_serving(const fabattn_params *p)
{
    return fab_cached(p) || fab_key_rows(p) >= 2 * fab_query_rows(p);
}

static inline bool fab_biased(const fabattn_params *p)
{
    return p->bias.data || p->mask.data;
}

/* Whether there is a causal mask or a window, which makes tiles unequal. */
static inline bool fab_banded(const fabattn_params *p)
{
    return p->window_left != FAB_UNBOUNDED || p->window_right != FAB_UNBOUNDED;
}

#endif
