#include "store/cache.h"

#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/step.h"
#include "core/version.h"
#include "store/prefix.h"

#include <errno.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>

enum { DAY_S = 24 * 60 * 60 };

/* FABUILD_CACHE may point at a folder with other things in it, so only these are ever looked at. */
static const struct cache_usage folders[] = {
    {"store", .holds = "locked downloads"},
    {"toolchains", .holds = "unpacked compilers and interpreters"},
    {"objects", .holds = "compiled units"},
    {"partial", .holds = "unfinished downloads"},
};

/* An entry is a file named by a hash, or a prefix named by the start of one, or is on its way to or
 * from such a name. A prefix's lock stays, as a process may be waiting on it, and tells it from a
 * user's folder. Release 0.1.0 left an inventory instead. */
static bool is_ours(struct arena *arena, const char *dir, const char *name)
{
    bool hidden = name[0] == '.';
    size_t digits = strspn(name + hidden, "0123456789abcdef");
    const char *ending = name + hidden + digits;
    const char *stem = str_format(arena, "%s/%.*s", dir, (int)digits, name + hidden);
    if (hidden ? !str_ends(ending, ".tmp") : *ending && !str_eq(ending, ".partial"))
        return false;
    if (!str_ends(dir, "/toolchains"))
        return digits == DIGEST_HEX_LEN && !str_ends(dir, "/objects") && !file_is_dir(stem);
    return digits == PREFIX_NAME_DIGITS &&
           (hidden || file_exists(str_format(arena, "%s.lock", stem)) ||
            file_exists(path_join(arena, stem, ".inventory")));
}

/* Others may be at work, so what goes while it is counted is no error. */
static bool measure(const char *path, struct cache_usage *usage, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return errno == ENOENT || error_errno(err, "cannot read %s", path);
    if (!S_ISDIR(info.st_mode)) {
        usage->files++;
        usage->bytes += (uint64_t)info.st_size;
        return true;
    }
    SCRATCH(scratch);
    struct strvec names;
    bool ok = dir_list(scratch, path, &names, err) || err->errnum == ENOENT;
    for (size_t i = 0; ok && i < names.len; i++)
        ok = measure(path_join(scratch, path, names.items[i]), usage, err);
    return ok;
}

bool cache_measure(struct arena *arena, const struct store *store, struct cache_usages *out,
                   struct error *err)
{
    *out = (struct cache_usages){0};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        vec_push(arena, out, folders[i]);
        if (!measure(path_join(arena, store->cache, folders[i].folder, "."), &out->items[i], err))
            return false;
    }
    return true;
}

/* Whoever uses an entry touches it first, since many file systems keep no access times. */
static bool is_old(const char *path, const struct cache_gc *gc)
{
    struct stat info;
    return lstat(path, &info) == 0 &&
           (gc->days == 0 || difftime(time(NULL), info.st_mtime) > (double)gc->days * DAY_S);
}

/* It is moved out of sight before its age is read again: whoever touched it and then found it keeps
 * it, and nobody finds it half removed. */
static bool collect(struct arena *arena, const char *path, const struct cache_gc *gc,
                    struct cache_usage *usage, struct error *err)
{
    log_debug("unused: %s", path);
    if (gc->dry_run)
        return measure(path, usage, err);
    const char *hidden = path_base(path)[0] == '.' ? path : file_temp_name(arena, path);
    if (rename(path, hidden) != 0)
        return errno == ENOENT || error_errno(err, "cannot remove %s", path);
    if (!is_old(hidden, gc) && rename(hidden, path) == 0)
        return true;
    const char *record = str_format(arena, "%s" STEP_RECORD, path);
    return measure(hidden, usage, err) && file_remove_tree(hidden, err) &&
           file_remove_tree(record, err);
}

static bool collect_folder(struct arena *arena, const char *dir, const struct cache_gc *gc,
                           const struct strvec *kept, struct cache_usage *usage, struct error *err)
{
    struct strvec names = {0};
    if (file_is_dir(dir) && !dir_list(arena, dir, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *path = path_join(arena, dir, name);
        /* Objects are in a folder for each version of their format: v1. */
        if (name[0] == 'v' && version_parts(name + 1) == 1 &&
            !collect_folder(arena, path, gc, kept, usage, err))
            return false;
        if (is_ours(arena, dir, name) && !strvec_sorted_has(kept, name) && is_old(path, gc) &&
            !collect(arena, path, gc, usage, err))
            return false;
    }
    return true;
}

static bool collect_memos(struct arena *arena, const struct store *store, struct error *err)
{
    const char *dir = path_join(arena, store->cache, STORE_MEMOS);
    struct strvec names;
    dir_list(arena, dir, &names, IGNORE_ERROR);
    strvec_each (name, &names)
        if (is_ours(arena, dir, name) &&
            !file_exists(path_join(arena, store->cache, "store", name)) &&
            !file_remove_tree(path_join(arena, dir, name), err))
            return false;
    return true;
}

bool cache_collect(struct arena *arena, const struct store *store, const struct cache_gc *gc,
                   struct cache_usages *out, struct error *err)
{
    struct artifacts files = gc->keep ? lock_list_files(arena, gc->keep) : (struct artifacts){0};
    struct strvec kept = {0};
    vec_each (file, &files)
        vec_push(arena, &kept, file->sha256.hex);
    strvec_sort(&kept);

    SCOPED_LOCK(lock);
    if (!store_lock(store, &lock, err))
        return false;
    *out = (struct cache_usages){0};
    for (size_t i = 0; i < ARRAY_LEN(folders); i++) {
        vec_push(arena, out, folders[i]);
        if (!collect_folder(arena, path_join(arena, store->cache, folders[i].folder), gc, &kept,
                            &out->items[i], err))
            return false;
    }
    return gc->dry_run || (collect_memos(arena, store, err) && store_clear_work(store, err));
}
