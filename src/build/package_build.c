/* A package is built in passes, each in a fresh build folder. A pass that met nvcc calls which were
 * not in the cache only served to list them (see worker/nvcc_wrapper.h); the first pass that met
 * none is the build. */
#include "build/build_dir.h"
#include "build/package.h"
#include "build/uses.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "store/prefix.h"
#include "worker/nvcc_wrapper.h"

#include <sys/stat.h>
#include <unistd.h>

/* In the keys of cached objects. Change it only if the same nvcc call would give other bytes. */
#define BUILD_DIR_LAYOUT "workshop 1"

enum { DEFAULT_JOB_GB = 3, JOB_MINUTES = 60 };

struct package_job {
    struct build_dir build;
    struct digest inputs; /* what decides its objects, the Python aside */
    struct resources resources;
    const char *uses;       /* its file: see build/uses.h */
    struct strvec compiled; /* the sources that earlier passes listed */
};

static void hash_list(struct sha256 *hash, const struct strvec *list)
{
    strvec_each (item, list)
        sha256_update_text(hash, item);
    sha256_update(hash, "\n", 1);
}

/* Not the recipe's file as a whole: a new check or memory figure must not cost hours. */
static struct digest object_inputs(struct builder *builder, const struct package *package)
{
    struct arena *arena = builder->arena;
    const struct recipe *recipe = &package->recipe;
    struct strvec facts = sm_format_list(arena, &package->sm);
    strvec_add(arena, &facts, BUILD_DIR_LAYOUT, builder->toolchain.id.hex, package->archive.hex,
               recipe->name, recipe->sm.format ? recipe->sm.format : "",
               recipe->sm.separator ? recipe->sm.separator : "",
               recipe->sm.replace ? "replace" : "");
    struct sha256 hash;
    sha256_init(&hash);
    hash_list(&hash, &facts);
    hash_list(&hash, &recipe->env);
    vec_each (command, &recipe->commands)
        hash_list(&hash, command);
    vec_each (patch, &recipe->patches)
        sha256_update_text(&hash, patch->digest.hex);
    return sha256_final(&hash);
}

static struct digest result_key(const struct package_job *job)
{
    const struct builder *builder = job->build.builder;
    const struct lock_sdist *sdist = job->build.package->sdist;
    struct strvec inputs = {0};
    strvec_add(builder->arena, &inputs, FABUILD_VERSION, job->inputs.hex);
    vec_each (package, &job->build.package->recipe.builds_against)
        vec_push(builder->arena, &inputs, package->name);
    if (sdist)
        outputs_add_build_inputs(builder->arena, &inputs, &builder->lock.python, sdist);
    return step_key(&inputs);
}

/* A source is deferred in one pass at most, so the passes end even if its flags differ in each. A
 * file that the build writes, such as a test of the compiler, never is. */
static bool list_deferrable(const struct package_job *job, struct strvec *out, struct error *err)
{
    struct arena *arena = job->build.builder->arena;
    struct strvec files;
    if (!dir_list_tree(arena, build_dir_path(&job->build, BUILD_DIR_TREE), &files, err))
        return false;
    strvec_each (file, &files) {
        const char *source = path_join(arena, BUILD_DIR_TREE, file);
        if (!strvec_has(&job->compiled, source))
            vec_push(arena, out, source);
    }
    return true;
}

static struct strvec gencode_options(struct arena *arena, const struct sm_list *sms)
{
    struct strvec options = {0};
    vec_each (gpu, sms) {
        int sm = gpu->number;
        vec_push(arena, &options, str_format(arena, "-gencode=arch=compute_%d,code=sm_%d", sm, sm));
        if (gpu->ptx)
            vec_push(arena, &options,
                     str_format(arena, "-gencode=arch=compute_%d,code=compute_%d", sm, sm));
    }
    return options;
}

static bool set_up_wrapper(const struct package_job *job, struct tools *tools, struct error *err)
{
    const struct build_dir *build = &job->build;
    const struct builder *builder = build->builder;
    struct arena *arena = builder->arena;
    *tools = (struct tools){.id = builder->tools.id};
    strvec_add(arena, &tools->commands[TOOL_NVCC], builder->toolchain.nvcc, "-ccbin",
               build_dir_path(build, "bin/g++"));
    strvec_extend(arena, &tools->env, builder->tools.env.items);
    vec_push(arena, &tools->env, BUILD_DIR_EPOCH);
    build_dir_apply_env(build, &tools->env);

    struct unit unit = {.name = build->package->recipe.name, .tool = TOOL_NVCC, .output = "unit.o"};
    sources_add_text(arena, &unit.sources, "inputs", job->inputs.hex);
    if (build->python)
        sources_add_text(arena, &unit.sources, "headers", build->python->headers.hex);
    struct nvcc_wrapper wrapper = {.model = {builder->place, *tools, unit}, .links = build->links};
    if (build->package->recipe.sm.replace)
        wrapper.arch = gencode_options(arena, &build->package->sm);
    const char *empty = build_dir_path(build, WRAPPER_EMPTY_OBJECT);
    return list_deferrable(job, &wrapper.deferrable, err) &&
           nvcc_wrapper_save(arena, build->root, &wrapper, err) &&
           dir_make(build_dir_path(build, WRAPPER_CALLS), err) &&
           build_dir_run(build,
                         (const char *[]){"gcc", "-c", "-xc", "/dev/null", "-o", empty, NULL}, err);
}

