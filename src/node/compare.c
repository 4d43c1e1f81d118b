#include "node/compare.h"

#include "node/half.h"

#include <math.h>
#include <string.h>

/* The last place of the smallest fp16 values, and the relative one of a float. */
static const double SMALLEST_STEP = 0x1p-24, FLOAT_STEP = 0x1p-23;

// clang-format off
static const char *const region_names[REGION_COUNT] = {
    [REGION_Q] = "q", [REGION_K] = "k", [REGION_V] = "v", [REGION_OUT] = "out",
    [REGION_LSE] = "lse", [REGION_DOUT] = "dout", [REGION_DQ] = "dq", [REGION_DK] = "dk",
    [REGION_DV] = "dv", [REGION_K_NEW] = "k_new", [REGION_V_NEW] = "v_new", [REGION_QV] = "qv",
    [REGION_DELTA] = "softmax_d", [REGION_DSINKS] = "dsinks", [REGION_DBIAS] = "dbias",
};
// clang-format on

struct comparison {
    const struct stage *stage;
    uint8_t *result;
    double worst;
    /* The first wrong value of the output in hand, and how many rows have one. */
    int wrong_rows, row, column;
    double got, want, bound;
};

/* A `want` with no slack must be met exactly, and a NaN there allows anything. The row is then put
 * back as it was before the run. */
static void compare_row(struct comparison *c, enum region region, const struct expected *want,
                        int row, size_t offset)
{
    const bool floats = region_holds_floats(region);
    const fabattn_dtype dtype = stage_dtype(c->stage, region);
    double roundoff = half_roundoff(half_for(dtype));
    double relative = floats ? FLOAT_STEP : roundoff;
    double slack = want->slack ? roundoff * want->slack[row].rounding + want->slack[row].fixed : 0;
    for (int column = 0; column < want->width; column++) {
        double got = floats ? *(const float *)(c->result + offset)
                            : element_get(dtype, c->result + offset, column);
        double value = want->values[(size_t)row * want->width + column];
        double bound = want->slack && !isinf(value)
                           ? slack * want->sizes[column] + relative * fabs(value) + SMALLEST_STEP
                           : 0;
        double error = got == value ? 0 : fabs(got - value);
        if (!(error <= bound) && !isnan(value)) { /* so that a NaN is wrong */
            if (c->wrong_rows++ == 0)
                *c = (struct comparison){c->stage, c->result, c->worst, 1,    row,
                                         column,   got,       value,    bound};
            break;
        }
        if (error > c->worst * bound)
            c->worst = error / bound;
    }
    size_t bytes = floats ? sizeof(float) : (size_t)want->width * element_size(dtype);
    memcpy(c->result + offset, c->stage->image + offset, bytes);
}

static bool compare_output(struct comparison *c, enum region region, const struct expected *want,
                           struct error *err)
{
    const struct attention *a = &c->stage->problem->attention;
    const bool keys = region_holds_keys(region);
    const int *start = keys ? a->k_start : a->q_start;
    const int heads = keys ? a->kv_heads : a->heads;
    const int tokens = region == REGION_DSINKS ? 1 : keys ? a->k_tokens : a->q_tokens;
    const bool all = region == REGION_DSINKS || c->stage->problem->scenario->zero_spare_rows;
    int rows = 0;
    for (int row = 0; row < tokens * heads; row++) {
        if (!all && !attention_uses(a, keys, row / heads))
            continue;
        compare_row(c, region, want, row, stage_row(c->stage, region, row / heads, row % heads));
        rows++;
    }
    if (c->wrong_rows == 0)
        return true;
    if (region == REGION_DSINKS)
        return error_set(err, "dsinks is wrong: head %d is %.5g, not %.5g +- %.2g", c->row, c->got,
                         c->want, c->bound);

    int token = c->row / heads, b = 0;
    while (b + 1 < a->batch && token >= start[b + 1])
        b++;
    return error_set(
        err,
        "%s is wrong in %d of %d rows: sequence %d, row %d, head %d, column %d is %.5g, "
        "not %.5g +- %.2g",
        region_names[region], c->wrong_rows, rows, b, token - start[b], c->row % heads, c->column,
        c->got, c->want, c->bound);
}

