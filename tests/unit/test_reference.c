/* The float64 reference against answers worked out on paper and against finite differences, and
 * the comparison that verify makes with it. */
#include "node/compare.h"
#include "node/half.h"
#include "support/unit.h"

#include <math.h>

enum { DIM = 8, KEYS = 3 };

/* `queries` of (1, 0, ...) against keys (ln 1, 0, ...), (ln 2, ...), (ln 5, ...), whose weights are
 * therefore 1, 2 and 5. Value j is 1 in column j, so an output row is its probabilities. */
static struct attention paper_problem(int queries)
{
    struct attention a = {
        .batch = 1, .heads = 1, .kv_heads = 1, .head_dim = DIM, .head_dim_v = DIM, .scale = 1};
    a.q_tokens = a.q_start[1] = queries;
    a.k_tokens = a.k_start[1] = a.max_keys = KEYS;
    a.window_left = a.window_right = -1;
    a.q = arena_alloc(arena, queries, DIM * sizeof(double));
    a.k = arena_alloc(arena, KEYS, DIM * sizeof(double));
    a.v = arena_alloc(arena, KEYS, DIM * sizeof(double));
    for (int i = 0; i < queries; i++)
        a.q[i * DIM] = 1;
    for (int j = 0; j < KEYS; j++) {
        a.k[j * DIM] = log(j * j + 1);
        a.v[j * DIM + j] = 1;
    }
    return a;
}

static struct form form_of(int qk, int v)
{
    return (struct form){.qk = qk, .v = v};
}

static void assert_weights(const struct attention *a, int query, double w0, double w1, double w2)
{
    struct reference ref;
    const double weights[KEYS] = {w0, w1, w2}, sum = w0 + w1 + w2;
    reference_compute(arena, a, &ref);
    ck_assert_double_eq_tol(ref.lse.values[query], log(sum), 1e-14);
    for (int j = 0; j < KEYS; j++)
        ck_assert_double_eq_tol(ref.out.values[query * DIM + j], weights[j] / sum, 1e-14);
}

START_TEST(scores_are_scaled_then_capped_then_biased)
{
    struct attention a = paper_problem(2);
    assert_weights(&a, 0, 1, 2, 5);
    a.scale = 2;
    assert_weights(&a, 0, 1, 4, 25);
    a.softcap = 2; /* tanh(ln x) = (x * x - 1) / (x * x + 1) */
    assert_weights(&a, 0, 1, exp(2 * 3. / 5), exp(2 * 24. / 26));
    a.slopes = (double[]){log(2)}; /* query 0 stands at key 1 */
    assert_weights(&a, 0, 0.5, exp(2 * 3. / 5), exp(2 * 24. / 26) / 2);
}
END_TEST

START_TEST(masks_align_the_last_query_with_the_last_key)
{
    struct attention a = paper_problem(4);
    struct reference ref;
    a.window_right = 0;
    assert_weights(&a, 2, 1, 2, 0);
    assert_weights(&a, 3, 1, 2, 5);
    reference_compute(arena, &a, &ref);
    ck_assert(ref.lse.values[0] == INFINITY && ref.out.values[0] == 0);
    a.window_left = 0;
    a.window_right = 1;
    assert_weights(&a, 0, 1, 0, 0);
    assert_weights(&a, 2, 0, 2, 5);
}
END_TEST

START_TEST(chunks_and_unused_tokens_go_by_position)
{
    struct attention a = paper_problem(4);
    struct reference ref;
    a.chunk = 2;
    assert_weights(&a, 1, 1, 2, 0);
    assert_weights(&a, 3, 0, 0, 5);
    a.empty_lse_negative = true;
    reference_compute(arena, &a, &ref);
    ck_assert(ref.lse.values[0] == -INFINITY); /* position -1 is in no key's chunk */
    a.chunk = a.window_right = 0;
    a.q_unused[0] = 2;
    assert_weights(&a, 0, 1, 2, 0);
    a.k_unused[0] = 1;
    assert_weights(&a, 0, 1, 0, 0);
    ck_assert(attention_uses(&a, false, 1) && !attention_uses(&a, false, 2));
}
END_TEST

