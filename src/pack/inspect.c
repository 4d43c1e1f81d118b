/* The audit of a whole bundle. What the manifest built must pass every check. Locked packages are
 * other people's, and many carry a binary for some other system that is never loaded, so there only
 * the interpreter and PyTorch must fit, and the rest get a warning. */
#include "audit/audit.h"
#include "core/log.h"
#include "core/path.h"
#include "core/proc.h"
#include "pack/contents.h"
#include "store/prefix.h"

#include <string.h>

enum { WARNINGS_SHOWN = 5 };

static bool scan_locked(struct arena *arena, const struct contents *contents,
                        struct binary_list *binaries, struct error *err)
{
    struct sums files = {0};
    if (contents_has_environment(contents->manifest)) {
        vec_each (file, &contents->sums)
            if (str_starts(file->path, "python/"))
                vec_push(arena, &files, *file);
    } else {
        vec_each (wheel, &contents->lock.python.wheels)
            vec_push(arena, &files,
                     (struct sums_entry){path_join(arena, "wheels", wheel->file), wheel->sha256});
        sums_sort(&files);
    }
    return audit_collect_once(arena, contents->root, &files,
                              work_path(arena, contents->manifest, "packed/binaries"), binaries,
                              err);
}

static bool is_vital(const char *path)
{
    return str_starts(path, "python/bin/python3") || strstr(path, "/lib-dynload/") ||
           strstr(path, "site-packages/torch/lib/") || strstr(path, ".whl:torch/lib/");
}

static bool check_locked(struct arena *arena, const struct manifest *manifest,
                         const struct binary_list *locked, struct error *err)
{
    struct binary_list vital = {0};
    vec_each (binary, locked)
        if (is_vital(binary->path))
            vec_push(arena, &vital, *binary);
    struct strvec optional = {0};
    struct audit_target target = {manifest->target.glibc, manifest->target.cpu,
                                  .os = manifest->target.os, .beside = locked};
    if (!audit_require(&vital, &target, err))
        return error_hint(err, "require an older version of that package, then run: fabuild build");

    target.allows_spares = true;
    target.optional = &optional;
    struct strvec violations = audit_violations(arena, locked, &target);
    for (size_t i = 0; i < violations.len && i < WARNINGS_SHOWN; i++)
        log_warn("%s", violations.items[i]);
    for (size_t i = WARNINGS_SHOWN; i < violations.len; i++)
        log_debug("%s", violations.items[i]);
    if (violations.len > WARNINGS_SHOWN)
        log_warn("and %zu more like those; -v lists them", violations.len - WARNINGS_SHOWN);
    strvec_sort(&optional);
    if (optional.len)
        log_info("note: parts of some packages load only where the node has %s",
                 strvec_join(arena, &optional, ", "));
    return true;
}

/* A wheel may use what is installed beside it. The rest must stand alone. */
static bool check_built(struct arena *arena, const struct contents *contents,
                        const struct binary_list *locked, struct error *err)
{
    const struct manifest *manifest = contents->manifest;
    const char *const folders[] = {"bin", "lib", "opt"};
    struct binary_list native = {0}, wheels = {0};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        if (!audit_collect(arena, contents->root, folders[i], AUDIT_OWN, &native, err))
            return false;
    vec_each (wheel, &contents->own_wheels)
        if (!audit_collect(arena, contents->root, path_join(arena, "wheels", wheel->name),
                           AUDIT_OWN, &wheels, err))
            return false;

    struct audit_target alone = {
        manifest->target.glibc, manifest->target.cpu,
        contents->outputs.sm,   .needs_gpu_code = contents->outputs.library != NULL,
        .self_contained = true, .os = manifest->target.os};
    struct audit_target installed = alone;
    installed.allows_spares = true;
    installed.beside = locked;
    installed.checks_torch = true;
    if (audit_require(&native, &alone, err) && audit_require(&wheels, &installed, err))
        return true;
    if (str_eq(manifest->toolchain.from, FROM_SYSTEM))
        return error_hint(err, "a system toolchain builds for this machine's glibc: set "
                               "\"toolchain.from\" to \"conda-forge\", then run: fabuild build");
    return error_hint(err, "mend the recipe that built it, if one did, and run: fabuild compile");
}

/* The solver went by what source packages state, and a build may have worked out other needs. */
static bool check_requirements(struct arena *arena, const struct contents *contents,
                               struct error *err)
{
    const char *root = contents->root;
    struct interpreter python = {.program = path_join(arena, root, "python/bin/python3")};
    bool wheelhouse = !contents_has_environment(contents->manifest);
    struct store store;
    if (wheelhouse && !(store_open(arena, &store, err) &&
                        interpreter_open(arena, &store, &contents->lock, &python, err)))
        return false;
    const char *argv[] = {python.program, "-IB",
                          path_join(arena, contents->data_dir, "src/python/check_requirements.py"),
                          wheelhouse ? path_join(arena, root, "wheels") : NULL, NULL};
    struct proc_result result;
    /* A project may override the versions that its packages ask for. */
    const char *changes[] = {contents->manifest->python.project.path ? "FABUILD_PROJECT_DECIDES=1"
                                                                     : "FABUILD_PROJECT_DECIDES",
                             NULL};
    struct proc_spec spec = {argv, .env = proc_env_with(arena, changes)};
    if (!proc_run(arena, &spec, &result, err))
        return false;
    if (result.status == 0 && result.out[0])
        log_warn("%s", str_trim(arena, result.out));
    if (result.status == 0)
        return true;
    error_set(err, "its Python packages do not meet each other's requirements");
    error_why(err, "%s", str_trim(arena, result.errors));
    return error_hint(err, "add what is missing to \"python.requirements\", then run: %s",
                      manifest_command(arena, contents->manifest, "build"));
}

static const struct run_time_need {
    const char *package, *what;
    bool nvcc;
} run_time_needs[] = {
    {"triton", "Triton and torch.compile need a C compiler", false},
    {"deepspeed", "DeepSpeed needs nvcc for each op that was not built ahead", true},
    {"flashinfer-python", "FlashInfer needs nvcc for its kernels", true},
};

static void note_run_time_needs(const struct contents *contents)
{
    const struct manifest_python *python = &contents->manifest->python;
    struct artifacts dists = lock_list_dists(contents->arena, &contents->lock.python);
    for (size_t i = 0; !python->wheelhouse && i < ARRAY_LEN(run_time_needs); i++) {
        const struct run_time_need *need = &run_time_needs[i];
        if (artifact_named(&dists, need->package) &&
            !(need->nvcc ? python->nvcc : python->compiler))
            log_info("note: at run time, %s; if the nodes have none, set \"python.compiler\" to %s",
                     need->what, need->nvcc ? "\"" COMPILER_CUDA "\"" : "true");
    }
}

bool contents_audit(const struct contents *contents, struct error *err)
{
    SCRATCH(scratch);
    struct binary_list locked = {0};
    note_run_time_needs(contents);
    bool ok = scan_locked(scratch, contents, &locked, err) &&
              check_built(scratch, contents, &locked, err) &&
              check_locked(scratch, contents->manifest, &locked, err) &&
              (!contents->manifest->python.version || check_requirements(scratch, contents, err));
    return ok ||
           error_wrap(err, "%s fails the audit, and was not packed", contents->manifest->name);
}