static bool compare_dbias(struct comparison *c, const struct expected *want, struct error *err)
{
    const struct attention *a = &c->stage->problem->attention;
    const int entries = (int)per_score_rows(&a->dbias) * a->max_keys;
    for (int entry = 0; entry < entries; entry++)
        compare_row(c, REGION_DBIAS, want, entry, stage_entry(c->stage, REGION_DBIAS, entry));
    if (c->wrong_rows == 0)
        return true;

    const int row = c->row / a->max_keys, plane = row / a->dbias.queries;
    return error_set(err,
                     "dbias is wrong in %d of %d entries: sequence %d, row %d, head %d, key %d is "
                     "%.5g, not %.5g +- %.2g",
                     c->wrong_rows, entries, plane / a->dbias.heads, row % a->dbias.queries,
                     plane % a->dbias.heads, c->row % a->max_keys, c->got, c->want, c->bound);
}

static bool compare_the_rest(const struct comparison *c, struct error *err)
{
    const struct stage *stage = c->stage;
    if (memcmp(c->result, stage->image, stage->size) == 0)
        return true;
    size_t at = 0;
    while (c->result[at] == stage->image[at])
        at++;
    int near = REGION_Q;
    for (int region = 0; region < REGION_COUNT; region++)
        if (stage->offsets[region] <= at && stage->offsets[region] > stage->offsets[near])
            near = region;
    return error_set(err, "it wrote outside its outputs, %td bytes from the start of %s",
                     (ptrdiff_t)at - (ptrdiff_t)stage->offsets[near],
                     region_names[near] ? region_names[near] : "an option's array");
}

bool compare_results(const struct stage *stage, const struct reference *ref, uint8_t *result,
                     double *worst, struct error *err)
{
    const struct attention *a = &stage->problem->attention;
    bool forward = stage->kind == STAGE_FORWARD, appends = stage->problem->scenario->appended;
    const struct {
        bool written;
        enum region region;
        struct expected want;
    } outputs[] = {
        {appends, REGION_K, {.values = a->k, .width = a->head_dim}},
        {appends, REGION_V, {.values = a->v, .width = a->head_dim_v}},
        {forward, REGION_OUT, ref->out},
        {forward, REGION_LSE, ref->lse},
        {!forward, REGION_DV, ref->dv},
        {!forward, REGION_DK, ref->dk},
        {!forward, REGION_DQ, ref->dq},
        {stage->offsets[REGION_DELTA], REGION_DELTA, ref->delta},
        {stage->offsets[REGION_DSINKS], REGION_DSINKS, ref->dsinks},
    };
    struct comparison c = {.stage = stage, .worst = *worst};
    c.result = result;
    for (size_t i = 0; i < ARRAY_LEN(outputs); i++)
        if (outputs[i].written && !compare_output(&c, outputs[i].region, &outputs[i].want, err))
            return false;
    if (stage->offsets[REGION_DBIAS] && !compare_dbias(&c, &ref->dbias, err))
        return false;
    *worst = c.worst;
    return compare_the_rest(&c, err);
}

struct tally {
    double seen, dropped;
};

/* A masked key may be left unwritten, and a zero need not keep its sign: neither is counted. */
static void read_pattern_row(fabattn_dtype dtype, const void *row, int keys, bool *dropped,
                             struct tally *tally)
{
    for (int j = 0; j < keys; j++) {
        float probability = half_to_float(dtype, ((const uint16_t *)row)[j]);
        dropped[j] = signbit(probability);
        tally->seen += probability < 0 || probability > 0;
        tally->dropped += probability < 0;
    }
}

bool compare_read_pattern(const struct stage *stage, const uint8_t *result, bool *dropped,
                          struct error *err)
{
    const struct attention *a = &stage->problem->attention;
    struct tally tally = {0};
    for (int b = 0; b < a->batch; b++)
        for (int token = a->q_start[b]; token < a->q_start[b + 1]; token++)
            for (int head = 0; head < a->heads; head++)
                read_pattern_row(stage->dtype,
                                 result +
                                     stage_probability_row(stage, b, head, token - a->q_start[b]),
                                 a->k_start[b + 1] - a->k_start[b],
                                 dropped + ((size_t)token * a->heads + head) * a->max_keys, &tally);

    /* Six standard deviations of a fair draw, and a generator that decides on 8 bits. */
    double bound = 6 * sqrt(tally.seen * a->dropout_p * (1 - a->dropout_p)) + tally.seen / 256;
    if (fabs(tally.dropped - tally.seen * a->dropout_p) < bound)
        return true;
    return error_set(err, "dropout with p = %g dropped %.0f of %.0f probabilities", a->dropout_p,
                     tally.dropped, tally.seen);
}
