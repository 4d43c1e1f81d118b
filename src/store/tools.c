#include "store/tools.h"

#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "store/transfer.h"

static void set_default(struct arena *arena, const char *name, const char *value,
                        struct strvec *changes)
{
    if (value && !str_env(name))
        vec_push(arena, changes, str_format(arena, "%s=%s", name, value));
}

struct project_tools project_tools_in(struct arena *arena, const char *prefix)
{
    const char *path = str_env("PATH");
    struct project_tools tools = {.bin = path_join(arena, prefix, "bin")};
    /* A hook that runs fabuild has the first three set, for the user's own repository. */
    strvec_add(arena, &tools.changes, "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_EXEC_PATH",
               "GIT_TERMINAL_PROMPT=0", "GIT_LFS_SKIP_SMUDGE=1",
               str_format(arena, "PATH=%s:%s", tools.bin, path ? path : "/usr/bin:/bin"));
    /* conda-forge's git would look for these in its own prefix. */
    set_default(arena, "GIT_CONFIG_SYSTEM", "/etc/gitconfig", &tools.changes);
    set_default(arena, "GIT_SSL_CAINFO", transfer_certificates(), &tools.changes);
    return tools;
}

bool git_run(struct arena *arena, const struct project_tools *tools, const char *dir,
             const char *const *args, char **out, struct error *err)
{
    struct strvec argv = {0};
    strvec_add(arena, &argv, tools->bin ? path_join(arena, tools->bin, "git") : "git");
    strvec_extend(arena, &argv, args);
    struct proc_spec spec = {argv.items, proc_env_with(arena, tools->changes.items), .cwd = dir};
    struct proc_result result;
    if (!proc_check(arena, &spec, &result, err))
        return error_why(err, "%s", url_redact(arena, err->why));
    if (out)
        *out = result.out;
    return true;
}
