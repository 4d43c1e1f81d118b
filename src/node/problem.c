#include "node/problem.h"

#include "node/random.h"

#include <math.h>
#include <string.h>

/* Values are n / `steps` for a whole n from -`limit` to `limit`. */
struct grid {
    int limit, steps;
};

/* bf16 holds 8 significant bits, fp16 more. A rotated value is at most 2 * 15 * 8 steps of 1/64.
 * e4m3 holds 4 bits, and with COARSE inputs q.k needs no more than the FP8 tensor cores keep. */
static const struct grid FINE = {127, 64}, COARSE = {15, 8}, ROTARY_TABLE = {8, 8};

static double *random_values(struct arena *arena, uint64_t *state, size_t count, struct grid grid)
{
    double *values = arena_alloc(arena, count, sizeof *values);

    for (size_t i = 0; i < count; i++)
        values[i] = (double)random_within(state, grid.limit) / grid.steps;
    return values;
}

int problem_append_row(const struct problem *problem, int b)
{
    return problem->leftpad[b] + problem->scenario->keys[b] - problem->appended[b];
}

int problem_rotary_start(const struct problem *problem, int b)
{
    return problem_append_row(problem, b) + (b + 1) * problem->scenario->rotary_shift;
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
        int row = problem_rotary_start(problem, b), appended = problem->appended[b];

        for (int i = 0; i < scenario->queries[b]; i++)
            rotate(problem, a->q, a->q_start[b] + i, a->heads, masked ? row + i : row);
        for (int i = 0; i < appended; i++)
            rotate(problem, a->k, a->k_start[b + 1] - appended + i, a->kv_heads, row + i);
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
    const int unit = a->descales ? 1 : UNIT;
    const int q_width = a->heads * a->head_dim, k_width = a->kv_heads * a->head_dim;

    for (int i = 0; i < a->q_tokens * q_width; i++)
        a->q[i] = unit * round(4 * (i / q_width % 2 ? -fabs(a->q[i]) : a->q[i]));
    for (int i = 0; i < a->k_tokens * k_width; i++)
        a->k[i] =
            i < PERIOD * k_width ? unit * ceil(4 * fabs(a->k[i])) : a->k[i - PERIOD * k_width];
    for (int i = 0; a->descales && i < a->batch * a->kv_heads; i++)
        a->descales[i * DESCALE_COUNT + DESCALE_Q] = a->descales[i * DESCALE_COUNT + DESCALE_K] =
            UNIT;
    multiply(a->qv, a->q_tokens * a->heads * a->head_dim_v, 0);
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
        fill_tokens(a->qv, a->heads * a->head_dim_v, a->q_start[b], queries - keys, NAN);
    }
}

/* The rows that sequence b takes up beyond its own. Unless they are packed, all take the same. */
static int unused_rows(const struct scenario *scenario, const int *lengths, int b)
{
    int longest = 0;

    if (!scenario->seqused)
        return 0;
    for (int i = 0; i < scenario->batch; i++)
        longest = lengths[i] > longest ? lengths[i] : longest;
    return scenario->packed ? 65 * b + 1 : longest + 3 - lengths[b];
}

static void set_sizes(struct problem *problem)
{
    const struct scenario *scenario = problem->scenario;
    struct attention *a = &problem->attention;

    a->q_start[0] = a->k_start[0] = scenario->spare;
    for (int b = 0; b < scenario->batch; b++) {
        a->q_unused[b] = unused_rows(scenario, scenario->queries, b);
        a->k_unused[b] = unused_rows(scenario, scenario->keys, b);
        int queries = scenario->queries[b] + a->q_unused[b],
            keys = scenario->keys[b] + a->k_unused[b];

        a->q_start[b + 1] = a->q_start[b] + queries;
        a->k_start[b + 1] = a->k_start[b] + keys;
        if (queries > problem->max_queries)
            problem->max_queries = queries;
        if (keys > a->max_keys)
            a->max_keys = keys;
        problem->appended[b] =
            scenario->appended == AS_MANY_AS_QUERIES ? queries : scenario->appended;
        if (scenario->features & FABATTN_FEATURE_CACHE && !scenario->page_size)
            problem->leftpad[b] = 7 * b + 3;
    }
    a->q_tokens = a->q_start[a->batch] + scenario->spare;
    a->k_tokens = a->k_start[a->batch] + scenario->spare;
}

static void set_options(struct arena *arena, struct attention *a, const struct scenario *scenario)
{
    a->window_left = scenario->window_left ? scenario->window_left : -1;
    a->window_right = scenario->window_right || scenario->causal ? scenario->window_right : -1;
    a->chunk = scenario->chunk;
    a->empty_lse_negative = scenario->empty_lse_negative;
    a->scale = (float)((scenario->gain != 0 ? scenario->gain : 1) /
                       sqrt(a->head_dim + (a->qv ? a->head_dim_v : 0)));
    if (scenario->sinks) { /* from one that outweighs the keys to one that hardly counts */
        a->sinks = arena_alloc(arena, a->heads, sizeof(double));
        for (int head = 0; head < a->heads; head++)
            a->sinks[head] = 7 - 2.75 * head;
    }
    if (scenario->features & FABATTN_FEATURE_SOFTCAP)
        a->softcap = 2.5;
    if (scenario->features & FABATTN_FEATURE_DROPOUT) {
        a->dropout_p = 0.25;
        a->dropped = arena_alloc(arena, (size_t)a->q_tokens * a->heads * a->max_keys, sizeof(bool));
    }
    if (scenario->features & FABATTN_FEATURE_ALIBI) {
        a->slopes = arena_alloc(arena, (size_t)a->batch * a->heads, sizeof(double));
        for (int i = 0; i < a->batch * a->heads; i++)
            a->slopes[i] = ldexp(1, -3 - i);
    }
}

