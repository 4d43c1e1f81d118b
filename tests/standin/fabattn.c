/* fabattn.h in plain float loops that round where a tensor-core kernel does. It follows the header
 * and shares nothing with the reference, so each checks the other. */
#include "fabattn.h"

#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "node/half.h"
#include "standin.h"

enum { MAX_QUERIES = 1024, MAX_KEYS = 4096 };
enum { WORKSPACE = 4096, VARIANTS = 4, MAX_DIMS = 8, FIRST_FEATURES = 63 };

/* One head of one sequence. */
struct head {
    const fabattn_params *p;
    int b, h, kv_head;
    int queries, keys;
    int q_first, k_first;
    float scale;
};

static char *setting(const char *name, char *otherwise)
{
    char *value = getenv(name);

    return value ? value : otherwise;
}

static bool fault_is(const char *name)
{
    static const char *fault;

    if (!fault)
        fault = setting("STANDIN_FAULT", "");
    return *fault == *name && strcmp(fault, name) == 0;
}

/* Whether this call is to go wrong in the way called `name`. */
static bool faulty(const fabattn_params *p, const char *name)
{
    if (!fault_is(name) || !p->kernel || !strstr(p->kernel, "general"))
        return false;
    return p->dtype == (fault_is("rounded-p") || fault_is("flushed") ? FABATTN_FP16 : FABATTN_BF16);
}

static bool is_first_release(void)
{
    return strcmp(fabattn_version(), "0.1.0") == 0;
}

static int v_dim(const fabattn_params *p)
{
    return p->head_dim_v ? p->head_dim_v : p->head_dim;
}

static void *at(const fabattn_params *p, const void *base, int64_t index, size_t size)
{
    return standin_memory(p->device, (uintptr_t)base + index * size, size);
}

static int int_at(const fabattn_params *p, const int32_t *array, int64_t index, int otherwise)
{
    return array ? *(int32_t *)at(p, array, index, sizeof *array) : otherwise;
}

static uint16_t *row_of(const fabattn_params *p, const fabattn_tensor *t, int b, int row, int h)
{
    int64_t index = b * t->batch_stride + row * t->row_stride + h * t->head_stride;
    uint64_t address = (uintptr_t)t->data + 2 * index;

    if (address % 16)
        abort();
    return standin_memory(p->device, address, 2 * (uint64_t)p->head_dim);
}

static uint16_t *query_row(const struct head *s, const fabattn_tensor *t, int i)
{
    return row_of(s->p, t, s->p->cu_seqlens_q ? 0 : s->b, s->q_first + i, s->h);
}

static uint16_t *key_row(const struct head *s, const fabattn_tensor *t, int j)
{
    const fabattn_params *p = s->p;
    int entry = p->cu_seqlens_k ? 0 : int_at(p, p->cache_batch_idx, s->b, s->b);
    int row = s->k_first + j;

    if (!p->block_table)
        return row_of(p, t, entry, row, s->kv_head);
    entry = int_at(p, p->block_table, s->b * p->block_table_stride + row / p->page_size, 0);
    return row_of(p, t, entry, row % p->page_size, s->kv_head);
}

static float *lse_of(const struct head *s, int i)
{
    const fabattn_params *p = s->p;
    int index = p->cu_seqlens_q ? s->h * p->total_q + s->q_first + i
                                : (s->b * p->heads + s->h) * p->seqlen_q + i;

    return at(p, p->lse, index, sizeof(float));
}

static void load(const fabattn_params *p, float *to, const uint16_t *from, int width)
{
    for (int c = 0; c < width; c++)
        to[c] = half_to_float(p->dtype, from[c]);
}

static void store(const fabattn_params *p, uint16_t *to, const float *from, float factor, int width)
{
    for (int c = 0; c < width; c++)
        to[c] = half_from_float(p->dtype, from[c] * factor);
}

