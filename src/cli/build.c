#include "cli/commands.h"
#include "core/log.h"

static bool run(const struct call *call, struct error *err)
{
    struct arena *arena = call->arena;
    struct fetch_options fetch = cli_fetch_options(call);
    struct compile_options compile;
    struct pack_options pack;
    struct manifest manifest;
    if (!cli_compile_options(call, &compile, err) || !cli_pack_options(call, &pack, err) ||
        !manifest_load(arena, cli_manifest_path(call), &manifest, err))
        return false;

    struct manifest target = manifest; /* only to refuse a bad --arch before any download */
    struct fetch_report fetched;
    struct compile_report compiled;
    if (!manifest_set_arch(arena, &target, &compile.arch, err) ||
        !fetch_run(arena, &manifest, &fetch, &fetched, err))
        return false;
    vec_each (change, &fetched.changes)
        log_info("%s", lock_change_describe(arena, change));
    if (!cli_compile(arena, &manifest, &compile, &compiled, err))
        return false;
    if (compile_is_dry_run(&compile))
        return true;
    log_info("%s", cli_compile_summary(arena, &compiled));
    return cli_pack(call, &manifest, &pack, err);
}

const struct command command_build = {
    .name = "build",
    .rest = "SCHEDULER FLAGS",
    .summary = "fetch, compile and pack",
    .flags = (const struct flag[]){FETCH_FLAGS, COMPILE_FLAGS, PACK_FLAGS, FLAG_JSON, {0}},
    .run = run,
};
