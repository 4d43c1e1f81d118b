#include "store/prefix.h"

#include "archive/tree.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/step.h"
#include "core/version.h"
#include "store/sources/source.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

/* Change this whenever the same packages would be unpacked to other bytes. */
#define LAYOUT "prefix 1"

enum { INVENTORY_MAX = 1 << 28 };

/* Bulk that nothing reads: file counts are rationed on clusters. */
static const char *const unwanted[] = {
    "man",
    "share/info",
    "share/man",
    "x86_64-conda-linux-gnu/sysroot/usr/lib64/locale",
    "x86_64-conda-linux-gnu/sysroot/usr/share",
    "aarch64-conda-linux-gnu/sysroot/usr/lib64/locale",
    "aarch64-conda-linux-gnu/sysroot/usr/share",
};

struct digest prefix_id(const struct artifacts *packages)
{
    SCRATCH(scratch);
    struct strvec inputs = {0};
    vec_push(scratch, &inputs, LAYOUT);
    artifacts_add_hashes(scratch, &inputs, packages);
    return step_key(&inputs);
}

static bool tidy(const struct artifacts *packages, const char *dir, struct error *err)
{
    SCRATCH(arena);
    const struct artifact *python = artifact_named(packages, CONDA_PYTHON);
    for (size_t i = 0; i < ARRAY_LEN(unwanted); i++)
        if (!file_remove_tree(path_join(arena, dir, unwanted[i]), err))
            return false;
    /* Python reads the time zones; GCC's packages only depend on them. */
    if (!python)
        return file_remove_tree(path_join(arena, dir, "share/zoneinfo"), err);
    /* A package that suits every Python has its modules in site-packages/, at the top. */
    const char *site = str_format(arena, "%s/lib/python%s/site-packages", dir,
                                  version_series(arena, python->version));
    return tree_merge(path_join(arena, dir, "site-packages"), site, err);
}

bool prefix_unpack(const struct store *store, const struct artifacts *packages, const char *dir,
                   const char *prefix, struct error *err)
{
    if (!dir_make(dir, err))
        return false;
    struct progress progress = progress_start("unpacking", packages->len, false);
    vec_each (package, packages) {
        SCRATCH(scratch);
        progress_update(&progress, (uint64_t)(package - packages->items));
        const char *archive = store_path(scratch, store, &package->sha256);
        if (!store_require(store, &package->sha256, err) ||
            !source_types[package->source]->unpack(scratch, package, archive, dir, prefix, err))
            return error_wrap(err, "cannot install %s", package->file);
    }
    progress_clear();
    return tidy(packages, dir, err);
}

/* Release 0.1.0 kept no record, but "SIZE PATH" for each file. The store may since have been
 * trimmed, or the cache be read-only, so such a folder cannot always be made again. */
static bool matches_inventory(const char *prefix)
{
    SCRATCH(scratch);
    char *text;
    bool whole = file_read(scratch, path_join(scratch, prefix, ".inventory"), INVENTORY_MAX, &text,
                           NULL, IGNORE_ERROR);
    struct strvec lines = str_split(scratch, whole ? text : "", "\n");
    for (size_t i = 0; whole && i < lines.len; i++) {
        char *name;
        long long size = strtoll(lines.items[i], &name, 10);
        struct stat info;
        whole = *name == ' ' && lstat(path_join(scratch, prefix, name + 1), &info) == 0 &&
                info.st_size == size;
    }
    return whole && lines.len > 0;
}

struct unpacking {
    const struct store *store;
    const struct artifacts *packages;
    const char *prefix;
};

static bool make(void *context, const char *temp, struct error *err)
{
    const struct unpacking *job = context;
    log_info("unpacking %zu packages into %s", job->packages->len, job->prefix);
    if (prefix_unpack(job->store, job->packages, temp, job->prefix, err))
        return true;
    err->usage = false;
    return false;
}

bool prefix_open(struct arena *arena, const struct store *store, const struct artifacts *packages,
                 const char **prefix, struct error *err)
{
    /* The files name their own place, so a cache that was moved gets a new folder. */
    const char *inputs = str_format(arena, "%s %s", prefix_id(packages).hex, store->cache);
    struct digest key = sha256_bytes(inputs, strlen(inputs));
    *prefix =
        path_join(arena, store->cache, "toolchains", str_ndup(arena, key.hex, PREFIX_NAME_DIGITS));
    file_touch(*prefix);
    struct unpacking job = {store, packages, *prefix};
    struct step step = {
        *prefix, key, make, &job, .python_writes = true, .adopt = matches_inventory};
    return step_run(&step, err);
}

bool interpreter_open(struct arena *arena, const struct store *store, const struct lock *lock,
                      struct interpreter *out, struct error *err)
{
    if (!prefix_open(arena, store, &lock->python.interpreter, &out->prefix, err))
        return false;
    out->program = path_join(arena, out->prefix, "bin/python3");
    out->id = prefix_id(&lock->python.interpreter);
    return true;
}

bool project_tools_open(struct arena *arena, const struct store *store,
                        const struct lock_python *python, struct project_tools *out,
                        struct error *err)
{
    const char *prefix;
    *out = (struct project_tools){0};
    if (python->tools.len == 0)
        return true;
    if (!prefix_open(arena, store, &python->tools, &prefix, err))
        return false;
    *out = project_tools_in(arena, prefix);
    return true;
}
