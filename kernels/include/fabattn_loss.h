/* Cross-entropy over many classes, in one pass over the logits each way and with no copy of them.
 * It is part of libfabattn, and what fabattn.h says of threads, streams, errors and `size` holds.
 */
#ifndef FABATTN_LOSS_H
#define FABATTN_LOSS_H

#include "fabattn.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Every build takes all three, on every GPU. */
typedef enum fabattn_logits {
    FABATTN_LOGITS_FP16 = 0,
    FABATTN_LOGITS_BF16 = 1,
    FABATTN_LOGITS_FP32 = 2
} fabattn_logits;

typedef enum fabattn_reduction {
    FABATTN_REDUCE_NONE = 0,
    FABATTN_REDUCE_SUM = 1,
    FABATTN_REDUCE_MEAN = 2 /* over the rows whose label is not ignore_index; NaN without any */
} fabattn_reduction;

/* Pointers are device pointers. With x = logit_scale * (a row of logits), y its label and
 * s = label_smoothing:
 *
 *     lse    = log(sum(exp(x)))
 *     target = (1 - s) * x[y] + s * mean(x)
 *     z_loss = lse_square_scale * lse^2
 *     loss   = lse - target + z_loss
 *
 * A row whose label is ignore_index, or is no class, is not read. Its results and gradients are 0.
 */
typedef struct fabattn_loss_params {
    uint32_t size;  /* sizeof(fabattn_loss_params) */
    int32_t device; /* CUDA ordinal */
    void *stream;   /* a CUstream or cudaStream_t; NULL is the default stream */

    int32_t dtype;   /* a fabattn_logits: that of logits and dlogits */
    int32_t classes; /* at least 1 */
    int64_t rows;
    const void *logits;    /* (rows, classes); a row need not start on a 16-byte boundary */
    int64_t logits_stride; /* between rows, in elements */
    const int64_t *labels; /* (rows) */
    int64_t ignore_index;
    float logit_scale;
    float label_smoothing; /* in [0, 1] */
    float lse_square_scale;

    /* Non-zero: `lse` is an input of the forward pass, which then reads one logit of each row. It
     * excludes label_smoothing. */
    int32_t lse_given;
    float *lse;      /* (rows); written by the forward pass, read by the backward pass */
    float *losses;   /* (rows); forward */
    float *z_losses; /* (rows); forward, optional */

    /* A total_classes above `classes` makes the logits one shard: the classes from first_class on.
     * The forward pass then writes the shard's own lse, minus its terms of `target` to `losses`,
     * and no z_losses. The backward pass takes the lse of the whole row. 0 stands for `classes`. */
    int64_t first_class;
    int64_t total_classes;

    /* Backward. */
    const float *dlosses; /* (rows); with a reduction, one: the gradient of `loss` */
    void *dlogits;        /* may be `logits`, with the same stride; otherwise apart from it */
    int64_t dlogits_stride;

    /* With a reduction, the forward pass goes on to add up `losses` and `z_losses` in a fixed
     * order, even for 0 rows. A shard cannot be reduced. Each pointer is to one float. */
    int64_t reduction; /* a fabattn_reduction */
    float *loss;       /* forward */
    float *z_loss;     /* forward, optional; it needs z_losses */
    float *divisor;    /* of the sums; written by the forward pass, read by the backward pass */
} fabattn_loss_params;

#define FABATTN_LOSS_PARAMS_INIT                                                                   \
    {                                                                                              \
        .size = sizeof(fabattn_loss_params), .ignore_index = -100, .logit_scale = 1                \
    }

FABATTN_API fabattn_status fabattn_cross_entropy_forward(const fabattn_loss_params *params);

/* Overwrites dlogits, given dlosses and the forward pass's parameters, lse and divisor. */
FABATTN_API fabattn_status fabattn_cross_entropy_backward(const fabattn_loss_params *params);

#ifdef __cplusplus
}
#endif

#endif
