/* Every pin against the others, so that a clash is found before anything is downloaded. */
#include "core/log.h"
#include "core/version.h"
#include "project/families.h"
#include "project/manifest.h"
#include "target/compat.h"

#define THEN_FETCH ", then run: fabuild fetch"

static const struct family *const fp8 = &families[FAB_FAMILY_fp8];

static bool check_cuda(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    const char *cuda = manifest->toolchain.cuda;
    const struct cuda_release *release = compat_cuda(cuda);
    if (release && str_eq(manifest->toolchain.from, FROM_CONDA_FORGE) &&
        version_compare(cuda, COMPAT_FIRST_CONDA_CUDA) < 0) {
        error_usage(err, "conda-forge has no CUDA %s (%s: toolchain.cuda)", cuda, manifest->path);
        error_why(err, "Its packages start at CUDA " COMPAT_FIRST_CONDA_CUDA ".");
        return error_hint(err, "set \"toolchain.from\" to \"" FROM_NVIDIA "\"");
    }
    if (manifest->toolchain.base_url && !str_eq(manifest->toolchain.from, FROM_NVIDIA))
        return error_usage(
            err, "a base URL is only for \"from\": \"" FROM_NVIDIA "\" (%s: toolchain.base_url)",
            manifest->path);
    if (release)
        return true;

    struct strvec known = {0};
    const char *newest = "";
    for (release = cuda_releases; release->version; release++)
        vec_push(arena, &known, newest = release->version);
    if (version_compare(cuda, newest) > 0 && version_part(cuda, 0) <= version_part(newest, 0) + 1) {
        log_warn("CUDA %s is newer than this fabuild, so its limits are not checked", cuda);
        return true;
    }
    error_usage(err, "CUDA %s is not a supported release (%s: toolchain.cuda)", cuda,
                manifest->path);
    return error_why(err, "These are: %s.", strvec_join(arena, &known, ", "));
}

static bool check_gcc(const struct manifest *manifest, struct error *err)
{
    const char *cuda = manifest->toolchain.cuda, *gcc = manifest->toolchain.gcc;
    const struct cuda_release *release = compat_cuda(cuda);
    int major = version_part(gcc, 0);
    int newest = release ? release->max_gcc : major;
    if (major < COMPAT_MIN_GCC) {
        error_usage(err, "GCC %s is too old (%s: toolchain.gcc)", gcc, manifest->path);
        error_why(err,
                  "The kernels are C++17, which needs GCC %d or newer. This does not change "
                  "which nodes the bundle runs on.",
                  COMPAT_MIN_GCC);
    } else if (major > newest) {
        error_usage(err, "CUDA %s cannot use GCC %s (%s: toolchain.gcc)", cuda, gcc,
                    manifest->path);
        error_why(err, "CUDA %s takes GCC %d or older.", cuda, newest);
    } else {
        return true;
    }
    return error_hint(err, "set \"toolchain.gcc\" to \"%d\"" THEN_FETCH, release ? newest : 14);
}

static bool check_glibc(const struct manifest *manifest, struct error *err)
{
    const char *glibc = manifest->target.glibc;
    if (!glibc || (version_part(glibc, 0) == 2 && compat_sysroot(glibc)))
        return true;
    error_usage(err, "cannot build for glibc %s (%s: target.glibc)", glibc, manifest->path);
    error_why(err, "It must be 2.17, as on CentOS 7, or a later 2.x.");
    if (version_part(glibc, 0) == 2 && version_part(glibc, 1) < 10)
        return error_hint(err, "if you meant %s0, write it in quotes: \"%s0\"", glibc, glibc);
    return error_hint(err, "on a compute node, run: getconf GNU_LIBC_VERSION");
}

static bool check_driver(const struct manifest *manifest, struct error *err)
{
    const char *driver = manifest->target.driver, *cuda = manifest->toolchain.cuda;
    const char *needed = compat_min_driver(cuda), *fitting = NULL;
    if (!driver || !needed || compat_driver_reaches(driver, needed))
        return true;
    for (const struct cuda_release *release = cuda_releases; release->version; release++)
        if (compat_driver_reaches(driver, release->min_driver))
            fitting = release->version;
    error_usage(err, "driver %s cannot run code from CUDA %s (%s: target.driver)", driver, cuda,
                manifest->path);
    error_why(err, "CUDA %s needs driver %s or newer.", cuda, needed);
    if (fitting)
        return error_hint(err, "set \"toolchain.cuda\" to \"%s\" or older" THEN_FETCH, fitting);
    return error_hint(err, "this is the driver's version, not CUDA's; on a GPU node, run: "
                           "nvidia-smi --query-gpu=driver_version --format=csv");
}

/* Neither is fatal: the machine code runs, and the nodes with that GPU may have a newer driver. */
static void warn_of_driver(const struct manifest *manifest, struct sm sm, const char *name)
{
    const char *driver = manifest->target.driver;
    const struct cuda_release *debut = compat_cuda(sm_first_cuda(sm)),
                              *release = compat_cuda(manifest->toolchain.cuda);
    if (driver && debut && version_part(driver, 0) < version_part(debut->own_driver, 0))
        log_warn("driver %s is older than the GPUs of SM %s, which came with driver %d", driver,
                 name, version_part(debut->own_driver, 0));
    if (driver && release && sm.ptx && !compat_driver_reaches(driver, release->own_driver))
        log_warn(
            "driver %s is too old for the PTX of SM %s+PTX: CUDA %s's needs driver %s. List each "
            "SM that you need, or pin an older CUDA",
            driver, name, release->version, release->own_driver);
}

