/* bundle.json. It has no date, path or random number, so that the same lock gives the same bytes.
 */
#include "core/version.h"
#include "format/json.h"
#include "node/fit.h"
#include "pack/contents.h"
#include "target/compat.h"

static void put_python(struct json_writer *json, const struct contents *contents)
{
    const struct manifest_python *python = &contents->manifest->python;
    const struct artifact *torch = artifact_named(&contents->lock.python.wheels, "torch");
    json_begin_object(json, "python");
    json_put_string(json, "mode", python->wheelhouse ? "wheelhouse" : "environment");
    json_put_string(json, "version", python->version);
    json_put_bool(json, "compiler", python->compiler);
    if (python->nvcc)
        json_put_bool(json, "nvcc", true);
    if (torch)
        json_put_string(json, "torch", torch->version);
    json_end(json);
}

/* By name: the manifest may give a recipe by its path. */
static void put_recipes(struct arena *arena, struct json_writer *json,
                        const struct contents *contents)
{
    const struct recipe_list *recipes = &contents->manifest->recipe_files;
    const struct built_list *built = &contents->outputs.built;
    struct strvec names = {0};
    vec_each (recipe, recipes)
        vec_push(arena, &names, recipe->name);
    json_put_strings(json, "recipes", &names);
    json_begin_object(json, "checks");
    vec_each (package, built)
        if (package->check.len)
            json_put_strings(json, package->name, &package->check);
    json_end(json);
}

char *contents_describe(struct arena *arena, const struct contents *contents)
{
    const struct manifest *manifest = contents->manifest;
    struct strvec sms = sm_format_list(arena, &contents->outputs.sm);
    const char *min_driver = compat_min_driver(manifest->toolchain.cuda);
    struct json_writer json = json_document(arena);
    json_put_int(&json, "format", BUNDLE_FORMAT);
    json_put_string(&json, "name", manifest->name);
    json_put_string(&json, "fabuild", FABUILD_VERSION);
    json_begin_object(&json, "target");
    json_put_strings(&json, "sm", &sms);
    if (!contents_is_for_windows(manifest))
        json_put_string(&json, "glibc", manifest->target.glibc);
    json_put_string(&json, "cpu", manifest->target.cpu);
    json_put_string(&json, "os", manifest->target.os);
    json_end(&json);
    json_put_string(&json, "min_driver", min_driver ? min_driver : "0");
    json_begin_object(&json, "toolchain");
    json_put_string(&json, "cuda", manifest->toolchain.cuda);
    json_put_string(&json, "gcc", manifest->toolchain.gcc);
    json_put_string(&json, "from", manifest->toolchain.from);
    json_end(&json);
    if (contents->outputs.library)
        manifest_put_kernels(&json, &contents->built);
    if (manifest->python.version)
        put_python(&json, contents);
    put_recipes(arena, &json, contents);
    return json_text(&json);
}
