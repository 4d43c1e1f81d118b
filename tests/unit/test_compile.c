/* The parts of compile that start no process: job counts, the plan, the cache and the reports. */
#include "abi/variant.h"
#include "build/ptxas.h"
#include "build/recipe.h"
#include "build/variants.h"
#include "core/file.h"
#include "core/limits.h"
#include "core/path.h"
#include "support/unit.h"
#include "worker/object.h"

#include <stdlib.h>

#define GIB (UINT64_C(1) << 30)

static void put(const char *path, const char *text)
{
    assert_ok(file_write_text(path, text, &err));
}

static struct limits read_limits(void)
{
    struct limits limits = {128, UINT64_MAX, UINT64_MAX};
    limits_apply_files(&limits, ".");
    return limits;
}

START_TEST(the_tightest_cgroup_v2_above_us_counts)
{
    put("proc/meminfo", "MemTotal: 500000000 kB\nMemAvailable:   400000000 kB\n");
    ck_assert_uint_eq(read_limits().memory, UINT64_C(400000000) * 1024);

    put("proc/self/cgroup", "0::/user.slice/user-7.slice/session.scope\n");
    put("sys/fs/cgroup/user.slice/memory.max", "68719476736\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/memory.high", "8589934592\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/cpu.max", "250000 100000\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/pids.max", "100\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/pids.current", "30\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/session.scope/memory.max", "max\n");
    put("sys/fs/cgroup/user.slice/user-7.slice/session.scope/cpu.max", "max 100000\n");
    put("sys/fs/cgroup/user.slice/user-8.slice/memory.max", "1024\n");
    struct limits limits = read_limits();
    ck_assert_uint_eq(limits.memory, 8 * GIB);
    ck_assert_uint_eq(limits.cores, 3);
    ck_assert_uint_eq(limits.processes, 70);
}
END_TEST

START_TEST(cgroup_v1_is_read_too)
{
    put("proc/self/cgroup", "5:memory:/slurm/job_9\n3:cpu,cpuacct:/slurm\nnonsense\n");
    put("sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n");
    put("sys/fs/cgroup/memory/slurm/job_9/memory.limit_in_bytes", "2147483648\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    put("sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us", "100000\n");
    put("sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_quota_us", "400000\n");
    put("sys/fs/cgroup/cpu,cpuacct/slurm/cpu.cfs_period_us", "100000\n");
    struct limits limits = read_limits();
    ck_assert_uint_eq(limits.memory, 2 * GIB);
    ck_assert_uint_eq(limits.cores, 4);
}
END_TEST

START_TEST(the_scarcest_resource_sets_the_jobs)
{
    static const struct {
        struct limits limits;
        unsigned count;
        const char *reason;
    } cases[] = {
        {{16, 64 * GIB, UINT64_MAX}, 16, "cores"},  {{128, 5 * GIB + 1, UINT64_MAX}, 5, "memory"},
        {{128, GIB / 2, UINT64_MAX}, 1, "memory"},  {{128, UINT64_MAX, 48}, 8, "process limit"},
        {{128, UINT64_MAX, 0}, 1, "process limit"},
    };
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct jobs jobs = jobs_within(&cases[i].limits, GIB);
        ck_assert_uint_eq(jobs.count, cases[i].count);
        ck_assert_str_eq(jobs.reason, cases[i].reason);
    }
}
END_TEST

START_TEST(the_flag_beats_max_jobs_which_beats_the_machine)
{
    struct jobs jobs;
    setenv("MAX_JOBS", "300", 1);
    assert_ok(jobs_choose(7, GIB, &jobs, &err));
    ck_assert_uint_eq(jobs.count, 7);
    assert_ok(jobs_choose(0, GIB, &jobs, &err));
    ck_assert_uint_eq(jobs.count, 300);
    setenv("MAX_JOBS", "0", 1);
    assert_fails(jobs_choose(0, GIB, &jobs, &err), "MAX_JOBS is \"0\"");
    ck_assert(err.usage);
}
END_TEST