START_TEST(a_sink_takes_weight_and_is_neither_scaled_nor_masked)
{
    struct attention a = paper_problem(4);
    struct reference ref;
    a.scale = 2;
    a.window_right = 0;
    a.sinks = (double[]){log(10)};
    reference_compute(arena, &a, &ref);
    ck_assert(ref.lse.values[0] == log(10) && ref.out.values[0] == 0);
    ck_assert_double_eq_tol(ref.lse.values[3], log(40), 1e-14);
    ck_assert_double_eq_tol(ref.out.values[3 * DIM + 2], 25. / 40, 1e-14);
}
END_TEST

START_TEST(a_bias_comes_last_and_hides_keys_as_a_mask_does)
{
    struct attention a = paper_problem(2);
    struct reference ref;
    a.scale = a.softcap = 2;
    a.bias = (struct per_score){(double[]){log(3), 0, -INFINITY}, 1, 1, 1};
    assert_weights(&a, 1, 3, exp(2 * 3. / 5), 0);
    a.softcap = 0;
    a.mask = (struct per_score){(double[]){0, 255, 1, 0, 0, 1}, 1, 1, 2};
    assert_weights(&a, 0, 0, 4, 0);
    a.bias.values[2] = ATTENTION_BF16_LOWEST;
    reference_compute(arena, &a, &ref);
    ck_assert(ref.lse.values[1] == INFINITY && ref.out.values[DIM + 2] == 0);
}
END_TEST

START_TEST(qv_and_the_descales_enter_the_scores)
{
    struct attention a = paper_problem(1);
    struct reference ref;
    a.qv = (double[DIM]){log(3), 0, log(2)};
    assert_weights(&a, 0, 3, 2, 10);
    a.qv = NULL;
    a.descales = (double[]){4, 0.5, 3};
    reference_compute(arena, &a, &ref);
    ck_assert_double_eq_tol(ref.out.values[1], 3 * 4. / 30, 1e-14);
}
END_TEST

START_TEST(dropout_scales_what_it_keeps_and_leaves_the_sum_alone)
{
    struct attention a = paper_problem(1);
    struct reference ref;
    a.dropout_p = 0.5;
    a.dropped = (bool[]){false, true, false};
    reference_compute(arena, &a, &ref);
    ck_assert_double_eq_tol(ref.lse.values[0], log(8), 1e-14);
    ck_assert_double_eq(ref.out.values[1], 0);
    ck_assert_double_eq_tol(ref.out.values[2], 2 * 5. / 8, 1e-14);
}
END_TEST

/* dout . out + dlse . lse, of which dq, dk, dv and dsinks are the gradients. */
static double loss(const struct attention *a)
{
    struct arena scratch = {0};
    struct reference ref;
    double sum = 0;
    reference_compute(&scratch, a, &ref);
    for (int i = 0; i < a->q_tokens * a->heads * a->head_dim_v; i++)
        sum += a->dout[i] * ref.out.values[i];
    for (int row = 0; a->dlse && row < a->q_tokens * a->heads; row++)
        sum += a->dlse[row] * ref.lse.values[row];
    arena_free(&scratch);
    return sum;
}

static void assert_gradient(const struct attention *a, double *input, int count, const double *want)
{
    const double step = 0x1p-16;
    for (int i = 0; i < count; i++) {
        input[i] += step;
        double above = loss(a);
        input[i] -= 2 * step;
        ck_assert_double_eq_tol((above - loss(a)) / (2 * step), want[i], 1e-7);
        input[i] += step;
    }
}

