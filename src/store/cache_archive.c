/* A lock's files as one archive. They are compressed already, so it is a plain tar file. */
#include "archive/archive_writer.h"
#include "archive/extract.h"
#include "core/file.h"
#include "core/path.h"
#include "core/ticker.h"
#include "store/cache.h"

#define LOCK_MEMBER "fabuild.lock"

bool cache_export(struct arena *arena, const struct store *store, const struct manifest *manifest,
                  const char *archive, struct cache_usage *out, struct error *err)
{
    struct lock lock;
    SCOPED_TICKER();
    if (!lock_require(arena, manifest, &lock, err))
        return false;
    struct artifacts files = lock_list_files(arena, &lock);
    struct strvec names = {0}, paths = {0};
    vec_push(arena, &names, LOCK_MEMBER);
    vec_push(arena, &paths, lock_path(arena, manifest));
    *out = (struct cache_usage){.files = files.len};
    vec_each (file, &files) {
        const char *path = store_path(arena, store, &file->sha256);
        uint64_t size;
        if (!store_require(store, &file->sha256, err) || !file_size(path, &size, err))
            return error_wrap(err, "cannot export %s", file->file);
        vec_push(arena, &names, path_join(arena, "store", file->sha256.hex));
        vec_push(arena, &paths, path);
        out->bytes += size;
    }
    struct archive_job job = {ARCHIVE_TAR, .files = names, paths.items, "", ARCHIVE_MTIME};
    return archive_create(&job, archive, &(struct digest){0}, err);
}

/* The archive's lock says what must be in it, so one that was cut between two files fails too. */
static bool add_files(struct arena *arena, const struct store *store, const char *dir,
                      const char *lock_to, struct cache_usage *out, struct error *err)
{
    const char *lock_from = path_join(arena, dir, LOCK_MEMBER);
    struct lock lock;
    if (!file_exists(lock_from)) {
        error_set(err, "it has no " LOCK_MEMBER);
        return error_hint(err, "make one with: fabuild cache export ARCHIVE");
    }
    if (!lock_load(arena, lock_from, &lock, err))
        return false;
    struct artifacts files = lock_list_files(arena, &lock);
    for (; out->files < files.len; out->files++) {
        const struct artifact *file = &files.items[out->files];
        const char *path = path_join(arena, dir, "store", file->sha256.hex);
        uint64_t size;
        if (!file_size(path, &size, err) || !store_add(store, path, &file->sha256, err)) {
            error_wrap(err, "%s is missing or damaged", file->file);
            return error_hint(err, "copy the archive again");
        }
        out->bytes += size;
    }
    return !lock_to || file_copy(lock_from, lock_to, 0666, err);
}

bool cache_import(struct arena *arena, const struct store *store, const char *archive,
                  const char *lock_to, struct cache_usage *out, struct error *err)
{
    *out = (struct cache_usage){0};
    const char *dir = store_work_path(arena, store, "import");
    SCOPED_TICKER();
    SCOPED_LOCK(lock);
    if (!store_lock(store, &lock, err))
        return false;
    bool ok = file_remove_tree(dir, err) && dir_make(dir, err) &&
              extract_shown(archive, dir, err) &&
              (add_files(arena, store, dir, lock_to, out, err) ||
               error_wrap(err, "cannot import %s", archive));
    store_clear_work(store, IGNORE_ERROR);
    return ok;
}
