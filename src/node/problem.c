#include "node/problem.h"

#include "node/random.h"

#include <math.h>
#include <string.h>

enum {
    SOFTCAP = FABATTN_FEATURE_SOFTCAP,
    ALIBI = FABATTN_FEATURE_ALIBI,
    DROPOUT = FABATTN_FEATURE_DROPOUT,
    CACHE = FABATTN_FEATURE_CACHE,
    PAGED = FABATTN_FEATURE_PAGED,
    SPLIT = FABATTN_FEATURE_SPLIT,
    FORWARD_ONLY = CACHE | PAGED | SPLIT,
};

/* Tiles are up to 192 queries by 176 keys. Lengths are odd and unequal, and the long ones reach a
 * third tile. "Many" is more than a GPU has multiprocessors, so that a block takes a second tile
 * and a group of heads stays whole. The reference's time goes with the (query, key) pairs left by
 * the masks, about a million in all. */
// clang-format off
const struct scenario scenarios[] = {
    /* name, features, heads, KV heads, batch, queries, keys */
    {"unmasked", 0, 2, 2, 1, {203}, {365}, .gain = 0},
    {"causal", 0, 2, 1, 1, {397}, {541}, .causal = true},
    {"causal, more queries than keys", 0, 2, 2, 2, {233, 233}, {97, 97},
     .causal = true, .narrow = true},
    {"window", 0, 4, 2, 1, {419}, {451}, .window_left = 45, .window_right = 19,
     .deterministic = true},
    {"packed", 0, 4, 2, 5, {197, 0, 1, 70, 5}, {215, 9, 130, 70, 0},
     .packed = true, .causal = true},
    {"sharp softmax", 0, 3, 1, 1, {13}, {419}, .gain = 6},
    {"many tiles", 0, 32, 32, 5, {2, 2, 2, 2, 2}, {3, 3, 3, 3, 3}, .gain = 0},
    {"many causal tiles", 0, 112, 56, 5, {2, 2, 2, 2, 2}, {3, 3, 3, 3, 3}, .causal = true},
    {"softcap", SOFTCAP, 2, 1, 1, {199}, {227}, .causal = true, .gain = 1.5F},
    {"ALiBi", ALIBI, 2, 1, 2, {67, 67}, {211, 211}, .gain = -1},
    {"dropout", DROPOUT, 2, 1, 2, {141, 141}, {181, 181}, .causal = true},
    {"softcap, ALiBi and dropout", SOFTCAP | ALIBI | DROPOUT, 2, 2, 2, {33, 131}, {75, 140},
     .packed = true, .causal = true, .window_left = 60, .narrow = true},
    {"split keys", SPLIT, 4, 2, 2, {3, 3}, {731, 731}, .causal = true},
    {"cache", CACHE, 4, 1, 3, {2, 2, 2}, {389, 2, 70}, .appended = 2,
     .rotary = ROTARY_INTERLEAVED},
    {"paged, packed", PAGED, 2, 1, 2, {37, 3}, {201, 18}, .packed = true, .causal = true,
     .page_size = 48},
    {"paged cache, split keys", CACHE | PAGED | SPLIT, 8, 2, 2, {3, 3}, {562, 33}, .appended = 3,
     .rotary = ROTARY_HALVES, .causal = true, .page_size = 16, .narrow = true},
    {"decoding", CACHE | SPLIT, 8, 2, 3, {1, 1, 1}, {601, 0, 129}, .causal = true,
     .window_left = 400},

    {"attention sink", 0, 2, 1, 1, {5}, {331}, .inputs = INPUTS_SINK, .since_0_2 = true},
    {"outlier channels", 0, 2, 1, 1, {37}, {141}, .inputs = INPUTS_OUTLIERS, .since_0_2 = true},
    {"tiny scores", 0, 2, 1, 1, {19}, {141}, .inputs = INPUTS_TINY, .since_0_2 = true},
    {"huge scores", 0, 2, 1, 1, {37}, {301}, .inputs = INPUTS_HUGE, .gain = 1, .causal = true,
     .since_0_2 = true},
    {"huge scores, split keys", SPLIT, 4, 2, 1, {4}, {731}, .inputs = INPUTS_HUGE, .gain = 1,
     .since_0_2 = true},
    {"NaN in unused rows", 0, 2, 1, 3, {35, 211, 0}, {333, 20, 9}, .inputs = INPUTS_UNUSED_NAN,
     .packed = true, .causal = true, .window_left = 70, .since_0_2 = true},
    {"evicted pages", CACHE | PAGED, 4, 1, 2, {3, 3}, {500, 190}, .inputs = INPUTS_UNUSED_NAN,
     .causal = true, .window_left = 100, .page_size = 16, .since_0_2 = true},
    {"no key, beside infinities", 0, 1, 1, 1, {233}, {21}, .inputs = INPUTS_INFINITE,
     .causal = true, .since_0_2 = true},
    {"padded cu_seqlens", 0, 2, 1, 3, {131, 7, 30}, {40, 135, 30}, .packed = true, .padding = 5,
     .since_0_2 = true},
    {"spare rows, left alone", 0, 2, 1, 2, {67, 5}, {30, 71}, .packed = true, .spare = 3,
     .since_0_2 = true},
    {"spare rows, zeroed", 0, 2, 1, 2, {67, 5}, {30, 71}, .packed = true, .spare = 133,
     .padding = 2, .zero_spare_rows = true, .since_0_2 = true},
    {"spare rows, split keys", SPLIT, 2, 1, 2, {2, 1}, {401, 30}, .packed = true, .spare = 3,
     .padding = 2, .zero_spare_rows = true, .since_0_2 = true},
    {"narrower v", 0, 2, 1, 1, {139}, {197}, .causal = true, .narrow_v = true, .since_0_2 = true},
    {"narrower v, cache", CACHE | SPLIT, 4, 2, 2, {2, 2}, {389, 70}, .appended = 2,
     .narrow_v = true, .since_0_2 = true},
    {"ragged decoding", SPLIT, 4, 1, 4, {1, 1, 1, 2}, {30, 3001, 0, 129}, .gain = 2,
     .packed = true, .library_splits = true, .since_0_2 = true},
};
// clang-format on
const size_t scenario_count = ARRAY_LEN(scenarios);