START_TEST(gradients_match_finite_differences)
{
    const uint32_t all = FABATTN_FEATURE_SOFTCAP | FABATTN_FEATURE_ALIBI | FABATTN_FEATURE_DROPOUT;
    const struct scenario small[] = {
        {"plain", 0, 2, 2, 1, {3}, {4}, .gain = 0},
        {"all",
         all,
         4,
         2,
         3,
         {5, 0, 4},
         {3, 2, 7},
         .window_left = 3,
         .window_right = 1,
         .gain = -2},
    };
    for (size_t s = 0; s < ARRAY_LEN(small); s++) {
        struct problem problem;
        struct reference ref;
        problem_create(arena, &problem, &small[s], form_of(2 * DIM, DIM));
        struct attention *a = &problem.attention;
        int q_rows = a->q_start[a->batch] * a->heads, k_rows = a->k_start[a->batch] * a->kv_heads;
        for (int i = 0; a->dropped && i < q_rows * a->max_keys; i++)
            a->dropped[i] = unit_random() % 4 == 0;
        if (a->dropped) {
            a->sinks = (double[]){1, -2, 0.5, 3};
            a->dlse = a->dout + 1;
        }
        reference_compute(arena, a, &ref);
        assert_gradient(a, a->sinks, a->sinks ? a->heads : 0, ref.dsinks.values);
        assert_gradient(a, a->q, q_rows * a->head_dim, ref.dq.values);
        assert_gradient(a, a->k, k_rows * a->head_dim, ref.dk.values);
        assert_gradient(a, a->v, k_rows * a->head_dim_v, ref.dv.values);
    }
}
END_TEST

START_TEST(the_gradient_of_a_broadcast_bias_is_added_to_dbias)
{
    const unsigned spans[] = {PER_KEY, PER_HEAD | PER_PAIR, PER_SEQUENCE | PER_PAIR};
    struct scenario scenario = {"small",          FABATTN_FEATURE_BIAS, 4, 2, 2, {8, 8}, {5, 5},
                                .mask = PER_PAIR, .dbias = true};
    for (size_t s = 0; s < ARRAY_LEN(spans); s++) {
        struct problem problem;
        struct reference ref;
        scenario.bias = spans[s];
        problem_create(arena, &problem, &scenario, form_of(DIM, DIM));
        const struct attention *a = &problem.attention;
        const int entries = (int)per_score_rows(&a->bias) * a->max_keys;
        reference_compute(arena, a, &ref);
        for (int i = 0; i < entries; i++)
            ref.dbias.values[i] -= a->dbias.values[i];
        assert_gradient(a, a->bias.values, entries, ref.dbias.values);
        assert_gradient(a, a->q, a->q_tokens * a->heads * DIM, ref.dq.values);
    }
}
END_TEST

START_TEST(halves_round_to_the_nearest_even)
{
    const struct {
        float value;
        uint16_t fp16, bf16;
    } known[] = {
        {1, 0x3c00, 0x3f80},          {-2.5F, 0xc100, 0xc020},     {0x1.002p0F, 0x3c00, 0x3f80},
        {0x1.006p0F, 0x3c02, 0x3f80}, {0x1.01p0F, 0x3c04, 0x3f80}, {0x1.03p0F, 0x3c0c, 0x3f82},
        {65519, 0x7bff, 0x4780},      {65520, 0x7c00, 0x4780},     {0x1.8p-24F, 0x0002, 0x33c0},
        {0x1p-25F, 0x0000, 0x3300},
    };
    for (size_t i = 0; i < ARRAY_LEN(known); i++) {
        ck_assert_uint_eq(half_from_float(FABATTN_FP16, known[i].value), known[i].fp16);
        ck_assert_uint_eq(half_from_float(FABATTN_BF16, known[i].value), known[i].bf16);
    }
    int changed = 0, nans = 0;
    for (fabattn_dtype dtype = FABATTN_FP16; dtype <= FABATTN_BF16; dtype++) {
        for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
            float value = half_to_float(dtype, (uint16_t)bits);
            nans += isnan(value) != 0;
            changed += !isnan(value) && half_from_float(dtype, value) != bits;
        }
    }
    ck_assert_int_eq(changed, 0);
    ck_assert_int_eq(nans, 2 * 1023 + 2 * 127);
}
END_TEST

static int count_inexact(const double *values, int count)
{
    int inexact = 0;
    for (int i = 0; i < count; i++)
        for (fabattn_dtype dtype = FABATTN_FP16; dtype <= FABATTN_BF16; dtype++)
            inexact += !isnan(values[i]) &&
                       half_to_float(dtype, half_from_float(dtype, (float)values[i])) != values[i];
    return inexact;
}

