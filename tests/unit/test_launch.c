/* The launches of attention. The tests know the library by its public header and variants.def
 * alone. */
#include "support/library.h"

#include <pthread.h>
#include <sys/wait.h>
#include <unistd.h>

static struct {
    const char *name;
    bool launched;
} table[] = {
#define VARIANT(name, ...) {#name, false},
#include "variants.def"
};

enum { THREADS = 8, ELEMENT_BYTES = 2 };

static fabattn_tensor tensor(int number, int rows, int heads, int head_dim)
{
    const int64_t row = (int64_t)heads * head_dim;
    return (fabattn_tensor){address(number), rows * row, row, head_dim};
}

/* Each changes a training step into another kind of call. */
enum form {
    DENSE,
    CAUSAL,
    VARLEN,
    ONE_ROW,
    ONE_KV_HEAD,
    DROPOUT,
    APPEND,
    PAGED,
    SMALL_PAGES,
    SPLIT,
    SINKS,
    BIAS_AND_MASK,
    FORMS
};

static const uint32_t features_of[FORMS] = {
    [DROPOUT] = FABATTN_FEATURE_DROPOUT,
    [APPEND] = FABATTN_FEATURE_CACHE,
    [PAGED] = FABATTN_FEATURE_CACHE | FABATTN_FEATURE_PAGED,
    [SMALL_PAGES] = FABATTN_FEATURE_CACHE | FABATTN_FEATURE_PAGED,
    [SPLIT] = FABATTN_FEATURE_SPLIT,
    [BIAS_AND_MASK] = FABATTN_FEATURE_BIAS,
};

static fabattn_params problem(int device, int head_dim, enum form form)
{
    fabattn_params p = FABATTN_PARAMS_INIT;
    p.device = device;
    p.stream = STREAM;
    p.batch = form == ONE_ROW || form == ONE_KV_HEAD ? 1 : 3;
    p.heads = 8;
    p.kv_heads = form == ONE_KV_HEAD ? 1 : 4;
    p.head_dim = head_dim;
    p.seqlen_q = form == ONE_ROW ? 1 : 1500;
    p.seqlen_k = form == ONE_ROW ? 1 : 2048;
    p.causal = form == CAUSAL;
    p.deterministic = form == CAUSAL;
    p.lse = address(1);
    p.workspace = address(2);

    int number = 3;
    const int page_size = form == PAGED ? 256 : form == SMALL_PAGES ? 4 : 0;
    fabattn_tensor *queries[] = {&p.q, &p.out, &p.dout, &p.dq};
    fabattn_tensor *keys[] = {&p.k, &p.v, &p.dk, &p.dv};
    for (size_t i = 0; i < ARRAY_LEN(queries); i++) {
        *queries[i] = tensor(number++, p.seqlen_q, p.heads, head_dim);
        *keys[i] = tensor(number++, page_size ? page_size : p.seqlen_k, p.kv_heads, head_dim);
    }
    void *other = address(number++);
    if (form == VARLEN) {
        p.cu_seqlens_q = p.cu_seqlens_k = other;
        p.total_q = 4000;
        p.total_k = 5000;
    } else if (form == DROPOUT) {
        p.dropout_p = 0.1F;
        p.rng_state = p.probabilities = other;
    } else if (form == APPEND) {
        p.seqused_k = p.rotary_cos = p.rotary_sin = other;
        p.rotary_positions = p.seqlen_k;
        p.rotary_dim = 8;
        p.seqlen_new = 2;
        p.k_new = p.v_new = tensor(number, p.seqlen_new, p.kv_heads, head_dim);
    } else if (page_size) {
        p.seqused_k = p.block_table = other;
        p.page_size = page_size;
        p.block_table_stride = p.seqlen_k / p.page_size;
    } else if (form == SPLIT) {
        p.num_splits = 4;
    } else if (form == SINKS) {
        p.sinks = p.dsinks = p.softmax_d = other;
    } else if (form == BIAS_AND_MASK) {
        p.bias = tensor(number++, p.seqlen_q, p.heads, p.seqlen_k);
        p.mask = (fabattn_tensor){other, .row_stride = p.seqlen_k};
    }
    return p;
}

