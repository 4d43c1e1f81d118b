#include "node/test_buffers.h"

#include "node/half.h"

#include <string.h>

enum {
    CACHE_SPARE_ROWS = 40,
    PROBABILITY_ROUNDING = 128,
    SMALL_REGIONS_SIZE = 1 << 16,
    NO_SUCH_PAGE = 1 << 30,
};

static size_t round_up(size_t value, size_t step)
{
    return (value + step - 1) / step * step;
}

static bool has(const struct stage *stage, uint32_t feature)
{
    return stage->problem->scenario->features & feature;
}

bool region_holds_keys(enum region region)
{
    return region == REGION_K || region == REGION_V || region == REGION_DK || region == REGION_DV;
}

bool region_holds_floats(enum region region)
{
    return region == REGION_LSE || region == REGION_DLSE || region == REGION_DELTA ||
           region == REGION_SINKS || region == REGION_DSINKS || region == REGION_DBIAS;
}

fabattn_dtype stage_dtype(const struct stage *stage, enum region region)
{
    return region == REGION_OUT ? half_for(stage->dtype) : stage->dtype;
}

size_t stage_row_bytes(const struct stage *stage)
{
    const struct attention *a = &stage->problem->attention;

    return (a->head_dim > a->head_dim_v ? a->head_dim : a->head_dim_v) * sizeof(uint16_t) +
           STAGE_ROW_GAP;
}

static size_t lse_index(const struct problem *problem, int token, int head)
{
    const struct attention *a = &problem->attention;
    size_t length = problem->scenario->packed ? a->q_tokens : problem->max_queries;

    return (token / length * a->heads + head) * length + token % length;
}

size_t stage_row(const struct stage *stage, enum region region, int token, int head)
{
    const struct attention *a = &stage->problem->attention;

    if (region == REGION_SINKS || region == REGION_DSINKS)
        return stage->offsets[region] + head * sizeof(float);
    if (region_holds_floats(region))
        return stage->offsets[region] + lse_index(stage->problem, token, head) * sizeof(float);
    size_t row = region_holds_keys(region) ? (size_t)stage->key_places[token] * a->kv_heads
                                           : (size_t)token * a->heads;
    return stage->offsets[region] + (row + head) * stage_row_bytes(stage);
}

size_t stage_probability_row(const struct stage *stage, int b, int head, int i)
{
    size_t rows = round_up(stage->problem->max_queries, PROBABILITY_ROUNDING);
    size_t columns = round_up(stage->key_room, PROBABILITY_ROUNDING);
    size_t row = ((size_t)b * stage->problem->attention.heads + head) * rows + i;

    return stage->offsets[REGION_PROBABILITIES] + row * columns * sizeof(uint16_t);
}

const struct per_score *stage_per_score(const struct stage *stage, enum region region)
{
    const struct attention *a = &stage->problem->attention;

    return region == REGION_BIAS ? &a->bias : region == REGION_MASK ? &a->mask : &a->dbias;
}

static size_t entry_size(enum region region)
{
    return region == REGION_BIAS ? sizeof(uint16_t) : region == REGION_MASK ? 1 : sizeof(float);
}

/* The rows of dbias need no alignment, and get none. */
size_t stage_per_score_stride(const struct stage *stage, enum region region)
{
    const size_t keys = stage->problem->attention.max_keys;

    if (region == REGION_DBIAS)
        return (keys + 1) | 1;
    return round_up(keys + 1, STAGE_ROW_GAP / entry_size(region));
}

size_t stage_entry(const struct stage *stage, enum region region, size_t entry)
{
    const size_t keys = stage->problem->attention.max_keys;

    return stage->offsets[region] +
           (entry / keys * stage_per_score_stride(stage, region) + entry % keys) *
               entry_size(region);
}

/* Adds a poisoned region, with a poisoned gap after it. The pointer holds until the next call. */
static void *reserve(struct stage *stage, enum region region, size_t bytes)
{
    size_t old_size = stage->size;

    stage->offsets[region] = old_size ? old_size : STAGE_ALIGN;
    stage->size = stage->offsets[region] + round_up(bytes, STAGE_ALIGN) + STAGE_ALIGN;
    stage->image = arena_grow(stage->arena, stage->image, &stage->capacity, stage->size, 1);
    memset(stage->image + old_size, STAGE_POISON, stage->size - old_size);
    return stage->image + stage->offsets[region];
}