START_TEST(inputs_are_exact_in_both_dtypes_even_once_rotated)
{
    for (size_t s = 0; s < scenario_count; s++) {
        struct problem problem;
        const int d = FABATTN_MAX_HEAD_DIM;
        problem_create(arena, &problem, &scenarios[s], form_of(d, d));
        const struct attention *a = &problem.attention;
        ck_assert_int_eq(count_inexact(a->q, a->q_tokens * a->heads * d), 0);
        ck_assert_int_eq(count_inexact(a->k, a->k_tokens * a->kv_heads * d), 0);
        ck_assert_int_eq(count_inexact(a->dout, a->dout ? a->q_tokens * a->heads * d : 0), 0);
    }
}
END_TEST

START_TEST(e4m3_is_as_its_standard_has_it)
{
    const struct {
        float value;
        uint8_t bits;
    } known[] = {{1, 0x38},       {-448, 0xfe},    {0x1p-9F, 0x01}, {0x1p-6F, 0x08},
                 {1.0625F, 0x38}, {1.1875F, 0x3a}, {480, 0x7f},     {INFINITY, 0x7f}};
    for (size_t i = 0; i < ARRAY_LEN(known); i++)
        ck_assert_uint_eq(fp8_from_float(known[i].value), known[i].bits);
    for (int bits = 0; bits < UINT8_MAX; bits++)
        ck_assert_uint_eq(fp8_from_float(fp8_to_float((uint8_t)bits)), bits);
}
END_TEST

START_TEST(inputs_for_fp8_are_exact_in_it)
{
    const fabattn_kernel_info kernel = {
        .dtype = FABATTN_FP8, .max_head_dim = 64, .features = FORWARD_ONLY};
    int cases = 0, inexact = 0;
    for (size_t s = 0; s < scenario_count; s++) {
        struct form form = scenario_form(&scenarios[s], &kernel, FABATTN_VERSION);
        struct problem problem;
        if (!form.qk)
            continue;
        cases++;
        ck_assert(form.qk % 16 == 0 && form.v % 16 == 0);
        problem_create(arena, &problem, &scenarios[s], form);
        const struct attention *a = &problem.attention;
        const double *tensors[] = {a->q, a->k, a->v};
        const int keys = a->k_tokens * a->kv_heads;
        const int sizes[] = {a->q_tokens * a->heads * form.qk, keys * form.qk, keys * form.v};
        for (size_t t = 0; t < ARRAY_LEN(tensors); t++)
            for (const double *x = tensors[t]; x < tensors[t] + sizes[t]; x++)
                inexact += isfinite(*x) && fp8_to_float(fp8_from_float((float)*x)) != *x;
    }
    ck_assert_int_gt(cases, scenario_count / 2);
    ck_assert_int_eq(inexact, 0);
}
END_TEST

static int count_unbounded(const struct expected *want, int rows)
{
    int unbounded = 0;
    for (int i = 0; i < rows * want->width; i++) {
        struct slack slack = want->slack[i / want->width];
        unbounded += isnan(want->values[i]) ||
                     !isfinite((slack.rounding + slack.fixed) * want->sizes[i % want->width]);
    }
    return unbounded;
}

/* The comparison lets anything pass for a NaN. */
START_TEST(only_infinite_inputs_leave_a_result_open)
{
    for (size_t s = 0; s < scenario_count; s++) {
        struct problem problem;
        struct reference ref;
        problem_create(arena, &problem, &scenarios[s], form_of(DIM, DIM));
        const struct attention *a = &problem.attention;
        reference_compute(arena, a, &ref);
        int q_rows = a->q_tokens * a->heads, k_rows = a->k_tokens * a->kv_heads;
        int open = count_unbounded(&ref.out, q_rows) + count_unbounded(&ref.lse, q_rows) +
                   count_unbounded(&ref.dq, q_rows) + count_unbounded(&ref.dk, k_rows) +
                   count_unbounded(&ref.dv, k_rows);
        ck_assert_int_eq(open > 0, scenarios[s].inputs == INPUTS_INFINITE);
    }
}
END_TEST

