#include "store/fetch.h"
#include "cli/commands.h"
#include "format/json.h"
#include "project/torch.h"

static void put_python(struct json_writer *json, const struct lock_python *python)
{
    json_begin_object(json, "python");
    json_put_string(json, "version", artifact_named(&python->interpreter, CONDA_PYTHON)->version);
    json_begin_object(json, "packages");
    vec_each (wheel, &python->wheels)
        json_put_string(json, wheel->name, wheel->version);
    vec_each (sdist, &python->sdists)
        json_put_string(json, sdist->dist.name, sdist->dist.version);
    json_end(json);
    json_end(json);
}

static void print_summary(struct arena *arena, const struct fetch_report *report)
{
    const struct lock_python *python = &report->lock.python;
    const struct artifact *torch = artifact_named(&python->wheels, TORCH);
    size_t packages = python->wheels.len + python->sdists.len;
    vec_each (change, &report->changes)
        puts(lock_change_describe(arena, change));
    printf("ready: CUDA %s and GCC %s from %s; ", report->toolchain.cuda_version,
           report->toolchain.gcc_version, report->lock.pins.from);
    if (python->version)
        printf("Python %s with %zu package%s%s%s; ",
               artifact_named(&python->interpreter, CONDA_PYTHON)->version, packages,
               packages == 1 ? "" : "s", torch ? ", among them torch " : "",
               torch ? torch->version : "");
    printf("%zu of %zu files downloaded\n", report->downloaded, report->files);
}

static void print_json(struct arena *arena, const struct fetch_report *report)
{
    const struct toolchain *toolchain = &report->toolchain;
    struct json_writer json = json_document(arena);
    json_put_int(&json, "files", (int64_t)report->files);
    json_put_int(&json, "downloaded", (int64_t)report->downloaded);
    json_begin_array(&json, "changes");
    vec_each (change, &report->changes) {
        json_begin_object(&json, NULL);
        json_put_string(&json, "name", change->name);
        json_put_string(&json, "from", change->from);
        json_put_string(&json, "to", change->to);
        json_end(&json);
    }
    json_end(&json);
    json_begin_object(&json, "toolchain");
    json_put_string(&json, "cuda", toolchain->cuda_version);
    json_put_string(&json, "gcc", toolchain->gcc_version);
    json_put_string(&json, "nvcc", toolchain->nvcc);
    json_put_string(&json, "cc", toolchain->cc);
    json_put_string(&json, "cxx", toolchain->cxx);
    json_put_string(&json, "target_cc", toolchain->target_cc);
    json_put_string(&json, "sysroot", toolchain->sysroot);
    json_end(&json);
    if (report->lock.python.version)
        put_python(&json, &report->lock.python);
    json_begin_object(&json, "sources");
    vec_each (source, &report->lock.sources)
        json_put_string(&json, source->name, store_path(arena, &report->store, &source->sha256));
    json_print(&json);
}

struct fetch_options cli_fetch_options(const struct call *call)
{
    return (struct fetch_options){
        .locked = cli_has(call, "locked"),
        .update = cli_has(call, "update"),
        .update_packages = cli_values(call, "update-package"),
        .offline = cli_has(call, "offline"),
        .mirror = cli_value(call, "mirror"),
    };
}

static bool run(const struct call *call, struct error *err)
{
    struct fetch_options options = cli_fetch_options(call);
    struct manifest manifest;
    struct fetch_report report;
    if (!manifest_load(call->arena, cli_manifest_path(call), &manifest, err) ||
        !fetch_run(call->arena, &manifest, &options, &report, err))
        return false;
    if (cli_has(call, "json"))
        print_json(call->arena, &report);
    else
        print_summary(call->arena, &report);
    return true;
}

static const struct flag flags[] = {FETCH_FLAGS, FLAG_JSON, {0}};

const struct command command_fetch = {
    .name = "fetch",
    .summary = "lock the pins, and bring every file that a build needs into the cache",
    .details = "This is the only step that needs a network, and only until the cache is full.",
    .flags = flags,
    .page = "fetch.md",
    .run = run,
};
