#include "build/builder.h"
#include "build/package.h"
#include "build/recipe.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/ticker.h"

#include <string.h>

static const struct resources own_resources = {JOB_MEMORY, 15};

/* The bundle's program, and the attention library if it is asked for. */
struct own_code {
    struct builder *builder;
    struct plan plan;
    size_t program, library; /* the units that make them */
};

static bool plan_own_code(struct builder *builder, struct own_code *out, struct error *err)
{
    *out = (struct own_code){builder, .plan = {.arena = builder->arena, .tools = &builder->tools}};
    return recipe_node_program(&out->plan, builder->data, &out->program, err) &&
           (!builder->report->outputs.library ||
            recipe_attention(&out->plan, builder->manifest, builder->data, &out->library, err));
}

static bool build_own_code(struct builder *builder, const struct own_code *own, struct error *err)
{
    struct arena *arena = builder->arena;
    const struct jobs *jobs = &builder->report->jobs;
    const struct outputs *outputs = &builder->report->outputs;
    struct strvec sms = sm_format_list(arena, &outputs->sm);
    log_info("compiling for SM %s with CUDA %s and GCC %s, %s", strvec_join(arena, &sms, ", "),
             outputs->cuda_version, outputs->gcc_version,
             builder->options->batch
                 ? str_format(arena, "through %s", builder->options->batch->scheduler->title)
                 : str_format(arena, "%u at a time (set by %s)", jobs->count, jobs->reason));
    return builder_run(builder, &own->plan, own_resources, err);
}

static bool make_outputs(void *context, const char *temp, struct error *err)
{
    const struct own_code *own = context;
    const struct builder *builder = own->builder;
    struct arena *arena = builder->arena;
    const struct outputs *outputs = &builder->report->outputs;
    const struct unit *units = own->plan.units.items;
    return builder_export(builder, &units[own->program],
                          path_join(arena, temp, path_base(outputs->program)), err) &&
           (!outputs->library ||
            builder_export(builder, &units[own->library],
                           path_join(arena, temp, path_base(outputs->library)), err)) &&
           outputs_save(arena, builder->manifest, outputs, temp, err);
}

/* Holds the work folder's lock, so what it finds in the scratch folder was left by a killed run.
 * The outputs are written anew each time: --arch and a system's compilers are no part of their key,
 * since pack cannot know those. */
static bool build_all(struct builder *builder, struct own_code *own,
                      const struct packages *packages, struct error *err)
{
    struct step step =
        outputs_step(builder->arena, builder->manifest, builder->report->outputs.key);
    step.make = make_outputs;
    step.context = own;
    struct error ignored; /* that run's compilers may still be writing there */
    file_remove_tree(builder->place.scratch, &ignored);
    bool ok = step_forget(&step, err) && file_remove_tree(builder->place.logs, err) &&
              build_own_code(builder, own, err) && packages_build(builder, packages, err) &&
              step_run(&step, err);
    if (ok)
        file_remove_tree(builder->place.scratch, &ignored);
    return ok;
}

static bool check_nvcc_can_quote(const char *path, struct error *err)
{
    const char *special = strpbrk(path, NVCC_SPECIALS);
    if (!special)
        return true;
    error_set(err, "nvcc cannot work with the '%c' in %s", *special, path);
    return error_hint(err, "keep the toolchain in a plainer path; for a fetched one, set "
                           "FABUILD_CACHE, then run: fabuild fetch");
}

static struct strvec environment(struct arena *arena, const struct toolchain *toolchain)
{
    /* A GCC from a module finds its assembler and its own libraries through these. */
    static const char *const system_needs[] = {"PATH", "LD_LIBRARY_PATH"};
    struct strvec env = {0};
    strvec_add(arena, &env, "LC_ALL=C", "TMPDIR=.");
    for (size_t i = 0; !toolchain->prefix && i < ARRAY_LEN(system_needs); i++)
        if (str_env(system_needs[i]))
            vec_push(arena, &env,
                     str_format(arena, "%s=%s", system_needs[i], str_env(system_needs[i])));
    if (toolchain->prefix)
        vec_push(arena, &env, str_format(arena, "PATH=%s/bin:/usr/bin:/bin", toolchain->prefix));
    return env;
}

