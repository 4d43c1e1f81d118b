/* Every shape has the same number of tokens and the same model width, so the tensors are filled
 * once. Calls are timed in runs, back to back, so that the host's part hides behind the GPU's. */
#include "node/bench.h"

#include "core/log.h"
#include "node/fit.h"
#include "node/half.h"
#include "node/random.h"

#include <stdlib.h>

enum { TOKENS = 16384, WIDTH = 2048, SMALLEST_HEAD_DIM = 8 };
enum { WARM_UPS = 3, RUNS = 5, CALLS_IN_A_RUN = 4 };

/* The block is these, each of a tensor's size, and then the workspace. */
enum slot { Q, K, V, DOUT, OUT, LSE, DQ, DK, DV, WORKSPACE };
static const size_t SLOT_BYTES = sizeof(uint16_t) * TOKENS * WIDTH;

static const int lengths[] = {1024, 4096, 16384};

struct bench {
    struct arena *arena;
    struct library library;
    struct gpu *gpu;
    struct bench_report *report;
};

static fabattn_tensor tensor(const struct bench *bench, const struct bench_row *row, enum slot slot)
{
    int64_t width = (int64_t)row->heads * row->head_dim;
    return (fabattn_tensor){gpu_pointer(bench->gpu, slot * SLOT_BYTES), row->length * width, width,
                            row->head_dim};
}

static fabattn_params params_for(const struct bench *bench, const struct bench_row *row)
{
    fabattn_params p = FABATTN_PARAMS_INIT;
    p.device = bench->gpu->ordinal;
    p.dtype = (int32_t)bench->report->dtype;
    p.batch = row->batch;
    p.heads = p.kv_heads = row->heads;
    p.head_dim = row->head_dim;
    p.seqlen_q = p.seqlen_k = row->length;
    p.causal = row->causal;
    fabattn_tensor *tensors[] = {[Q] = &p.q,     [K] = &p.k,   [V] = &p.v,   [DOUT] = &p.dout,
                                 [OUT] = &p.out, [DQ] = &p.dq, [DK] = &p.dk, [DV] = &p.dv};
    for (enum slot slot = Q; slot < WORKSPACE; slot++)
        if (tensors[slot])
            *tensors[slot] = tensor(bench, row, slot);
    p.lse = gpu_pointer(bench->gpu, LSE * SLOT_BYTES);
    p.workspace = gpu_pointer(bench->gpu, WORKSPACE * SLOT_BYTES);
    p.workspace_size = bench->gpu->memory_size - WORKSPACE * SLOT_BYTES;
    return p;
}

/* bf16 if it was built, at each head dim that has backward kernels of its own. */
static bool choose_rows(const struct bench *bench, const struct kernel_list *kernels,
                        struct error *err)
{
    struct bench_report *report = bench->report;
    bool built[FABATTN_MAX_HEAD_DIM + 1] = {0};
    vec_each (kernel, kernels) {
        if (kernel->dtype == FABATTN_BF16)
            report->dtype = FABATTN_BF16;
        if (kernel->pass == FABATTN_BACKWARD && kernel->max_head_dim <= FABATTN_MAX_HEAD_DIM &&
            kernel->max_head_dim > 0)
            built[kernel->max_head_dim] = true;
    }
    for (int dim = SMALLEST_HEAD_DIM; dim <= FABATTN_MAX_HEAD_DIM; dim++)
        for (int causal = 0; built[dim] && causal <= 1; causal++)
            for (size_t i = 0; i < ARRAY_LEN(lengths); i++)
                vec_push(bench->arena, &report->rows,
                         (struct bench_row){dim, lengths[i], TOKENS / lengths[i], WIDTH / dim,
                                            .causal = causal});
    return report->rows.len || error_set(err, "bench needs forward and backward kernels in fp16 or "
                                              "bf16, and the bundle has none for this GPU");
}

/* Names each row's kernels, and makes room for the largest workspace. */
static bool plan_rows(const struct bench *bench, struct error *err)
{
    uint64_t workspace = 0;
    if (!gpu_reserve(bench->gpu, WORKSPACE * SLOT_BYTES, err))
        return false;
    for (size_t i = 0; i < bench->report->rows.len; i++) {
        struct bench_row *row = &bench->report->rows.items[i];
        fabattn_params params = params_for(bench, row);
        for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++) {
            fabattn_plan plan;
            if (!library_plan(&bench->library, &params, pass, &plan, err))
                return false;
            row->passes[pass].kernel = plan.kernel;
            workspace = plan.workspace_size > workspace ? plan.workspace_size : workspace;
        }
    }
    return gpu_reserve(bench->gpu, WORKSPACE * SLOT_BYTES + workspace, err);
}