static bool check_sm(struct arena *arena, const struct manifest *manifest, struct sm sm,
                     const char *where, struct error *err)
{
    const char *name = sm_format(arena, (struct sm){.number = sm.number});
    const char *cuda = manifest->toolchain.cuda, *first = sm_first_cuda(sm);
    if (sm.number < COMPAT_MIN_SM) {
        error_usage(err, "SM %s is too old (%s)", name, where);
        return error_why(err, "The kernels are built on ldmatrix and on tensor-core instructions "
                              "that came with SM 7.5 (the T4).");
    }
    if (sm.number < COMPAT_MIN_BF16_SM && !strvec_has(&manifest->kernels.dtypes, "fp16")) {
        error_usage(err, "SM %s has no bf16 (%s)", name, where);
        error_why(err, "Its tensor cores take only fp16; bf16 came with SM 8.0.");
        return error_hint(err, "add \"fp16\" to \"kernels.dtypes\"");
    }
    if (!family_runs_on(fp8, sm.number) && str_eq(manifest->kernels.dtypes.items[0], "fp8")) {
        error_usage(err, "SM %s has no fp8 kernels, and there is no other dtype (%s)", name, where);
        return error_hint(err, "add \"bf16\" to \"kernels.dtypes\"");
    }
    if (!sm_cuda_builds(cuda, sm)) {
        bool too_old = version_compare(cuda, first) < 0;
        error_usage(err, "CUDA %s cannot build for SM %s (%s)", cuda, name, where);
        error_why(err,
                  too_old ? "SM %s needs CUDA %s or newer."
                          : "SM %s was dropped after the major "
                            "release of CUDA %s.",
                  name, first);
        return error_hint(err, "set \"toolchain.cuda\" to \"%s\"" THEN_FETCH, first);
    }
    vec_each (recipe, &manifest->recipe_files) {
        if (recipe->sm.supported.len == 0 || sm_serving(&recipe->sm.supported, sm.number))
            continue;
        error_usage(err, "%s has no code for SM %s (%s)", recipe->name, name, where);
        error_why(err, "%s lists SM %s.", recipe->path,
                  sm_join(arena, &recipe->sm.supported, ", "));
        return error_hint(err, "leave that SM, or the recipe, out of the manifest");
    }
    warn_of_driver(manifest, sm, name);
    return true;
}

static bool check_fp8(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    const char *cuda = manifest->toolchain.cuda;
    bool runs = false;
    if (!strvec_has(&manifest->kernels.dtypes, "fp8"))
        return true;
    vec_each (sm, &manifest->target.sm)
        runs |= family_runs_on(fp8, sm->number);
    if (!runs) {
        error_usage(err, "fp8 does not run on SM %s (%s: kernels.dtypes)",
                    sm_join(arena, &manifest->target.sm, ", "), manifest->path);
        error_why(err, "Its kernels are for SM 9.0 alone: the H100 and the H200.");
        return error_hint(err, "remove \"fp8\", or add 9.0 to the SMs");
    }
    if (version_compare(cuda, fp8->first_cuda) >= 0)
        return true;
    error_usage(err, "CUDA %s cannot build the fp8 kernels (%s: kernels.dtypes)", cuda,
                manifest->path);
    return error_hint(err, "set \"toolchain.cuda\" to \"%s\" or newer" THEN_FETCH, fp8->first_cuda);
}

bool manifest_check_sms(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    const struct sm_origins *origins = &manifest->target.sm_origins;
    vec_each (origin, origins)
        if (!check_sm(arena, manifest, origin->sm, origin->where, err))
            return false;
    return check_fp8(arena, manifest, err);
}

/* What fabuild does for Python and for recipes runs the code that it installs or compiles. */
static bool check_platform(const struct manifest *manifest, struct error *err)
{
    const char *os = manifest->target.os, *cpu = manifest->target.cpu, *key = NULL;
    if (!platform_find(os, cpu))
        return error_usage(err, "cannot build for %s on %s (%s: target.cpu)", os, cpu,
                           manifest->path);
    if (str_eq(manifest->toolchain.from, FROM_SYSTEM))
        key = "toolchain.from";
    else if (manifest->python.version)
        key = "python";
    else if (manifest_recipe_of_kind(manifest, RECIPE_PYTHON) ||
             manifest_recipe_of_kind(manifest, RECIPE_MAKE))
        key = "recipes";
    if (!key || !platform_if_foreign(os, cpu))
        return true;
    error_usage(err, "this " HOST_CPU " Linux machine cannot build that for %s on %s (%s: %s)", os,
                cpu, manifest->path, key);
    error_why(err,
              "For another system it builds only the attention recipe, with a fetched toolchain.");
    return error_hint(err, "remove \"%s\"; the bundle's wheel installs into any Python there", key);
}

bool manifest_check(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    return check_platform(manifest, err) && check_cuda(arena, manifest, err) &&
           manifest_check_sms(arena, manifest, err) && check_gcc(manifest, err) &&
           check_glibc(manifest, err) && check_driver(manifest, err) &&
           manifest_check_python(arena, manifest, err);
}
