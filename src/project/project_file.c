/* pyproject.toml, uv.lock, pylock.toml and folders among the requirements. Their own tools read
 * them, during fetch; here they are only recognised, and hashed for the lock. */
#include "core/file.h"
#include "core/path.h"
#include "core/step.h"
#include "project/manifest.h"

#include <fnmatch.h>
#include <string.h>

bool project_file_is(const char *path)
{
    const char *name = path_base(path);
    return str_eq(name, "pyproject.toml") || str_eq(name, "uv.lock") ||
           (str_starts(name, "pylock.") && str_ends(name, ".toml"));
}

struct digest project_text_digest(struct arena *arena, const char *text)
{
    const char *plain = str_trim(arena, str_replace(arena, text, "\r\n", "\n"));
    return sha256_bytes(plain, strlen(plain));
}

bool project_file_add(struct arena *arena, struct manifest *manifest, const char *path,
                      const char *text, const char *where, struct error *err)
{
    struct project_file *project = &manifest->python.project;
    if (project->path) {
        error_usage(err, "%s and %s both describe the project (%s)", project->path, path, where);
        return error_hint(err, "name one: a lock for its exact versions, or else pyproject.toml");
    }
    const char *plain = str_after(path, "./");
    project->path = plain && *plain != '-' ? plain : path;
    project->digest = project_text_digest(arena, text);
    return true;
}

bool project_file_check(const struct manifest *manifest, struct error *err)
{
    const struct project_file *project = &manifest->python.project;
    if (project->path || project->extras.len + project->groups.len == 0)
        return true;
    error_usage(err, "there is no project to choose from (%s: python.%s)", manifest->path,
                project->extras.len ? "extras" : "groups");
    return error_hint(err, "name a pyproject.toml, uv.lock or pylock.toml in "
                           "\"python.requirements\"; for a folder's extras, write \".[NAME]\"");
}

bool project_folder_is(struct arena *arena, const char *path)
{
    return file_exists(path_join(arena, path, "pyproject.toml")) ||
           file_exists(path_join(arena, path, "setup.py"));
}

struct digest project_folder_digest(struct arena *arena, const char *path)
{
    struct strvec names = {0}, inputs = {0};
    dir_list(arena, path, &names, IGNORE_ERROR);
    strvec_each (name, &names) {
        if (fnmatch("@(pyproject.toml|setup.py|setup.cfg|requirements*.txt)", name, FNM_EXTMATCH))
            continue;
        const char *text = file_read_optional(arena, path_join(arena, path, name));
        struct digest digest = project_text_digest(arena, text);
        strvec_add(arena, &inputs, name, str_dup(arena, digest.hex));
    }
    return step_key(&inputs);
}
