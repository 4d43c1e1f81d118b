/* pyproject.toml, uv.lock, pylock.toml and folders among the requirements. Their own tools read
 * them, during fetch; here they are only recognised, and hashed for the lock. */
#include "core/file.h"
#include "core/path.h"
#include "core/step.h"
#include "core/version.h"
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

/* init needs this one line before there is any tool to read the file with. */
static bool find_python(struct arena *arena, struct project_file *project, struct error *err)
{
    const char *table = strstr(project->text, "\n[project]");
    struct strvec lines = str_split(arena, table ? table : project->text, "\r\n");
    char range[128];
    for (size_t i = 0; i < lines.len && (i == 0 || *lines.items[i] != '['); i++)
        if (sscanf(lines.items[i], " requires-python = %*[\"']%127[^\"']", range) == 1)
            return requirement_parse(arena, str_format(arena, "python%s", range), project->path,
                                     &project->python, err) ||
                   error_usage(err,
                               "\"%s\" is no range of versions such as \">=3.10\" (%s: "
                               "requires-python)",
                               range, project->path);
    return true;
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
    project->text = text;
    return find_python(arena, project, err);
}

bool project_file_check(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    const struct project_file *project = &manifest->python.project;
    const char *range = project->python.specifier, *version = manifest->python.version;
    if (range && !specifier_allows_series(arena, range, version_series(arena, version))) {
        error_usage(err, "the project requires Python %s, not %s (%s)", range, version,
                    project->python.where);
        return error_hint(err, "change \"python.version\"");
    }
    if (project->path || project->extras.len + project->groups.len == 0)
        return true;
    error_usage(err, "there is no project to choose from (%s: python.%s)", manifest->path,
                project->extras.len ? "extras" : "groups");
    return error_hint(err, "name a pyproject.toml, uv.lock or pylock.toml in "
                           "\"python.requirements\"; for a folder's extras, write \".[NAME]\"");
}

void project_add_choices(struct arena *arena, const struct project_file *project,
                         const char *prefix, struct strvec *args)
{
    strvec_each (extra, &project->extras)
        vec_push(arena, args, str_format(arena, "--extra=%s", extra));
    strvec_each (group, &project->groups)
        vec_push(arena, args, str_format(arena, "--group=%s%s", prefix, group));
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
