#include "node/loss_check.h"

#include "node/half.h"
#include "node/random.h"

#include <stddef.h>
#include <string.h>

/* Rows are longer than a block takes in the backward pass, and an odd stride starts each at another
 * place in its 16 bytes. */
enum { ROWS = 9, CLASSES = 17011, STRIDE = CLASSES + 2, IGNORED = -100, POISON = 0xff };
enum { COUNTED = ROWS - 1 }; /* one row is ignored */

static const float SCALE = 0.75F, SMOOTHING = 0.125F, Z_SCALE = 0x1p-6F;
/* What float32 sums, exp2 and log can add, relative to a result's terms. */
static const double FLOAT32_ERROR = 0x1p-17;
static const double SMALLEST_FP16_STEP = 0x1p-24;

union tensor {
    float floats[ROWS * STRIDE];
    uint16_t halves[ROWS * STRIDE];
};

/* As it lies on the GPU. What is not an input starts as NaN. */
struct image {
    _Alignas(16) union tensor logits;
    _Alignas(16) union tensor dlogits;
    int64_t labels[ROWS];
    float dlosses[ROWS], lse[ROWS], losses[ROWS], z_losses[ROWS];
    float loss, z_loss, divisor;
};

static const struct form {
    const char *name;
    bool in_place;
    fabattn_reduction reduction;
} FORMS[] = {
    {"", false, FABATTN_REDUCE_NONE},
    {", in place", true, FABATTN_REDUCE_NONE},
    {", averaged", false, FABATTN_REDUCE_MEAN},
};

struct run {
    fabattn_logits dtype;
    struct form form;
    struct image *given, *got;
    double worst;
};

static double get(fabattn_logits dtype, const union tensor *tensor, int i)
{
    return dtype == FABATTN_LOGITS_FP32 ? tensor->floats[i]
                                        : half_to_float((fabattn_dtype)dtype, tensor->halves[i]);
}

/* The first and last logits of a row are large, so that losing one shows. */
static void fill(const struct run *run)
{
    struct image *image = memset(run->given, POISON, sizeof *image);
    uint64_t state = run->dtype;
    for (int row = 0; row < ROWS; row++) {
        image->labels[row] = row == 3 ? IGNORED : row * (CLASSES - 1) / (ROWS - 1);
        image->dlosses[row] = (float)(64 * row - 200);
        for (int c = 0; c < CLASSES; c++) {
            float x = c == 0 || c == CLASSES - 1 ? 9 : (float)random_within(&state, 127) / 16;
            if (run->dtype == FABATTN_LOGITS_FP32)
                image->logits.floats[row * STRIDE + c] = x;
            else
                image->logits.halves[row * STRIDE + c] =
                    half_from_float((fabattn_dtype)run->dtype, x);
        }
    }
}

static bool launch(const struct run *run, const struct library *library, struct gpu *gpu,
                   struct error *err)
{
    if (!gpu_reserve(gpu, sizeof *run->given, err) ||
        !gpu_write(gpu, 0, run->given, sizeof *run->given, err))
        return false;
#define ON_GPU(member) gpu_pointer(gpu, offsetof(struct image, member))
    const fabattn_loss_params p = {
        .size = sizeof p,
        .device = gpu->ordinal,
        .dtype = (int32_t)run->dtype,
        .classes = CLASSES,
        .rows = ROWS,
        .logits = ON_GPU(logits),
        .logits_stride = STRIDE,
        .labels = ON_GPU(labels),
        .ignore_index = IGNORED,
        .logit_scale = SCALE,
        .label_smoothing = SMOOTHING,
        .lse_square_scale = Z_SCALE,
        .lse = ON_GPU(lse),
        .losses = ON_GPU(losses),
        .z_losses = ON_GPU(z_losses),
        .dlosses = ON_GPU(dlosses),
        .dlogits = run->form.in_place ? ON_GPU(logits) : ON_GPU(dlogits),
        .dlogits_stride = STRIDE,
        .reduction = run->form.reduction,
        .loss = ON_GPU(loss),
        .z_loss = ON_GPU(z_loss),
        .divisor = ON_GPU(divisor),
    };
#undef ON_GPU
    for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++)
        if (library->cross_entropy[pass](&p) != FABATTN_OK)
            return error_set(err, "%s", library->last_error());
    return gpu_wait(gpu, err) && gpu_read(gpu, 0, run->got, sizeof *run->got, err);
}