/* As a caller would: it plans, and gives just the workspace that the plan asks for. */
static fabattn_status call(fabattn_params p, fabattn_pass pass)
{
    fabattn_plan plan = FABATTN_PLAN_INIT;
    const fabattn_status status = fabattn_get_plan(&p, pass, &plan);
    if (status != FABATTN_OK)
        return status;
    p.workspace_size = plan.workspace_size;
    return pass == FABATTN_FORWARD ? fabattn_forward(&p) : fabattn_backward(&p);
}

static struct standin_log *logged_call(fabattn_params p, fabattn_pass pass)
{
    struct standin_log *log = driver_log();
    *log = (struct standin_log){0};
    ck_assert_msg(call(p, pass) == FABATTN_OK, "%s: %s", p.kernel, fabattn_last_error());
    ck_assert_int_eq(log->pushed, 0);
    ck_assert(log->launch_count <= STANDIN_LOG_MAX && log->map_count <= STANDIN_LOG_MAX);
    return log;
}

static int programmatic_launches(const struct standin_log *log)
{
    int count = 0;
    for (int i = 0; i < log->launch_count; i++)
        count += log->launches[i].programmatic;
    return count;
}

/* A map has the columns and heads of one of the call's tensors, and its strides. Its last two
 * dimensions move a box along the rows and the batch, and their bias cancels (see fab_tensor_map).
 */
static void check_map(const struct standin_map *map, const fabattn_params *p)
{
    const int input_bytes = p->dtype == FABATTN_FP8 ? 1 : ELEMENT_BYTES;
    /* Rotated queries and a widened V lie in the workspace, without gaps. */
    const int own_heads = p->rotary_dim ? p->heads : p->kv_heads;
    const int own_columns = p->rotary_dim ? p->head_dim : p->head_dim_v;
    const int workspace = (int)((uintptr_t)p->workspace >> 44);
    const struct {
        fabattn_tensor tensor;
        int heads, columns, bytes;
    } mapped[] = {
        {p->q, p->heads, p->head_dim, input_bytes},
        {p->k, p->kv_heads, p->head_dim, input_bytes},
        {p->v, p->kv_heads, p->head_dim_v, input_bytes},
        {p->qv, p->heads, p->head_dim_v, ELEMENT_BYTES},
        {p->out, p->heads, p->head_dim_v, ELEMENT_BYTES},
        {p->dout, p->heads, p->head_dim_v, ELEMENT_BYTES},
        {p->bias, p->heads, p->seqlen_k, ELEMENT_BYTES},
        {tensor(workspace, 0, own_heads, own_columns), own_heads, own_columns, ELEMENT_BYTES},
    };
    const void *start =
        (int)((uintptr_t)map->address >> 44) == workspace ? p->workspace : map->address;
    size_t i = 0;
    while (mapped[i].tensor.data != start)
        ck_assert_uint_lt(++i, ARRAY_LEN(mapped));
    const int value_bytes = mapped[i].bytes;
    const fabattn_tensor *t = &mapped[i].tensor;
    ck_assert_uint_eq(map->rank, 5);
    ck_assert_uint_eq(map->sizes[0] * ELEMENT_BYTES, mapped[i].columns * value_bytes);
    ck_assert_uint_eq(map->sizes[1], mapped[i].heads);
    /* A stride that is never taken may be anything. */
    if (mapped[i].heads > 1)
        ck_assert_uint_eq(map->strides[1], t->head_stride * value_bytes);
    if (p->seqlen_q == 1)
        return;
    ck_assert_uint_eq(map->strides[2], t->row_stride * value_bytes);
    ck_assert_uint_eq(map->strides[2] % map->strides[3], 0);
    ck_assert_uint_eq((map->sizes[4] - 1) * (map->strides[3] + map->strides[4]), 0);
}

