#include "store/sources/pyproject.h"

#include "archive/extract.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"

#include <string.h>

bool pyproject_ask(const struct fetch *fetch, const char *python, const char *const *args,
                   const char *file, const struct value **out, struct error *err)
{
    struct arena *arena = fetch->arena;
    struct strvec argv = {0};
    struct proc_result result;
    const char *data;
    if (!path_data_dir(arena, &data, err))
        return false;
    strvec_add(arena, &argv, python, "-IBXutf8",
               path_join(arena, data, "src/store/sources", *args));
    strvec_extend(arena, &argv, args + 1);
    if (!proc_run(arena, &(struct proc_spec){argv.items, .cwd = fetch->manifest->dir}, &result,
                  err))
        return false;
    if (result.status == 0)
        return document_parse(arena, file, result.out, strlen(result.out), out, err);
    error_usage(err, "cannot use %s", file);
    return error_why(err, "%s", url_redact(arena, str_trim(arena, result.errors)));
}

bool pyproject_load(const struct fetch *fetch, const char *path, const struct value **out,
                    struct error *err)
{
    *out = NULL;
    if (!file_exists(*path == '/' ? path : path_join(fetch->arena, fetch->manifest->dir, path)))
        return true;
    return pyproject_ask(fetch, fetch->python, (const char *[]){"read_toml.py", path, NULL}, path,
                         out, err);
}

static bool unpack(const struct fetch *fetch, const struct artifact *sdist, const char **dir,
                   struct error *err)
{
    struct arena *arena = fetch->arena;
    const char *work = store_work_path(arena, &fetch->store, "sdist");
    struct strvec tops;
    if (!file_remove_tree(work, err) || !dir_make(work, err) ||
        !extract_archive(store_path(arena, &fetch->store, &sdist->sha256), work, NULL, err) ||
        !dir_list(arena, work, &tops, err))
        return error_wrap(err, "cannot read %s", sdist->file);
    *dir = path_join(arena, work, tops.len == 1 ? tops.items[0] : ".", sdist->git.subdirectory);
    return true;
}

bool pyproject_build_requires(const struct fetch *fetch, const struct artifact *sdist,
                              struct strvec *out, struct error *err)
{
    struct arena *arena = fetch->arena;
    const char *dir = sdist->folder;
    const struct value *project;
    if ((!dir && !unpack(fetch, sdist, &dir, err)) ||
        !pyproject_load(fetch, path_join(arena, dir, "pyproject.toml"), &project, err))
        return false;
    const struct value *needs = value_get(value_get(project, "build-system"), "requires");
    *out = value_texts(arena, needs);
    if (!needs)
        strvec_add(arena, out, "setuptools", "wheel");
    return true;
}
