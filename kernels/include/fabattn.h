/* fabattn: exact attention for NVIDIA GPUs, in memory linear in the sequence length.
 *
 *     fabattn_params p = FABATTN_PARAMS_INIT;
 *     ... sizes, tensors, stream ...
 *     fabattn_plan plan = FABATTN_PLAN_INIT;
 *     fabattn_get_plan(&p, FABATTN_FORWARD, &plan);
 *     ... p.workspace = plan.workspace_size bytes of device memory ...
 *     if (fabattn_forward(&p) != FABATTN_OK) puts(fabattn_last_error());
 *
 * Every function is thread-safe. A call queues kernels on the caller's stream and returns: it
 * allocates no tensors, never waits for the GPU, and may be captured in a CUDA graph. Work runs in
 * the device's primary context, the one that the CUDA runtime and PyTorch use; the calling thread's
 * current context is left as it was. The driver is opened on first use, so the library loads on a
 * machine that has none.
 *
 * Structs that start with `size` only ever grow at the end, and zero in a new field means the old
 * behaviour, so a program keeps working with every later library. */
#ifndef FABATTN_H
#define FABATTN_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#ifndef FABATTN_API
#define FABATTN_API
#endif

#define FABATTN_VERSION "0.3.0"
#define FABATTN_MAX_HEAD_DIM 512
#define FABATTN_MAX_SPLITS 256

typedef enum fabattn_status {
    FABATTN_OK = 0,
    FABATTN_ERROR_INVALID = 1,    /* a parameter is wrong; nothing was launched */
    FABATTN_ERROR_NOT_BUILT = 2,  /* this head dim or dtype is not in the build for this GPU */
    FABATTN_ERROR_WORKSPACE = 3,  /* the workspace is too small; nothing was launched */
    FABATTN_ERROR_NO_DRIVER = 4,  /* the NVIDIA driver is missing or does not start */
    FABATTN_ERROR_NO_DEVICE = 5,  /* no GPU has this ordinal */
    FABATTN_ERROR_WRONG_ARCH = 6, /* the library has no code for this GPU's SM */
    FABATTN_ERROR_DRIVER = 7      /* the driver refused a load or a launch */
} fabattn_status;

typedef enum fabattn_dtype {
    FABATTN_FP16 = 0,
    FABATTN_BF16 = 1,
    /* e4m3, on SM 9.0 and forward only. `out` is bf16. Head dims and the strides of the other
     * tensors are multiples of 16, and there is no ALiBi, dropout or rotary embedding. */
    FABATTN_FP8 = 2
} fabattn_dtype;

typedef enum fabattn_pass { FABATTN_FORWARD = 0, FABATTN_BACKWARD = 1 } fabattn_pass;

/* A (batch, rows, heads, head_dim) view of device memory. Strides count elements, and that of
 * head_dim is 1. Every row starts on a 16-byte boundary: `data` is so aligned, and a stride is a
 * non-negative multiple of 8 unless its dimension has one entry. */
typedef struct fabattn_tensor {
    void *data;
    int64_t batch_stride; /* between pages in a paged cache; unused for varlen sequences */
    int64_t row_stride;
    int64_t head_stride;
} fabattn_tensor;

/* A positive factor for each (batch, KV head). Strides count floats. */
typedef struct fabattn_descale {
    const float *data; /* NULL: 1 */
    int64_t batch_stride;
    int64_t head_stride;
} fabattn_descale;

/* One attention problem. Pointers are device pointers, and NULL leaves an option off.
 *
 * Query i of a sequence stands at position p = i + (its keys) - (its queries). Its score for key j
 * is s = scale * q.k; then s = softcap * tanh(s / softcap); then s -= slope * |p - j|. A query that
 * sees no key gives zeros, zero gradients and a log-sum-exp of +infinity. Such a query, and a key
 * that no query sees, may hold anything, NaN included: it reaches no result. */