static void check_kernel(int device, const fabattn_kernel_info *info, int head_dim, enum form form)
{
    fabattn_params p = problem(device, head_dim, form);
    p.kernel = info->name;
    p.dtype = info->dtype;
    p.head_dim_v = head_dim < info->max_head_dim_v ? head_dim : info->max_head_dim_v;
    if (info->features & FABATTN_FEATURE_LATENT) {
        p.head_dim_v = info->max_head_dim_v;
        p.qv = tensor(20, p.seqlen_q, p.heads, p.head_dim_v);
    }
    if (info->dtype == FABATTN_FP8) {
        p.rotary_cos = p.rotary_sin = NULL;
        p.rotary_dim = 0;
    }
    const struct standin_log *log = logged_call(p, info->pass);
    int named = 0;
    for (const struct standin_launch *l = log->launches; l < log->launches + log->launch_count;
         l++) {
        const char *name = l->symbol + strlen("fab_");
        ck_assert(l->device == device && l->stream == STREAM && l->threads % 32 == 0);
        if (str_eq(name, info->name)) {
            named++;
            ck_assert_int_eq(l->shared_bytes, info->shared_memory);
            ck_assert_uint_eq(l->cluster, strstr(name, "_cluster_") ? 2 : 1);
        }
        for (size_t i = 0; i < ARRAY_LEN(table); i++)
            table[i].launched |= str_eq(table[i].name, name);
    }
    ck_assert_msg(named == 1, "%s ran %d times in form %d", info->name, named, form);
    for (int i = 0; i < log->map_count; i++)
        check_map(&log->maps[i], &p);
}

START_TEST(every_row_is_launched_as_the_driver_allows)
{
    load_driver("standin", "12040");
    for (int device = 0; device < DEVICES; device++) {
        fabattn_kernel_info info = FABATTN_KERNEL_INFO_INIT;
        for (int i = 0; fabattn_get_kernel(device, i, &info) == FABATTN_OK; i++)
            for (enum form form = 0; form < FORMS; form++) {
                if (features_of[form] & ~info.features)
                    continue;
                const int multiple = info.dtype == FABATTN_FP8 ? 16 : 8;
                check_kernel(device, &info,
                             (info.min_head_dim + multiple - 1) / multiple * multiple, form);
                check_kernel(device, &info, info.max_head_dim, form);
            }
    }
    for (size_t i = 0; i < ARRAY_LEN(table); i++)
        ck_assert_msg(table[i].launched || str_eq(table[i].name, "cross_entropy"),
                      "no form of call launches %s", table[i].name);
}
END_TEST

START_TEST(a_problem_with_nothing_in_it_is_no_empty_grid_or_map)
{
    load_driver("standin", "12040");
    for (int device = 0; device < DEVICES; device++)
        for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++)
            for (int empty = 0; empty < 5; empty++) {
                fabattn_params p = problem(device, 64, empty < 3 ? DENSE : VARLEN);
                int32_t *sizes[] = {&p.batch, &p.seqlen_q, &p.seqlen_k, &p.total_q, &p.total_k};
                *sizes[empty] = 0;
                ck_assert_int_eq(logged_call(p, pass)->map_count, 0);
            }
}
END_TEST

START_TEST(the_largest_strides_that_are_accepted_can_be_mapped)
{
    load_driver("standin", "12040");
    for (enum form form = DENSE; form <= VARLEN; form++) {
        fabattn_params p = problem(HOPPER, 128, form);
        p.k.batch_stride = p.k.row_stride = p.k.head_stride = (INT64_C(1) << 39) - 8;
        p.v.batch_stride = p.v.head_stride = 0; /* as torch's expand gives */
        ck_assert_int_gt(logged_call(p, FABATTN_FORWARD)->map_count, 0);
        p.k.row_stride += 8;
        ck_assert_int_eq(call(p, FABATTN_FORWARD), FABATTN_ERROR_INVALID);
    }
}
END_TEST

