#include "build/build_python.h"

#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/step.h"
#include "python/wheel_install.h"

#include <string.h>

#define LAYERS "build-python"

enum { RECORD_MAX_BYTES = 64 << 20 };

struct layer {
    struct arena *arena;
    const struct artifacts *dists;
    const char *version; /* Python's */
};

static bool install(void *context, const char *temp, struct error *err)
{
    const struct layer *layer = context;
    struct arena *arena = layer->arena;
    struct wheel_files wheels = {0};
    if (layer->dists->len > 0)
        log_info("installing %zu wheels to build with", layer->dists->len);
    return wheels_add_locked(arena, layer->dists, &wheels, err) &&
           dir_make(path_join(arena, temp, wheel_site_packages(arena, layer->version)), err) &&
           wheels_install(&wheels, temp, layer->version, err);
}

/* A RECORD has a line "PATH,HASH,SIZE" for each file of a wheel. */
static bool hash_headers(struct sha256 *hash, const char *record, struct error *err)
{
    static const char *const marks[] = {".h,", ".hh,", ".hpp,", ".cuh,", ".inl,", ".inc,"};
    SCRATCH(scratch);
    char *text;
    bool ok = file_read(scratch, record, RECORD_MAX_BYTES, &text, NULL, err);
    struct strvec lines = str_split(scratch, ok ? text : "", "\r\n");
    strvec_each (line, &lines)
        for (size_t j = 0; j < ARRAY_LEN(marks); j++)
            if (strstr(line, marks[j]))
                sha256_update_text(hash, line);
    return ok;
}

static bool find_headers(struct arena *arena, const char *site, struct sha256 *hash,
                         struct strvec *math_headers, struct error *err)
{
    struct strvec names;
    if (!dir_list(arena, site, &names, err))
        return false;
    strvec_each (entry, &names)
        if (str_ends(entry, ".dist-info") &&
            !hash_headers(hash, path_join(arena, site, entry, "RECORD"), err))
            return false;

    const char *nvidia = path_join(arena, site, "nvidia");
    if (!file_is_dir(nvidia))
        return true;
    if (!dir_list(arena, nvidia, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *include = path_join(arena, nvidia, name, "include");
        if (file_is_dir(include))
            vec_push(arena, math_headers, include);
    }
    return true;
}

static bool add_layer(const struct builder *builder, const struct artifacts *dists,
                      struct sha256 *headers, struct build_python *python, struct error *err)
{
    struct arena *arena = builder->arena;
    struct strvec inputs = {0};
    vec_push(arena, &inputs, python->site);
    artifacts_add_hashes(arena, &inputs, dists);
    struct digest key = step_key(&inputs);
    const char *prefix =
        work_path(arena, builder->manifest, str_format(arena, LAYERS "/%.16s", key.hex));
    struct layer layer = {arena, dists, builder->lock.python.version};
    if (!step_run(&(struct step){prefix, key, install, .context = &layer}, err))
        return false;
    const char *real = path_real(arena, prefix);
    if (!real)
        return error_errno(err, "cannot open %s", prefix);
    vec_push(arena, &python->layers, real);
    return find_headers(arena, path_join(arena, real, python->site), headers, &python->math_headers,
                        err);
}

bool build_python_open(const struct builder *builder, const struct lock_sdist *sdist,
                       const struct artifacts *wheels, struct build_python *out, struct error *err)
{
    struct arena *arena = builder->arena;
    const struct lock *lock = &builder->lock;
    *out = (struct build_python){.site = wheel_site_packages(arena, lock->python.version)};
    if (!interpreter_open(arena, &builder->store, lock, &out->interpreter, err))
        return false;
    struct sha256 headers;
    sha256_init(&headers);
    sha256_update_text(&headers, out->interpreter.id.hex);
    if (!add_layer(builder, &sdist->build, &headers, out, err) ||
        !add_layer(builder, wheels, &headers, out, err))
        return false;
    out->headers = sha256_final(&headers);
    return true;
}

bool build_python_remove(const struct builder *builder, struct error *err)
{
    return file_remove_tree(work_path(builder->arena, builder->manifest, LAYERS), err);
}