/* Near enough to normal with variance 1. It matters: a GPU at its power limit is faster on inputs
 * with fewer changing bits. The inputs are windows, a few values apart, onto one series. */
static bool fill_inputs(const struct bench *bench, struct error *err)
{
    enum { SHIFT = 4099, STEPS = 1 << 16 };
    SCRATCH(scratch);
    size_t count = (size_t)TOKENS * WIDTH + (size_t)DOUT * SHIFT;
    uint16_t *values = arena_alloc(scratch, count, sizeof *values);
    uint64_t state = 1;
    for (size_t i = 0; i < count; i++) {
        int sum = 0;
        for (int draw = 0; draw < 3; draw++)
            sum += random_within(&state, STEPS);
        values[i] = half_from_float(bench->report->dtype, (float)sum / STEPS);
    }
    bool ok = true;
    for (enum slot slot = Q; ok && slot <= DOUT; slot++)
        ok = gpu_write(bench->gpu, slot * SLOT_BYTES, values + (size_t)slot * SHIFT, SLOT_BYTES,
                       err);
    return ok;
}

static bool time_calls(const struct bench *bench, const fabattn_params *params, fabattn_pass pass,
                       int calls, double *seconds_each, struct error *err)
{
    double start = clock_seconds();
    for (int call = 0; call < calls; call++)
        if (!library_launch(&bench->library, params, pass, err))
            return false;
    bool ok = gpu_wait(bench->gpu, err);
    *seconds_each = (clock_seconds() - start) / calls;
    return ok;
}

static int by_size(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static bool time_pass(const struct bench *bench, struct bench_row *row, fabattn_pass pass,
                      struct error *err)
{
    fabattn_params params = params_for(bench, row);
    double seconds[RUNS];
    if (!time_calls(bench, &params, pass, WARM_UPS, &seconds[0], err))
        return false;
    for (int run = 0; run < RUNS; run++)
        if (!time_calls(bench, &params, pass, CALLS_IN_A_RUN, &seconds[run], err))
            return false;
    qsort(seconds, RUNS, sizeof seconds[0], by_size);

    /* Two matrix products forward and five backward, at two operations for each term. */
    double terms =
        (double)TOKENS * row->length * row->heads * row->head_dim / (row->causal ? 2 : 1);
    row->passes[pass].seconds = seconds[RUNS / 2];
    row->passes[pass].tflops =
        2 * (pass == FABATTN_FORWARD ? 2 : 5) * terms / seconds[RUNS / 2] / 1e12;
    return true;
}

static bool time_rows(const struct bench *bench, struct error *err)
{
    struct progress progress = progress_start("timing", bench->report->rows.len, false);
    bool ok = true;
    for (size_t i = 0; ok && i < bench->report->rows.len; i++) {
        struct bench_row *row = &bench->report->rows.items[i];
        ok = time_pass(bench, row, FABATTN_FORWARD, err) &&
             time_pass(bench, row, FABATTN_BACKWARD, err);
        progress_update(&progress, i + 1);
    }
    progress_clear();
    return ok;
}

static bool has_kernels(const struct needs *needs, struct error *err)
{
    if (needs->attention)
        return true;
    error_set(err, "the bundle %s has no attention kernels to time", needs->name);
    return error_hint(err,
                      "add \"attention\" to \"recipes\" in fabuild.json, then run: fabuild build");
}

bool bench_bundle(struct arena *arena, const char *root, struct bench_report *report,
                  struct error *err)
{
    struct needs needs;
    struct driver driver;
    struct kernel_list kernels;
    struct bench bench = {.arena = arena, .report = report};
    if (!needs_read(arena, root, &needs, err) || !has_kernels(&needs, err) ||
        !fit_cpu(&needs, node_cpu(arena), err) || !fit_system(&needs, err) ||
        !library_open(root, &bench.library, err) || !driver_open(arena, &driver, err))
        return false;
    bench.gpu = &driver.gpus.items[0];
    *report = (struct bench_report){.gpu = *bench.gpu, .dtype = FABATTN_FP16};
    if (!fit_driver(&needs, &driver, err) || !fit_gpu(&needs, &driver, bench.gpu, err) ||
        !library_kernels(arena, &bench.library, bench.gpu->ordinal, &kernels, err))
        return false;

    bool ok = choose_rows(&bench, &kernels, err) && plan_rows(&bench, err) &&
              fill_inputs(&bench, err) && time_rows(&bench, err);
    driver_close(&driver);
    return ok;
}