/* Whether a row of zeros would be out of bounds, which is harder to notice than a misplaced row. */
static bool notices_zeros(const struct expected *want, int row)
{
    double roundoff = half_roundoff(FABATTN_BF16), largest = 0;
    for (int c = 0; c < want->width; c++)
        largest = fmax(largest, fabs(want->values[row * want->width + c]) / want->sizes[c]);
    return largest * (1 - roundoff) > roundoff * want->slack[row].rounding + want->slack[row].fixed;
}

START_TEST(the_loosest_bounds_notice_any_one_lost_row)
{
    struct problem problem;
    struct reference ref;
    problem_create(arena, &problem, &scenarios[0],
                   form_of(FABATTN_MAX_HEAD_DIM, FABATTN_MAX_HEAD_DIM));
    const struct attention *a = &problem.attention;
    reference_compute(arena, a, &ref);
    for (int row = 0; row < a->q_start[a->batch] * a->heads; row++)
        ck_assert(notices_zeros(&ref.out, row) && notices_zeros(&ref.dq, row));
    for (int row = 0; row < a->k_start[a->batch] * a->kv_heads; row++)
        ck_assert(notices_zeros(&ref.dk, row) && notices_zeros(&ref.dv, row));
}
END_TEST

/* Judges a forward pass that gave the reference's own results, but for `change` to one value. */
static bool judge(fabattn_dtype dtype, float change)
{
    const struct scenario scenario = {"small", 0, 1, 1, 1, {9}, {70}, .causal = true};
    struct problem problem;
    struct reference ref;
    struct stage stage;
    double worst = 0;
    problem_create(arena, &problem, &scenario, form_of(DIM, DIM));
    reference_compute(arena, &problem.attention, &ref);
    stage_create(arena, &stage, &problem, NULL, dtype, STAGE_FORWARD);
    uint8_t *result = memcpy(arena_alloc(arena, stage.size, 1), stage.image, stage.size);
    for (int i = 0; i < scenario.queries[0] * DIM; i++) {
        uint16_t *out = (uint16_t *)(result + stage_row(&stage, REGION_OUT, i / DIM, 0));
        out[i % DIM] = half_from_float(dtype, (float)ref.out.values[i] + (i == 43 ? change : 0));
        *(float *)(result + stage_row(&stage, REGION_LSE, i / DIM, 0)) =
            (float)ref.lse.values[i / DIM];
    }
    return compare_results(&stage, &ref, result, &worst, &err);
}

START_TEST(the_comparison_rejects_one_wrong_value_and_a_nan)
{
    for (fabattn_dtype dtype = FABATTN_FP16; dtype <= FABATTN_BF16; dtype++) {
        const float changes[] = {8 * (float)half_roundoff(dtype), NAN, INFINITY};
        assert_ok(judge(dtype, 0));
        for (size_t i = 0; i < ARRAY_LEN(changes); i++)
            assert_fails(judge(dtype, changes[i]), "row 5, head 0, column 3");
    }
}
END_TEST

UNIT_TESTS(scores_are_scaled_then_capped_then_biased, masks_align_the_last_query_with_the_last_key,
           chunks_and_unused_tokens_go_by_position,
           a_sink_takes_weight_and_is_neither_scaled_nor_masked,
           a_bias_comes_last_and_hides_keys_as_a_mask_does, qv_and_the_descales_enter_the_scores,
           dropout_scales_what_it_keeps_and_leaves_the_sum_alone,
           gradients_match_finite_differences, the_gradient_of_a_broadcast_bias_is_added_to_dbias,
           halves_round_to_the_nearest_even, inputs_are_exact_in_both_dtypes_even_once_rotated,
           e4m3_is_as_its_standard_has_it, inputs_for_fp8_are_exact_in_it,
           only_infinite_inputs_leave_a_result_open, the_loosest_bounds_notice_any_one_lost_row,
           the_comparison_rejects_one_wrong_value_and_a_nan)