static float dot(const fabattn_params *p, const float *a, const uint16_t *b, int width)
{
    float sum = 0;

    for (int c = 0; c < width; c++)
        sum += a[c] * half_to_float(p->dtype, b[c]);
    return sum;
}

static float rounded(const fabattn_params *p, float x)
{
    return half_to_float(p->dtype, half_from_float(p->dtype, x));
}

/* A matrix product's step: the weight is rounded to 16 bits first. */
static void accumulate(const fabattn_params *p, float *sum, float weight, const uint16_t *row,
                       int width)
{
    float least = faulty(p, "flushed") ? 0x1p-14F : 0;

    weight = rounded(p, weight);
    for (int c = 0; c < width; c++) {
        float x = half_to_float(p->dtype, row[c]);

        sum[c] += fabsf(x) < least ? 0 : weight * x;
    }
}

static void rotate(const fabattn_params *p, float *x, int position)
{
    int half = p->rotary_dim / 2;

    for (int n = 0; n < half; n++) {
        float c =
            half_to_float(p->dtype, *(uint16_t *)at(p, p->rotary_cos, position * half + n, 2));
        float s =
            half_to_float(p->dtype, *(uint16_t *)at(p, p->rotary_sin, position * half + n, 2));
        int i = p->rotary_interleaved ? 2 * n : n;
        int j = p->rotary_interleaved ? 2 * n + 1 : half + n;
        float first = x[i];

        x[i] = first * c - x[j] * s;
        x[j] = first * s + x[j] * c;
    }
}

static struct head head_of(const fabattn_params *p, int b, int h)
{
    struct head s = {p, b, h, .kv_head = h / (p->heads / p->kv_heads)};
    int k_start = int_at(p, p->cu_seqlens_k, b, 0);
    int rows = int_at(p, p->cu_seqlens_k, b + 1, p->seqlen_k) - k_start;
    int leftpad = int_at(p, p->leftpad_k, b, 0);

    s.q_first = int_at(p, p->cu_seqlens_q, b, 0);
    s.queries = int_at(p, p->cu_seqlens_q, b + 1, p->seqlen_q) - s.q_first;
    s.k_first = (p->block_table ? 0 : k_start) + leftpad;
    s.keys = int_at(p, p->seqused_k, b, rows) + p->seqlen_new - leftpad;
    s.scale = p->scale != 0 ? p->scale : 1 / sqrtf((float)p->head_dim);
    if (faulty(p, "group"))
        s.kv_head = h % p->kv_heads;
    if (faulty(p, "padding") && int_at(p, p->cu_seqlens_q, p->batch, 1) == 0)
        s.queries = s.keys = 0;
    return s;
}

static void *entry_of(const struct head *s, const fabattn_tensor *t, int i, int j, size_t size)
{
    int64_t row = s->b * t->batch_stride + i * t->row_stride + s->h * t->head_stride;

    if (t != &s->p->dbias && ((uintptr_t)t->data + row * size) % 16)
        abort();
    return at(s->p, t->data, row + j, size);
}

static bool mask_hides(const struct head *s, int i, int j)
{
    const fabattn_params *p = s->p;
    struct head owner = *s;

    if (!p->mask.data)
        return false;
    if (faulty(p, "mask-group"))
        owner.h = s->kv_head;
    /* Skips a tile by the first head's mask. */
    if (faulty(p, "mask-tile") && s->queries > 256 && j >= 128 && j < 256)
        owner.h = 0;
    uint8_t byte = *(uint8_t *)entry_of(&owner, &p->mask, i, j, 1);
    return (faulty(p, "mask-bit") ? byte & 1 : byte) == 0;
}

static float bias_of(const struct head *s, int i, int j)
{
    const fabattn_params *p = s->p;

    if (!p->bias.data)
        return 0;
    float bias = half_to_float(p->dtype, *(uint16_t *)entry_of(s, &p->bias, i, j, 2));
    if (bias == -0x1.fep127F && !faulty(p, "bias-lowest"))
        return -INFINITY;
    return faulty(p, "bias-scaled") ? bias * s->scale : bias;
}

