/* Changes which wheels are installed, and leaves the others' files as they are. */
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "python/wheel_install.h"

#include <string.h>
#include <unistd.h>

enum { RECORD_MAX_BYTES = 1 << 28 };

struct environment {
    struct arena *arena;
    const char *prefix;
    const char *site;      /* site-packages, from the prefix */
    const char *byte_code; /* how its files' names end */
    struct strvec shared;  /* sorted */
};

/* From the prefix. `line` is "PATH,HASH,SIZE", as wheel_record_add spells it. */
static const char *recorded_file(const struct environment *env, const char *line)
{
    char *name = str_dup(env->arena, line);
    for (int field = 0; field < 2 && strchr(name, ','); field++)
        *strrchr(name, ',') = '\0';
    if (name[0] == '"' && name[1])
        name =
            str_replace(env->arena, str_ndup(env->arena, name + 1, strlen(name) - 2), "\"\"", "\"");
    const char *outside = str_after(name, "../../../");
    return outside ? outside : path_join(env->arena, env->site, name);
}

/* With the folders that this leaves empty. */
static bool remove_file(const struct environment *env, const char *file, struct error *err)
{
    if (strvec_sorted_has(&env->shared, file) || !path_stays_inside(file))
        return error_set(err, "%s is not one package's alone", file);
    const char *path = path_join(env->arena, env->prefix, file);
    if (!file_remove_tree(path, err))
        return false;
    do
        path = path_dir(env->arena, path);
    while (rmdir(path) == 0);
    return true;
}

static bool uninstall(const struct environment *env, const char *dist_info, struct error *err)
{
    struct arena *arena = env->arena;
    char *record;
    if (!file_read(arena, path_join(arena, dist_info, "RECORD"), RECORD_MAX_BYTES, &record, NULL,
                   err))
        return false;
    struct strvec lines = str_split(arena, record, "\n");
    strvec_each (line, &lines) {
        const char *file = recorded_file(env, line), *name = path_base(file);
        const char *compiled =
            str_format(arena, "%s/__pycache__/%.*s%s", path_dir(arena, file),
                       (int)(strlen(name) - strlen(".py")), name, env->byte_code);
        if ((str_ends(name, ".py") && !remove_file(env, compiled, err)) ||
            !remove_file(env, file, err))
            return false;
    }
    return true;
}

/* Gives the hashes of the wheels that stay. */
static bool remove_unwanted(const struct environment *env, const struct wheel_files *wheels,
                            struct strvec *kept, size_t *removed, struct error *err)
{
    struct arena *arena = env->arena;
    const char *site = path_join(arena, env->prefix, env->site);
    struct strvec names, wanted = {0};
    vec_each (wheel, wheels)
        vec_push(arena, &wanted, wheel->sha256.hex);
    if (!dir_list(arena, site, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *origin = file_read_optional(arena, path_join(arena, site, name, WHEEL_ORIGIN));
        if (!str_ends(name, ".dist-info") || !*origin)
            continue;
        if (strvec_has(&wanted, origin))
            vec_push(arena, kept, origin);
        else if (uninstall(env, path_join(arena, site, name), err))
            ++*removed;
        else
            return false;
    }
    return true;
}

bool wheels_amend(const struct wheel_files *wheels, const char *prefix, const char *python,
                  struct error *err)
{
    SCRATCH(arena);
    char *shared, *shared_now;
    if (!wheels_shared_files(arena, prefix, &shared, err))
        return false;
    struct environment env = {
        arena, prefix, wheel_site_packages(arena, python),
        str_format(arena, ".cpython-%d%d.pyc", version_part(python, 0), version_part(python, 1)),
        str_split(arena, shared, "\n")};
    struct strvec kept = {0};
    struct wheel_files added = {0};
    size_t removed = 0;
    strvec_sort(&env.shared);
    if (!remove_unwanted(&env, wheels, &kept, &removed, err))
        return false;
    vec_each (wheel, wheels)
        if (!strvec_has(&kept, wheel->sha256.hex))
            vec_push(arena, &added, *wheel);
    log_info("changing the environment: %zu wheel%s to install, %zu removed, %zu kept", added.len,
             added.len == 1 ? "" : "s", removed, kept.len);
    return wheels_install_compiled(&added, prefix, python, err) &&
           wheels_shared_files(arena, prefix, &shared_now, err) &&
           (str_eq(shared, shared_now) ||
            error_set(err, "a new wheel has a file of another package"));
}