typedef struct fabattn_params {
    uint32_t size;           /* sizeof(fabattn_params) */
    int32_t device;          /* CUDA ordinal */
    void *stream;            /* a CUstream or cudaStream_t; NULL is the default stream */
    void *workspace;         /* 16-byte aligned scratch, in use until the queued work ends */
    uint64_t workspace_size; /* at least fabattn_plan.workspace_size */
    /* Host string. Only kernels whose name starts with it are considered: "sm80", or a whole name.
     * NULL takes $FABATTN_KERNEL, as it was at the first call. */
    const char *kernel;

    int32_t dtype; /* a fabattn_dtype: that of every fabattn_tensor and of the rotary tables */
    int32_t batch;
    int32_t heads;
    int32_t kv_heads;     /* divides heads; query head h uses KV head h / (heads / kv_heads) */
    int32_t head_dim;     /* a multiple of 8, up to FABATTN_MAX_HEAD_DIM */
    int32_t seqlen_q;     /* for varlen sequences, the longest */
    int32_t seqlen_k;     /* likewise; for a cache, the rows that one sequence has room for */
    int32_t causal;       /* non-zero sets window_right to 0 */
    int32_t window_left;  /* keeps keys j >= p - window_left; negative is unbounded */
    int32_t window_right; /* keeps keys j <= p + window_right; negative is unbounded */
    float scale;          /* 0 stands for 1 / sqrt(head_dim) */
    float softcap;        /* 0 is off */

    fabattn_tensor q, k, v;
    fabattn_tensor out; /* written by the forward pass, read by the backward pass */
    /* Natural log-sum-exp, contiguous (batch, heads, seqlen_q), or (heads, total_q) for varlen
     * queries. Optional in the forward pass; the backward pass reads it. */
    float *lse;

    /* Varlen: sequence b is rows cu_seqlens[b] to cu_seqlens[b + 1] of a (total, heads,
     * head_dim) tensor, and may be empty. The arrays may be padded at the end, with their last
     * entry, or with a smaller number and then anything. Rows that are in no sequence are never
     * read, and are left alone unless zero_spare_rows is set. */
    const int32_t *cu_seqlens_q; /* (batch + 1), for q, out, dout and dq */
    const int32_t *cu_seqlens_k; /* (batch + 1), for k, v, dk and dv */
    int32_t total_q;
    int32_t total_k;

    const float *alibi_slopes;  /* (heads), or (batch, heads) */
    int64_t alibi_batch_stride; /* 0 for (heads) */

    /* Dropout. The pattern depends on rng_state, the lengths, the window (with a bias or a mask,
     * its right side) and (batch, head, i, j) alone: give the backward pass the same two words. */
    const uint64_t *rng_state; /* a seed and an offset; required when dropout_p > 0 */
    /* Forward, for tests; needs lse. Contiguous (batch, heads, seqlen_q, seqlen_k) in dtype, both
     * lengths rounded up to 128: each probability, negative where it was dropped. */
    void *probabilities;
    float dropout_p; /* in [0, 1) */

    /* Split-KV, forward only: parts to cut the keys into, up to FABATTN_MAX_SPLITS, so that a few
     * queries fill the GPU. 0 chooses. There are never more parts than blocks of keys. */
    int32_t num_splits;

    /* KV cache; of these, only seqused_k has a backward pass. Sequence b's keys are its rows from
     * leftpad_k[b] up to seqused_k[b] plus its new rows, or as many of those as it has room for.
     * New rows that a negative seqused_k puts before row 0 are dropped, and no page is looked up
     * for them. In the forward pass, varlen keys with seqused_k have room up to total_k: they may
     * overlap, and start in any order. */
    const int32_t *seqused_k;       /* (batch); NULL: every row */
    const int32_t *leftpad_k;       /* (batch) */
    const int32_t *cache_batch_idx; /* (batch): the batch entry of k and v that b uses */
    /* (batch, seqlen_k / page_size, rounded up): k and v are then (pages, page_size, kv_heads,
     * head_dim), and cu_seqlens_k gives lengths only. */
    const int32_t *block_table;
    int64_t block_table_stride;
    int32_t page_size;           /* any; a multiple of 16 is fastest */
    int32_t seqlen_new;          /* rows of k_new and v_new; needs seqused_k */
    fabattn_tensor k_new, v_new; /* written into k and v at row seqused_k[b] first */
    /* Contiguous (rotary_positions, rotary_dim / 2). New key i is turned by row seqused_k[b] + i.
     * So is query i if causal or windowed, and otherwise by row seqused_k[b]; q is not changed. */
    const void *rotary_cos;
    const void *rotary_sin;
    int32_t rotary_positions;
    int32_t rotary_dim;         /* even, up to head_dim */
    int32_t rotary_interleaved; /* non-zero pairs (0, 1), (2, 3)...; zero pairs the two halves */

    /* Backward. */
    int32_t deterministic; /* non-zero: the same bits in every run, as the forward pass gives */
    fabattn_tensor dout, dq, dk, dv;
    float *softmax_d; /* optional output, laid out as lse: the sum over head_dim of dout * out */

    /* Non-zero: rows that are in no sequence, or past seqused_q or seqused_k, get zero results and
     * gradients, and the log-sum-exp of a query that sees no key and no sink. */
    int32_t zero_spare_rows;
    /* Of v, v_new, out, dout and dv: a multiple of 8, up to head_dim unless qv is set. 0 stands for
     * head_dim. */
    int32_t head_dim_v;

    /* Attention sinks, (heads): one more score for every query of a head, whose value is zero. It
     * is never scaled, capped or masked, and it is the log-sum-exp of a query that sees no key. */
    const float *sinks;
    float *dsinks; /* backward: optional output. It needs softmax_d, and implies zero_spare_rows */
    /* Backward: the gradient of lse, laid out as that is. It is subtracted from softmax_d. */
    const float *dlse;

    const int32_t *seqused_q; /* (batch): a sequence has only this many of its first queries */
    /* (batch + 1), in rising order: k_new and v_new are (seqlen_new, kv_heads, head_dim), and these
     * are each sequence's rows of them. */
    const int32_t *cu_seqlens_new;
    const int32_t *rotary_start; /* (batch): takes seqused_k's place as the first rotary position */
    /* Forward only. Positive: a query sees only keys with floor(j / chunk) = floor(p / chunk). */
    int32_t chunk;
    int32_t empty_lse_negative; /* non-zero: a query that sees no key has -infinity */

    /* Multi-head latent attention, on SM 9.0 and forward only: laid out as `out`, it makes the
     * score scale * (q.k + qv.v). head_dim is up to 64, and head_dim_v up to 512. qv.data must be
     * set for fabattn_get_plan too. There is no ALiBi or dropout, and scale's default counts both.
     */
    fabattn_tensor qv;

    /* For FP8: q, k and v stand for themselves times these. */
    fabattn_descale q_descale, k_descale, v_descale;

    /* An entry for each score, as (batch, seqlen_q, heads, seqlen_k) views in which a stride of 0
     * broadcasts. A row starts on a 16-byte boundary, and can be read up to the next one past its
     * end. Set them for fabattn_get_plan too. They go with neither varlen sequences, seqused_q, a
     * KV cache, chunks, FP8 nor qv. With either, every row of q, k, v and dout must be finite.
     *
     * `bias`, in dtype, is added to the score last. -infinity hides a key, and so does bf16's
     * lowest value. `mask` has a byte for each, and 0 hides the key; its strides are multiples of
     * 16. Tiles that it hides wholly are skipped, except in a deterministic backward pass. */
    fabattn_tensor bias, mask;
    /* Backward, optional, and not with a softcap: floats in the same order, with any strides that
     * are not negative. The gradient of `bias` is ADDED to them, so clear them first. A stride of 0
     * sums over that dimension in no fixed order, and is refused in a deterministic run. */
    fabattn_tensor dbias;
} fabattn_params;

