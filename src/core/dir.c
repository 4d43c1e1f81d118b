/* The folder half of file.h. */
#include "core/file.h"
#include "core/path.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef __linux__
#include <fcntl.h>
#include <sys/syscall.h>
#endif

/* glibc 2.17's headers are older than the call. */
#if defined(__linux__) && defined(__x86_64__) && !defined(SYS_renameat2)
#define SYS_renameat2 316
#endif

bool dir_make_temp(struct arena *arena, const char *path, const char **temp, struct error *err)
{
    *temp = file_temp_name(arena, path);
    if (!dir_make(path_dir(arena, path), err))
        return false;
    return mkdir(*temp, 0777) == 0 || error_errno(err, "cannot make a folder beside %s", path);
}

/* Swaps two names in one step. NFS, and kernels before 3.15, cannot. */
static bool exchange(const char *a, const char *b)
{
#ifdef SYS_renameat2
    const unsigned rename_exchange = 2;
    return syscall(SYS_renameat2, AT_FDCWD, a, AT_FDCWD, b, rename_exchange) == 0;
#else
    (void)a, (void)b;
    return false;
#endif
}

bool dir_replace(const char *from, const char *to, struct error *err)
{
    if (rename(from, to) == 0)
        return true;
    if (errno != ENOTEMPTY && errno != EEXIST)
        return error_errno(err, "cannot create %s", to);
    if (exchange(from, to))
        return file_remove_tree(from, err);

    SCRATCH(scratch);
    const char *old = file_temp_name(scratch, to);
    bool ok = rename(to, old) == 0 || error_errno(err, "cannot replace %s", to);
    if (ok && rename(from, to) != 0) {
        ok = error_errno(err, "cannot replace %s", to);
        rename(old, to);
    }
    return ok && file_remove_tree(old, err);
}

/* Most file systems say so in the folder, which spares a call for each file. */
static bool is_folder(struct arena *arena, const char *dir, const struct dirent *entry)
{
#ifdef DT_DIR
    if (entry->d_type != DT_UNKNOWN)
        return entry->d_type == DT_DIR;
#endif
    struct stat info;
    return lstat(path_join(arena, dir, entry->d_name), &info) == 0 && S_ISDIR(info.st_mode);
}

/* `folders` may be NULL, and those then go to `names` too. */
static bool read_names(struct arena *arena, const char *path, struct strvec *names,
                       struct strvec *folders, struct error *err)
{
    DIR *dir = opendir(path);
    if (!dir)
        return error_errno(err, "cannot read the folder %s", path);
    for (struct dirent *entry; errno = 0, (entry = readdir(dir));)
        if (!str_eq(entry->d_name, ".") && !str_eq(entry->d_name, ".."))
            strvec_add(arena, folders && is_folder(arena, path, entry) ? folders : names,
                       str_dup(arena, entry->d_name));
    bool ok = errno == 0 || error_errno(err, "cannot read the folder %s", path);
    closedir(dir);
    return ok;
}

bool dir_list(struct arena *arena, const char *path, struct strvec *names, struct error *err)
{
    *names = (struct strvec){0};
    bool ok = read_names(arena, path, names, NULL, err);
    strvec_sort(names);
    return ok;
}

static bool list_below(struct arena *arena, const char *root, const char *folder,
                       struct strvec *paths, struct error *err)
{
    SCRATCH(scratch);
    struct strvec files = {0}, folders = {0};
    if (!read_names(scratch, path_join(scratch, root, folder), &files, &folders, err))
        return false;
    strvec_each (name, &files)
        vec_push(arena, paths, path_join(arena, folder, name));
    strvec_each (name, &folders)
        if (!list_below(arena, root, path_join(scratch, folder, name), paths, err))
            return false;
    return true;
}

bool dir_list_tree(struct arena *arena, const char *root, struct strvec *paths, struct error *err)
{
    *paths = (struct strvec){0};
    bool ok = list_below(arena, root, "", paths, err);
    strvec_sort(paths);
    return ok;
}

uint64_t dir_size(const char *path)
{
    SCRATCH(scratch);
    struct stat info;
    struct strvec names;
    if (lstat(path, &info) != 0)
        return 0;
    if (!S_ISDIR(info.st_mode))
        return (uint64_t)info.st_size;
    uint64_t size = 0;
    dir_list(scratch, path, &names, IGNORE_ERROR);
    strvec_each (name, &names)
        size += dir_size(path_join(scratch, path, name));
    return size;
}

bool file_remove_tree(const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return errno == ENOENT || error_errno(err, "cannot remove %s", path);
    if (!S_ISDIR(info.st_mode))
        return unlink(path) == 0 || errno == ENOENT || error_errno(err, "cannot remove %s", path);
    if ((info.st_mode & S_IRWXU) != S_IRWXU)
        chmod(path, info.st_mode | S_IRWXU);

    SCRATCH(scratch);
    struct strvec names;
    bool ok = dir_list(scratch, path, &names, err);
    for (size_t i = 0; ok && i < names.len; i++)
        ok = file_remove_tree(path_join(scratch, path, names.items[i]), err);
    return ok && (rmdir(path) == 0 || error_errno(err, "cannot remove %s", path));
}
