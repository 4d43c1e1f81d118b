/* Reads a manifest by walking the tables of keys.c. */
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "project/interfaces.h"
#include "project/reader.h"

#include <errno.h>

enum { MANIFEST_MAX_BYTES = 1 << 20 };

static void order_dtypes(struct arena *arena, struct manifest *manifest)
{
    struct strvec asked = manifest->kernels.dtypes;
    manifest->kernels.dtypes = (struct strvec){0};
    if (asked.len == 0)
        strvec_add(arena, &asked, "fp16", "bf16");
    for (const char *const *dtype = manifest_dtypes; *dtype; dtype++)
        if (strvec_has(&asked, *dtype))
            vec_push(arena, &manifest->kernels.dtypes, *dtype);
}

/* Linux needs one, and Windows has none. */
static bool settle_glibc(struct manifest *manifest, struct error *err)
{
    bool windows = str_eq(manifest->target.os, OS_WINDOWS);
    if (windows && manifest->target.glibc) {
        log_warn("%s: Windows has no glibc, so target.glibc is ignored", manifest->path);
        manifest->target.glibc = NULL;
    }
    if (windows || manifest->target.glibc)
        return true;
    error_usage(err, "a required key is missing (%s: target.glibc)", manifest->path);
    return error_hint(err, "add, for example: \"glibc\": \"2.28\"");
}

bool manifest_read(struct arena *arena, const char *path, const char *data, size_t len,
                   struct manifest *out, struct error *err)
{
    *out = (struct manifest){
        .path = path,
        .dir = path_absolute(arena, path_dir(arena, path)),
        .target = {.cpu = "x86_64", .os = OS_LINUX},
        .kernels.serving = true,
    };
    struct reader reader = {arena, path, manifest_keys, err, .manifest = out};
    if (!reader_run(&reader, data, len))
        return false;
    if (!settle_glibc(out, err))
        return false;
    order_dtypes(arena, out);
    strvec_drop_repeats(arena, &out->python.extra_index_urls);
    strvec_drop_repeats(arena, &out->python.find_links);
    strvec_drop_repeats(arena, &out->python.pip_options);
    if (!out->toolchain.from)
        out->toolchain.from = manifest_default_from(out);
    if (out->recipes.len == 0 && !manifest_add_recipe(arena, out, RECIPE_ATTENTION, err))
        return false;
    interfaces_settle(arena, out);
    return true;
}

bool manifest_load(struct arena *arena, const char *path, struct manifest *out, struct error *err)
{
    char *data;
    size_t len;
    if (file_read(arena, path, MANIFEST_MAX_BYTES, &data, &len, err))
        return manifest_read(arena, path, data, len, out, err) && manifest_check(arena, out, err);
    err->usage = true;
    if (err->errnum == ENOENT)
        error_hint(err, "name a manifest with -m PATH, or write one: fabuild init --gpu a100");
    return false;
}

bool manifest_set_arch(struct arena *arena, struct manifest *manifest, const struct strvec *arch,
                       struct error *err)
{
    if (arch->len == 0)
        return true;
    manifest->target.sm = (struct sm_list){0};
    manifest->target.sm_origins = (struct sm_origins){0};
    struct reader reader = {arena, .err = err, .manifest = manifest, .where = "--arch"};
    strvec_each (text, arch)
        if (!read_sm(&reader, text))
            return false;
    return manifest_check_sms(arena, manifest, err);
}