static bool run_expanded(const struct build_dir *build, const char *const *command,
                         struct error *err)
{
    struct strvec argv = {0};
    for (; *command; command++)
        vec_push(build->builder->arena, &argv, build_dir_expand(build, *command));
    return build_dir_run(build, argv.items, err);
}

/* setuptools-scm takes a package's data files to be those that git has. */
static bool show_files_to_scm(const struct build_dir *build, struct error *err)
{
    struct builder *builder = build->builder;
    const struct lock_sdist *sdist = build->package->sdist;
    const struct lock_python *python = &builder->lock.python;
    struct project_tools tools;
    if (!(sdist->dist.folder || sdist->dist.git.url) ||
        !(artifact_named(&sdist->build, "setuptools-scm") ||
          artifact_named(&python->wheels, "setuptools-scm")))
        return true;
    if (!project_tools_open(builder->arena, &builder->store, python, &tools, err))
        return false;
    if (tools.bin &&
        symlink(path_join(builder->arena, tools.bin, "git"), build_dir_path(build, "bin/git")) != 0)
        return error_errno(err, "cannot link git into %s", build->root);
    return build_dir_run(build, (const char *[]){"git", "init", "--quiet", NULL}, err) &&
           build_dir_run(build, (const char *[]){"git", "add", "--force", ".", NULL}, err) &&
           build_dir_run(build,
                         (const char *[]){"git", "-c", "user.name=fabuild", "-c", "user.email=",
                                          "commit", "--quiet", "--message=sources", NULL},
                         err);
}

static bool build_wheel(const struct build_dir *build, struct error *err)
{
    const char *below = build->package->sdist->dist.git.subdirectory;
    struct strvec argv = {0};
    strvec_add(build->builder->arena, &argv, "python3", "-m", "pip", "wheel", "--verbose",
               "--no-deps", "--no-build-isolation", "--no-cache-dir", "--wheel-dir={destdir}",
               path_join(build->builder->arena, ".", below));
    return show_files_to_scm(build, err) && run_expanded(build, argv.items, err);
}

static bool run_own_build(const struct build_dir *build, struct error *err)
{
    static const char *const make[] = {"make", "PREFIX={prefix}", "prefix={prefix}", NULL};
    static const char *const install[] = {
        "make", "install", "PREFIX={prefix}", "prefix={prefix}", "DESTDIR={destdir}", NULL};
    const struct recipe *recipe = &build->package->recipe;
    if (build->python)
        return build_wheel(build, err);
    if (recipe->commands.len == 0)
        return run_expanded(build, make, err) && run_expanded(build, install, err);
    vec_each (command, &recipe->commands)
        if (!run_expanded(build, command->items, err))
            return false;
    return true;
}

static bool read_calls(struct package_job *job, struct plan *plan, struct error *err)
{
    const char *calls = build_dir_path(&job->build, WRAPPER_CALLS);
    struct strvec names;
    if (!dir_list(plan->arena, calls, &names, err))
        return false;
    strvec_each (name, &names) {
        struct task task;
        if (!task_load(plan->arena, path_join(plan->arena, calls, name), &task, err))
            return false;
        plan_add(plan, task.unit);
        vec_push(plan->arena, &job->compiled, nvcc_wrapper_unit_source(&task.unit));
    }
    return true;
}

/* In a fresh folder. Sets `*deferred` if it met nvcc calls that were not in the cache. */
static bool build_once(struct package_job *job, struct tools *tools, bool *deferred,
                       struct error *err)
{
    struct build_dir *build = &job->build;
    mode_t mask = umask(022); /* a wheel records its files' modes */
    bool opened = build_dir_open(build, err) && build_dir_add_tools(build, err) &&
                  set_up_wrapper(job, tools, err);
    bool built = opened && run_own_build(build, err);
    umask(mask);
    *deferred = opened && file_exists(build_dir_path(build, WRAPPER_DEFERRED));
    return built;
}

/* Sets `*again` if the pass only listed calls. Its build may then have failed for want of their
 * objects, so that failure does not count. */
static bool run_pass(struct package_job *job, bool *again, struct error *err)
{
    struct build_dir *build = &job->build;
    struct builder *builder = build->builder;
    struct tools tools;
    struct plan plan = {.arena = builder->arena, .tools = &tools};
    if (!build_once(job, &tools, again, err) && !*again) {
        builder->report->failed_log = build->log;
        return false;
    }
    if (!read_calls(job, &plan, err))
        return false;
    if (*again)
        log_info("%s: listed %zu nvcc call%s", build->package->recipe.name, plan.units.len,
                 plan.units.len == 1 ? "" : "s");
    return builder_run(builder, &plan, job->resources, err);
}

