/* conda-forge as a source: what a lock asks of it. */
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "store/room.h"
#include "store/sources/conda.h"
#include "store/sources/source.h"
#include "target/compat.h"

#include <gnu/libc-version.h>

/* Those whose options and report pip.c is written for. */
#define PIP_RELEASES "pip>=24,<27"

static bool hint_search(const char *client, const char *package, struct error *err)
{
    if (!str_eq(conda_client_name(client), path_base(client)))
        return error_hint(err, "check the network, and conda-forge's versions of %s", package);
    return error_hint(err, "check the network and the versions with: %s search -c %s %s",
                      path_base(client), FROM_CONDA_FORGE, package);
}

/* It compiles only C, and nvcc never sees it, so any version serves if the pinned one is missing.
 */
static bool solve_cross(struct arena *arena, const struct store *store,
                        const struct platform *target, struct lock *lock, struct error *err)
{
    const char *gcc = str_format(arena, "gcc_impl_%s", target->subdir);
    const char *sysroot =
        str_eq(target->os, OS_LINUX)
            ? str_format(arena, "sysroot_%s=%s", target->subdir, lock->pins.sysroot)
            : NULL;
    const char *pinned[] = {str_format(arena, "%s=%s", gcc, lock->pins.gcc), sysroot, NULL};
    if (conda_resolve(arena, store, pinned, NULL, &lock->toolchain, err))
        return true;
    if (!conda_resolve(arena, store, (const char *[]){gcc, sysroot, NULL}, NULL, &lock->toolchain,
                       err))
        return error_wrap(err, "cannot resolve a compiler for %s on %s", target->os, target->cpu);
    log_info("conda-forge gave no GCC %s for %s on %s, so its C code is built with GCC %s",
             lock->pins.gcc, target->os, target->cpu, lock_find(lock, gcc)->version);
    return true;
}

static bool resolve_toolchain(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    struct arena *arena = fetch->arena;
    const struct store *store = &fetch->store;
    const struct lock_pins *pins = &lock->pins;
    const struct platform *target = platform_if_foreign(pins->os, pins->cpu);
    const char *client, *sysroot = target ? COMPAT_OLDEST_GLIBC : pins->sysroot;
    if (!conda_find_client(arena, &client, err) || !conda_tidy(arena, store, err))
        return false;
    log_info("resolving CUDA %s and GCC %s with %s", pins->cuda, pins->gcc,
             conda_client_name(client));

    /* Apart, because some of conda-forge's CUDA packages allow fewer GCCs than nvcc does. The two
     * sets share only GCC's run-time libraries, of which both take the newest. */
    const char *gcc[] = {str_format(arena, CONDA_GCC "=%s", pins->gcc),
                         str_format(arena, "sysroot_" CONDA_SUBDIR "=%s", sysroot), NULL};
    const char *cuda[] = {str_format(arena, "cuda-version=%s", pins->cuda), CONDA_NVCC, NULL};
    if (!conda_resolve(arena, store, gcc, NULL, &lock->toolchain, err) ||
        (str_eq(pins->from, FROM_CONDA_FORGE) &&
         !conda_resolve(arena, store, cuda, NULL, &lock->toolchain, err))) {
        error_wrap(err, "cannot resolve CUDA %s, GCC %s and glibc %s on conda-forge", pins->cuda,
                   pins->gcc, pins->sysroot);
        return hint_search(client, CONDA_NVCC, err);
    }
    return !target || solve_cross(arena, store, target, lock, err);
}

/* Adds the packages that `specs` lead to, but for those that a wheel stands in for. */
static void keep_needed(struct arena *arena, const struct artifacts *solved,
                        const struct strvec *specs, struct artifacts *kept, struct strvec *wheels)
{
    strvec_each (spec, specs) {
        const struct artifact *package = artifact_named(solved, conda_spec_name(arena, spec));
        if (!package || artifact_named(kept, package->name))
            continue;
        if (conda_wheel_for(package->name)) {
            strvec_add_once(arena, wheels, conda_wheel_for(package->name));
            continue;
        }
        vec_push(arena, kept, *package);
        keep_needed(arena, solved, &package->depends, kept, wheels);
    }
}

static bool solve_pinned(const struct fetch *fetch, const struct strvec *specs,
                         const struct artifacts *pins, const char *glibc, struct artifacts *out,
                         struct error *err)
{
    struct strvec pinned = {0};
    strvec_extend(fetch->arena, &pinned, specs->items);
    vec_each (pin, pins)
        vec_push(fetch->arena, &pinned, conda_exact_spec(fetch->arena, pin));
    return conda_resolve(fetch->arena, &fetch->store, pinned.items, glibc, out, err);
}