static const char table[] =
    "/* VARIANT(in_a_comment, sm80, forward, 1)\n */\n"
    "VARIANT(a64, sm80, forward, 8, 64, 64, 64, 64, 4, 2, FAB_A | FAB_B, 0) // why\n"
    "VARIANT(a96,  sm80,\tforward, 72, 96, 96, 64, 64, 4, 2)\r\n"
    "VARIANT(a128, sm80, forward, 104, 128, 128, 64, 64, 4, 2)\n"
    "VARIANT(b128, sm80, backward, 104, 128, 128, 64, 64, 4, 2)\n\n"
    "VARIANT(h64, sm90, forward, 8, 64, 64, 64, 64, 4, 2)\n"
    "VARIANT(h128, sm90, forward, 72, 128, 128, 64, 64, 4, 2)\n"
    "VARIANT(latent, serving, forward, 8, 64, 512, 64, 64, 4, 2)\n"
    "VARIANT(any, common, combine, 0, 0, 0, 0, 0, 4, 0)";

static const char *needed(const int *head_dims, size_t count)
{
    struct variants all;
    struct strvec names = {0};
    assert_ok(variants_parse(arena, "table", table, &all, &err));
    for (size_t i = 0; i < all.len; i++)
        if (variant_is_needed(&all.items[i], head_dims, count))
            vec_push(arena, &names, all.items[i].name);
    return strvec_join(arena, &names, " ");
}

START_TEST(a_head_dim_takes_the_rows_that_serve_it)
{
    ck_assert_str_eq(needed(NULL, 0), "a64 a96 a128 b128 h64 h128 latent any");
    ck_assert_str_eq(needed((int[]){512}, 1), "latent any");
    ck_assert_str_eq(needed((int[]){64}, 1), "a64 h64 any");
    ck_assert_str_eq(needed((int[]){65}, 1), "a96 h128 any");
    ck_assert_str_eq(needed((int[]){8, 128}, 2), "a64 a128 b128 h64 h128 any");
}
END_TEST

START_TEST(a_rows_options_decide_its_shared_memory_and_its_flags)
{
    struct variants all;
    assert_ok(variants_parse(
        arena, "t",
        "VARIANT(a, sm80, forward, 8, 64, 64, 16, 64, 4, 1, 0, FAB_HOLD|FAB_DECODES, 100)\n"
        "VARIANT(b, sm80, forward, 8, 64, 64, 16, 64, 4, 1, 0, FAB_LEAN | FAB_HOLD, 100)",
        &all, &err));
    ck_assert_int_eq(fab_shared_bytes(all.items[0].shape), FAB_PAIRED_BYTES);
    ck_assert_uint_eq(all.items[1].shape.options, FAB_LEAN);
}
END_TEST

START_TEST(a_bad_row_is_refused_by_its_line)
{
    static const char *const cases[][2] = {
        {"/*\n*/\nVARIANT(a, sm80,\n forward, 64)", "line 3 of t is not a row"},
        {"VARIANT(a, sm80, ../forward, 8, 64, 64, 1, 1, 1, 1)", "line 1 of t is not a row"},
        {"VARIANT(a, sm80, forward, 8, D, D, 1, 1, 1, 1)", "line 1 of t is not a row"},
        {"VARIANT(a, sm70, f, 8, 8, 8, 1, 1, 1, 1)", "line 1 of t names a family"},
        {"VARIANT(a, sm80, f, 8, 8, 8, 1, 1, 1, 1)\nVARIANT(a, sm90, f, 8, 8, 8, 1, 1, 1, 1)",
         "line 2 of t repeats the name a"},
        {"/* nothing */", "lists no kernel"},
    };
    struct variants all;
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        assert_fails(variants_parse(arena, "t", cases[i][0], &all, &err), cases[i][1]);
}
END_TEST

static void write_data_folder(void)
{
    static const char *const files[] = {
        "abi/args.h",          "include/fabattn.h",   "host/api.c",  "device/common/combine.cu",
        "device/sm80/mma.cuh", "device/sm90/tma.cuh", "families.def"};
    for (size_t i = 0; i < ARRAY_LEN(files); i++)
        put(path_join(arena, "kernels", files[i]), "");
    put("kernels/variants.def", table);
}

