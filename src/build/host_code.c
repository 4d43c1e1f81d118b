/* Host code is a few thousand lines of C, so each binary is one unit: one call of gcc. */
#include "build/recipe.h"

size_t plan_add_linked(struct plan *plan, struct unit unit)
{
    struct arena *arena = plan->arena;
    unit.tool = TOOL_CC;
    strvec_add(arena, &unit.args, "-std=c11", "-O2", "-fPIC", "-fvisibility=hidden",
               "-ffunction-sections", "-Ikernels", "-Ikernels/include", "-o", unit.output);
    vec_each (source, &unit.sources)
        if (str_ends(source->name, ".c"))
            vec_push(arena, &unit.args, source->name);
    if (plan->tools->link_specs) {
        sources_add_text(arena, &unit.sources, "link.specs", plan->tools->link_specs);
        vec_push(arena, &unit.args, "-specs=./link.specs");
    }
    /* MinGW's own runtime is linked in, so that only Windows' DLLs are needed. */
    if (plan->tools->windows)
        strvec_add(arena, &unit.args, "-s", "-static", "-Wl,--gc-sections,--no-insert-timestamp");
    else
        strvec_add(arena, &unit.args, "-s", "-Wl,--gc-sections,--as-needed",
                   "-Wl,-z,defs,-z,noexecstack,-z,relro,-z,now", "-ldl", "-lpthread", "-lm");
    return plan_add(plan, unit);
}

/* Windows has no scheduler, and so neither probe nor jobs; nor has it signatures or updates.
 * core/windows stands in for the rest. */
static const char *const not_for_windows[] = {
    "src/core/limits.c",        "src/core/memo.c",       "src/core/ticker.c",
    "src/core/parallel.c",      "src/core/proc.c",       "src/core/step.c",
    "src/core/system.c",        "src/core/text.c",       "src/core/tmpdir_guard.c",
    "src/node/probe.c",         "src/node/signature.c",  "src/sched/",
    "src/cli/node/job_flags.c", "src/cli/node/probe.c",  "src/cli/node/verify_job.c",
    "src/node/update",          "src/cli/node/update.c", "src/core/offline.c",
};

/* A program is all the sources in its folders, a list that ends with NULL. */
static bool add_program(struct plan *plan, const char *name, const char *data,
                        const char *const *folders, size_t *output, struct error *err)
{
    struct arena *arena = plan->arena;
    bool windows = plan->tools->windows;
    struct unit unit = {.name = name,
                        .output = str_format(arena, "%s%s", name, windows ? ".exe" : "")};
    struct unit_sources all = {0};
    for (; *folders; folders++)
        if (!sources_add_path(arena, &all, data, *folders, err))
            return false;
    if (windows && !sources_add_path(arena, &all, data, "src/core/windows", err))
        return false;
    vec_each (item, &all)
        if (!windows || str_ends(item->name, ".h") ||
            !str_starts_any(item->name, not_for_windows, ARRAY_LEN(not_for_windows)))
            vec_push(arena, &unit.sources, *item);
    if (windows)
        strvec_add(arena, &unit.args, "-Isrc", "-include", "src/core/windows/posix.h");
    else
        strvec_add(arena, &unit.args, "-D_GNU_SOURCE", "-Isrc", "-pie");
    *output = plan_add_linked(plan, unit);
    return true;
}

bool recipe_worker(struct plan *plan, const char *data, size_t *output, struct error *err)
{
    static const char *const folders[] = {"src/core", "src/format", "src/worker", NULL};
    return add_program(plan, "worker", data, folders, output, err);
}

bool recipe_node_program(struct plan *plan, const char *data, size_t *output, struct error *err)
{
    static const char *const folders[] = {"kernels/include", "src/core",      "src/target",
                                          "src/format",      "src/node",      "src/sched",
                                          "src/sched/slurm", "src/sched/pbs", "src/sched/lsf",
                                          "src/sched/sge",   "src/cli/node",  NULL};
    return add_program(plan, "fabuild", data, folders, output, err);
}
