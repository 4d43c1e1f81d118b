#include "build/outputs.h"

#include "core/file.h"
#include "core/path.h"
#include "core/version.h"
#include "format/json.h"
#include "worker/plan.h"

/* The key covers fabuild's version, so no version ever has to read another's. */
#define DESCRIPTION "compiled.json"
#define PACKAGES "built"

char *work_path(struct arena *arena, const struct manifest *manifest, const char *part)
{
    return path_join(arena, manifest->dir, ".fabuild", manifest->name, part);
}

struct step outputs_step(struct arena *arena, const struct manifest *manifest, struct digest key)
{
    return (struct step){work_path(arena, manifest, "out"), .key = key};
}

struct step outputs_package_step(struct arena *arena, const struct manifest *manifest,
                                 struct digest key)
{
    return (struct step){work_path(arena, manifest, str_format(arena, PACKAGES "/%.16s", key.hex)),
                         .key = key};
}

void outputs_add_build_inputs(struct arena *arena, struct strvec *inputs,
                              const struct lock_python *python, const struct lock_sdist *sdist)
{
    vec_push(arena, inputs, sdist->dist.sha256.hex);
    artifacts_add_hashes(arena, inputs, &python->interpreter);
    artifacts_add_hashes(arena, inputs, &sdist->build);
}

bool outputs_plan(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  struct outputs *out, struct error *err)
{
    bool windows = str_eq(manifest->target.os, OS_WINDOWS);
    *out = (struct outputs){
        .program = work_path(arena, manifest, windows ? "out/fabuild.exe" : "out/fabuild")};
    if (manifest_recipe_of_kind(manifest, RECIPE_KERNELS))
        out->library =
            work_path(arena, manifest, windows ? "out/fabattn.dll" : "out/libfabattn.so");

    struct strvec inputs = {0};
    strvec_add(arena, &inputs, FABUILD_VERSION, manifest_to_json(arena, manifest));
    artifacts_add_hashes(arena, &inputs, &lock->toolchain);
    if (lock->python.sdists.len)
        artifacts_add_hashes(arena, &inputs, &lock->python.wheels);
    vec_each (sdist, &lock->python.sdists) {
        struct folder folder;
        outputs_add_build_inputs(arena, &inputs, &lock->python, sdist);
        if (!sdist->dist.folder)
            continue;
        if (!folder_read(arena, manifest, lock, &sdist->dist, &folder, err))
            return false;
        vec_push(arena, &out->folders, folder);
        vec_push(arena, &inputs, str_dup(arena, folder.digest.hex));
    }
    vec_each (recipe, &manifest->recipe_files) {
        vec_push(arena, &inputs, recipe->digest.hex);
        vec_each (patch, &recipe->patches)
            vec_push(arena, &inputs, patch->digest.hex);
    }
    const char *data;
    if (!path_data_dir(arena, &data, err) ||
        !step_add_files(arena, &inputs, path_join(arena, data, "src"), is_source_name, err) ||
        !step_add_files(arena, &inputs, path_join(arena, data, "kernels"), is_source_name, err))
        return false;
    out->key = step_key(&inputs);
    return true;
}

static bool remove_outdated(struct arena *arena, const struct manifest *manifest,
                            const struct built_list *built, struct error *err)
{
    const char *all = work_path(arena, manifest, PACKAGES);
    struct strvec names = {0};
    if (file_exists(all) && !dir_list(arena, all, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *path = path_join(arena, all, name);
        bool used = false;
        vec_each (package, built)
            used |= str_starts(path, outputs_package_step(arena, manifest, package->key).dir);
        if (!used && !file_remove_tree(path, err))
            return false;
    }
    return true;
}

bool outputs_save(struct arena *arena, const struct manifest *manifest,
                  const struct outputs *outputs, const char *dir, struct error *err)
{
    struct json_writer json = json_document(arena);
    json.exact = true;
    json_put_string(&json, "sm", sm_join(arena, &outputs->sm, " "));
    json_put_string(&json, "cuda", outputs->cuda_version);
    json_put_string(&json, "gcc", outputs->gcc_version);
    json_begin_array(&json, "built");
    vec_each (built, &outputs->built) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", built->name);
        json_put_string(&json, "key", built->key.hex);
        json_put_string(&json, "wheel", built->kind == BUILT_WHEEL ? path_base(built->path) : NULL);
        json_put_strings(&json, "check", &built->check);
        json_end(&json);
    }
    return remove_outdated(arena, manifest, &outputs->built, err) &&
           file_write_text(path_join(arena, dir, DESCRIPTION), json_text(&json), err);
}

static bool require(struct arena *arena, const struct manifest *manifest, const struct step *step,
                    struct error *err)
{
    enum step_state state = step_check(step, err);
    if (state == STEP_CURRENT)
        return true;
    if (state == STEP_DAMAGED) {
        error_wrap(err, "what was compiled for %s is damaged", manifest->path);
    } else if (state == STEP_ABSENT) {
        error_set(err, "%s has not been compiled", manifest->path);
    } else {
        error_set(err, "what was compiled for %s is out of date", manifest->path);
        error_why(err,
                  "The manifest, its lock, a recipe, a patch, a required folder, the kernels or "
                  "fabuild itself has changed since.");
    }
    return error_hint(err, "run: %s", manifest_command(arena, manifest, "compile"));
}

static bool load_package(struct arena *arena, const struct manifest *manifest,
                         const struct json_value *json, struct built_list *out, struct error *err)
{
    const char *wheel = json_text_at(json, "wheel");
    struct built built = {json_text_at(json, "name"), *wheel ? BUILT_WHEEL : BUILT_TREE,
                          .check = json_texts(arena, json_at(json, "check"))};
    digest_parse(json_text_at(json, "key"), &built.key);
    struct step step = outputs_package_step(arena, manifest, built.key);
    built.path = path_join(arena, step.dir, wheel);
    vec_push(arena, out, built);
    return require(arena, manifest, &step, err);
}

bool outputs_load(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  struct outputs *out, struct error *err)
{
    if (!outputs_plan(arena, manifest, lock, out, err))
        return false;
    struct step step = outputs_step(arena, manifest, out->key);
    struct json_value json;
    if (!require(arena, manifest, &step, err) ||
        !json_load(arena, path_join(arena, step.dir, DESCRIPTION), &json, err) ||
        !sm_parse_list(arena, json_text_at(&json, "sm"), &out->sm, err))
        return false;
    out->cuda_version = json_text_at(&json, "cuda");
    out->gcc_version = json_text_at(&json, "gcc");
    const struct json_value *built = json_at(&json, "built");
    vec_each (package, &built->items)
        if (!load_package(arena, manifest, package, &out->built, err))
            return false;
    return true;
}