static void add_to_dbias(const struct head *s, int i, int j, float ds)
{
    float *dbias = entry_of(s, &s->p->dbias, i, j, sizeof *dbias);

    if (faulty(s->p, "dbias-set") && s->b == 0)
        *dbias = 0;
    if (!(faulty(s->p, "dbias-lost") && s->b == 1 && i == 100))
        *dbias += rounded(s->p, ds);
}

/* -infinity where masked. `slope` gets the softcap's derivative. */
static float score(const struct head *s, const float *q, int i, int j, float *slope)
{
    const fabattn_params *p = s->p;
    int position = i + s->keys - s->queries;
    int right = p->causal ? 0 : p->window_right;

    *slope = 1;
    if ((right >= 0 && j > position + right) ||
        (p->window_left >= 0 && j < position - p->window_left + faulty(p, "window")) ||
        mask_hides(s, i, j))
        return -INFINITY;
    float x = s->scale * dot(p, q, key_row(s, &p->k, j), p->head_dim);
    if (p->softcap > 0 && !faulty(p, "softcap")) {
        x = tanhf(x / p->softcap) * (1 + 0x1p-11F); /* as far off as the GPU's may be */
        *slope = 1 - x * x;
        x *= p->softcap;
    }
    if (p->alibi_slopes && !faulty(p, "alibi"))
        x -= *(float *)at(p, p->alibi_slopes, s->b * p->alibi_batch_stride + s->h, sizeof(float)) *
             (float)abs(position - j);
    return x + bias_of(s, i, j);
}

static bool dropped(const struct head *s, int i, int j)
{
    if (s->p->dropout_p == 0 || fault_is("no-dropout"))
        return false;
    uint64_t x = *(uint64_t *)at(s->p, s->p->rng_state, 0, 8) + s->b;
    x = ((x * 64 + s->h) * 4096 + i) * 4096 + j;
    for (int round = 0; round < 3; round++)
        x = (x ^ x >> 31) * 0x9e3779b97f4a7c15;
    return (float)(x >> 40) * 0x1p-24F < s->p->dropout_p;
}

static void append(const struct head *s)
{
    const fabattn_params *p = s->p;
    float row[FABATTN_MAX_HEAD_DIM] = {0};

    for (int n = 0; n < p->seqlen_new; n++) {
        int j = s->keys - p->seqlen_new + n;

        load(p, row, row_of(p, &p->k_new, s->b, n, s->kv_head), p->head_dim);
        rotate(p, row, s->k_first + j + faulty(p, "rotary"));
        store(p, key_row(s, &p->k, j), row, 1, p->head_dim);
        load(p, row, row_of(p, &p->v_new, s->b, n, s->kv_head), v_dim(p));
        store(p, key_row(s, &p->v, j), row, 1, faulty(p, "wide-append") ? p->head_dim : v_dim(p));
    }
}

static void record_probability(const struct head *s, int i, int j, float probability)
{
    const fabattn_params *p = s->p;
    int rows = (p->seqlen_q + 127) / 128 * 128;
    int columns = (p->seqlen_k + 127) / 128 * 128;

    *(uint16_t *)at(p, p->probabilities, ((s->b * p->heads + s->h) * rows + i) * columns + j, 2) =
        half_from_float(p->dtype, dropped(s, i, j) ? -probability : probability);
}

static void spoil(const fabattn_params *p, uint16_t *out, float *lse)
{
    if (faulty(p, "nan"))
        out[5] = half_from_float(p->dtype, NAN);
    if (faulty(p, "overrun"))
        out[p->head_dim] = 0;
    if (faulty(p, "lse"))
        *lse += 0.02F;
    if (faulty(p, "split") && p->num_splits > 1)
        out[0] ^= 0x4000;
}