struct head_dims scenario_head_dims(const struct scenario *scenario,
                                    const fabattn_kernel_info *kernel)
{
    uint32_t usable = kernel->features & ~(kernel->pass == FABATTN_BACKWARD ? FORWARD_ONLY : 0U);
    int narrower = kernel->max_head_dim - 8;
    int widest_v = kernel->max_head_dim_v; /* a library older than 0.2.0 leaves it 0 */

    if (scenario->features & ~usable || (scenario->since_0_2 && !widest_v))
        return (struct head_dims){0};
    int qk = scenario->narrow && narrower >= kernel->min_head_dim ? narrower : kernel->max_head_dim;
    int v = widest_v && widest_v < qk ? widest_v : qk;
    return (struct head_dims){qk, scenario->narrow_v ? v / 16 * 8 + 8 : v};
}

/* Values are n / `steps` for a whole n from -`limit` to `limit`. */
struct grid {
    int limit, steps;
};

/* bf16 holds 8 significant bits, fp16 more. A rotated value is at most 2 * 15 * 8 steps of 1/64. */
static const struct grid FINE = {127, 64}, ROTATABLE = {15, 8}, ROTARY_TABLE = {8, 8};

static double *random_values(struct arena *arena, uint64_t *state, size_t count, struct grid grid)
{
    double *values = arena_alloc(arena, count, sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = (double)random_within(state, grid.limit) / grid.steps;
    return values;
}

int problem_append_row(const struct problem *problem, int b)
{
    return problem->leftpad[b] + problem->scenario->keys[b] - problem->scenario->appended;
}

/* Turns every head of one token. */
static void rotate(const struct problem *problem, double *tensor, int token, int heads,
                   int position)
{
    int pairs = problem->rotary_dim / 2;
    bool interleaved = problem->scenario->rotary == ROTARY_INTERLEAVED;

    for (int head = 0; head < heads; head++) {
        double *row = tensor + ((size_t)token * heads + head) * problem->attention.head_dim;

        for (int pair = 0; pair < pairs; pair++) {
            double *x = row + (interleaved ? 2 * pair : pair);
            double *y = x + (interleaved ? 1 : pairs);
            double c = problem->cos[position * pairs + pair];
            double s = problem->sin[position * pairs + pair];
            double turned_x = *x * c - *y * s;

            *y = *x * s + *y * c;
            *x = turned_x;
        }
    }
}

static double *copy_values(struct arena *arena, const double *values, size_t count)
{
    return memcpy(arena_alloc(arena, count, sizeof *values), values, count * sizeof *values);
}

static void add_rotary(struct arena *arena, struct problem *problem, uint64_t *state, size_t q_size,
                       size_t k_size)
{
    const struct scenario *scenario = problem->scenario;
    struct attention *a = &problem->attention;
    bool masked = a->window_left >= 0 || a->window_right >= 0;

    /* Leaves some columns unturned. */
    problem->rotary_dim = a->head_dim > 16 ? (a->head_dim - 8) / 16 * 16 : a->head_dim;
    problem->rotary_positions = a->max_keys + 64;
    size_t table_size = (size_t)problem->rotary_positions * problem->rotary_dim / 2;
    problem->cos = random_values(arena, state, table_size, ROTARY_TABLE);
    problem->sin = random_values(arena, state, table_size, ROTARY_TABLE);
    problem->q_given = copy_values(arena, a->q, q_size);
    problem->k_given = copy_values(arena, a->k, k_size);

    for (int b = 0; b < a->batch; b++) {
        int row = problem_append_row(problem, b);

        for (int i = 0; i < scenario->queries[b]; i++)
            rotate(problem, a->q, a->q_start[b] + i, a->heads, masked ? row + i : row);
        for (int i = 0; i < scenario->appended; i++)
            rotate(problem, a->k, a->k_start[b + 1] - scenario->appended + i, a->kv_heads, row + i);
    }
}

static void multiply(double *values, int count, double factor)
{
    for (int i = 0; values && i < count; i++)
        values[i] *= factor;
}

static void scale_loss(struct attention *a, double factor)
{
    multiply(a->dout, a->q_tokens * a->heads * a->head_dim_v, factor);
}

/* The other keys' probabilities, near e^-17, are below fp16's range, but with the loss scaled their
 * dS is not. So a kernel that rounds P before it forms dS is far outside the bound on dk. */
static void add_sink(struct attention *a)
{
    enum { SCORE = 17, LOSS = 1024 };
    const int d = a->head_dim;

    for (int row = 0; row < a->q_tokens * a->heads; row++)
        a->q[row * d] = 2;
    memset(a->k, 0, sizeof *a->k * a->kv_heads * d);
    for (int row = 0; row < a->k_tokens * a->kv_heads; row++)
        a->k[row * d] = row < a->kv_heads ? round(SCORE / (2 * a->scale)) : 0;
    scale_loss(a, LOSS);
}

static void add_outliers(struct attention *a)
{
    enum { SIZE = 48 };

    for (int row = 0; row < a->k_tokens * a->kv_heads; row++) {
        double *k = &a->k[row * a->head_dim + 1], *v = &a->v[row * a->head_dim_v];

        *k = SIZE + round(4 * *k);
        *v = SIZE + round(4 * *v);
    }
}

static void make_tiny(struct attention *a)
{
    multiply(a->q, a->q_tokens * a->heads * a->head_dim, 0x1p-14);
    multiply(a->k, a->k_tokens * a->kv_heads * a->head_dim, 0x1p-14);
    scale_loss(a, 256); /* so that dq and dk are not subnormal too */
}

/* Small multiples of a power of two keep q.k exact in float32. Later keys repeat earlier ones. */
static void make_huge(struct attention *a)
{
    enum { UNIT = 4096, PERIOD = 199 };
    const int q_width = a->heads * a->head_dim, k_width = a->kv_heads * a->head_dim;

    for (int i = 0; i < a->q_tokens * q_width; i++)
        a->q[i] = UNIT * round(4 * (i / q_width % 2 ? -fabs(a->q[i]) : a->q[i]));
    for (int i = 0; i < a->k_tokens * k_width; i++)
        a->k[i] =
            i < PERIOD * k_width ? UNIT * ceil(4 * fabs(a->k[i])) : a->k[i - PERIOD * k_width];
    scale_loss(a, 0x1p-8); /* so that dk fits fp16 */
}

static void fill_tokens(double *tensor, int width, int first, int count, double value)
{
    for (int i = 0; tensor && i < count * width; i++)
        tensor[first * width + i] = value;
}

static void fill_keys(struct attention *a, int first, int count, double value)
{
    fill_tokens(a->k, a->kv_heads * a->head_dim, first, count, value);
    fill_tokens(a->v, a->kv_heads * a->head_dim_v, first, count, value);
}

/* For a causal mask with a window. */
static void poison_unused_rows(struct problem *problem)
{
    struct attention *a = &problem->attention;

    for (int b = 0; b < a->batch; b++) {
        int queries = problem->scenario->queries[b], keys = problem->scenario->keys[b];

        problem->evicted[b] = queries ? keys - queries - a->window_left : keys;
        fill_keys(a, a->k_start[b], problem->evicted[b], NAN);
        fill_tokens(a->q, a->heads * a->head_dim, a->q_start[b], queries - keys, NAN);
        fill_tokens(a->dout, a->heads * a->head_dim_v, a->q_start[b], queries - keys, NAN);
    }
}

static void set_sizes(struct problem *problem)
{
    const struct scenario *scenario = problem->scenario;
    struct attention *a = &problem->attention;

    a->q_start[0] = a->k_start[0] = scenario->spare;
    for (int b = 0; b < scenario->batch; b++) {
        a->q_start[b + 1] = a->q_start[b] + scenario->queries[b];
        a->k_start[b + 1] = a->k_start[b] + scenario->keys[b];
        if (scenario->queries[b] > problem->max_queries)
            problem->max_queries = scenario->queries[b];
        if (scenario->keys[b] > a->max_keys)
            a->max_keys = scenario->keys[b];
        if ((scenario->features & (CACHE | PAGED)) == CACHE)
            problem->leftpad[b] = 7 * b + 3;
    }
    a->q_tokens = a->q_start[a->batch] + scenario->spare;
    a->k_tokens = a->k_start[a->batch] + scenario->spare;
}

static void set_options(struct arena *arena, struct attention *a, const struct scenario *scenario)
{
    a->window_left = scenario->window_left ? scenario->window_left : -1;
    a->window_right = scenario->window_right || scenario->causal ? scenario->window_right : -1;
    a->scale = (float)((scenario->gain != 0 ? scenario->gain : 1) / sqrt(a->head_dim));
    if (scenario->features & SOFTCAP)
        a->softcap = 2.5;
    if (scenario->features & DROPOUT) {
        a->dropout_p = 0.25;
        a->dropped = arena_alloc(arena, (size_t)a->q_tokens * a->heads * a->max_keys, sizeof(bool));
    }
    if (scenario->features & ALIBI) {
        a->slopes = arena_alloc(arena, (size_t)a->batch * a->heads, sizeof(double));
        for (int i = 0; i < a->batch * a->heads; i++)
            a->slopes[i] = ldexp(1, -3 - i);
    }
}

void problem_create(struct arena *arena, struct problem *problem, const struct scenario *scenario,
                    struct head_dims dims)
{
    struct attention *a = &problem->attention;
    struct grid grid = scenario->rotary ? ROTATABLE : FINE;
    uint64_t state = (uint64_t)dims.qk << 32 | (uint64_t)scenario->keys[0];

    *problem = (struct problem){
        .scenario = scenario,
        .attention = {scenario->batch, scenario->heads, scenario->kv_heads, .head_dim = dims.qk,
                      .head_dim_v = dims.v},
    };
    set_sizes(problem);
    set_options(arena, a, scenario);

    size_t q_rows = (size_t)a->q_tokens * a->heads, k_rows = (size_t)a->k_tokens * a->kv_heads;
    a->q = random_values(arena, &state, q_rows * dims.qk, grid);
    a->k = random_values(arena, &state, k_rows * dims.qk, grid);
    a->v = random_values(arena, &state, k_rows * dims.v, FINE);
    if (!(scenario->features & FORWARD_ONLY))
        a->dout = random_values(arena, &state, q_rows * dims.v, FINE);
    if (scenario->rotary)
        add_rotary(arena, problem, &state, q_rows * dims.qk, k_rows * dims.qk);
    if (scenario->inputs == INPUTS_SINK)
        add_sink(a);
    else if (scenario->inputs == INPUTS_OUTLIERS)
        add_outliers(a);
    else if (scenario->inputs == INPUTS_TINY)
        make_tiny(a);
    else if (scenario->inputs == INPUTS_HUGE)
        make_huge(a);
    else if (scenario->inputs == INPUTS_UNUSED_NAN)
        poison_unused_rows(problem);
    else if (scenario->inputs == INPUTS_INFINITE)
        fill_keys(a, 0, a->k_tokens, INFINITY);
}
