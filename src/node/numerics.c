/* The reference costs far more than any kernel, so the outer loop is over problems: each is solved
 * once, and then put to all the kernels and GPUs that it applies to. A scenario's problems are
 * solved side by side. */
#include "node/numerics.h"

#include "core/log.h"
#include "core/parallel.h"
#include "core/str.h"
#include "core/system.h"
#include "node/compare.h"
#include "node/half.h"
#include "node/test_call.h"

enum { HEAP_BLOCK_MAX = 32 << 20, DTYPES = FABATTN_FP8 + 1, PASSES = 2 };

/* One problem, and what is made from it. */
struct trial {
    struct arena arena;
    const struct library *library;
    const struct scenario *scenario;
    struct form form;
    struct problem problem;
    bool solved;
    struct reference ref;
    bool wanted[DTYPES][PASSES];
    struct stage stages[DTYPES][PASSES];
    uint8_t *result; /* the last run's image */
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

static void solve(struct trial *trial)
{
    reference_compute(&trial->arena, &trial->problem.attention, &trial->ref);
    for (int dtype = 0; dtype < DTYPES; dtype++)
        for (int pass = 0; pass < PASSES; pass++)
            if (trial->wanted[dtype][pass])
                stage_create(&trial->arena, &trial->stages[dtype][pass], &trial->problem,
                             &trial->ref, dtype, pass);
    trial->solved = true;
}

/* Which probabilities dropout drops is the library's choice, so it is asked, once: the pattern
 * must be the same for all kernels and GPUs. */
static bool solve_with_dropout(struct trial *trial, struct gpu *gpu, fabattn_dtype dtype,
                               struct error *err)
{
    struct stage stage;
    stage_create(&trial->arena, &stage, &trial->problem, NULL, dtype, STAGE_PATTERN);
    if (!run_stage(trial, &stage, gpu, "", err) ||
        !compare_read_pattern(&stage, trial->result, trial->problem.attention.dropped, err))
        return error_set(err, "reading the dropout pattern: %s", err->what);
    solve(trial);
    return true;
}

static bool try_kernel(struct trial *trial, struct gpu *gpu, struct kernel_result *kernel,
                       struct error *err)
{
    const fabattn_kernel_info *info = &kernel->info;
    const struct stage *stage = &trial->stages[info->dtype][info->pass];
    if (!trial->solved && !solve_with_dropout(trial, gpu, info->dtype, err))
        return false;
    return run_stage(trial, stage, gpu, info->name, err) &&
           compare_results(stage, &trial->ref, trial->result, &kernel->worst, err);
}

static bool same_form(struct form a, struct form b)
{
    return a.qk == b.qk && a.v == b.v && a.latent == b.latent && a.fp8 == b.fp8;
}

struct trials VEC(struct trial);

/* One for each form in which some kernel that has not failed yet runs the scenario. */
static struct trials list_trials(struct arena *arena, const struct library *library,
                                 const struct scenario *scenario, const struct gpu_results *results)
{
    struct trials trials = {0};
    vec_each (gpu, results) {
        vec_each (kernel, &gpu->kernels) {
            struct form form = scenario_form(scenario, &kernel->info, library->version());
            size_t i = 0;
            if (kernel->failure || form.qk == 0)
                continue;
            while (i < trials.len && !same_form(trials.items[i].form, form))
                i++;
            if (i == trials.len)
                vec_push(arena, &trials,
                         (struct trial){.library = library, .scenario = scenario, .form = form});
            trials.items[i].wanted[kernel->info.dtype][kernel->info.pass] = true;
        }
    }
    return trials;
}

/* As far as it can be without a GPU. */
static bool prepare_trial(void *trials, size_t index, struct error *err)
{
    struct trial *trial = (struct trial *)trials + index;
    (void)err;
    problem_create(&trial->arena, &trial->problem, trial->scenario, trial->form);
    if (!trial->problem.attention.dropped)
        solve(trial);
    return true;
}

static void try_gpu(struct arena *arena, struct trial *trial, struct gpu *gpu,
                    struct gpu_result *result)
{
    for (size_t i = 0; i < result->kernels.len; i++) {
        struct kernel_result *kernel = &result->kernels.items[i];
        struct form form = scenario_form(trial->scenario, &kernel->info, trial->library->version());
        struct error err;
        if (kernel->failure || !same_form(form, trial->form))
            continue;
        if (gpu->lost) {
            kernel->failure = "not fully run, because an earlier kernel stopped the GPU";
            kernel->cut_short = true;
            continue;
        }
        log_debug("GPU %d: %s %s: %s, head dim %d", gpu->ordinal, kernel->info.name,
                  half_name(kernel->info.dtype), trial->scenario->name, form.qk);
        if (try_kernel(trial, gpu, kernel, &err))
            kernel->cases++;
        else
            kernel->failure = str_format(arena, "case \"%s\", head dim %d: %s",
                                         trial->scenario->name, form.qk, err.what);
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
        SCRATCH(scratch);
        struct trials trials = list_trials(scratch, library, &scenarios[s], results);
        parallel_run(trials.len, prepare_trial, trials.items, err);
        for (size_t t = 0; t < trials.len; t++) {
            for (size_t i = 0; i < results->len; i++)
                try_gpu(arena, &trials.items[t], &driver->gpus.items[i], &results->items[i]);
            arena_free(&trials.items[t].arena);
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
