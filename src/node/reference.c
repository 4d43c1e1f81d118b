/* One query at a time: its weights, its output, then its share of the gradients.
 *
 * The slack is a worst-case bound, not a tuned number. Every result is a sum of terms
 * weight * (a row of an input). A kernel rounds each weight to 16 bits before the matrix product,
 * so the sum is off by at most the sum of (error of the weight) * (largest value in that column
 * of the input). An outlier channel therefore loosens no other column's bound. */
#include "node/reference.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* Times a kernel may round a weight: as a probability, and again once scaled or summed in parts. */
static const double ROUNDINGS = 2;
/* All that float32 sums, exp2 and log2 add to the relative error of a probability. */
static const double FLOAT32_ERROR = 0x1p-13;
/* What float32 adds to dp - delta for each column summed, relative to the largest product. */
static const double FLOAT32_COLUMN_ERROR = 0x1p-22;
/* Eight float32 roundings, on the way from an exact q.k through base 2 to the log-sum-exp. */
static const double FLOAT32_SCORE_ERROR = 0x1p-21;
/* Relative error of the GPU's tanh instruction, twice its documented value. */
static const double TANH_ERROR = 0x1p-10;
/* The spacing of fp16 subnormals: the error of a weight too small to have a relative one. */
static const double SUBNORMAL_ERROR = 0x1p-24;

enum { LANES = 8 }; /* inner loops of this fixed length are vectorised at -O2 */

/* What is known of one key, for the query in hand. */
struct weight {
    double p;     /* first its score, then its probability */
    double tanh;  /* 0 without a softcap */
    double keep;  /* what dropout multiplies p by */
    double error; /* relative, in p, apart from 16-bit rounding */
    bool hidden;  /* by the bias or the mask; the rest is then not set */
};

struct pass {
    const struct attention *problem;
    struct reference *ref;
    double dp_error;        /* what float32 can add to dp - delta */
    struct weight *weights; /* indexed by the key's place in its sequence */
};

struct query {
    int sequence, head;
    int index, position;   /* among its sequence's queries, and among the keys */
    int first, end;        /* the keys that it sees */
    size_t row;            /* its (token, head) */
    size_t key_row;        /* the (token, KV head) of its sequence's key 0 */
    double scale, v_scale; /* with the descales in them */
};

static double dot(const double *a, const double *b, int count)
{
    double s[LANES] = {0};

    for (int i = 0; i < count; i += LANES) {
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            s[lane] += a[i + lane] * b[i + lane];
    }
    return ((s[0] + s[2]) + (s[4] + s[6])) + ((s[1] + s[3]) + (s[5] + s[7]));
}

static void add_scaled(double *restrict sum, double factor, const double *restrict row, int count)
{
    for (int i = 0; i < count; i += LANES) {
#pragma GCC unroll 8
        for (int lane = 0; lane < LANES; lane++)
            sum[i + lane] += factor * row[i + lane];
    }
}

/* Adds weight * `input` to a row of `result`, and what an error in the weight can do to it. */
static void add_term(struct expected *result, size_t row, double weight, struct slack error,
                     const double *input)
{
    add_scaled(result->values + row * result->width, weight, input, result->width);
    result->slack[row].rounding += error.rounding;
    result->slack[row].fixed += error.fixed + SUBNORMAL_ERROR;
}

static struct slack error_of(double weight, double relative_error)
{
    return (struct slack){ROUNDINGS * fabs(weight), relative_error * fabs(weight)};
}

static size_t key_row(const struct attention *a, const struct query *query, int key)
{
    return query->key_row + (size_t)key * a->kv_heads;
}

size_t per_score_rows(const struct per_score *tensor)
{
    return (size_t)tensor->batch * tensor->heads * tensor->queries;
}

static size_t entry_of(const struct attention *a, const struct per_score *tensor,
                       const struct query *query, int key)
{
    size_t plane =
        (size_t)(query->sequence % tensor->batch) * tensor->heads + query->head % tensor->heads;

    return (plane * tensor->queries + query->index % tensor->queries) * a->max_keys + key;
}

