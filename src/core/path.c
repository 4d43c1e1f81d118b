#include "core/path.h"

#include "core/str.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

char *path_join_list(struct arena *arena, const char *const *parts)
{
    struct buf out = {.arena = arena};
    for (; *parts; parts++) {
        const char *part = *parts;
        if (out.len) {
            part += strspn(part, "/");
            if (*part && out.data[out.len - 1] != '/')
                buf_puts(&out, "/");
        }
        buf_puts(&out, part);
    }
    return buf_text(&out);
}

char *path_dir(struct arena *arena, const char *path)
{
    size_t len = strlen(path);
    while (len > 1 && path[len - 1] == '/')
        len--;
    while (len > 0 && path[len - 1] != '/')
        len--;
    while (len > 1 && path[len - 1] == '/')
        len--;
    return len ? str_ndup(arena, path, len) : str_dup(arena, ".");
}

const char *path_base(const char *path)
{
    const char *slash = strrchr(path, '/');
    return slash ? slash + 1 : path;
}

char *path_absolute(struct arena *arena, const char *path)
{
    char cwd[PATH_MAX] = "/";
    if (path[0] != '/' && !getcwd(cwd, sizeof cwd))
        return str_dup(arena, path);
    struct strvec names = str_split(arena, path, "/"), parts = {0};
    vec_push(arena, &parts, cwd);
    strvec_each (name, &names)
        if (!str_eq(name, "."))
            vec_push(arena, &parts, name);
    return path_join_list(arena, parts.items);
}

char *path_real(struct arena *arena, const char *path)
{
    char real[PATH_MAX];
    return realpath(path, real) ? str_dup(arena, real) : NULL;
}

char *path_relative(struct arena *arena, const char *from, const char *to)
{
    struct strvec up = str_split(arena, from, "/"), down = str_split(arena, to, "/"), way = {0};
    size_t shared = 0;
    while (shared < up.len && shared < down.len && str_eq(up.items[shared], down.items[shared]))
        shared++;
    for (size_t i = shared; i < up.len; i++)
        vec_push(arena, &way, "..");
    for (size_t i = shared; i < down.len; i++)
        vec_push(arena, &way, down.items[i]);
    return way.len ? strvec_join(arena, &way, "/") : str_dup(arena, ".");
}

bool path_stays_inside(const char *path)
{
    return path[0] != '\0' && path[0] != '/' && !str_eq(path, "..") && !str_starts(path, "../") &&
           !str_ends(path, "/..") && !strstr(path, "/../");
}

bool path_data_dir(struct arena *arena, const char **out, struct error *err)
{
    const char *dir = str_env("FABUILD_DATA");
    if (!dir) {
        const char *self = path_real(arena, "/proc/self/exe");
        if (!self)
            return error_errno(err, "cannot find fabuild's own executable through /proc");
        dir = path_join(arena, path_dir(arena, path_dir(arena, self)), "share/fabuild");
    }
    *out = path_absolute(arena, dir);
    if (access(path_join(arena, *out, "."), F_OK) == 0)
        return true;
    error_set(err, "fabuild's data is not at %s", *out);
    return error_hint(err, "keep share/ beside bin/, or set FABUILD_DATA to the folder that holds "
                           "kernels/ and recipes/");
}

bool path_cache_dir(struct arena *arena, const char **out, struct error *err)
{
    const char *dir = str_env("FABUILD_CACHE");
    const char *xdg = str_env("XDG_CACHE_HOME"), *home = str_env("HOME");
    if (!dir && xdg)
        dir = path_join(arena, xdg, "fabuild");
    if (!dir && home)
        dir = path_join(arena, home, ".cache/fabuild");
    if (!dir) {
        error_set(err, "there is no place for the cache, because HOME is not set");
        return error_hint(err, "set FABUILD_CACHE to a folder with a few gigabytes free");
    }
    *out = path_absolute(arena, dir);
    return true;
}

bool path_is_plain_word(const char *text)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._+-!";
    return text && !strchr(".-", text[0]) && text[strspn(text, allowed)] == '\0';
}
