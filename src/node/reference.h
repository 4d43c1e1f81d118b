/* Attention and its gradients in float64, straight from the definition, with a bound on how far a
 * correct 16-bit kernel can be from each result. */
#ifndef NODE_REFERENCE_H
#define NODE_REFERENCE_H

#include "core/arena.h"

#include <stdbool.h>

enum { ATTENTION_MAX_BATCH = 5 };
enum { DESCALE_Q, DESCALE_K, DESCALE_V, DESCALE_COUNT };

/* In a bias, this hides a key as -infinity does. */
#define ATTENTION_BF16_LOWEST (-0x1.fep127)

/* Contiguous (batch, heads, queries, max_keys), for sequences of one length. A size of 1
 * broadcasts. */
struct per_score {
    double *values; /* or NULL */
    int batch, heads, queries;
};

size_t per_score_rows(const struct per_score *tensor);

/* The mathematics of one problem, free of any memory layout. Tensors are contiguous
 * (tokens, heads, head_dim), with the sequences end to end. A token may be in none. */
struct attention {
    int batch, heads, kv_heads;
    int head_dim, head_dim_v; /* multiples of 8; the second is that of v, qv, out, dout and dv */
    int q_tokens, k_tokens;
    int q_start[ATTENTION_MAX_BATCH + 1]; /* sequence b is tokens q_start[b] to q_start[b + 1] */
    int k_start[ATTENTION_MAX_BATCH + 1];
    int q_unused[ATTENTION_MAX_BATCH]; /* but for this many at its end */
    int k_unused[ATTENTION_MAX_BATCH];
    int max_keys;                  /* of one sequence */
    int window_left, window_right; /* negative is unbounded; causal is a right of 0 */
    int chunk;                     /* 0 is off */
    bool empty_lse_negative;
    double scale, softcap, dropout_p;
    double *sinks;    /* (heads), or NULL */
    double *descales; /* (batch, kv_heads, DESCALE_COUNT), or NULL; forward only */
    double *slopes;   /* (batch, heads), or NULL */
    bool *dropped;    /* (query tokens, heads, max_keys), or NULL */
    double *q, *k, *v, *dout;
    double *qv;   /* or NULL; forward only */
    double *dlse; /* (query tokens, heads), or NULL */
    struct per_score bias;
    struct per_score mask;  /* 0 hides a key */
    struct per_score dbias; /* what the bias's gradient is added to; not with a softcap */
};

/* Whether a token of k, or else of q, is in a sequence. */
bool attention_uses(const struct attention *problem, bool key, int token);

/* A correct kernel's error in one value, before the result itself is rounded, is at most its row's
 * roundoff * `rounding` + `fixed`, where roundoff is that of the dtype, times its column's size. */
struct slack {
    double rounding, fixed;
};

/* One result: `width` values and one slack for each (token, head). */
struct expected {
    double *values;
    struct slack *slack;
    double *sizes; /* for each column, the largest finite magnitude in the input that is summed */
    int width;
};

struct reference {
    struct expected out, lse, dq, dk, dv;
    struct expected delta;  /* dout.out - dlse */
    struct expected dsinks; /* one row for each head, if there are sinks */
    struct expected dbias;  /* one row for each of its entries, if the problem has one */
};

/* Computes out and lse; and the rest if `problem` has a dout. The backward slack assumes a
 * kernel that is given this lse as a float and this out rounded to its dtype. A result that
 * depends on an infinite input is NaN. */
void reference_compute(struct arena *arena, const struct attention *problem, struct reference *ref);

#endif