/* With the mask in it: -infinity for a key that either hides. */
static double bias_of(const struct attention *a, const struct query *query, int key)
{
    double bias = a->bias.values ? a->bias.values[entry_of(a, &a->bias, query, key)] : 0;
    bool masked = a->mask.values && a->mask.values[entry_of(a, &a->mask, query, key)] == 0;

    return masked || bias <= ATTENTION_BF16_LOWEST ? -INFINITY : bias;
}

/* Fills in the scores, and returns the largest. */
static double score_keys(const struct pass *pass, const struct query *query)
{
    const struct attention *a = pass->problem;
    const int d = a->head_dim, d_v = a->head_dim_v;
    double slope = a->slopes ? a->slopes[query->sequence * a->heads + query->head] : 0;
    double largest = -INFINITY;

    for (int j = query->first; j < query->end; j++) {
        struct weight *w = &pass->weights[j];
        bool dropped = a->dropped && a->dropped[query->row * a->max_keys + j];
        size_t key = key_row(a, query, j);
        double bias = bias_of(a, query, j);

        w->hidden = isinf(bias);
        if (w->hidden)
            continue;
        double score = dot(a->q + query->row * d, a->k + key * d, d);
        if (a->qv)
            score += dot(a->qv + query->row * d_v, a->v + key * d_v, d_v);
        score *= query->scale;
        w->tanh = a->softcap > 0 ? tanh(score / a->softcap) : 0;
        if (a->softcap > 0)
            score = a->softcap * w->tanh;
        w->p = score - slope * abs(query->position - j) + bias;
        w->keep = dropped ? 0 : 1 / (1 - a->dropout_p);
        w->error = FLOAT32_ERROR + TANH_ERROR * a->softcap * fabs(w->tanh);
        largest = w->p > largest ? w->p : largest;
    }
    return largest;
}

static void forward(const struct pass *pass, const struct query *query)
{
    const struct attention *a = pass->problem;
    struct reference *ref = pass->ref;
    double sink = a->sinks ? a->sinks[query->head] : -INFINITY;
    double largest = fmax(score_keys(pass, query), sink);
    double sum = a->sinks ? exp(sink - largest) : 0;
    double sum_error = sum * FLOAT32_ERROR;

    for (int j = query->first; j < query->end; j++) {
        struct weight *w = &pass->weights[j];

        if (w->hidden)
            continue;
        w->p = exp(w->p - largest);
        sum += w->p;
        sum_error += w->p * w->error;
    }
    ref->lse.values[query->row] = largest + log(sum);
    ref->lse.slack[query->row] =
        (struct slack){1, fmax(sum_error / sum, FLOAT32_SCORE_ERROR * fabs(largest))};

    for (int j = query->first; j < query->end; j++) {
        struct weight *w = &pass->weights[j];

        if (w->hidden)
            continue;
        w->p /= sum;
        w->error += sum_error / sum;
        double weight = w->p * w->keep * query->v_scale;
        add_term(&ref->out, query->row, weight, error_of(weight, w->error),
                 a->v + key_row(a, query, j) * a->head_dim_v);
    }
}

/* A sink is a key whose dp is 0, and whose score is itself. */
static void add_sink_gradient(const struct pass *pass, const struct query *query)
{
    struct reference *ref = pass->ref;
    const struct slack *delta_error = &ref->delta.slack[query->row];
    double p = exp(pass->problem->sinks[query->head] - ref->lse.values[query->row]);
    double term = p * ref->delta.values[query->row];
    struct slack *slack = &ref->dsinks.slack[query->head];

    ref->dsinks.values[query->head] -= term;
    slack->rounding += p * delta_error->rounding;
    slack->fixed += p * delta_error->fixed + FLOAT32_ERROR * fabs(term);
}