START_TEST(strides_that_no_tensor_map_can_hold_are_refused_with_a_way_out)
{
    load_driver("standin", "12040");
    for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++) {
        fabattn_params p = problem(HOPPER, 128, DENSE);
        p.k.batch_stride = (INT64_C(1) << 34) + 8;
        ck_assert_int_eq(call(p, pass), FABATTN_ERROR_INVALID);
        assert_has(fabattn_last_error(), "make it contiguous");
        p.kernel = "sm80";
        ck_assert_int_gt(logged_call(p, pass)->launch_count, 0);
    }
}
END_TEST

START_TEST(hopper_uses_programmatic_dependent_launch_from_cuda_12_3)
{
    load_driver("standin", "12030");
    const struct standin_log *log = logged_call(problem(HOPPER, 64, DENSE), FABATTN_BACKWARD);
    ck_assert_int_eq(programmatic_launches(log), log->launch_count);
    ck_assert(!programmatic_launches(logged_call(problem(AMPERE, 64, DENSE), FABATTN_BACKWARD)));
}
END_TEST

START_TEST(a_driver_whose_graphs_cannot_hold_it_gets_plain_launches)
{
    load_driver("standin", "12020");
    const struct standin_log *log = logged_call(problem(HOPPER, 64, DENSE), FABATTN_BACKWARD);
    ck_assert(log->launch_count > 1 && log->map_count > 0 && !programmatic_launches(log));
}
END_TEST

START_TEST(the_first_driver_for_hopper_launches_a_cluster)
{
    load_driver("standin", "12000");
    fabattn_params p = problem(HOPPER, 256, ONE_ROW);
    p.kernel = "sm90_forward_cluster_d256";
    const struct standin_log *log = logged_call(p, FABATTN_FORWARD);
    ck_assert(log->launches[log->launch_count - 1].cluster == 2 && !programmatic_launches(log));
}
END_TEST

START_TEST(a_driver_without_tma_runs_the_other_kernels_and_says_what_hopper_needs)
{
    load_driver("standin/cuda-11", "11040");
    ck_assert_ptr_null(dlsym(driver, "cuLaunchKernelEx"));
    for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++) {
        ck_assert_int_gt(logged_call(problem(AMPERE, 128, CAUSAL), pass)->launch_count, 0);
        fabattn_params p = problem(HOPPER, 128, CAUSAL);
        p.kernel = "sm80";
        ck_assert_int_gt(logged_call(p, pass)->launch_count, 0);
        p.kernel = "sm90";
        ck_assert_int_eq(call(p, pass), FABATTN_ERROR_DRIVER);
        assert_has(fabattn_last_error(), "driver 525");
    }
}
END_TEST

START_TEST(the_callers_context_stays_current)
{
    load_driver("standin", "12040");
    logged_call(problem(HOPPER, 64, DENSE), FABATTN_FORWARD);
    int (*retain)(void **, int), (*set)(void *), (*get)(void **);
    *(void **)&retain = dlsym(driver, "cuDevicePrimaryCtxRetain");
    *(void **)&set = dlsym(driver, "cuCtxSetCurrent");
    *(void **)&get = dlsym(driver, "cuCtxGetCurrent");
    void *theirs = NULL, *after = NULL;
    ck_assert(retain(&theirs, AMPERE) == 0 && set(theirs) == 0);
    for (int device = 0; device < DEVICES; device++) {
        logged_call(problem(device, 64, DENSE), FABATTN_BACKWARD);
        ck_assert(get(&after) == 0 && after == theirs);
    }
}
END_TEST

static pthread_barrier_t start;