#define FABATTN_PARAMS_INIT                                                                        \
    {                                                                                              \
        .size = sizeof(fabattn_params), .window_left = -1, .window_right = -1                      \
    }

/* What a call would do. */
typedef struct fabattn_plan {
    uint32_t size;      /* sizeof(fabattn_plan) */
    int32_t num_splits; /* most parts that the keys (forward) or queries (backward) are cut into */
    uint64_t workspace_size; /* bytes */
    const char *kernel;      /* its name; valid while the library is loaded */
} fabattn_plan;

#define FABATTN_PLAN_INIT                                                                          \
    {                                                                                              \
        .size = sizeof(fabattn_plan)                                                               \
    }

/* Checks `params` and says what the pass would run. The answer depends on the device, the sizes,
 * the options and which pointers are set, never on addresses or device memory, so it can be kept.
 * The workspace, the tensors, lse and rng_state need not be set yet. */
FABATTN_API fabattn_status fabattn_get_plan(const fabattn_params *params, fabattn_pass pass,
                                            fabattn_plan *plan);

/* out = dropout(softmax(scores)) v */
FABATTN_API fabattn_status fabattn_forward(const fabattn_params *params);

/* Overwrites dq, dk and dv, given dout and the forward pass's parameters, out and lse. */
FABATTN_API fabattn_status fabattn_backward(const fabattn_params *params);