/* `ds` and its `error` have the scale in them, which a bias does not get. */
static void add_bias_gradient(const struct pass *pass, size_t entry, double ds, struct slack error)
{
    struct expected *dbias = &pass->ref->dbias;
    const double scale = pass->problem->scale;

    dbias->values[entry] += ds / scale;
    dbias->slack[entry].rounding += error.rounding / fabs(scale);
    dbias->slack[entry].fixed += error.fixed / fabs(scale) + SUBNORMAL_ERROR +
                                 FLOAT32_SCORE_ERROR * fabs(dbias->values[entry]);
}

/* With dp = keep * dout.v and delta = dout.out - dlse, the gradient of a score is p * (dp - delta).
 */
static void backward(const struct pass *pass, const struct query *query)
{
    const struct attention *a = pass->problem;
    struct reference *ref = pass->ref;
    const int d = a->head_dim, d_v = a->head_dim_v;
    const double *out = ref->out.values + query->row * d_v;
    const double *dout = a->dout + query->row * d_v;
    double delta = dot(dout, out, d_v) - (a->dlse ? a->dlse[query->row] : 0);
    double delta_error = pass->dp_error;
    double delta_rounding = 0; /* a kernel has only the rounded out to make delta from */

    for (int c = 0; c < d_v; c++)
        delta_rounding += fabs(dout[c] * out[c]);

    for (int j = query->first; j < query->end; j++) {
        const struct weight *w = &pass->weights[j];

        if (w->hidden)
            continue;
        size_t key = key_row(a, query, j);
        double dp = w->keep * dot(dout, a->v + key * d_v, d_v);
        double uncapped = a->scale * w->p * (dp - delta);
        double ds = uncapped * (1 - w->tanh * w->tanh);
        struct slack error = error_of(ds, w->error);

        error.rounding += fabs(a->scale) * w->p * delta_rounding;
        error.fixed += fabs(a->scale) * w->p * pass->dp_error;
        error.fixed += fabs(uncapped) * 2 * TANH_ERROR * w->tanh * w->tanh;
        add_term(&ref->dq, query->row, ds, error, a->k + key * d);
        add_term(&ref->dk, key, ds, error, a->q + query->row * d);
        add_term(&ref->dv, key, w->p * w->keep, error_of(w->p * w->keep, w->error), dout);
        if (a->dbias.values)
            add_bias_gradient(pass, entry_of(a, &a->dbias, query, j), ds, error);
        delta_error += w->p * w->error * fabs(dp); /* for a kernel that sums p * dp instead */
    }
    ref->delta.values[query->row] = delta;
    ref->delta.slack[query->row] = (struct slack){delta_rounding, delta_error};
    if (a->sinks)
        add_sink_gradient(pass, query);
}

static void keep_keys(struct query *query, int first, int end)
{
    query->first = first > query->first ? first : query->first;
    query->end = end < query->end ? end : query->end;
}

static void apply_masks(const struct attention *a, struct query *query)
{
    const int position = query->position;

    if (a->window_left >= 0)
        keep_keys(query, position - a->window_left, query->end);
    if (a->window_right >= 0)
        keep_keys(query, 0, position + a->window_right + 1);
    if (a->chunk > 0) {
        int first = (int)floor((double)position / a->chunk) * a->chunk;
        keep_keys(query, first, first + a->chunk);
    }
    while (query->first < query->end && isinf(bias_of(a, query, query->first)))
        query->first++;
}

static void attend(const struct pass *pass, int sequence, int head, int token)
{
    const struct attention *a = pass->problem;
    int keys = a->k_start[sequence + 1] - a->k_unused[sequence] - a->k_start[sequence];
    int kv_head = head / (a->heads / a->kv_heads);
    const double *descales = a->descales
                                 ? a->descales + (sequence * a->kv_heads + kv_head) * DESCALE_COUNT
                                 : (const double[DESCALE_COUNT]){1, 1, 1};
    struct query query = {
        .sequence = sequence,
        .head = head,
        .index = token - a->q_start[sequence],
        .position = keys - (a->q_start[sequence + 1] - a->q_unused[sequence] - token),
        .end = keys,
        .row = (size_t)token * a->heads + head,
        .key_row = (size_t)a->k_start[sequence] * a->kv_heads + kv_head,
        .scale = a->scale * descales[DESCALE_Q] * descales[DESCALE_K],
        .v_scale = descales[DESCALE_V],
    };

    apply_masks(a, &query);
    if (query.first >= query.end && !a->sinks)
        return;
    forward(pass, &query);
    if (a->dout)
        backward(pass, &query);
}