/* It will share a folder with the interpreter, so it is solved around that. */
static bool solve_compiler(const struct fetch *fetch, const char *glibc, struct lock *lock,
                           struct error *err)
{
    struct arena *arena = fetch->arena;
    const struct artifacts *interpreter = &lock->python.interpreter;
    struct artifacts both = {0}, needed = {0};
    struct strvec gcc = {0};
    strvec_add(arena, &gcc, str_format(arena, CONDA_GCC "=%s", lock->pins.gcc),
               str_format(arena, "sysroot_" CONDA_SUBDIR "=%s", lock->pins.sysroot));
    if (!solve_pinned(fetch, &gcc, interpreter, glibc, &both, err))
        return false;
    keep_needed(arena, &both, &gcc, &needed, &lock->python.conda_wheels);
    artifacts_sort(&needed);
    vec_each (package, &needed)
        if (!artifact_named(interpreter, package->name))
            vec_push(arena, &lock->python.compiler, *package);
    return true;
}

/* conda's torch will be left out, and so should the large BLAS that it makes NumPy take. */
static void avoid_mkl(struct arena *arena, const struct store *store, const struct strvec *specs,
                      const char *glibc, struct artifacts *solved)
{
    struct strvec more = {0};
    struct artifacts lighter = {0};
    strvec_extend(arena, &more, specs->items);
    vec_push(arena, &more, "libblas=*=*openblas");
    if (conda_resolve(arena, store, more.items, glibc, &lighter, IGNORE_ERROR))
        *solved = lighter;
}

/* An extension loads only beside the very torch that it was built against. */
static bool check_extensions(struct arena *arena, const struct artifacts *packages,
                             struct error *err)
{
    vec_each (package, packages)
        strvec_each (spec, &package->depends) {
            if (!str_eq(conda_spec_name(arena, spec), "libtorch"))
                continue;
            error_usage(err,
                        "conda-forge's %s is built against conda's torch, and a bundle has "
                        "torch's wheel",
                        package->name);
            return error_hint(err, "require it from pip instead, with whatever needs it");
        }
    return true;
}

/* The interpreter and the tools run here, and the interpreter on the nodes too. */
static const char *oldest_glibc(const struct manifest *manifest)
{
    const char *here = gnu_get_libc_version();
    return version_compare(here, manifest->target.glibc) < 0 ? here : manifest->target.glibc;
}

/* The locked packages, of which those that are to move are taken from `newest`. */
static struct artifacts earlier_pins(const struct fetch *fetch, const char *version,
                                     const struct artifacts *newest)
{
    struct artifacts pins = {0};
    if (!fetch->earlier || !str_eq(fetch->earlier->version, version))
        return pins;
    vec_each (package, &fetch->earlier->interpreter) {
        const struct artifact *now = artifact_named(newest, package->name);
        if (now)
            vec_push(fetch->arena, &pins,
                     strvec_has(&fetch->updating, now->name) ? *now : *package);
    }
    return pins;
}

/* A client has no preferences but for what is installed. So the locked packages that are still
 * needed are pinned, less those that a conflict names. */
static bool solve_as_earlier(const struct fetch *fetch, const struct strvec *specs,
                             const char *glibc, struct lock_python *python, struct error *err)
{
    struct arena *arena = fetch->arena;
    struct artifacts solved = {0};
    if (!conda_resolve(arena, &fetch->store, specs->items, glibc, &solved, err))
        return false;
    if (artifact_named(&solved, "pytorch") && artifact_named(&solved, "mkl"))
        avoid_mkl(arena, &fetch->store, specs, glibc, &solved);
    for (struct artifacts pins = earlier_pins(fetch, python->version, &solved), rest; pins.len;
         pins = rest) {
        struct artifacts kept = rest = (struct artifacts){0};
        struct error conflict = {0};
        if (solve_pinned(fetch, specs, &pins, glibc, &kept, &conflict)) {
            solved = kept;
            break;
        }
        struct strvec words = str_split(arena, conflict.why, " \n=<>!,[]'\"");
        vec_each (pin, &pins)
            if (!strvec_has(&words, pin->name) || strvec_has(&fetch->updating, pin->name))
                vec_push(arena, &rest, *pin);
        if (rest.len == pins.len)
            break;
    }
    keep_needed(arena, &solved, specs, &python->interpreter, &python->conda_wheels);
    artifacts_sort(&python->interpreter);
    return true;
}