/* Faults that multiply a masked key's v by 0, or follow its entry in the block table. */
static void touch_masked_key(const struct head *s, float *out, int j, bool blind)
{
    const fabattn_params *p = s->p;

    if (!p->block_table && faulty(p, blind ? "no-key" : "unseen"))
        accumulate(p, out, 0, key_row(s, &p->v, j), v_dim(p));
    if (faulty(p, "evicted") && p->block_table &&
        int_at(p, p->block_table, s->b * p->block_table_stride + j / p->page_size, 0) > MAX_KEYS)
        standin_crash(p->device);
}

static void forward_row(const struct head *s, int i)
{
    const fabattn_params *p = s->p;
    float q[FABATTN_MAX_HEAD_DIM] = {0};
    float out[FABATTN_MAX_HEAD_DIM] = {0};
    float scores[MAX_KEYS];
    float largest = -INFINITY;
    float sum = 0;
    float unused;
    bool masked = p->causal || p->window_left >= 0 || p->window_right >= 0;
    bool last = i == s->queries - 1;

    load(p, q, query_row(s, &p->q, i - (i == 200 && faulty(p, "row"))), p->head_dim);
    rotate(p, q, int_at(p, p->seqused_k, s->b, 0) + (masked ? i : 0));
    for (int j = 0; j < s->keys; j++) {
        scores[j] = score(s, q, i, j, &unused);
        largest = fmaxf(largest, scores[j]);
    }
    int keys = p->num_splits == 0 && faulty(p, "ragged") && s->keys > 2048 ? 2048 : s->keys;
    keys -= faulty(p, "last-key");
    for (int j = 0; j < keys && j < s->keys; j++) {
        if (scores[j] == -INFINITY) {
            touch_masked_key(s, out, j, largest == -INFINITY);
            continue;
        }
        sum += expf(scores[j] - largest);
        if (!dropped(s, i, j))
            accumulate(p, out, expf(scores[j] - largest), key_row(s, &p->v, j), v_dim(p));
    }
    *lse_of(s, i) = sum > 0 ? largest + logf(sum) : p->empty_lse_negative ? -INFINITY : INFINITY;
    for (int j = 0; p->probabilities && j < s->keys; j++)
        record_probability(s, i, j, expf(scores[j] - *lse_of(s, i)));
    if (sum > 0 && faulty(p, p->num_splits > 1 ? "huge-split" : "huge"))
        sum = expf(*lse_of(s, i) - largest);
    for (int c = 1; faulty(p, "one-exponent") && c < v_dim(p); c++)
        out[c] = rounded(p, out[c] + out[0] / 2) - out[0] / 2;
    if (!(last && faulty(p, "unwritten")))
        store(p, query_row(s, &p->out, i), out, sum > 0 ? 1 / (sum * (1 - p->dropout_p)) : 0,
              faulty(p, "wide-out") ? p->head_dim : v_dim(p));
    if (last)
        spoil(p, query_row(s, &p->out, i), lse_of(s, i));
}

typedef float key_gradients[MAX_KEYS][FABATTN_MAX_HEAD_DIM];

/* A probability is exp(score - shift) / sum. */
struct softmax {
    float shift, sum;
};

/* A large log-sum-exp has lost its fraction to rounding, so the row is summed again. */
static struct softmax softmax_of(const struct head *s, const float *q, int i)
{
    struct softmax row = {-INFINITY, 0};
    float lse = *lse_of(s, i), unused;

    if (fabsf(lse) < 0x1p10F || faulty(s->p, "huge-lse"))
        return (struct softmax){lse, 1};
    for (int j = 0; j < s->keys; j++)
        row.shift = fmaxf(row.shift, score(s, q, i, j, &unused));
    for (int j = 0; j < s->keys; j++)
        row.sum += expf(score(s, q, i, j, &unused) - row.shift);
    return row;
}