/* For a result of `rows` rows that sums rows of `input`. */
static struct expected expected_new(struct arena *arena, size_t rows, int width,
                                    const double *input, size_t input_rows)
{
    double *sizes = arena_alloc(arena, width, sizeof *sizes);

    for (size_t row = 0; row < input_rows; row++, input += width)
        for (int c = 0; c < width; c++)
            sizes[c] = fabs(input[c]) > sizes[c] && isfinite(input[c]) ? fabs(input[c]) : sizes[c];
    return (struct expected){
        .values = arena_alloc(arena, rows * width, sizeof(double)),
        .slack = arena_alloc(arena, rows, sizeof(struct slack)),
        .sizes = sizes,
        .width = width,
    };
}

static struct expected scalars_new(struct arena *arena, size_t rows)
{
    return expected_new(arena, rows, 1, &(double){1}, 1);
}

static struct expected scalars_from(struct arena *arena, const double *values, size_t rows)
{
    struct expected result = scalars_new(arena, rows);

    memcpy(result.values, values, rows * sizeof *values);
    return result;
}

static double largest_size(const struct expected *result)
{
    double largest = 0;

    for (int c = 0; c < result->width; c++)
        largest = fmax(largest, result->sizes[c]);
    return largest;
}

void reference_compute(struct arena *arena, const struct attention *problem, struct reference *ref)
{
    const int d = problem->head_dim, d_v = problem->head_dim_v;
    size_t q_rows = (size_t)problem->q_tokens * problem->heads;
    size_t k_rows = (size_t)problem->k_tokens * problem->kv_heads;
    struct pass pass = {
        .problem = problem,
        .ref = ref,
        .weights = arena_alloc(arena, problem->max_keys, sizeof(struct weight)),
    };

    *ref = (struct reference){.out = expected_new(arena, q_rows, d_v, problem->v, k_rows),
                              .lse = scalars_new(arena, q_rows)};
    for (size_t row = 0; row < q_rows; row++)
        ref->lse.values[row] = problem->empty_lse_negative ? -INFINITY : INFINITY;
    if (problem->dout) {
        ref->dq = expected_new(arena, q_rows, d, problem->k, k_rows);
        ref->dk = expected_new(arena, k_rows, d, problem->q, q_rows);
        ref->dv = expected_new(arena, k_rows, d_v, problem->dout, q_rows);
        ref->delta = scalars_new(arena, q_rows);
        ref->dsinks = scalars_new(arena, problem->heads);
        if (problem->dbias.values)
            ref->dbias = scalars_from(arena, problem->dbias.values,
                                      per_score_rows(&problem->dbias) * problem->max_keys);
        pass.dp_error =
            FLOAT32_COLUMN_ERROR * d_v * largest_size(&ref->dv) * largest_size(&ref->out);
    }
    for (int b = 0; b < problem->batch; b++)
        for (int head = 0; head < problem->heads; head++)
            for (int token = problem->q_start[b];
                 token < problem->q_start[b + 1] - problem->q_unused[b]; token++)
                attend(&pass, b, head, token);
}

bool attention_uses(const struct attention *problem, bool key, int token)
{
    const int *start = key ? problem->k_start : problem->q_start;
    const int *unused = key ? problem->k_unused : problem->q_unused;

    for (int b = 0; b < problem->batch; b++)
        if (start[b] <= token && token < start[b + 1] - unused[b])
            return true;
    return false;
}
