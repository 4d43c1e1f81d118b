/* The reference costs far more than any kernel, so the outer loop is over problems: each is solved
 * once, and then put to all the kernels and GPUs that it applies to. */
#include "node/numerics.h"

#include "core/log.h"
#include "core/str.h"
#include "core/system.h"
#include "node/compare.h"
#include "node/half.h"

enum { HEAP_BLOCK_MAX = 32 << 20 };

/* One problem, and what is made from it when a kernel first needs it. */
struct trial {
    struct arena arena;
    const struct library *library;
    const struct scenario *scenario;
    struct head_dims dims;
    struct problem problem;
    bool solved;
    struct reference ref;
    struct stage stages[2][2]; /* by dtype and pass */
    uint8_t *result;           /* the last run's image */
    size_t result_capacity;
};

/* Runs `stage` with the kernel of that name, or with any for "". */
static bool run_stage(struct trial *trial, const struct stage *stage, struct gpu *gpu,
                      const char *kernel, struct error *err)
{
    fabattn_pass pass = stage->kind == STAGE_BACKWARD ? FABATTN_BACKWARD : FABATTN_FORWARD;
    fabattn_params params;
    fabattn_plan plan = {0};
    /* Making room for the plan's workspace can move the block, and so need new parameters. */
    do {
        if (!gpu_reserve(gpu, stage->size + plan.workspace_size, err))
            return false;
        params = stage_params(stage, gpu_pointer(gpu, 0));
        params.device = gpu->ordinal;
        params.kernel = kernel;
        if (!library_plan(trial->library, &params, pass, &plan, err))
            return false;
    } while (stage->size + plan.workspace_size > gpu->memory_size);
    if (*kernel && !str_eq(plan.kernel, kernel))
        return error_set(err, "the library would run %s in its place", plan.kernel);
    params.workspace = gpu_pointer(gpu, stage->size);
    params.workspace_size = plan.workspace_size;

    trial->result =
        arena_grow(&trial->arena, trial->result, &trial->result_capacity, stage->size, 1);
    return gpu_write(gpu, 0, stage->image, stage->size, err) &&
           gpu_fill(gpu, stage->size, STAGE_POISON, plan.workspace_size, err) &&
           library_launch(trial->library, &params, pass, err) && gpu_wait(gpu, err) &&
           gpu_read(gpu, 0, trial->result, stage->size, err);
}

/* Which probabilities dropout drops is the library's choice, so it is asked, once: the pattern
 * must be the same for all kernels and GPUs. */
static bool solve(struct trial *trial, struct gpu *gpu, fabattn_dtype dtype, struct error *err)
{
    problem_create(&trial->arena, &trial->problem, trial->scenario, trial->dims);
    struct attention *attention = &trial->problem.attention;
    if (attention->dropped) {
        struct stage stage;
        stage_create(&trial->arena, &stage, &trial->problem, NULL, dtype, STAGE_PATTERN);
        if (!run_stage(trial, &stage, gpu, "", err) ||
            !compare_read_pattern(&stage, trial->result, attention->dropped, err))
            return error_set(err, "reading the dropout pattern: %s", err->what);
    }
    reference_compute(&trial->arena, attention, &trial->ref);
    trial->solved = true;
    return true;
}

static bool try_kernel(struct trial *trial, struct gpu *gpu, struct kernel_result *kernel,
                       struct error *err)
{
    const fabattn_kernel_info *info = &kernel->info;
    if (!trial->solved && !solve(trial, gpu, info->dtype, err))
        return false;
    struct stage *stage = &trial->stages[info->dtype][info->pass];
    if (!stage->image)
        stage_create(&trial->arena, stage, &trial->problem, &trial->ref, info->dtype, info->pass);
    return run_stage(trial, stage, gpu, info->name, err) &&
           compare_results(stage, &trial->ref, trial->result, &kernel->worst, err);
}

static void try_gpu(struct arena *arena, struct trial *trial, struct gpu *gpu,
                    struct gpu_result *result)
{
    for (size_t i = 0; i < result->kernels.len; i++) {
        struct kernel_result *kernel = &result->kernels.items[i];
        struct head_dims dims = scenario_head_dims(trial->scenario, &kernel->info);
        struct error err;
        if (kernel->failure || dims.qk != trial->dims.qk || dims.v != trial->dims.v)
            continue;
        if (gpu->lost) {
            kernel->failure = "not fully run, because an earlier kernel stopped the GPU";
            kernel->cut_short = true;
            continue;
        }
        log_debug("GPU %d: %s %s: %s, head dim %d", gpu->ordinal, kernel->info.name,
                  half_name(kernel->info.dtype), trial->scenario->name, dims.qk);
        if (try_kernel(trial, gpu, kernel, &err))
            kernel->cases++;
        else
            kernel->failure = str_format(arena, "case \"%s\", head dim %d: %s",
                                         trial->scenario->name, dims.qk, err.what);
    }
}

static bool list_kernels(struct arena *arena, const struct library *library,
                         const struct driver *driver, struct gpu_results *results,
                         struct error *err)
{
    *results = (struct gpu_results){0};
    for (size_t i = 0; i < driver->gpus.len; i++) {
        struct gpu_result result = {.gpu = driver->gpus.items[i]};
        struct kernel_list kernels;
        if (!library_kernels(arena, library, result.gpu.ordinal, &kernels, err))
            return false;
        for (size_t k = 0; k < kernels.len; k++)
            vec_push(arena, &result.kernels, (struct kernel_result){.info = kernels.items[k]});
        vec_push(arena, results, result);
    }
    return true;
}

bool numerics_check(struct arena *arena, const struct library *library, struct driver *driver,
                    struct gpu_results *results, struct error *err)
{
    if (!list_kernels(arena, library, driver, results, err))
        return false;
    /* Each trial then reuses the last one's pages; faulting them in afresh is slow in containers.
     */
    node_reuse_memory(HEAP_BLOCK_MAX);
    for (size_t s = 0; s < scenario_count; s++) {
        for (int qk = 8; qk <= FABATTN_MAX_HEAD_DIM; qk += 8) {
            for (int v = 8; v <= qk; v += 8) {
                struct trial trial = {
                    .library = library, .scenario = &scenarios[s], .dims = {qk, v}};
                for (size_t i = 0; i < results->len; i++)
                    try_gpu(arena, &trial, &driver->gpus.items[i], &results->items[i]);
                arena_free(&trial.arena);
            }
        }
    }
    for (size_t i = 0; i < results->len; i++) {
        for (size_t k = 0; k < results->items[i].kernels.len; k++) {
            struct kernel_result *kernel = &results->items[i].kernels.items[k];
            if (kernel->cases == 0 && !kernel->failure)
                kernel->failure = "no case applies to it";
        }
    }
    return true;
}