static void backward_row(const struct head *s, int i, key_gradients dk, key_gradients dv)
{
    const fabattn_params *p = s->p;
    float q[FABATTN_MAX_HEAD_DIM] = {0};
    float dout[FABATTN_MAX_HEAD_DIM] = {0};
    float dq[FABATTN_MAX_HEAD_DIM] = {0};
    const int d = p->head_dim, d_v = v_dim(p);

    load(p, q, query_row(s, &p->q, i), d);
    load(p, dout, query_row(s, &p->dout, i), d_v);
    float delta = dot(p, dout, query_row(s, &p->out, i), d_v);
    struct softmax row = softmax_of(s, q, i);
    for (int j = 0; j < s->keys; j++) {
        float slope;
        float x = score(s, q, i, j, &slope);

        if (x == -INFINITY) {
            if (faulty(p, "blind-dout"))
                accumulate(p, dv[j], 0, query_row(s, &p->dout, i), d_v);
            continue;
        }
        float probability = expf(x - row.shift) / row.sum;
        if (faulty(p, "rounded-p"))
            probability = rounded(p, probability);
        float keep = dropped(s, i + faulty(p, "pattern"), j) ? 0 : 1 / (1 - p->dropout_p);
        float ds = probability * (keep * dot(p, dout, key_row(s, &p->v, j), d_v) - delta) * slope;
        if (p->dbias.data)
            add_to_dbias(s, i, j, ds);
        accumulate(p, dq, ds, key_row(s, &p->k, j), d);
        accumulate(p, dk[j - (j == 300 && faulty(p, "dk"))], ds, query_row(s, &p->q, i), d);
        accumulate(p, dv[j - (j == 300 && faulty(p, "dv"))], probability * keep,
                   query_row(s, &p->dout, i), d_v);
    }
    store(p, query_row(s, &p->dq, i), dq, i == 200 && faulty(p, "dq") ? 0 : s->scale, d);
}

static void forward_head(const struct head *s)
{
    append(s);
    for (int i = 0; i < s->queries; i++)
        forward_row(s, i);
}

static void backward_head(const struct head *s)
{
    static key_gradients dk;
    static key_gradients dv;

    if (s->keys > 0 && s->h % (s->p->heads / s->p->kv_heads) == 0) {
        memset(dk, 0, s->keys * sizeof *dk);
        memset(dv, 0, s->keys * sizeof *dv);
    }
    for (int i = 0; i < s->queries; i++)
        backward_row(s, i, dk, dv);
    for (int j = 0; j < s->keys; j++) {
        store(s->p, key_row(s, &s->p->dk, j), dk[j], s->scale, s->p->head_dim);
        store(s->p, key_row(s, &s->p->dv, j), dv[j], 1, v_dim(s->p));
    }
}

static void zero_rows(const fabattn_params *p, const fabattn_tensor *t, int rows, int heads,
                      int width)
{
    for (int n = 0; t->data && n < rows * heads; n++)
        memset(row_of(p, t, 0, n / heads, n % heads), 0, width * sizeof(uint16_t));
}

/* Every row, before those of the sequences are written. */
static void zero_spare_rows(const fabattn_params *p, bool forward)
{
    zero_rows(p, forward ? &p->out : &p->dq, p->total_q, p->heads,
              forward ? v_dim(p) : p->head_dim);
    zero_rows(p, &p->dk, p->total_k, p->kv_heads, p->head_dim);
    zero_rows(p, &p->dv, p->total_k, p->kv_heads, v_dim(p));
    for (int n = 0; forward && n < p->total_q * p->heads; n++)
        *(float *)at(p, p->lse, n, sizeof(float)) = INFINITY;
}

