/* What a manifest says, and its normal form. */
#include "project/manifest.h"

#include "core/url.h"
#include "core/version.h"
#include "format/json.h"
#include "target/compat.h"

const char *manifest_default_from(const struct manifest *manifest)
{
    bool on_conda = version_compare(manifest->toolchain.cuda, COMPAT_FIRST_CONDA_CUDA) >= 0;
    return on_conda && !manifest->toolchain.base_url ? FROM_CONDA_FORGE : FROM_NVIDIA;
}

static void put_target(struct json_writer *json, const struct manifest *manifest)
{
    struct strvec sms = sm_format_list(json->text.arena, &manifest->target.sm);
    json_begin_object(json, "target");
    json_put_strings(json, "sm", &sms);
    if (manifest->target.glibc)
        json_put_string(json, "glibc", manifest->target.glibc);
    json_put_string(json, "cpu", manifest->target.cpu);
    json_put_string(json, "os", manifest->target.os);
    if (manifest->target.driver)
        json_put_string(json, "driver", manifest->target.driver);
    json_end(json);
}

void manifest_put_kernels(struct json_writer *json, const struct manifest *manifest)
{
    const struct int_list *dims = &manifest->kernels.head_dims;
    json_begin_object(json, "kernels");
    if (dims->len) {
        json_begin_array(json, "head_dims");
        vec_each (dim, dims)
            json_put_int(json, NULL, *dim);
        json_end(json);
    }
    json_put_strings(json, "dtypes", &manifest->kernels.dtypes);
    if (!manifest->kernels.serving)
        json_put_bool(json, "serving", false);
    if (manifest->kernels.interfaces.len > 1)
        json_put_strings(json, "interfaces", &manifest->kernels.interfaces);
    if (manifest->kernels.plain_version)
        json_put_bool(json, "plain_version", true);
    json_end(json);
}

static void put_redacted(struct json_writer *json, const char *key, const struct strvec *texts)
{
    struct arena *arena = json->text.arena;
    struct strvec redacted = {0};
    strvec_each (text, texts)
        vec_push(arena, &redacted, url_redact(arena, text));
    if (redacted.len)
        json_put_strings(json, key, &redacted);
}

static void put_python(struct json_writer *json, const struct manifest_python *python)
{
    json_begin_object(json, "python");
    json_put_string(json, "version", python->version);
    put_redacted(json, "requirements", &python->entries);
    put_redacted(json, "extras", &python->project.extras);
    put_redacted(json, "groups", &python->project.groups);
    put_redacted(json, "conda", &python->conda.entries);
    if (python->index_url)
        json_put_string(json, "index_url", url_redact(json->text.arena, python->index_url));
    put_redacted(json, "extra_index_urls", &python->extra_index_urls);
    put_redacted(json, "find_links", &python->find_links);
    if (python->nvcc)
        json_put_string(json, "compiler", COMPILER_CUDA);
    else
        json_put_bool(json, "compiler", python->compiler);
    json_put_string(json, "mode", python->wheelhouse ? MODE_WHEELHOUSE : MODE_ENVIRONMENT);
    json_end(json);
}

static void put_sources(struct json_writer *json, const struct source_list *sources)
{
    json_begin_array(json, "sources");
    vec_each (source, sources) {
        json_begin_object(json, NULL);
        json_put_string(json, "name", source->name);
        json_put_string(json, "url", url_redact(json->text.arena, source->url));
        json_put_string(json, "sha256", source->sha256.hex);
        json_end(json);
    }
    json_end(json);
}

char *manifest_to_json(struct arena *arena, const struct manifest *manifest)
{
    struct json_writer json = json_document(arena);
    json_put_int(&json, "schema", MANIFEST_SCHEMA);
    json_put_string(&json, "name", manifest->name);
    put_target(&json, manifest);
    json_begin_object(&json, "toolchain");
    json_put_string(&json, "cuda", manifest->toolchain.cuda);
    json_put_string(&json, "gcc", manifest->toolchain.gcc);
    json_put_string(&json, "from", manifest->toolchain.from);
    if (manifest->toolchain.base_url)
        json_put_string(&json, "base_url", url_redact(arena, manifest->toolchain.base_url));
    json_end(&json);
    manifest_put_kernels(&json, manifest);
    if (manifest->python.version)
        put_python(&json, &manifest->python);
    json_put_strings(&json, "recipes", &manifest->recipes);
    if (manifest->sources.len)
        put_sources(&json, &manifest->sources);
    if (manifest->models.len)
        json_begin_array(&json, "models");
    vec_each (model, &manifest->models) {
        json_begin_object(&json, NULL);
        model_put(&json, model);
        json_end(&json);
    }
    return json_text(&json);
}

char *manifest_describe(struct arena *arena, const struct manifest *manifest)
{
    const char *glibc = manifest->target.glibc, *cpu = manifest->target.cpu;
    const char *system = !glibc                  ? "Windows"
                         : str_eq(cpu, "x86_64") ? str_format(arena, "glibc %s", glibc)
                                                 : str_format(arena, "glibc %s on %s", glibc, cpu);
    const char *python = manifest->python.version;
    return str_format(arena, "%s, for SM %s and %s, with CUDA %s and GCC %s from %s%s%s",
                      manifest->name, sm_join(arena, &manifest->target.sm, ", "), system,
                      manifest->toolchain.cuda, manifest->toolchain.gcc, manifest->toolchain.from,
                      python ? ", and Python " : "", python ? python : "");
}

char *manifest_command(struct arena *arena, const struct manifest *manifest, const char *command)
{
    if (str_eq(manifest->path, "fabuild.json"))
        return str_format(arena, "fabuild %s", command);
    return str_format(arena, "fabuild %s -m %s", command, str_shell_quote(arena, manifest->path));
}
