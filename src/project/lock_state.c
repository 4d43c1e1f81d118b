/* Whether a saved lock still serves a manifest, and replacing one that does not. */
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/url.h"
#include "core/version.h"
#include "project/lock.h"
#include "project/torch.h"

const char *lock_python_differs(const struct lock *have, const struct lock *want)
{
    bool same = str_eq(have->python.version, want->python.version) &&
                digest_eq(&have->python.request, &want->python.request);
    return same ? NULL : "What the manifest asks of Python has changed.";
}

const char *lock_differs(struct arena *arena, const struct lock *have, const struct lock *want)
{
    const char *difference = lock_pins_differ(arena, have, want);
    if (!difference)
        difference = lock_python_differs(have, want);
    if (!difference)
        difference = lock_models_differ(have, want);
    bool same = have->sources.len == want->sources.len;
    for (size_t i = 0; same && i < have->sources.len; i++) {
        const struct source *had = &have->sources.items[i], *wanted = &want->sources.items[i];
        same = str_eq(had->name, wanted->name) && digest_eq(&had->sha256, &wanted->sha256);
    }
    return difference || same ? difference : "The manifest's sources have changed.";
}

static void add_location(struct arena *arena, const struct manifest *manifest, const char *location,
                         struct strvec *paths)
{
    const char *path = location ? url_local_path(arena, location) : NULL;
    if (path)
        vec_push(arena, paths, path[0] == '/' ? path : path_join(arena, manifest->dir, path));
}

/* Where the manifest has pip look for a file of this name on this machine. */
static struct strvec local_paths(struct arena *arena, const struct manifest *manifest,
                                 const struct artifact *dist)
{
    const struct manifest_python *python = &manifest->python;
    const struct requirement *asked = requirement_find(&python->requirements, dist->name);
    const struct recipe *recipe = manifest_recipe_for(manifest, dist->name);
    const char *named = asked && asked->location ? asked->location
                        : recipe                 ? recipe->package.location
                                                 : NULL;
    struct strvec paths = {0};
    if (named && str_eq(url_file_name(arena, named), dist->file))
        add_location(arena, manifest, named, &paths);
    for (size_t i = 0; !named && i < python->find_links.len; i++)
        add_location(arena, manifest, path_join(arena, python->find_links.items[i], dist->file),
                     &paths);
    return paths;
}

/* A file that is not here is no difference: the lock and the cache travel without it. */
const char *lock_local_differs(struct arena *arena, const struct lock *have,
                               const struct manifest *manifest)
{
    vec_each (sdist, &have->python.sdists) {
        const char *folder = sdist->dist.folder;
        if (!folder)
            continue;
        struct digest now = project_folder_digest(arena, path_join(arena, manifest->dir, folder));
        if (!digest_eq(&now, &sdist->dist.sha256))
            return str_format(arena, "The project files of %s, in %s, have changed.",
                              sdist->dist.name, folder);
    }
    struct artifacts files = lock_list_files(arena, have);
    vec_each (file, &files) {
        struct strvec paths =
            file->source == SOURCE_PYPI ? local_paths(arena, manifest, file) : (struct strvec){0};
        const char *other = NULL;
        bool found = false;
        for (size_t j = 0; !found && j < paths.len; j++) {
            struct digest digest;
            if (sha256_file(paths.items[j], &digest, IGNORE_ERROR)) {
                other = paths.items[j];
                found = digest_eq(&digest, &file->sha256);
            }
        }
        if (other && !found)
            return str_format(arena, "%s has changed since it was locked.", other);
    }
    return NULL;
}

bool lock_require(struct arena *arena, const struct manifest *manifest, struct lock *out,
                  struct error *err)
{
    const char *path = lock_path(arena, manifest);
    if (file_exists(path)) {
        if (!lock_load(arena, path, out, err))
            return false;
        struct lock want = lock_for(manifest);
        const char *difference = lock_differs(arena, out, &want);
        if (difference || (difference = lock_local_differs(arena, out, manifest)))
            error_set(err, "%s", difference);
        else if (lock_check_target(arena, manifest, &out->python, err))
            return true;
        error_wrap(err, "%s is stale", path);
        err->usage = false;
    } else {
        error_set(err, "%s does not exist yet", path);
    }
    return error_hint(err, "on a machine with a network, run: %s",
                      manifest_command(arena, manifest, "fetch"));
}

/* The manifests beside this one that `old`, the lock at `path`, serves and `lock` would not. */
static struct strvec own_locks_needed(struct arena *arena, const struct manifest *manifest,
                                      const char *path, const struct lock *old,
                                      const struct lock *lock)
{
    struct strvec names = {0}, needed = {0};
    dir_list(arena, manifest->dir, &names, IGNORE_ERROR);
    strvec_each (name, &names) {
        struct manifest other;
        if (!str_ends(name, ".json") || str_eq(name, path_base(manifest->path)) ||
            !manifest_load(arena, path_join(arena, manifest->dir, name), &other, IGNORE_ERROR) ||
            !str_eq(lock_path(arena, &other), path))
            continue;
        struct lock want = lock_for(&other);
        if (!lock_differs(arena, old, &want) && lock_differs(arena, lock, &want))
            vec_push(arena, &needed, lock_own_path(arena, &other));
    }
    return needed;
}

bool lock_replace(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                  const char **path, struct error *err)
{
    struct lock old;
    struct strvec needed = {0};
    *path = lock_path(arena, manifest);
    if (lock_load(arena, *path, &old, err))
        needed = own_locks_needed(arena, manifest, *path, &old, lock);
    /* fabuild.json has no other name for its lock, so then it is this manifest that moves out. */
    if (strvec_has(&needed, *path)) {
        *path = lock_own_path(arena, manifest);
        needed.len = 0;
    }
    strvec_each (name, &needed) {
        if (!file_copy(*path, name, 0666, err))
            return false;
        log_info("wrote %s, so that its manifest keeps its pins", name);
    }
    return lock_save(arena, *path, lock, err);
}

bool lock_check_target(struct arena *arena, const struct manifest *manifest,
                       const struct lock_python *python, struct error *err)
{
    /* torch first, as the advice is best there. PyPI's names its CUDA only by what it requires. */
    const struct artifact *torch = artifact_named(&python->wheels, TORCH);
    const struct artifact *wheels = python->wheels.items;
    const char *cuda = torch ? torch_stated_cuda(arena, TORCH, torch->version) : NULL;
    for (size_t i = 0; !cuda && i < python->wheels.len; i++)
        if (str_starts(wheels[i].name, "nvidia-cuda-runtime"))
            cuda = torch_stated_cuda(arena, wheels[i].name, wheels[i].version);
    bool ok = !torch || torch_check_wheel(arena, manifest, TORCH, torch->version, cuda, err);
    for (size_t i = 0; ok && i < python->wheels.len; i++)
        ok = torch_check_wheel(arena, manifest, wheels[i].name, wheels[i].version,
                               torch_stated_cuda(arena, wheels[i].name, wheels[i].version), err);
    return ok;
}