static void put_bytes(struct stage *stage, enum region region, const void *data, size_t bytes)
{
    memcpy(reserve(stage, region, bytes), data, bytes);
}

static void encode(fabattn_dtype dtype, void *to, const double *values, int count)
{
    for (int i = 0; i < count; i++)
        element_set(dtype, to, i, (float)values[i]);
}

/* `room` of them, of which the first `count` are set. */
static void put_floats(struct stage *stage, enum region region, const double *values, int count,
                       int room)
{
    float *floats = reserve(stage, region, room * sizeof *floats);

    for (int i = 0; i < count; i++)
        floats[i] = (float)values[i];
}

/* NULL `values` leave it poisoned, for an output. */
static void put_tensor(struct stage *stage, enum region region, const double *values)
{
    const struct attention *a = &stage->problem->attention;
    bool keys = region_holds_keys(region);
    int heads = keys ? a->kv_heads : a->heads;
    int tokens = keys ? a->k_tokens : a->q_tokens;
    int width = region == REGION_Q || region == REGION_K ? a->head_dim : a->head_dim_v;

    reserve(stage, region,
            (size_t)(keys ? stage->key_tokens : a->q_tokens) * heads * stage_row_bytes(stage));
    for (int row = 0; values && row < tokens * heads; row++)
        if (attention_uses(a, keys, row / heads))
            encode(stage_dtype(stage, region),
                   stage->image + stage_row(stage, region, row / heads, row % heads),
                   values + (size_t)row * width, width);
}

static void put_like_lse(struct stage *stage, enum region region, const double *values)
{
    const struct attention *a = &stage->problem->attention;
    float *lse = reserve(stage, region, sizeof *lse * a->q_tokens * a->heads);

    for (int row = 0; values && row < a->q_tokens * a->heads; row++)
        if (attention_uses(a, false, row / a->heads))
            lse[lse_index(stage->problem, row / a->heads, row % a->heads)] = (float)values[row];
}

static void put_per_score(struct stage *stage, enum region region)
{
    const struct per_score *tensor = stage_per_score(stage, region);
    const size_t rows = per_score_rows(tensor), keys = stage->problem->attention.max_keys;

    if (!tensor->values)
        return;
    reserve(stage, region, rows * stage_per_score_stride(stage, region) * entry_size(region));
    for (size_t entry = 0; entry < rows * keys; entry++) {
        void *to = stage->image + stage_entry(stage, region, entry);

        if (region == REGION_BIAS)
            encode(stage->dtype, to, &tensor->values[entry], 1);
        else if (region == REGION_MASK)
            *(uint8_t *)to = (uint8_t)tensor->values[entry];
        else
            *(float *)to = (float)tensor->values[entry];
    }
}

/* Sequences interleave their pages, in falling order. Page 0 is spare. */
static void place_keys_in_pages(struct stage *stage)
{
    const struct attention *a = &stage->problem->attention;
    int page_size = stage->problem->scenario->page_size;
    int columns = (stage->key_room + page_size - 1) / page_size;
    int pages = a->batch * columns;
    int32_t *table = reserve(stage, REGION_BLOCK_TABLE, pages * sizeof *table);

    for (int b = 0; b < a->batch; b++, table += columns) {
        for (int column = 0; column < columns; column++)
            table[column] = pages - (column * a->batch + b);
        for (int j = 0; j < a->k_start[b + 1] - a->k_start[b]; j++)
            stage->key_places[a->k_start[b] + j] = table[j / page_size] * page_size + j % page_size;
        for (int column = 0; column < stage->problem->evicted[b] / page_size; column++)
            table[column] = NO_SUCH_PAGE;
    }
    stage->key_tokens = (pages + 1) * page_size;
}