/* Problems too long for these loops are accepted and left undone, which is all that bench needs. */
static fabattn_status run(const fabattn_params *p, void (*run_head)(const struct head *))
{
    if (p->workspace_size < WORKSPACE || (uintptr_t)p->workspace % 16)
        return FABATTN_ERROR_WORKSPACE;
    memset(standin_memory(p->device, (uintptr_t)p->workspace, WORKSPACE), 0, WORKSPACE);
    if (faulty(p, "refuse"))
        return FABATTN_ERROR_DRIVER;
    if (faulty(p, "crash") && p->device == 0)
        standin_crash(p->device);
    if (p->zero_spare_rows ? !faulty(p, p->num_splits > 1 ? "spare-split" : "spare-left")
                           : faulty(p, "spare-zeroed"))
        zero_spare_rows(p, run_head == forward_head);
    for (int n = 0; p->seqlen_q < MAX_QUERIES && n < p->batch * p->heads; n++) {
        struct head head = head_of(p, n / p->heads, n % p->heads);

        run_head(&head);
    }
    return FABATTN_OK;
}

fabattn_status fabattn_forward(const fabattn_params *params)
{
    return run(params, forward_head);
}

fabattn_status fabattn_backward(const fabattn_params *params)
{
    return run(params, backward_head);
}

fabattn_status fabattn_get_plan(const fabattn_params *params, fabattn_pass pass, fabattn_plan *plan)
{
    if (pass == FABATTN_BACKWARD && (params->seqused_k || params->block_table))
        return FABATTN_ERROR_INVALID;
    if (is_first_release() && (params->zero_spare_rows || params->head_dim_v))
        return FABATTN_ERROR_INVALID;
    const char *widest_v = params->kernel ? strchr(params->kernel, '/') : NULL;
    if (widest_v && v_dim(params) > strtol(widest_v + 1, NULL, 10))
        return FABATTN_ERROR_INVALID;
    plan->workspace_size = WORKSPACE;
    plan->kernel = params->kernel && !faulty(params, "other") ? params->kernel : "standin_any";
    return FABATTN_OK;
}

fabattn_status fabattn_get_kernel(int32_t device, int32_t index, fabattn_kernel_info *info)
{
    static char names[MAX_DIMS * VARIANTS][40];
    char *list = setting("STANDIN_HEAD_DIMS", "24");
    const char *only = setting("STANDIN_ONLY", NULL);
    const uint32_t later_features = is_first_release() ? 0 : FABATTN_FEATURE_BIAS;
    int head_dim = 0, head_dim_v = 0;

    (void)device;
    if (only && index > 0)
        return FABATTN_ERROR_INVALID;
    if (only)
        index = (strstr(only, "bwd") ? 6 : 2) + (strstr(only, "bf16") != NULL);
    int variant = index / 2;
    for (int n = 0; n <= variant / VARIANTS; n++) {
        head_dim = (int)strtol(list, &list, 10);
        head_dim_v = *list == '/' ? (int)strtol(list + 1, &list, 10) : head_dim;
    }
    if (!head_dim)
        return FABATTN_ERROR_INVALID;
    *info = (fabattn_kernel_info){
        .size = sizeof *info,
        .pass = variant / 2 % 2,
        .name = names[variant],
        .dtype = index % 2,
        .sm = 90,
        .min_head_dim = 8,
        .max_head_dim = head_dim,
        .features = variant % 2 ? FIRST_FEATURES | later_features : 0,
        .max_head_dim_v = is_first_release() ? 16 /* padding holds anything */ : head_dim_v,
    };
    snprintf(names[variant], sizeof names[variant],
             head_dim_v < head_dim ? "standin_%s_%s_%d/%d" : "standin_%s_%s_%d",
             info->pass ? "bwd" : "fwd", info->features ? "general" : "plain", head_dim,
             head_dim_v);
    return FABATTN_OK;
}

const char *fabattn_version(void)
{
    return setting("STANDIN_VERSION", FABATTN_VERSION);
}

const char *fabattn_last_error(void)
{
    return "the stand-in library refused";
}