static bool keep_result(const struct build_dir *build, const char *folder, struct error *err)
{
    struct arena *arena = build->builder->arena;
    const char *out = build_dir_path(build, BUILD_DIR_OUT);
    const char *result =
        build->python ? out : str_format(arena, "%s%s", out, build_dir_prefix(build));
    struct strvec files = {0};
    if (file_is_dir(result) && !dir_list_tree(arena, result, &files, err))
        return false;
    if (files.len > 0)
        return dir_replace(result, folder, err);
    error_set(err, "the build of %s installed nothing", build->package->recipe.name);
    error_why(err, "Its log is %s.", build->log);
    return error_hint(err, "have its \"commands\" install into {destdir}{prefix}");
}

static bool keep_uses(const struct package_job *job, struct error *err)
{
    const struct build_dir *build = &job->build;
    return !build->python || uses_save(build->builder, &build->package->recipe,
                                       build_dir_path(build, BUILD_DIR_IMPORTS), job->uses, err);
}

static bool open_python(struct build_dir *build, const struct artifacts *wheels, struct error *err)
{
    struct build_python *python = arena_alloc(build->builder->arena, 1, sizeof *python);
    build->python = python;
    return build_python_open(build->builder, build->package->sdist, wheels, python, err);
}

/* A user's own code changes daily, and installing torch for its build would take most of the time.
 * False, with nothing left of the try, unless the large wheels would have made no difference. */
static bool build_without_large_wheels(struct package_job *job)
{
    struct build_dir *build = &job->build;
    const struct builder *builder = build->builder;
    const struct artifact *dist = &build->package->sdist->dist;
    struct artifacts small = uses_small_wheels(builder);
    struct tools tools;
    struct error ignored;
    bool deferred;
    if (!(dist->folder || dist->git.url) || small.len == builder->lock.python.wheels.len)
        return false;
    if (open_python(build, &small, &ignored) && build_once(job, &tools, &deferred, &ignored) &&
        !deferred && uses_only_small_wheels(builder, build_dir_path(build, BUILD_DIR_IMPORTS)))
        return true;
    if (build->root)
        file_remove_tree(build->root, IGNORE_ERROR);
    file_remove_tree(build->log, IGNORE_ERROR);
    return false;
}

/* Leaves the last pass's folder. */
static bool run_passes(struct package_job *job, struct error *err)
{
    struct build_dir *build = &job->build;
    const struct lock_sdist *sdist = build->package->sdist;
    if (sdist && build_without_large_wheels(job))
        return true;
    if (sdist && !open_python(build, &build->builder->lock.python.wheels, err))
        return false;
    for (bool again = true; again;)
        if (!run_pass(job, &again, err) || (again && !file_remove_tree(build->root, err)))
            return false;
    return true;
}

static bool make(void *context, const char *folder, struct error *err)
{
    struct package_job *job = context;
    struct build_dir *build = &job->build;
    struct builder *builder = build->builder;
    const char *name = build->package->recipe.name;
    struct jobs jobs;
    if (!builder_jobs(builder, job->resources, &jobs, err) || !builder_make_worker(builder, err))
        return false;
    build->jobs = jobs.count;
    build->log = str_format(builder->arena, "%s/%s.build.log", builder->place.logs, name);
    log_info("building %s, %u at a time (set by %s); its log is %s", name, jobs.count, jobs.reason,
             build->log);
    if (!run_passes(job, err) || !keep_result(build, folder, err) || !keep_uses(job, err))
        return false;
    vec_push(builder->arena, &builder->report->packages, name);
    return file_remove_tree(build->root, err);
}

static bool add_output(struct builder *builder, const struct package *package,
                       const struct step *step, struct error *err)
{
    const char *folder = step->dir;
    struct built built = {package->recipe.name, BUILT_TREE, folder, package->recipe.check,
                          step->key};
    if (package->sdist) {
        struct strvec names;
        if (!dir_list(builder->arena, folder, &names, err))
            return false;
        if (names.len != 1)
            return error_set(err, "%s should hold one wheel, and nothing else", folder);
        built.kind = BUILT_WHEEL;
        built.path = path_join(builder->arena, folder, names.items[0]);
    }
    vec_push(builder->arena, &builder->report->outputs.built, built);
    return true;
}

bool packages_build(struct builder *builder, const struct packages *packages, struct error *err)
{
    vec_each (package, packages) {
        uint64_t gb =
            package->recipe.job_memory_gb ? package->recipe.job_memory_gb : DEFAULT_JOB_GB;
        struct package_job job = {.build = {.builder = builder, .package = package},
                                  .resources = {gb << 30, JOB_MINUTES}};
        job.inputs = object_inputs(builder, package);
        struct step step =
            outputs_package_step(builder->arena, builder->manifest, result_key(&job));
        step.make = make;
        step.context = &job;
        job.uses = str_format(builder->arena, "%s.uses", step.dir);
        if (package->sdist && !uses_are_current(builder, job.uses) && !step_forget(&step, err))
            return false;
        if (!step_run(&step, err) || !add_output(builder, package, &step, err))
            return false;
    }
    return build_python_remove(builder, err);
}