/* Sequences take the cache's entries in falling order. Entry 0 is spare. */
static void place_keys_in_cache(struct stage *stage)
{
    const struct problem *problem = stage->problem;
    const struct attention *a = &problem->attention;
    int32_t *entries = reserve(stage, REGION_BATCH_INDEX, a->batch * sizeof *entries);

    for (int b = 0; b < a->batch; b++) {
        entries[b] = a->batch - b;
        for (int j = 0; j < a->k_start[b + 1] - a->k_start[b]; j++)
            stage->key_places[a->k_start[b] + j] =
                entries[b] * stage->key_room + problem->leftpad[b] + j;
    }
    put_bytes(stage, REGION_LEFTPAD, problem->leftpad, a->batch * sizeof(int32_t));
    stage->key_tokens = (a->batch + 1) * stage->key_room;
}

static void place_keys(struct stage *stage)
{
    const struct attention *a = &stage->problem->attention;

    stage->key_tokens = a->k_tokens;
    stage->key_places = arena_alloc(stage->arena, stage->key_tokens, sizeof *stage->key_places);
    stage->key_room = a->max_keys + (has(stage, FABATTN_FEATURE_CACHE) ? CACHE_SPARE_ROWS : 0);
    if (has(stage, FABATTN_FEATURE_PAGED))
        place_keys_in_pages(stage);
    else if (has(stage, FABATTN_FEATURE_CACHE))
        place_keys_in_cache(stage);
    else
        for (int token = 0; token < stage->key_tokens; token++)
            stage->key_places[token] = token;
}

/* Moves each sequence's last keys out of `cache` and into `fresh`, for the kernel to append. */
static void hold_back(struct stage *stage, enum region cache, enum region fresh)
{
    const struct attention *a = &stage->problem->attention;
    const int *appended = stage->problem->appended;
    size_t token_bytes = a->kv_heads * stage_row_bytes(stage);
    uint8_t *to =
        reserve(stage, fresh, token_bytes * problem_appended_before(stage->problem, a->batch));

    for (int b = 0; b < a->batch; b++) {
        for (int token = a->k_start[b + 1] - appended[b]; token < a->k_start[b + 1]; token++) {
            uint8_t *from = stage->image + stage_row(stage, cache, token, 0);

            memcpy(to, from, token_bytes);
            memset(from, STAGE_POISON, token_bytes);
            to += token_bytes;
        }
    }
}

/* What `value` gives for 0 to `count` - 1. */
static void put_ints(struct stage *stage, enum region region, int count,
                     int (*value)(const struct problem *problem, int b))
{
    int32_t *entries = reserve(stage, region, count * sizeof *entries);

    for (int b = 0; b < count; b++)
        entries[b] = value(stage->problem, b);
}

static void put_cache_options(struct stage *stage)
{
    const struct problem *problem = stage->problem;
    int batch = problem->attention.batch;
    int count = problem->rotary_positions * problem->rotary_dim / 2;

    put_ints(stage, REGION_SEQUSED, batch, problem_append_row);
    if (problem->scenario->appended == AS_MANY_AS_QUERIES)
        put_ints(stage, REGION_CU_NEW, batch + 1, problem_appended_before);
    if (problem->scenario->rotary_shift)
        put_ints(stage, REGION_ROTARY_START, batch, problem_rotary_start);
    if (problem->scenario->appended) {
        hold_back(stage, REGION_K, REGION_K_NEW);
        hold_back(stage, REGION_V, REGION_V_NEW);
    }
    if (problem->scenario->rotary) {
        encode(stage->dtype, reserve(stage, REGION_COS, count * sizeof(uint16_t)), problem->cos,
               count);
        encode(stage->dtype, reserve(stage, REGION_SIN, count * sizeof(uint16_t)), problem->sin,
               count);
    }
}

static void put_cu_seqlens(struct stage *stage, enum region region, const int *start)
{
    const struct scenario *scenario = stage->problem->scenario;
    int count = scenario->batch + 1 + scenario->padding;
    int32_t *entries = reserve(stage, region, count * sizeof *entries);

    for (int b = 0; b < count; b++)
        entries[b] = b <= scenario->batch ? start[b] : 0;
}

