#include "store/sources/git.h"

#include "archive/archive_writer.h"
#include "archive/tree.h"
#include "core/log.h"
#include "core/path.h"
#include "core/url.h"

#include <string.h>

const struct requirement *git_line(struct arena *arena, const struct manifest *manifest,
                                   const struct artifact *dist)
{
    const struct recipe *recipe = manifest_recipe_for(manifest, dist->name);
    const struct requirement *found = recipe && recipe->package.git ? &recipe->package : NULL;
    vec_each (line, &manifest->python.requirements) {
        if (line->git && str_eq(line->name, dist->name))
            return line;
        if (line->git && !*line->name && str_eq(url_public(arena, line->git), dist->git.url))
            found = line;
    }
    return found;
}

/* The URL goes by the environment, where ps shows no password. The user's settings must not change
 * the files' bytes. */
static bool check_out(const struct fetch *fetch, const char *url, const char *commit,
                      const char *dir, struct error *err)
{
#define AS_COMMITTED "-c", "core.autocrlf=false", "-c", "core.eol=lf", "-c", "core.symlinks=true"
#define ORIGIN "--config-env=remote.origin.url=FABUILD_ORIGIN"
    struct arena *arena = fetch->arena;
    struct project_tools tools = {.bin = fetch->tools.bin};
    strvec_extend(arena, &tools.changes, fetch->tools.changes.items);
    vec_push(arena, &tools.changes, str_format(arena, "FABUILD_ORIGIN=%s", url));
    const char *init[] = {"init", "--quiet", "--template=", NULL};
    const char *one[] = {ORIGIN, "fetch", "--quiet", "--depth=1", "origin", commit, NULL};
    /* Not every server gives a commit by its hash. */
    const char *all[] = {ORIGIN, "fetch", "--quiet", "origin", "+refs/*:refs/fetched/*", NULL};
    const char *checkout[] = {AS_COMMITTED, "checkout", "--quiet", "--detach", commit, NULL};
    /* Their relative URLs start at the origin's, which their own clones must not inherit. */
    const char *name_modules[] = {ORIGIN, "submodule", "--quiet", "init", NULL};
    const char *modules[] = {AS_COMMITTED, "submodule",   "--quiet", "update",
                             "--init",     "--recursive", NULL};
    return git_run(arena, &tools, dir, init, NULL, err) &&
           (git_run(arena, &tools, dir, one, NULL, err) ||
            git_run(arena, &tools, dir, all, NULL, err)) &&
           git_run(arena, &tools, dir, checkout, NULL, err) &&
           git_run(arena, &tools, dir, name_modules, NULL, err) &&
           git_run(arena, &tools, dir, modules, NULL, err);
}

static bool archive_tree(struct arena *arena, const char *dir, const char *archive,
                         struct digest *digest, struct error *err)
{
    struct archive_job job = {ARCHIVE_TAR, dir, .top = "source", .mtime = ARCHIVE_MTIME};
    struct strvec files;
    if (!file_remove_tree(path_join(arena, dir, ".git"), err) || !tree_resolve_links(dir, err) ||
        !dir_list_tree(arena, dir, &files, err))
        return false;
    strvec_each (file, &files)
        if (!str_eq(path_base(file), ".git"))
            vec_push(arena, &job.files, file);
    return archive_create(&job, archive, digest, err);
}

bool git_download(const struct fetch *fetch, struct artifact *dist, struct error *err)
{
    struct arena *arena = fetch->arena;
    const struct requirement *line = git_line(arena, fetch->manifest, dist);
    const char *url = line ? requirement_expand(arena, line->git) : dist->git.url;
    const char *dir = store_work_path(arena, &fetch->store, "git");
    const char *archive = store_work_path(arena, &fetch->store, dist->file);
    struct digest digest;
    log_info("checking out %s at %.12s", dist->git.url, dist->git.commit);
    if (!file_remove_tree(dir, err) || !dir_make(dir, err) ||
        !check_out(fetch, url, dist->git.commit, dir, err) ||
        !archive_tree(arena, dir, archive, &digest, err)) {
        error_wrap(err, "cannot get %s at commit %s", dist->git.url, dist->git.commit);
        return error_hint(err, "check the network and your access to it; if the commit is gone, "
                               "run: fabuild fetch --update");
    }
    if (!dist->sha256.hex[0])
        dist->sha256 = digest;
    return store_add(&fetch->store, archive, &dist->sha256, err) ||
           error_wrap(err, "cannot get %s as the lock has it", dist->file);
}