static bool agrees(struct run *run, const char *name, int row, double got, double want,
                   double bound, struct error *err)
{
    const double error = fabs(got - want);
    if (!(error <= bound))
        return error_set(err, "%s is wrong in row %d: %.7g, not %.7g +- %.2g", name, row, got, want,
                         bound);
    if (error > run->worst * bound)
        run->worst = error / bound;
    return true;
}

static bool judge_gradients(struct run *run, int row, double lse, struct error *err)
{
    const union tensor *got = run->form.in_place ? &run->got->logits : &run->got->dlogits;
    const int64_t label = run->given->labels[row];
    const float *dlosses = run->given->dlosses;
    const double dloss = run->form.reduction ? dlosses[0] / COUNTED : dlosses[row];
    const double gain = label == IGNORED ? 0 : dloss * SCALE;
    const double roundoff =
        run->dtype == FABATTN_LOGITS_FP32 ? 0 : half_roundoff((fabattn_dtype)run->dtype);
    for (int c = 0, i = row * STRIDE; c < CLASSES; c++, i++) {
        double up =
            exp(SCALE * get(run->dtype, &run->given->logits, i) - lse) * (1 + 2 * Z_SCALE * lse);
        double down = (double)SMOOTHING / CLASSES + (c == label ? 1 - SMOOTHING : 0);
        double want = gain * (up - down);
        double bound =
            roundoff * fabs(want) + FLOAT32_ERROR * fabs(gain) * (up + down) + SMALLEST_FP16_STEP;
        if (!agrees(run, "dlogits", row, get(run->dtype, got, i), want, bound, err))
            return false;
    }
    const size_t size = run->dtype == FABATTN_LOGITS_FP32 ? sizeof(float) : sizeof(uint16_t);
    const uint8_t *gap = (const uint8_t *)got + (row * STRIDE + CLASSES) * size;
    for (size_t i = 0; i < (STRIDE - CLASSES) * size; i++)
        if (gap[i] != POISON)
            return error_set(err, "it wrote between the rows of dlogits");
    return true;
}

static bool judge_row(struct run *run, int row, struct error *err)
{
    const int64_t label = run->given->labels[row];
    double exps = 0, target = 0;
    for (int c = 0; label != IGNORED && c < CLASSES; c++) {
        const double x = SCALE * get(run->dtype, &run->given->logits, row * STRIDE + c);
        exps += exp(x);
        target += x * ((double)SMOOTHING / CLASSES + (c == label ? 1 - SMOOTHING : 0));
    }
    const double lse = label == IGNORED ? 0 : log(exps), z_loss = Z_SCALE * lse * lse;
    const double bound = FLOAT32_ERROR * lse;
    return agrees(run, "lse", row, run->got->lse[row], lse, bound, err) &&
           agrees(run, "z_losses", row, run->got->z_losses[row], z_loss, bound, err) &&
           agrees(run, "losses", row, run->got->losses[row], lse - target + z_loss, bound, err) &&
           judge_gradients(run, row, lse, err);
}

/* Against the rows' results, which judge_row answers for. */
static bool judge_mean(const char *name, float got, const float *rows, struct error *err)
{
    double want = 0;
    for (int row = 0; row < ROWS; row++)
        want += (double)rows[row] / COUNTED;
    return fabs(got - want) <= FLOAT32_ERROR * fabs(want) ||
           error_set(err, "%s is %.7g, but the rows' mean is %.7g", name, got, want);
}

static bool judge(struct run *run, struct error *err)
{
    const struct image *got = run->got;
    if (run->form.reduction && !(judge_mean("loss", got->loss, got->losses, err) &&
                                 judge_mean("z_loss", got->z_loss, got->z_losses, err)))
        return false;
    for (int row = 0; row < ROWS; row++)
        if (!judge_row(run, row, err))
            return false;
    return true;
}

bool loss_check(const struct library *library, struct gpu *gpu, double *worst, struct error *err)
{
    static const char *const names[] = {"fp16", "bf16", "fp32"};
    SCRATCH(scratch);
    struct image *images = arena_alloc(scratch, 2, sizeof *images);
    const size_t forms = ARRAY_LEN(FORMS);
    for (size_t i = 0; i < ARRAY_LEN(names) * forms; i++) {
        struct run run = {i / forms, FORMS[i % forms], &images[0], &images[1], *worst};
        fill(&run);
        if (!launch(&run, library, gpu, err) || !judge(&run, err))
            return error_set(err, "GPU %d, cross-entropy in %s%s: %s", gpu->ordinal,
                             names[run.dtype], run.form.name, err->what);
        *worst = run.worst;
    }
    return true;
}
