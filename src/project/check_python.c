/* Recipes and the Python environment, against each other and the rest of the manifest. */
#include "core/file.h"
#include "core/path.h"
#include "core/url.h"
#include "project/interfaces.h"
#include "project/torch.h"

static bool check_make_recipe(const struct manifest *manifest, const struct recipe *recipe,
                              struct error *err)
{
    vec_each (source, &manifest->sources)
        if (str_eq(source->name, recipe->source))
            return true;
    error_usage(err, "the recipe %s needs the source \"%s\" (%s: sources)", recipe->name,
                recipe->source, manifest->path);
    return error_hint(err, "add to \"sources\": {\"name\": \"%s\", \"url\": ..., \"sha256\": ...}",
                      recipe->source);
}

static bool check_python_recipe(const struct manifest *manifest, const struct recipe *recipe,
                                struct error *err)
{
    const char *package = recipe->package.name;
    const struct recipe *first = manifest_recipe_for(manifest, package);
    const struct recipe *kernels = manifest_recipe_of_kind(manifest, RECIPE_KERNELS);
    if (kernels && str_eq(package, ATTENTION_PACKAGE)) {
        error_usage(err, "the recipes %s and %s both make the package flash_attn (%s: recipes)",
                    kernels->name, recipe->name, manifest->path);
        error_why(err,
                  "%s is fabuild's own kernels: they build in minutes, for any torch.\n"
                  "%s is upstream's: it builds in hours, for the locked torch alone.",
                  kernels->name, recipe->name);
        return error_hint(err, "keep %s, unless you need something that only upstream has",
                          kernels->name);
    }
    for (const struct interface *one = interfaces; one < interfaces + INTERFACE_COUNT; one++) {
        if (!kernels || !str_eq(package, one->package) ||
            !strvec_has(&manifest->kernels.interfaces, one->name))
            continue;
        error_usage(err, "the recipe %s and the interface %s both make %s (%s: kernels.interfaces)",
                    recipe->name, one->name, package, manifest->path);
        return error_hint(err, "leave one of them out");
    }
    if (first != recipe)
        return error_usage(err, "the recipes %s and %s both build %s (%s: recipes)", first->name,
                           recipe->name, package, manifest->path);
    if (manifest->python.version)
        return true;
    error_usage(err, "the recipe %s needs a Python environment (%s: recipes)", recipe->name,
                manifest->path);
    return error_hint(
        err,
        "add, for example: \"python\": {\"version\": \"3.12\", \"requirements\": [\"torch\"]}");
}

static bool check_requirement(struct arena *arena, const struct manifest *manifest,
                              const struct requirement *requirement, struct error *err)
{
    const char *location = requirement->location;
    if (interface_meeting(manifest, requirement->name) || !location ||
        requirement_is_package_file(url_file_name(arena, location)))
        return true;
    const char *folder = requirement_folder(arena, requirement);
    const char *path = folder && *folder != '/' ? path_join(arena, manifest->dir, folder) : folder;
    if (requirement->git || (path && project_folder_is(arena, path)))
        return true;
    if (!path) {
        error_usage(err, "%s cannot be locked (%s)", requirement->name, requirement->where);
        error_why(err, "%s is not a wheel, a source package or a git repository.",
                  url_redact(arena, location));
        return error_hint(err, "make a wheel with: pip wheel --no-deps URL; then name that file");
    }
    error_usage(err, "%s %s (%s)", folder,
                file_exists(path) ? "has no pyproject.toml or setup.py" : "does not exist",
                requirement->where);
    if (str_starts(location, "file:") && !file_exists(path))
        return error_hint(
            err, "if pip freeze wrote this in a conda environment, use: pip list --format=freeze");
    return error_hint(err, "name a project's folder, from the manifest's; or remove the line");
}

static bool check_lines(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    struct refusals refused = {.first = manifest->python.refused.first};
    strvec_extend(arena, &refused.lines, manifest->python.refused.lines.items);
    vec_each (requirement, &manifest->python.requirements)
        if (!check_requirement(arena, manifest, requirement, err))
            refusals_add(arena, &refused, err);
    return refusals_check(arena, &refused, err);
}

bool manifest_check_python(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    vec_each (recipe, &manifest->recipe_files)
        if ((recipe->kind == RECIPE_MAKE && !check_make_recipe(manifest, recipe, err)) ||
            (recipe->kind == RECIPE_PYTHON && !check_python_recipe(manifest, recipe, err)))
            return false;
    if (!manifest->python.version)
        return true;
    struct manifest applied = torch_apply(arena, manifest);
    const struct manifest_python *python = &applied.python;
    if (!check_lines(arena, &applied, err) || !project_file_check(arena, manifest, err))
        return false;
    if (python->conda.specs.len && python->wheelhouse) {
        error_usage(err, "a wheelhouse holds only wheels, and %s is a conda package (%s)",
                    python->conda.specs.items[0].name, python->conda.specs.items[0].where);
        return error_hint(err, "require it from pip, or set \"python.mode\" to \"environment\"");
    }
    if (python->compiler && python->wheelhouse)
        return error_usage(err,
                           "a wheelhouse holds only wheels, and no compiler (%s: python.compiler)",
                           manifest->path);
    if (python->nvcc && str_eq(manifest->toolchain.from, FROM_SYSTEM)) {
        error_usage(err, "a system toolchain's nvcc cannot go into a bundle (%s: python.compiler)",
                    manifest->path);
        return error_hint(err, "set \"toolchain.from\" to \"%s\"", manifest_default_from(manifest));
    }
    return manifest_check_pins(arena, &applied, err);
}