static struct plan plan_with(const char *sms, const char *kernels, const char *cuda,
                             const char *toolchain)
{
    const char *json = str_format(arena,
                                  "{'name': 't', 'target': {'sm': '%s', 'glibc': '2.28'}, "
                                  "'toolchain': {'cuda': '%s', 'gcc': '11', 'from': 'system'}, "
                                  "'kernels': {'head_dims': [64], %s}}",
                                  sms, cuda, kernels);
    struct manifest manifest;
    struct tools *tools = arena_alloc(arena, 1, sizeof *tools);
    tools->id = sha256_bytes(toolchain, strlen(toolchain));
    struct plan plan = {.arena = arena, .tools = tools};
    size_t library;
    put("t.json", str_replace(arena, json, "'", "\""));
    assert_ok(manifest_load(arena, "t.json", &manifest, &err));
    assert_ok(recipe_attention(&plan, &manifest, ".", &library, &err));
    return plan;
}

static struct plan plan_for(const char *cuda, const char *toolchain)
{
    return plan_with("8.6 9.0", "'dtypes': 'bf16'", cuda, toolchain);
}

/* The units of `now` whose key `before` does not have. */
static const char *new_units(const struct plan *before, struct plan now)
{
    struct strvec keys = {0}, names = {0};
    for (size_t i = 0; before && i < before->units.len; i++)
        vec_push(arena, &keys, before->units.items[i].key.hex);
    for (size_t i = 0; i < now.units.len; i++)
        if (!strvec_has(&keys, now.units.items[i].key.hex))
            vec_push(arena, &names, now.units.items[i].name);
    return strvec_join(arena, &names, " ");
}

#define PORTABLE_UNITS "a64.bf16.sm_86 a64.bf16.sm_90 any.bf16.sm_86 any.bf16.sm_90 libfabattn"

START_TEST(hopper_code_needs_sm_90_and_cuda_12)
{
    write_data_folder();
    ck_assert_str_eq(new_units(NULL, plan_for("12.4", "x")), "h64.bf16.sm_90a " PORTABLE_UNITS);
    ck_assert(freopen("warnings", "w", stderr));
    ck_assert_str_eq(new_units(NULL, plan_for("11.8", "x")), PORTABLE_UNITS);
    fflush(stderr);
    assert_has(unit_read("warnings"), "SM 9.0 gets the slower SM 8.0 kernels");
    ck_assert_uint_eq(str_split(arena, unit_read("warnings"), "\n").len, 1);
    ck_assert_str_eq(new_units(NULL, plan_for("12.0", "x")), "h64.bf16.sm_90a " PORTABLE_UNITS);
}
END_TEST

START_TEST(each_gpu_gets_one_image_of_each_row_that_fits_it)
{
    static const char *const cases[][2] = {
        {"8.0 8.6 8.9", "wide.fp16.sm_80 slim.fp16.sm_80"},
        {"8.6 8.9", "slim.fp16.sm_86"},
        {"8.6 8.7", "wide.fp16.sm_87 slim.fp16.sm_86 slim.fp16.sm_87"},
        {"10.0 10.3 12.0 12.1", "wide.fp16.sm_100 slim.fp16.sm_100 slim.fp16.sm_120"},
        {"8.0 8.6+PTX", "wide.fp16.sm_80 slim.fp16.sm_80 slim.fp16.compute_86"},
        {"7.5+PTX", "old.fp16.sm_75 old.fp16.compute_75"},
        {"9.0+PTX", "new.fp16.sm_90a wide.fp16.sm_90 wide.fp16.compute_90 slim.fp16.sm_90 "
                    "slim.fp16.compute_90"},
    };
    write_data_folder();
    put("kernels/variants.def",
        "VARIANT(new, sm90, forward, 8, 64, 64, 64, 64, 4, 2)\n"
        "VARIANT(wide, sm80, forward, 8, 64, 64, 128, 128, 4, 3)\n" /* 112 KiB */
        "VARIANT(slim, sm80, forward, 8, 64, 64, 64, 64, 4, 2)\n"
        "VARIANT(old, sm75, forward, 8, 64, 64, 64, 64, 4, 1)\n");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        ck_assert_str_eq(new_units(NULL, plan_with(cases[i][0], "'dtypes': 'fp16'", "13.0", "x")),
                         str_format(arena, "%s libfabattn", cases[i][1]));

    put("kernels/variants.def", "VARIANT(any, common, combine, 0, 0, 0, 0, 0, 4, 0)");
    ck_assert(freopen("warnings", "w", stderr));
    ck_assert_str_eq(new_units(NULL, plan_with("7.5 8.0", "'dtypes': null", "13.0", "x")),
                     "any.fp16.sm_75 any.fp16.sm_80 any.bf16.sm_80 libfabattn");
}
END_TEST