/* With a TOOL_CC that builds for this machine. */
static bool tools_prepare(struct arena *arena, const struct toolchain *toolchain, struct tools *out,
                          struct error *err)
{
    *out = (struct tools){.id = toolchain->id, .env = environment(arena, toolchain)};
    strvec_add(arena, &out->commands[TOOL_NVCC], toolchain->nvcc, "-ccbin", toolchain->cxx);
    strvec_add(arena, &out->commands[TOOL_CC], toolchain->cc);
    if (!check_nvcc_can_quote(toolchain->nvcc, err) || !check_nvcc_can_quote(toolchain->cxx, err))
        return false;
    if (toolchain->prefix)
        return true;

    const char *const argv[] = {toolchain->cc, "-dumpspecs", NULL};
    struct proc_result result;
    if (!proc_check(arena, &(struct proc_spec){.argv = argv, .env = out->env.items}, &result, err))
        return false;
    out->link_specs = result.out;
    return true;
}

static bool open_tools(struct builder *builder, struct error *err)
{
    struct arena *arena = builder->arena;
    if (!path_data_dir(arena, &builder->data, err) || !store_open(arena, &builder->store, err) ||
        !toolchain_open(arena, &builder->lock, &builder->toolchain, err))
        return false;
    builder->place.cache = builder->store.cache;
    builder->report->outputs.cuda_version = builder->toolchain.cuda_version;
    builder->report->outputs.gcc_version = builder->toolchain.gcc_version;
    if (!tools_prepare(arena, &builder->toolchain, &builder->host_tools, err))
        return false;
    builder->tools = builder->host_tools;
    builder->tools.commands[TOOL_CC] = (struct strvec){0};
    vec_push(arena, &builder->tools.commands[TOOL_CC], builder->toolchain.target_cc);
    builder->tools.windows = str_eq(builder->manifest->target.os, OS_WINDOWS);
    return true;
}

bool compile_run(struct arena *arena, const struct manifest *manifest,
                 const struct compile_options *options, struct compile_report *report,
                 struct error *err)
{
    *report = (struct compile_report){0};
    struct manifest target = *manifest;
    struct builder builder = {.arena = arena,
                              .manifest = &target,
                              .options = options,
                              .place = {.scratch = work_path(arena, manifest, "scratch"),
                                        .logs = work_path(arena, manifest, "logs")},
                              .report = report};
    if (!manifest_set_arch(arena, &target, &options->arch, err) ||
        !builder_jobs(&builder, own_resources, &report->jobs, err) ||
        !lock_require(arena, manifest, &builder.lock, err) ||
        !lock_check_target(arena, &target, &builder.lock.python, err) ||
        !outputs_plan(arena, manifest, &builder.lock, &report->outputs, err))
        return false;
    report->outputs.sm = target.target.sm;

    struct packages packages;
    struct own_code own;
    packages_list(&builder, &packages);
    if (!open_tools(&builder, err) || !plan_own_code(&builder, &own, err))
        return false;
    if (compile_is_dry_run(options))
        return builder_preview(&builder, &own.plan, own_resources, err);

    const char *lock_file = work_path(arena, manifest, "lock");
    if (!dir_make(path_dir(arena, lock_file), err))
        return false;
    /* .fabuild may be a link, to keep an awkward path from the compilers. */
    const char *real = path_real(arena, work_path(arena, manifest, "."));
    if (real)
        builder.place.scratch = path_join(arena, real, "scratch");
    if (options->worker)
        return builder_lend(&builder, &own.plan, own_resources, lock_file, err);
    SCOPED_TICKER();
    struct file_lock lock;
    if (!file_lock(&lock, lock_file, err))
        return false;
    const char *ignore = path_join(arena, manifest->dir, ".fabuild/.gitignore");
    if (!file_exists(ignore))
        file_write_text(ignore, "*\n", IGNORE_ERROR);
    bool ok = build_all(&builder, &own, &packages, err);
    file_unlock(&lock);
    return ok;
}