/* What a kernel does beyond what all of them do: masks, grouped heads, varlen sequences,
 * seqused_q, seqused_k and sinks. */
enum fabattn_feature {
    FABATTN_FEATURE_SOFTCAP = 1 << 0,
    FABATTN_FEATURE_ALIBI = 1 << 1, /* and a negative scale */
    FABATTN_FEATURE_DROPOUT = 1 << 2,
    FABATTN_FEATURE_CACHE = 1 << 3, /* leftpad_k, cache_batch_idx, append, rotary */
    FABATTN_FEATURE_PAGED = 1 << 4,
    FABATTN_FEATURE_SPLIT = 1 << 5, /* num_splits above 1 */
    FABATTN_FEATURE_CHUNK = 1 << 6,
    FABATTN_FEATURE_LATENT = 1 << 7, /* qv; such a kernel takes no call without it */
    FABATTN_FEATURE_BIAS = 1 << 8    /* bias, mask and dbias */
};

/* One compiled attention kernel. */
typedef struct fabattn_kernel_info {
    uint32_t size;         /* sizeof(fabattn_kernel_info) */
    int32_t pass;          /* a fabattn_pass */
    const char *name;      /* shared by its dtypes and SMs; valid while the library is loaded */
    int32_t dtype;         /* a fabattn_dtype */
    int32_t sm;            /* what it was compiled for: 80 is SM 8.0 */
    int32_t min_head_dim;  /* it serves the head dims from this... */
    int32_t max_head_dim;  /* ...to this */
    uint32_t features;     /* fabattn_feature bits */
    int32_t shared_memory; /* bytes per block */
    int32_t ptx; /* non-zero: the driver compiles it at first use, for `sm` or any later */
    int32_t max_head_dim_v; /* not max_head_dim in a kernel for a narrow v, or a latent one */
} fabattn_kernel_info;

#define FABATTN_KERNEL_INFO_INIT                                                                   \
    {                                                                                              \
        .size = sizeof(fabattn_kernel_info)                                                        \
    }

/* Stands for "whatever the GPU" in fabattn_get_kernel; needs no driver. */
#define FABATTN_ANY_DEVICE (-1)

/* Describes the index-th kernel that can run on `device`. Past the last one it returns
 * FABATTN_ERROR_INVALID. */
FABATTN_API fabattn_status fabattn_get_kernel(int32_t device, int32_t index,
                                              fabattn_kernel_info *info);

/* A status in a few words. Never NULL. */
FABATTN_API const char *fabattn_status_text(fabattn_status status);

/* The cause of this thread's last failure, and its fix. Valid until the thread's next call. */
FABATTN_API const char *fabattn_last_error(void);

/* The FABATTN_VERSION that the library was built as. */
FABATTN_API const char *fabattn_version(void);

#ifdef __cplusplus
}
#endif

#endif