static void add_descales(struct arena *arena, struct attention *a, uint64_t *state)
{
    const int count = a->batch * a->kv_heads * DESCALE_COUNT;

    a->descales = random_values(arena, state, count, (struct grid){7, 16});
    for (int i = 0; i < count; i++)
        a->descales[i] += 1;
}

static struct per_score random_per_score(struct arena *arena, const struct problem *problem,
                                         uint64_t *state, unsigned span, struct grid grid)
{
    const struct attention *a = &problem->attention;
    struct per_score tensor = {.batch = span & PER_SEQUENCE ? a->batch : 1,
                               .heads = span & PER_HEAD ? a->heads : 1,
                               .queries = span & PER_QUERY ? problem->max_queries : 1};

    if (span)
        tensor.values = random_values(arena, state, per_score_rows(&tensor) * a->max_keys, grid);
    return tensor;
}

/* Puts `hiding` in the entries of hidden keys. Of every three planes in blocks, two have a first
 * row and a first column of blocks that are hidden whole. */
static void hide_keys(const struct per_score *tensor, int keys, int block, uint64_t *state,
                      const double hiding[2])
{
    enum { BLIND_PERIOD = 7 };

    for (int row = 0; tensor->values && row < (int)per_score_rows(tensor); row++) {
        const int i = row % tensor->queries, plane = row / tensor->queries;
        const int block_row = !block || tensor->queries == 1 ? 1 : i / block;

        for (int j = 0; j < keys; j++)
            if (block ? (block_row * (j / block) + plane) % 3 != 1
                      : i % BLIND_PERIOD == BLIND_PERIOD - 1 || random_within(state, 1) == 0)
                tensor->values[row * keys + j] = hiding[(i + j / 2) % 2];
    }
}

static void add_bias_and_mask(struct arena *arena, struct problem *problem, uint64_t *state)
{
    const struct scenario *scenario = problem->scenario;
    struct attention *a = &problem->attention;
    const unsigned every = PER_SEQUENCE | PER_HEAD | PER_PAIR;

    a->bias = random_per_score(arena, problem, state, scenario->bias, FINE);
    if (scenario->hiding_bias)
        hide_keys(&a->bias, a->max_keys, 0, state, (double[]){-INFINITY, ATTENTION_BF16_LOWEST});
    a->mask = random_per_score(arena, problem, state, scenario->mask, (struct grid){127, 1});
    for (size_t i = 0; a->mask.values && i < per_score_rows(&a->mask) * a->max_keys; i++)
        a->mask.values[i] += 128; /* every byte but 0 keeps its key */
    hide_keys(&a->mask, a->max_keys, scenario->mask_block, state, (double[]){0, 0});
    if (scenario->dbias && a->dout)
        a->dbias = random_per_score(arena, problem, state,
                                    scenario->deterministic ? every : scenario->bias, COARSE);
}

static void add_inputs(struct arena *arena, struct problem *problem, struct form form)
{
    const struct scenario *scenario = problem->scenario;
    struct attention *a = &problem->attention;
    struct grid grid = scenario->rotary || form.fp8 ? COARSE : FINE;
    uint64_t state = (uint64_t)form.qk << 32 | (uint64_t)scenario->keys[0];
    size_t q_rows = (size_t)a->q_tokens * a->heads, k_rows = (size_t)a->k_tokens * a->kv_heads;

    a->q = random_values(arena, &state, q_rows * form.qk, grid);
    a->k = random_values(arena, &state, k_rows * form.qk, grid);
    a->v = random_values(arena, &state, k_rows * form.v, form.fp8 ? COARSE : FINE);
    if (form.latent)
        a->qv = random_values(arena, &state, q_rows * form.v, FINE);
    else if (!form.fp8 && !(scenario->features & FORWARD_ONLY))
        a->dout = random_values(arena, &state, q_rows * form.v, FINE);
    if (a->dout && scenario->dlse)
        a->dlse = random_values(arena, &state, q_rows, (struct grid){127, 16});
    if (form.fp8 && (a->batch > 1 || scenario->inputs == INPUTS_HUGE)) /* the rest go without */
        add_descales(arena, a, &state);
    set_options(arena, a, scenario);
    if (scenario->features & FABATTN_FEATURE_BIAS)
        add_bias_and_mask(arena, problem, &state);
    if (scenario->rotary)
        add_rotary(arena, problem, &state, q_rows * form.qk, k_rows * form.qk);
}

void problem_create(struct arena *arena, struct problem *problem, const struct scenario *scenario,
                    struct form form)
{
    struct attention *a = &problem->attention;

    *problem = (struct problem){
        .scenario = scenario,
        .attention = {scenario->batch, scenario->heads, scenario->kv_heads, .head_dim = form.qk,
                      .head_dim_v = form.v},
    };
    set_sizes(problem);
    add_inputs(arena, problem, form);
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

int problem_appended_before(const struct problem *problem, int sequence)
{
    int sum = 0;

    for (int b = 0; b < sequence; b++)
        sum += problem->appended[b];
    return sum;
}