START_TEST(the_manifest_chooses_among_the_families)
{
    static const char *const cases[][3] = {
        {"9.0", "'dtypes': null",
         "paged.fp16.sm_90a paged.bf16.sm_90a any.fp16.sm_90 any.bf16.sm_90"},
        {"9.0", "'dtypes': 'bf16', 'serving': false", "any.bf16.sm_90"},
        {"9.0", "'dtypes': 'fp8'", "small.fp8.sm_90a any.bf16.sm_90"},
        {"9.0", "'dtypes': ['fp8', 'bf16']", "small.fp8.sm_90a paged.bf16.sm_90a any.bf16.sm_90"},
        {"8.0 9.0", "'dtypes': ['fp8', 'fp16'], 'serving': false",
         "small.fp8.sm_90a any.fp16.sm_80 any.fp16.sm_90 any.bf16.sm_90"},
    };
    write_data_folder();
    put("kernels/variants.def", "VARIANT(small, fp8, forward, 8, 64, 64, 64, 64, 4, 2)\n"
                                "VARIANT(paged, serving, forward, 8, 64, 64, 64, 64, 4, 2)\n"
                                "VARIANT(any, common, combine, 0, 0, 0, 0, 0, 4, 0)");
    for (size_t i = 0; i < ARRAY_LEN(cases); i++)
        ck_assert_str_eq(new_units(NULL, plan_with(cases[i][0], cases[i][1], "12.4", "x")),
                         str_format(arena, "%s libfabattn", cases[i][2]));
}
END_TEST

START_TEST(check_knows_the_limits_of_the_kernels)
{
    ck_assert_int_eq(HEAD_DIM_MAX, FABATTN_MAX_HEAD_DIM);
}
END_TEST

START_TEST(the_table_is_read_as_the_library_reads_it)
{
    static const struct fab_shape shapes[] = {
#define VARIANT(name, ...) FAB_SHAPE(__VA_ARGS__),
#include "variants.def"
#undef VARIANT
    };
    struct variants all;
    assert_ok(variants_parse(arena, "t", unit_read(unit_source_path("kernels/variants.def")), &all,
                             &err));
    ck_assert_uint_eq(all.len, ARRAY_LEN(shapes));
    for (size_t i = 0; i < all.len; i++) {
        ck_assert_int_eq(fab_threads(all.items[i].shape), fab_threads(shapes[i]));
        ck_assert_int_eq(fab_shared_bytes(all.items[i].shape), fab_shared_bytes(shapes[i]));
    }
}
END_TEST

START_TEST(a_change_rebuilds_just_what_depends_on_it)
{
    static const char *const cases[][2] = {
        {"kernels/host/api.c", "libfabattn"},
        {"kernels/device/sm90/tma.cuh", "h64.bf16.sm_90a libfabattn"},
        {"kernels/device/sm80/new.cuh", "a64.bf16.sm_86 a64.bf16.sm_90 libfabattn"},
        {"kernels/abi/args.h", "h64.bf16.sm_90a " PORTABLE_UNITS},
        {"kernels/device/sm80/.#mma.cuh", ""},
        {"kernels/device/sm80/mma.cuh~", ""},
    };
    write_data_folder();
    for (size_t i = 0; i < ARRAY_LEN(cases); i++) {
        struct plan before = plan_for("12.4", "x");
        put(cases[i][0], "changed");
        ck_assert_str_eq(new_units(&before, plan_for("12.4", "x")), cases[i][1]);
    }
    struct plan before = plan_for("12.4", "x");
    ck_assert_str_eq(new_units(&before, plan_for("12.4", "y")), "h64.bf16.sm_90a " PORTABLE_UNITS);
}
END_TEST

