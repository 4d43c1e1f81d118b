#include "archive/tree.h"

#include "core/file.h"
#include "core/path.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

/* A folder that is being copied, and those that led to it. */
struct visit {
    const char *real;
    const struct visit *outer;
};

static bool append(void *fd, const void *data, size_t len, struct error *err)
{
    return file_write_all(*(int *)fd, data, len) || error_errno(err, "cannot write the copy");
}

/* Not file_copy, which waits for the disk after each file: these come by the ten thousand, and go
 * into a folder that nothing uses until it is whole. */
static bool copy_file(const char *from, const char *to, mode_t mode, struct error *err)
{
    int fd = open(to, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode & S_IXUSR ? 0777 : 0666);
    if (fd < 0)
        return error_errno(err, "cannot write %s", to);
    bool ok = file_stream(from, append, &fd, err) || error_wrap(err, "cannot write %s", to);
    return (close(fd) == 0 || !ok || error_errno(err, "cannot write %s", to)) && ok;
}

static bool holds(const char *folder, const char *path)
{
    const char *rest = str_after(path, folder);
    return rest && (*rest == '\0' || *rest == '/');
}

static bool copy(const char *within, const char *from, const char *to, const struct visit *outer,
                 struct error *err)
{
    SCRATCH(arena);
    struct visit here = {path_real(arena, from), outer};
    struct stat info;
    if (!here.real || stat(here.real, &info) != 0)
        return (lstat(from, &info) == 0 && S_ISLNK(info.st_mode)) ||
               error_errno(err, "cannot read %s", from);
    if (!holds(within, here.real))
        return error_set(err, "%s is a link that leads out of its folder", from);
    if (S_ISREG(info.st_mode))
        return copy_file(here.real, to, info.st_mode, err);
    for (; outer; outer = outer->outer)
        if (holds(here.real, outer->real))
            return true;

    struct strvec names;
    bool ok = dir_list(arena, here.real, &names, err) && dir_make(to, err);
    for (size_t i = 0; ok && i < names.len; i++)
        ok = copy(within, path_join(arena, here.real, names.items[i]),
                  path_join(arena, to, names.items[i]), &here, err);
    return ok;
}

bool tree_copy(const char *within, const char *from, const char *to, struct error *err)
{
    SCRATCH(scratch);
    const char *real = path_real(scratch, within);
    return real ? dir_make(path_dir(scratch, to), err) && copy(real, from, to, NULL, err)
                : error_errno(err, "cannot read %s", within);
}

bool tree_link(const char *from, const char *to, struct error *err)
{
    SCRATCH(scratch);
    struct strvec names;
    if (!file_is_dir(from))
        return link(from, to) == 0 || tree_copy(from, from, to, err);
    bool ok = dir_list(scratch, from, &names, err) && dir_make(to, err);
    for (size_t i = 0; ok && i < names.len; i++)
        ok = tree_link(path_join(scratch, from, names.items[i]),
                       path_join(scratch, to, names.items[i]), err);
    return ok;
}

static bool resolve_link(struct arena *arena, const char *root, const char *path, struct error *err)
{
    struct stat info;
    if (lstat(path, &info) != 0)
        return error_errno(err, "cannot read %s", path);
    if (!S_ISLNK(info.st_mode))
        return true;
    struct visit folder = {path_dir(arena, path), NULL};
    const char *temp = file_temp_name(arena, path);
    return copy(root, path, temp, &folder, err) && file_remove_tree(path, err) &&
           (!file_exists(temp) || dir_replace(temp, path, err));
}

bool tree_resolve_links(const char *root, struct error *err)
{
    SCRATCH(arena);
    struct strvec files = {0};
    const char *real = path_real(arena, root);
    bool ok =
        real ? dir_list_tree(arena, real, &files, err) : error_errno(err, "cannot read %s", root);
    for (size_t i = 0; ok && i < files.len; i++) {
        SCRATCH(scratch);
        ok = resolve_link(scratch, real, path_join(scratch, real, files.items[i]), err);
    }
    return ok;
}

bool tree_set_modes(const char *root, struct error *err)
{
    struct stat info;
    if (lstat(root, &info) != 0)
        return error_errno(err, "cannot read %s", root);
    mode_t mode = info.st_mode & S_IXUSR ? 0755 : 0644;
    if ((info.st_mode & ALLPERMS) != mode && chmod(root, mode) != 0)
        return error_errno(err, "cannot set the mode of %s", root);

    SCRATCH(scratch);
    struct strvec names = {0};
    bool ok = !S_ISDIR(info.st_mode) || dir_list(scratch, root, &names, err);
    for (size_t i = 0; ok && i < names.len; i++)
        ok = tree_set_modes(path_join(scratch, root, names.items[i]), err);
    return ok;
}

bool tree_merge(const char *from, const char *to, struct error *err)
{
    SCRATCH(scratch);
    struct stat info;
    struct strvec names;
    if (lstat(from, &info) != 0)
        return errno == ENOENT || error_errno(err, "cannot read %s", from);
    if (!S_ISDIR(info.st_mode) || !file_is_dir(to))
        return dir_make(path_dir(scratch, to), err) &&
               (rename(from, to) == 0 || error_errno(err, "cannot write %s", to));
    if (!dir_list(scratch, from, &names, err))
        return false;
    strvec_each (name, &names)
        if (!tree_merge(path_join(scratch, from, name), path_join(scratch, to, name), err))
            return false;
    return file_remove_tree(from, err);
}