static void put_options(struct stage *stage)
{
    static const uint64_t seed_and_offset[] = {0x243f6a8885a308d3, 0x13198a2e0};
    const struct scenario *scenario = stage->problem->scenario;
    const struct attention *a = &stage->problem->attention;
    const int descales = a->kv_heads * DESCALE_COUNT;

    if (scenario->packed)
        put_cu_seqlens(stage, REGION_CU_Q, a->q_start);
    if (scenario->packed && !has(stage, FABATTN_FEATURE_CACHE))
        put_cu_seqlens(stage, REGION_CU_K, a->k_start);
    if (scenario->seqused) {
        put_bytes(stage, REGION_SEQUSED_Q, scenario->queries, a->batch * sizeof(int32_t));
        put_bytes(stage, REGION_SEQUSED, scenario->keys, a->batch * sizeof(int32_t));
    }
    if (a->slopes)
        put_floats(stage, REGION_SLOPES, a->slopes, a->batch * a->heads, a->batch * a->heads);
    if (a->sinks)
        put_floats(stage, REGION_SINKS, a->sinks, a->heads, a->heads);
    if (a->descales)
        put_floats(stage, REGION_DESCALES, a->descales, a->batch * descales,
                   (a->batch + scenario->padding) * descales);
    if (has(stage, FABATTN_FEATURE_DROPOUT))
        put_bytes(stage, REGION_RNG, seed_and_offset, sizeof seed_and_offset);
    if (has(stage, FABATTN_FEATURE_CACHE))
        put_cache_options(stage);
    if (stage->kind != STAGE_PATTERN) { /* which does not depend on them */
        put_per_score(stage, REGION_BIAS);
        put_per_score(stage, REGION_MASK);
    }
}

static void put_gradients(struct stage *stage)
{
    const struct attention *a = &stage->problem->attention;

    put_tensor(stage, REGION_DOUT, a->dout);
    put_tensor(stage, REGION_DQ, NULL);
    put_tensor(stage, REGION_DK, NULL);
    put_tensor(stage, REGION_DV, NULL);
    if (a->dlse)
        put_like_lse(stage, REGION_DLSE, a->dlse);
    if (a->dlse || a->sinks)
        put_like_lse(stage, REGION_DELTA, NULL);
    if (a->sinks)
        put_floats(stage, REGION_DSINKS, NULL, 0, a->heads);
    put_per_score(stage, REGION_DBIAS);
}

/* Makes room at once, since growing the image tensor by tensor takes longer than filling it. */
static void expect_tensors(struct stage *stage, size_t of_each_side)
{
    const struct attention *a = &stage->problem->attention;
    size_t rows = (size_t)a->q_tokens * a->heads + (size_t)stage->key_tokens * a->kv_heads;
    size_t bytes = of_each_side * rows * stage_row_bytes(stage) + SMALL_REGIONS_SIZE;

    stage->image = arena_grow(stage->arena, stage->image, &stage->capacity, bytes, 1);
}

void stage_create(struct arena *arena, struct stage *stage, const struct problem *problem,
                  const struct reference *ref, fabattn_dtype dtype, enum stage_kind kind)
{
    const struct attention *a = &problem->attention;
    bool backward = kind == STAGE_BACKWARD;

    *stage = (struct stage){.arena = arena, .problem = problem, .dtype = dtype, .kind = kind};
    place_keys(stage);
    expect_tensors(stage, backward ? 4 : a->qv ? 3 : 2);
    put_tensor(stage, REGION_Q, problem->q_given ? problem->q_given : a->q);
    put_tensor(stage, REGION_K, problem->k_given ? problem->k_given : a->k);
    put_tensor(stage, REGION_V, a->v);
    put_tensor(stage, REGION_OUT, backward ? ref->out.values : NULL);
    put_like_lse(stage, REGION_LSE, backward ? ref->lse.values : NULL);
    put_options(stage);
    if (a->qv)
        put_tensor(stage, REGION_QV, a->qv);
    if (backward)
        put_gradients(stage);
    if (kind == STAGE_PATTERN) /* while its offset is 0, the row after the last gives its size */
        reserve(stage, REGION_PROBABILITIES, stage_probability_row(stage, a->batch, 0, 0));
}