START_TEST(any_damage_to_an_object_is_a_miss)
{
    struct digest key = sha256_bytes("a", 1), other = sha256_bytes("b", 1);
    struct object saved = {"\0ELF\n", 5, "two\nlines\n", 1234, 5 * GIB}, got;
    ck_assert(!object_load(arena, "cache", &key, &got));
    assert_ok(object_save("cache", &key, &saved, &err));
    ck_assert(object_load(arena, "cache", &key, &got));
    ck_assert(got.len == 5 && memcmp(got.data, saved.data, 5) == 0);
    ck_assert(got.cpu_ms == 1234 && got.peak_bytes == 5 * GIB && str_eq(got.log, saved.log));

    const char *path = object_path(arena, "cache", &key);
    char *file;
    size_t len;
    assert_ok(file_read(arena, path, 1000, &file, &len, &err));
    assert_ok(file_copy(path, object_path(arena, "cache", &other), 0666, &err));
    ck_assert(freopen("warnings", "w", stderr));
    ck_assert(!object_load(arena, "cache", &other, &got));
    for (size_t i = 0; i < len; i++) {
        assert_ok(file_write(path, file, i, 0666, &err));
        ck_assert_msg(!object_load(arena, "cache", &key, &got), "cut at %zu", i);
        file[i] ^= 1;
        assert_ok(file_write(path, file, len, 0666, &err));
        ck_assert_msg(!object_load(arena, "cache", &key, &got), "flipped at %zu", i);
        file[i] ^= 1;
    }
}
END_TEST

START_TEST(the_ptxas_report_is_read)
{
    struct ptxas_report report = ptxas_read_log(
        arena, "k.cu(5): warning #177-D: function \"z\" was declared but never referenced\n"
               "ptxas info    : (C7510) Potential Performance Loss: wgmma.mma_async instructions "
               "are serialized due to insufficient register resources in the function 'k'\n"
               "ptxas warning : Local memory used for function 'k'\n"
               "ptxas info    : Function properties for k\n"
               "    48 bytes stack frame, 44 bytes spill stores, 100 bytes spill loads\n"
               "ptxas info    : Used 255 registers, used 1 barriers, 360 bytes cmem[0]\n"
               "    8 bytes stack frame, 4 bytes spill stores, 4 bytes spill loads\n"
               "ptxas info    : Used 8 registers, 1024 bytes smem\n");
    ck_assert_uint_eq(report.registers, 255);
    ck_assert_uint_eq(report.shared_bytes, 1024);
    ck_assert_uint_eq(report.stack_bytes, 48);
    ck_assert_uint_eq(report.spill_store_bytes, 48);
    ck_assert_uint_eq(report.spill_load_bytes, 104);
    ck_assert_uint_eq(report.warnings.len, 2);
    assert_has(report.warnings.items[0], "serialized");
}
END_TEST

UNIT_TESTS(the_tightest_cgroup_v2_above_us_counts, cgroup_v1_is_read_too,
           the_scarcest_resource_sets_the_jobs, the_flag_beats_max_jobs_which_beats_the_machine,
           a_head_dim_takes_the_rows_that_serve_it,
           a_rows_options_decide_its_shared_memory_and_its_flags, a_bad_row_is_refused_by_its_line,
           hopper_code_needs_sm_90_and_cuda_12, each_gpu_gets_one_image_of_each_row_that_fits_it,
           the_manifest_chooses_among_the_families, check_knows_the_limits_of_the_kernels,
           the_table_is_read_as_the_library_reads_it, a_change_rebuilds_just_what_depends_on_it,
           any_damage_to_an_object_is_a_miss, the_ptxas_report_is_read)