/* Every thread makes the same first calls at once. Leaves the number of modules that it loaded. */
static void *race(void *modules)
{
    pthread_barrier_wait(&start);
    for (int head_dim = 64; head_dim <= 256; head_dim += 64)
        for (int device = 0; device < DEVICES; device++)
            for (fabattn_pass pass = FABATTN_FORWARD; pass <= FABATTN_BACKWARD; pass++)
                *(int *)modules += logged_call(problem(device, head_dim, CAUSAL), pass)->modules;
    return NULL;
}

/* In a process of its own, where the library is untouched. Returns what `body` does, up to 254. */
static int in_child(int (*body)(int), int argument)
{
    const pid_t child = check_fork();
    if (child == 0)
        _exit(body(argument) + 2);
    int status = 0;
    ck_assert(waitpid(child, &status, 0) == child && WIFEXITED(status));
    if (WEXITSTATUS(status) < 2) /* an assertion's, whose message Check has */
        _exit(EXIT_FAILURE);
    return WEXITSTATUS(status) - 2;
}

static int modules_loaded_by(int count)
{
    pthread_t threads[THREADS];
    int modules[THREADS] = {0}, total = 0;
    pthread_barrier_init(&start, NULL, (unsigned)count);
    for (int i = 0; i < count; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, race, &modules[i]), 0);
    for (int i = 0; i < count; i++) {
        pthread_join(threads[i], NULL);
        total += modules[i];
    }
    ck_assert(total > 0 && total < 250);
    return total;
}

START_TEST(threads_with_no_context_load_each_kernel_once)
{
    load_driver("standin", "12040");
    const int alone = in_child(modules_loaded_by, 1);
    for (int i = 0; i < 20; i++)
        ck_assert_int_eq(in_child(modules_loaded_by, THREADS), alone);
}
END_TEST

static fabattn_pass failing_pass;

/* Returns whether the pass makes that many calls. */
static int fail_call(int number)
{
    const fabattn_params p = problem(HOPPER, 128, CAUSAL);
    struct standin_log *log = driver_log();
    log->fail_at = number;
    const fabattn_status status = call(p, failing_pass);
    if (!log->failed) {
        ck_assert(status == FABATTN_OK && log->map_count > 0);
        return false;
    }
    const bool at_start = str_eq(log->failed, "cuInit");
    ck_assert_msg(status == (at_start ? FABATTN_ERROR_NO_DRIVER : FABATTN_ERROR_DRIVER),
                  "status %d after %s failed", status, log->failed);
    assert_has(fabattn_last_error(), log->failed);
    ck_assert_msg(log->calls == number && log->pushed == 0, "it went on after %s", log->failed);
    ck_assert_int_eq(call(p, failing_pass), at_start ? FABATTN_ERROR_NO_DRIVER : FABATTN_OK);
    return true;
}

START_TEST(each_failing_driver_call_is_reported_and_the_next_call_works)
{
    load_driver("standin", "12040");
    for (failing_pass = FABATTN_FORWARD; failing_pass <= FABATTN_BACKWARD; failing_pass++) {
        int number = 1;
        while (in_child(fail_call, number))
            number++;
        ck_assert_int_gt(number, 1);
    }
}
END_TEST

UNIT_TESTS(every_row_is_launched_as_the_driver_allows,
           a_problem_with_nothing_in_it_is_no_empty_grid_or_map,
           the_largest_strides_that_are_accepted_can_be_mapped,
           strides_that_no_tensor_map_can_hold_are_refused_with_a_way_out,
           hopper_uses_programmatic_dependent_launch_from_cuda_12_3,
           a_driver_whose_graphs_cannot_hold_it_gets_plain_launches,
           the_first_driver_for_hopper_launches_a_cluster,
           a_driver_without_tma_runs_the_other_kernels_and_says_what_hopper_needs,
           the_callers_context_stays_current, threads_with_no_context_load_each_kernel_once,
           each_failing_driver_call_is_reported_and_the_next_call_works)