static bool solve_interpreter(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    struct arena *arena = fetch->arena;
    const struct store *store = &fetch->store;
    const struct manifest *manifest = fetch->manifest;
    const char *client, *version = lock->python.version, *glibc = oldest_glibc(manifest);
    bool kept = lock->python.interpreter.len;
    bool needs_compiler = manifest->python.compiler && lock->python.compiler.len == 0;
    if (kept && !needs_compiler)
        return true;
    if (!conda_find_client(arena, &client, err))
        return error_hint(err, "put one on PATH: Python comes from conda-forge too");
    if (!conda_tidy(arena, store, err))
        return false;
    log_info("resolving Python %s with %s", version, conda_client_name(client));

    /* With a libstdc++ for what the pinned GCC builds, since an old node's own will not do. */
    struct strvec specs = {0};
    struct lock_python *python = &lock->python;
    python->conda = lock_conda_specs(arena, manifest);
    strvec_add(arena, &specs, str_format(arena, CONDA_PYTHON "=%s", version), PIP_RELEASES,
               "setuptools", "wheel", "libstdcxx");
    strvec_extend(arena, &specs, python->conda.items);
    if ((kept || solve_as_earlier(fetch, &specs, glibc, python, err)) &&
        (!needs_compiler || solve_compiler(fetch, glibc, lock, err)))
        return check_extensions(arena, &python->interpreter, err);
    error_wrap(err, "cannot resolve Python %s%s for glibc %s on conda-forge", version,
               python->conda.len ? " and the conda packages" : "", glibc);
    if (python->conda.len == 0)
        return hint_search(client, CONDA_PYTHON, err);
    requirements_blame(arena, &manifest->python.conda.specs, err);
    return error_hint(err,
                      "only conda-forge is used: loosen a version, or take the package from "
                      "pip; for an exported environment, run: conda env export --from-history");
}

static void note_wheels(struct arena *arena, const struct manifest *manifest,
                        const struct lock_python *python)
{
    if (manifest->python.conda.met_by_wheels.len)
        log_info("conda's %s: met by wheels, which bring their own CUDA libraries",
                 strvec_join(arena, &manifest->python.conda.met_by_wheels, ", "));
    if (python->conda_wheels.len)
        log_info("the conda packages need %s: met by wheels",
                 strvec_join(arena, &python->conda_wheels, ", "));
}

static bool names_a_tree(struct arena *arena, const struct manifest *manifest)
{
    bool found = false;
    vec_each (line, &manifest->python.requirements)
        found |= line->git || requirement_folder(arena, line);
    vec_each (recipe, &manifest->recipe_files)
        found |= recipe->package.git != NULL;
    return found;
}

static bool solve_tools(const struct fetch *fetch, struct artifacts *tools, struct error *err)
{
    /* Those whose options and modules uv.c and read_pylock.py are written for. */
    static const char *const for_projects[] = {"git",        "uv>=0.12",        "python=3.12",
                                               PIP_RELEASES, "packaging>=26.3", NULL};
    static const char *const for_trees[] = {"git", NULL};
    bool project = fetch->manifest->python.project.path;
    bool needed = project || names_a_tree(fetch->arena, fetch->manifest);
    if (needed && artifact_named(tools, project ? "uv" : "git"))
        return true;
    *tools = (struct artifacts){0};
    if (!needed)
        return true;
    log_info("resolving %s", project ? "uv and git" : "git");
    return (conda_tidy(fetch->arena, &fetch->store, err) &&
            conda_resolve(fetch->arena, &fetch->store, project ? for_projects : for_trees,
                          oldest_glibc(fetch->manifest), tools, err)) ||
           error_wrap(err, "cannot resolve the tools that read the project on conda-forge");
}

static bool resolve_python(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    if (!solve_interpreter(fetch, lock, err))
        return false;
    note_wheels(fetch->arena, fetch->manifest, &lock->python);
    return solve_tools(fetch, &lock->python.tools, err);
}

static bool download(const struct fetch *fetch, const struct artifacts *files, struct error *err)
{
    struct progress progress =
        progress_start("downloading and unpacking", CONDA_GROWTH * artifacts_size(files), true);
    progress_watch(&progress, store_work_path(fetch->arena, &fetch->store, "conda/pkgs"));
    bool ok = conda_download(fetch->arena, &fetch->store, files, err);
    progress_clear();
    return ok && conda_tidy(fetch->arena, &fetch->store, err);
}

static const char *purl(struct arena *arena, const struct artifact *package, const char *version)
{
    return str_format(arena, "pkg:conda/%s@%s?channel=%s&subdir=%s", package->name, version,
                      package->channel, package->subdir);
}

const struct source_type source_conda = {.resolve_toolchain = resolve_toolchain,
                                         .resolve_python = resolve_python,
                                         .download = download,
                                         .unpack = conda_unpack,
                                         .purl = purl};
