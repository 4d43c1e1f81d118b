#include "store/sources/pylock.h"

#include "core/path.h"
#include "core/version.h"
#include "store/sources/pyproject.h"

static struct pin read_pin(const struct pip *pip, const struct value *item)
{
    struct arena *arena = pip->arena;
    const char *name = value_get_text(item, "name"), *version = value_get_text(item, "version");
    const char *url = pip_stub(pip, name) ? NULL : value_get_text(item, "url");
    return (struct pin){
        name,
        version,
        .text = str_format(arena, "%s%s%s", name,
                           url        ? " @ "
                           : *version ? "=="
                                      : "",
                           url ? url : version),
        .ref = value_get_text(item, "ref"),
        .hashes = value_texts(arena, value_get(item, "hashes")),
        .sdist = value_get(item, "sdist") && !pip_stub(pip, name),
        .unfit = pip_stub(pip, name) ? NULL : value_get_text(item, "unfit"),
    };
}

bool pylock_select(const struct pip *pip, const char *path, const char *base,
                   const struct strvec *options, struct pins *out, struct error *err)
{
    struct arena *arena = pip->arena;
    const struct manifest *manifest = pip->manifest;
    const struct project_file *project = &manifest->python.project;
    struct strvec args = {0}, built = pip_option_values(arena, options, "--no-binary");
    strvec_add(arena, &args, "read_pylock.py", path, "--base", base, "--cpu", manifest->target.cpu,
               "--python", pip->fetch->python_version,
               str_format(arena, "--glibc=%d", version_part(manifest->target.glibc, 1)));
    strvec_each (name, &built)
        strvec_add(arena, &args, "--no-binary", requirement_normal_name(arena, name));
    if (str_eq(path, project->path))
        project_add_choices(arena, project, "", &args);
    else
        vec_push(arena, &args, "--from-uv");
    const struct value *list;
    if (!pyproject_ask(pip->fetch, path_join(arena, pip->fetch->tools.bin, "python3"), args.items,
                       project->path, &list, err))
        return false;
    *out = (struct pins){0};
    vec_each (item, list)
        vec_push(arena, out, read_pin(pip, item));
    return true;
}

bool pins_check(const struct pip *pip, const struct pins *pins, bool exact, struct error *err)
{
    const struct manifest *manifest = pip->manifest;
    struct strvec unfit = {0};
    vec_each (pin, pins)
        if (pin->unfit && (exact || !pin->sdist))
            vec_push(pip->arena, &unfit,
                     str_format(pip->arena, "%s %s has only wheels such as %s.", pin->name,
                                pin->version, pin->unfit));
    if (unfit.len == 0)
        return true;
    error_usage(err, "%s has packages that cannot run on Python %s and glibc %s",
                manifest->python.project.path, pip->fetch->python_version, manifest->target.glibc);
    error_why(err, "%s", strvec_join(pip->arena, &unfit, "\n"));
    return error_hint(err, "raise \"target.glibc\" if the nodes have a newer one, or lock other "
                           "versions; to build one from its source, add \"--no-binary NAME\" to "
                           "\"python.requirements\"");
}
