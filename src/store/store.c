#include "store/store.h"

#include "core/log.h"
#include "core/memo.h"
#include "core/path.h"

#include <errno.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#define LOCK_FILE "fetch.lock"

enum {
    FORMAT_FILE_MAX = 64,
    MEMO_MIN_BYTES = 1 << 22, /* a smaller file is just hashed again */
    TOUCH_AFTER_S = 60 * 60,  /* `cache gc` counts in days */
};

/* A setgid folder that its group may write in is meant to be shared, whatever the umask of its
 * first user. So what every user adds to is made with the same rights. Failures show where it is
 * used. */
static void share_with_group(struct arena *arena, const char *cache)
{
    static const char *const folders[] = {"store",      "toolchains", "objects",
                                          "objects/v1", "partial",    STORE_MEMOS};
    struct stat info;
    if (stat(cache, &info) != 0 || !(info.st_mode & S_ISGID) || !(info.st_mode & S_IWGRP))
        return;
    mode_t mask = umask(~info.st_mode & ACCESSPERMS);
    for (size_t i = 0; i < ARRAY_LEN(folders); i++)
        mkdir(path_join(arena, cache, folders[i]), ACCESSPERMS);
    mknod(path_join(arena, cache, LOCK_FILE), S_IFREG | DEFFILEMODE, 0);
    umask(mask);
}

bool store_open(struct arena *arena, struct store *store, struct error *err)
{
    if (!path_cache_dir(arena, &store->cache, err))
        return false;
    share_with_group(arena, store->cache);
    const char *path = path_join(arena, store->cache, "format");
    if (!file_exists(path))
        return file_write_text(path, str_format(arena, "%d\n", CACHE_FORMAT), err) ||
               error_wrap(err, "cannot create the cache");
    char *text;
    uint64_t format;
    if (!file_read(arena, path, FORMAT_FILE_MAX, &text, NULL, err))
        return false;
    text = str_trim(arena, text);
    if (str_to_u64(text, CACHE_FORMAT, &format))
        return true;
    error_set(err, "the cache %s has format \"%s\", and this fabuild reads format %d", store->cache,
              text, CACHE_FORMAT);
    return error_hint(err, "use a newer fabuild, or point FABUILD_CACHE at another folder");
}

char *store_path(struct arena *arena, const struct store *store, const struct digest *digest)
{
    return path_join(arena, store->cache, "store", digest->hex);
}

static char *memo_path(struct arena *arena, const struct store *store, const struct digest *digest)
{
    return path_join(arena, store->cache, STORE_MEMOS, digest->hex);
}

void store_vouch(const struct store *store, const struct digest *digest)
{
    SCRATCH(scratch);
    const char *path = store_path(scratch, store, digest);
    uint64_t size;
    if (file_size(path, &size, IGNORE_ERROR) && size >= MEMO_MIN_BYTES)
        memo_save(memo_path(scratch, store, digest), path, digest);
}

bool store_has(const struct store *store, const struct digest *digest)
{
    SCRATCH(scratch);
    struct digest actual;
    const char *path = store_path(scratch, store, digest);
    struct stat info;
    bool known = memo_load(memo_path(scratch, store, digest), path, &actual);
    if (known && stat(path, &info) == 0 && difftime(time(NULL), info.st_mtime) < TOUCH_AFTER_S)
        return true;
    file_touch(path);
    if (known ? !file_exists(path) : !sha256_file(path, &actual, IGNORE_ERROR))
        return false;
    if (!digest_eq(&actual, digest)) {
        log_warn("%s was damaged, and has to be fetched again", path);
        unlink(path);
        return false;
    }
    store_vouch(store, digest);
    return true;
}

bool store_require(const struct store *store, const struct digest *digest, struct error *err)
{
    if (store_has(store, digest))
        return true;
    error_set(err, "it is not in the cache, %s", store->cache);
    return error_hint(err, "on a machine with a network and this cache, run: fabuild fetch");
}

bool store_add(const struct store *store, const char *file, const struct digest *want,
               struct error *err)
{
    struct digest actual;
    if (!sha256_file(file, &actual, err))
        return false;
    if (!digest_eq(&actual, want)) {
        unlink(file);
        error_set(err, "its SHA-256 is wrong");
        err->errnum = EBADMSG;
        return error_why(err, "expected %s\nreceived %s", want->hex, actual.hex);
    }
    SCRATCH(scratch);
    const char *path = store_path(scratch, store, want);
    if (!dir_make(path_dir(scratch, path), err))
        return false;
    if (rename(file, path) != 0)
        return error_errno(err, "cannot write %s", path);
    store_vouch(store, want);
    return true;
}

bool store_lock(const struct store *store, struct file_lock *lock, struct error *err)
{
    SCRATCH(scratch);
    return file_lock(lock, path_join(scratch, store->cache, LOCK_FILE), err);
}

char *store_work_path(struct arena *arena, const struct store *store, const char *name)
{
    return path_join(arena, store->cache, "fetch.work", name);
}

bool store_clear_work(const struct store *store, struct error *err)
{
    SCRATCH(scratch);
    return file_remove_tree(store_work_path(scratch, store, ""), err);
}
