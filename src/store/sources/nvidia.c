/* NVIDIA's redistributable archives: CUDA in parts, with an index for each release. */
#include "archive/extract.h"
#include "archive/tree.h"
#include "core/log.h"
#include "core/path.h"
#include "core/url.h"
#include "project/document.h"
#include "store/download.h"
#include "store/sources/source.h"

#include <errno.h>
#include <unistd.h>

#define DEFAULT_BASE_URL "https://developer.download.nvidia.com/compute/cuda/redist"

/* No release has had more updates. */
enum { LAST_UPDATE = 3 };

static const struct {
    const char *name;
    bool required; /* the others were split off from cuda_nvcc in CUDA 13 */
} parts[] = {
    {"cuda_cccl", true}, {"cuda_crt", false}, {"cuda_cudart", true},
    {NVIDIA_NVCC, true}, {"libnvvm", false},
};

/* Where a part is, from the top of NVIDIA's site or a copy of it. */
static char *nvidia_path(struct arena *arena, const struct artifact *package)
{
    return path_join(arena, package->name, package->subdir, package->file);
}

static char *nvidia_url(struct arena *arena, const struct manifest *manifest, const char *path)
{
    const char *base = manifest->toolchain.base_url;
    return url_join(arena, base ? base : DEFAULT_BASE_URL, path);
}

/* Nothing lists the indexes, so they are asked for in turn, newest first. */
static bool load_index(struct arena *arena, const struct store *store,
                       const struct manifest *manifest, const struct value **index,
                       struct error *err)
{
    for (int update = LAST_UPDATE; update >= 0; update--) {
        const char *name =
            str_format(arena, "redistrib_%s.%d.json", manifest->toolchain.cuda, update);
        const char *path = store_work_path(arena, store, name);
        if (download_unchecked(nvidia_url(arena, manifest, name), path, DOCUMENT_MAX_BYTES, err))
            return document_load(arena, path, index, err);
        if (err->errnum != ENOENT)
            break;
    }
    return false;
}

static bool read_part(struct arena *arena, const struct value *part, struct artifact *out,
                      struct error *err)
{
    const struct value *build = value_get(part, NVIDIA_PLATFORM);
    const char *path = value_get_text(build, "relative_path"),
               *license = value_get_text(part, "license");
    const char *sha256 = value_get_text(build, "sha256"), *size = value_get_text(build, "size");
    out->version = value_get_text(part, "version");
    out->file = path ? path_base(path) : "";
    out->license = license ? license : "";
    if (path_is_plain_word(out->version) && path_is_plain_word(out->file) && sha256 && size &&
        str_eq(path, nvidia_path(arena, out)) && digest_parse(sha256, &out->sha256) &&
        str_to_u64(size, INT64_MAX, &out->size))
        return true;
    return error_set(err, "the index has no usable entry for %s on " NVIDIA_PLATFORM, out->name);
}

static bool resolve(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    struct arena *arena = fetch->arena;
    if (!str_eq(lock->pins.from, FROM_NVIDIA))
        return true;
    const struct value *index = NULL;
    log_info("reading NVIDIA's index of CUDA %s", lock->pins.cuda);
    bool ok = load_index(arena, &fetch->store, fetch->manifest, &index, err);
    for (size_t i = 0; ok && i < ARRAY_LEN(parts); i++) {
        /* From CUDA 13.3, cuda_cccl is cccl. */
        const char *name = parts[i].name;
        if (str_eq(name, "cuda_cccl") && value_get(index, "cccl"))
            name = "cccl";
        const struct value *part = value_get(index, name);
        struct artifact package = {name, .channel = FROM_NVIDIA, .subdir = NVIDIA_PLATFORM,
                                   .source = SOURCE_NVIDIA};
        if ((part || parts[i].required) && (ok = read_part(arena, part, &package, err)))
            vec_push(arena, &lock->toolchain, package);
    }
    if (ok)
        return true;
    error_wrap(err, "cannot find CUDA %s among NVIDIA's archives", lock->pins.cuda);
    err->usage = false;
    return err->hint[0] ? false
                        : error_hint(err, "check \"toolchain.cuda\" and \"toolchain.base_url\"");
}

static bool unpack(struct arena *arena, const struct artifact *package, const char *archive,
                   const char *dir, const char *prefix, struct error *err)
{
    (void)prefix;
    const char *temp = path_join(arena, dir, ".part"), *lib64 = path_join(arena, dir, "lib64");
    struct strvec tops;
    if (!dir_make(temp, err) || !extract_archive(archive, temp, NULL, err) ||
        !dir_list(arena, temp, &tops, err))
        return false;
    const char *top = path_join(arena, temp, tops.len == 1 ? tops.items[0] : "");
    if (tops.len != 1 || !file_is_dir(top))
        return error_set(err, "it does not hold exactly one folder");
    const char *license = path_join(arena, top, "LICENSE");
    if (file_exists(license) &&
        !file_copy(license, path_join(arena, dir, "share/licenses", package->name, "LICENSE"), 0666,
                   err))
        return false;
    /* The archives have lib/, and nvcc looks in lib64/. */
    return tree_merge(top, dir, err) && file_remove_tree(temp, err) &&
           (symlink("lib", lib64) == 0 || errno == EEXIST ||
            error_errno(err, "cannot make the link %s", lib64));
}

static const char *url(const struct fetch *fetch, const struct artifact *file)
{
    return nvidia_url(fetch->arena, fetch->manifest, nvidia_path(fetch->arena, file));
}

static const char *purl(struct arena *arena, const struct artifact *package, const char *version)
{
    return str_format(arena, "pkg:generic/nvidia/%s@%s", package->name, version);
}

const struct source_type source_nvidia = {
    .resolve_toolchain = resolve, .url = url, .unpack = unpack, .purl = purl};
