/* The bill of materials. Like bundle.json, it has no date, path or random number. */
#include "core/path.h"
#include "core/version.h"
#include "format/json.h"
#include "pack/contents.h"
#include "python/conda_parts.h"
#include "python/cuda_parts.h"
#include "python/wheel.h"
#include "store/sources/source.h"

/* A CycloneDX 1.5 component. */
struct component {
    const char *type, *name, *version;
    const char *scope;           /* "required" is in the bundle; "excluded" only built it */
    const char *purl;            /* may be NULL */
    const char *licence_key;     /* "id" for an SPDX identifier, "name" for any text */
    const char *licence;         /* NULL or "" if unknown */
    const struct digest *sha256; /* may be NULL */
};

static void put_component(struct json_writer *json, const char *key, struct component component)
{
    json_begin_object(json, key);
    json_put_string(json, "type", component.type);
    json_put_string(json, "name", component.name);
    if (component.version)
        json_put_string(json, "version", component.version);
    if (component.scope)
        json_put_string(json, "scope", component.scope);
    if (component.purl)
        json_put_string(json, "purl", component.purl);
    if (component.licence && component.licence[0]) {
        json_begin_array(json, "licenses");
        json_begin_object(json, NULL);
        json_begin_object(json, "license");
        json_put_string(json, component.licence_key, component.licence);
        json_end(json);
        json_end(json);
        json_end(json);
    }
    if (component.sha256) {
        json_begin_array(json, "hashes");
        json_begin_object(json, NULL);
        json_put_string(json, "alg", "SHA-256");
        json_put_string(json, "content", component.sha256->hex);
        json_end(json);
        json_end(json);
    }
    json_end(json);
}

static bool put_own_file(struct json_writer *json, struct component component, const char *path,
                         struct error *err)
{
    struct digest digest;
    if (!sha256_file(path, &digest, err))
        return false;
    component.scope = "required";
    component.licence_key = "id";
    component.licence = "Apache-2.0";
    component.sha256 = &digest;
    put_component(json, NULL, component);
    return true;
}

/* The wheels have no purl: one would make scanners take them for upstream's of those names. */
static bool put_own_parts(struct arena *arena, struct json_writer *json,
                          const struct contents *contents, struct error *err)
{
    struct component program = {"application", "fabuild", .version = FABUILD_VERSION};
    struct component library = {"library", "fabattn", .version = FABATTN_VERSION};
    if (!put_own_file(json, program,
                      path_join(arena, contents->root, contents_program(arena, contents)), err))
        return false;
    bool ok =
        !contents->outputs.library ||
        put_own_file(json, library,
                     path_join(arena, contents->root, contents_library(arena, contents)), err);
    for (size_t i = 0; ok && i < contents->attention_wheels.len; i++) {
        const struct wheel *wheel = &contents->attention_wheels.items[i];
        struct component package = {"library", wheel->interface->package,
                                    .version = wheel->version};
        ok = put_own_file(json, package, contents->own_wheels.items[i].path, err);
    }
    return ok;
}

static void put_artifact(struct arena *arena, struct json_writer *json, const struct artifact *file,
                         const char *scope)
{
    const char *version =
        str_replace(arena, str_replace(arena, file->version, "+", "%2B"), "!", "%21");
    put_component(json, NULL,
                  (struct component){"library", file->name, file->version, scope,
                                     source_types[file->source]->purl(arena, file, version), "name",
                                     file->license, &file->sha256});
}

/* Leaves out those that are `listed` already: the schema wants no two components alike. */
static void put_packages(struct arena *arena, struct json_writer *json,
                         const struct artifacts *packages, const char *scope, struct strvec *listed)
{
    vec_each (package, packages) {
        if (strvec_has(listed, package->sha256.hex))
            continue;
        vec_push(arena, listed, package->sha256.hex);
        put_artifact(arena, json, package, scope);
    }
}

/* What was built from source is given with the hash of that source. */
static void put_locked(struct arena *arena, struct json_writer *json,
                       const struct contents *contents)
{
    const struct lock_python *python = &contents->lock.python;
    const struct source_list *sources = &contents->lock.sources;
    const struct recipe_list *recipes = &contents->manifest->recipe_files;
    vec_each (wheel, &python->wheels)
        put_artifact(arena, json, wheel, "required");
    vec_each (sdist, &python->sdists)
        put_artifact(arena, json, &sdist->dist, "required");
    vec_each (recipe, recipes)
        vec_each (source, sources)
            if (str_eq(recipe->source, source->name))
                put_component(json, NULL,
                              (struct component){"library", recipe->name, .scope = "required",
                                                 .sha256 = &source->sha256});
}

static void put_models(struct arena *arena, struct json_writer *json, const struct lock *lock)
{
    vec_each (model, &lock->hub.models) {
        const struct artifact *file = &model->files.items[0];
        bool is_model = str_eq(model->asked.type, MODEL_TYPE);
        put_component(json, NULL,
                      (struct component){is_model ? "machine-learning-model" : "data", file->name,
                                         model->commit, "required",
                                         source_hub.purl(arena, file, model->commit), "name",
                                         .licence = file->license});
    }
}

static void put_tools(struct arena *arena, struct json_writer *json,
                      const struct contents *contents)
{
    const struct artifacts *packages = &contents->lock.toolchain;
    struct strvec listed = {0};
    if (contents_has_environment(contents->manifest)) {
        struct artifacts carried = conda_parts_wanted(arena, &contents->lock.python);
        struct artifacts cuda = cuda_parts_wanted(arena, contents->manifest, &contents->lock);
        put_packages(arena, json, &carried, "required", &listed);
        put_packages(arena, json, &cuda, "required", &listed);
    }
    put_packages(arena, json, packages, "excluded", &listed);
    const char *const system[][2] = {{"nvcc", contents->outputs.cuda_version},
                                     {"gcc", contents->outputs.gcc_version}};
    for (size_t i = 0; packages->len == 0 && i < ARRAY_LEN(system); i++)
        put_component(
            json, NULL,
            (struct component){"application", system[i][0], system[i][1], .scope = "excluded"});
}

bool contents_sbom(struct arena *arena, const struct contents *contents, char **out,
                   struct error *err)
{
    struct json_writer json = json_document(arena);
    json_put_string(&json, "bomFormat", "CycloneDX");
    json_put_string(&json, "specVersion", "1.5");
    json_put_int(&json, "version", 1);
    json_begin_object(&json, "metadata");
    put_component(&json, "component",
                  (struct component){.type = "application",
                                     .name = contents->manifest->name,
                                     .version = FABUILD_VERSION});
    json_end(&json);
    json_begin_array(&json, "components");
    if (!put_own_parts(arena, &json, contents, err))
        return false;
    put_locked(arena, &json, contents);
    put_models(arena, &json, &contents->lock);
    put_tools(arena, &json, contents);
    *out = json_text(&json);
    return true;
}
