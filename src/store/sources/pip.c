#include "store/sources/pip.h"

#include "core/file.h"
#include "core/log.h"
#include "core/offline.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "core/version.h"
#include "project/document.h"
#include "store/sources/git.h"
#include "store/sources/pip_failure.h"
#include "store/sources/settings.h"
#include "store/sources/stubs.h"

#include <stdlib.h>
#include <string.h>

#define DRIVER "src/store/sources/pip_driver.py"

enum {
    LICENSE_MAX = 80,
    OLDEST_MANYLINUX = 5, /* glibc 2.5 */
    /* pip hands over nothing until it has all, so a failure costs about this much. */
    BATCH_FILES = 16,
    BATCH_BYTES = 200 << 20,
    DOWNLOADS_AT_ONCE = 4,
};

static char *work_path(const struct pip *pip, const char *name)
{
    return path_join(pip->arena, store_work_path(pip->arena, pip->store, "pip"), name);
}

/* Apart for each pip that runs at one time. */
static char *own_path(const struct pip *pip, const char *name)
{
    return str_format(pip->arena, "%s/%zu", work_path(pip, name), pip->slot);
}

/* What the driver has left for a file. */
static char *kept_path(const struct pip *pip, const struct artifact *dist, const char *ending)
{
    return str_format(pip->arena, "%s/%s%s", work_path(pip, "kept"), dist->sha256.hex, ending);
}

bool pip_forget(const struct pip *pip, struct error *err)
{
    return file_remove_tree(work_path(pip, "kept"), err);
}

/* They may hold passwords. */
static bool write_lines(struct arena *arena, const char *path, const struct strvec *lines,
                        struct error *err)
{
    const char *text = str_format(arena, "# coding: utf-8\n%s\n", strvec_join(arena, lines, "\n"));
    return file_write_unflushed(path, text, strlen(text), 0600, err);
}

bool pip_open(const struct fetch *fetch, struct pip *out, struct error *err)
{
    struct arena *arena = fetch->arena;
    *out = (struct pip){arena, &fetch->store, fetch->manifest, fetch->python, .fetch = fetch};
    struct artifacts locked =
        fetch->earlier ? lock_list_dists(arena, fetch->earlier) : (struct artifacts){0};
    vec_each (dist, &locked)
        if (!strvec_has(&fetch->updating, dist->name))
            vec_push(arena, &out->earlier, *dist);
    const char *backends = work_path(out, "backends"), *temp = work_path(out, "tmp");
    if (!settings_for_pip(arena, out->python, &out->settings, err))
        return false;
    strvec_extend(arena, &out->settings, fetch->tools.changes.items);
    /* /tmp is small on a login node. */
    strvec_add(arena, &out->settings, "PIP_USE_PEP517=1", str_format(arena, "TMPDIR=%s", temp));
    /* For the process in which pip or uv calls a build backend; -I keeps them from pip itself. */
    strvec_add(arena, &out->settings, str_format(arena, "PYTHONPATH=%s", backends), "PYTHONHOME",
               "PYTHONNOUSERSITE=1", str_format(arena, "FABUILD_BACKEND_PYTHON=%s", out->python),
               offline_is_possible() ? "FABUILD_GO_OFFLINE=1" : "FABUILD_GO_OFFLINE",
               str_format(arena, "FABUILD_CUDA_MAJOR=%d",
                          version_part(fetch->manifest->toolchain.cuda, 0)));
    struct strvec options = pip_option_lines(out);
    return dir_make(temp, err) && stub_backends(arena, backends, err) &&
           write_lines(arena, path_join(arena, backends, "indexes.txt"), &options, err) &&
           stub_attention(arena, fetch->manifest, work_path(out, "links"), &out->stubs, err);
}

const char *pip_stub(const struct pip *pip, const char *name)
{
    strvec_each (line, &pip->stubs)
        if (str_starts(line, name) && line[strlen(name)] == ' ')
            return line;
    return NULL;
}

static void add_options(struct arena *arena, struct strvec *lines, const char *option,
                        const char *const *values)
{
    for (; values && *values; values++)
        vec_push(arena, lines, str_format(arena, "%s %s", option, str_shell_quote(arena, *values)));
}

struct strvec pip_option_lines(const struct pip *pip)
{
    const struct manifest_python *python = &pip->manifest->python;
    struct strvec lines = {0};
    add_options(pip->arena, &lines, "--index-url", (const char *[]){python->index_url, NULL});
    add_options(pip->arena, &lines, "--extra-index-url", python->extra_index_urls.items);
    strvec_each (link, &python->find_links) {
        const char *folder = path_join(pip->arena, pip->manifest->dir, link);
        bool relative = link[0] != '/' && file_exists(folder);
        add_options(pip->arena, &lines, "--find-links",
                    (const char *[]){relative ? url_of_path(pip->arena, folder) : link, NULL});
    }
    strvec_extend(pip->arena, &lines, python->pip_options.items);
    return lines;
}

struct strvec pip_option_values(struct arena *arena, const struct strvec *lines, const char *option)
{
    struct strvec values = {0};
    strvec_each (line, lines)
        if (str_starts(line, option))
            strvec_extend(arena, &values, str_split(arena, line + strlen(option), " ,'").items);
    return values;
}

/* Indexes go into the file too: there pip expands ${VARIABLES}, and ps shows no password. */
static bool write_requirements(const struct pip *pip, const struct strvec *requirements,
                               struct error *err)
{
    struct strvec lines = {0};
    /* pip wants --only-binary=:all: beside --platform, lest a source package be asked what it needs
     * on the wrong system. Here none is asked, so they may take part. Without them, pip would fall
     * back to old releases of whatever depends on one. */
    vec_push(pip->arena, &lines, "--only-binary :none:");
    strvec_extend(pip->arena, &lines, pip_option_lines(pip).items);
    strvec_extend(pip->arena, &lines, requirements->items);
    return write_lines(pip->arena, own_path(pip, "requirements"), &lines, err);
}

/* Best first. pip infers no older tags from a manylinux_2_N, and both from manylinux2014. */
static void add_platforms(const struct pip *pip, struct strvec *argv)
{
    const char *cpu = pip->manifest->target.cpu;
    for (int minor = version_part(pip->manifest->target.glibc, 1); minor >= OLDEST_MANYLINUX;
         minor--)
        vec_push(pip->arena, argv,
                 str_format(pip->arena, "--platform=manylinux_2_%d_%s", minor, cpu));
    strvec_add(pip->arena, argv, str_format(pip->arena, "--platform=manylinux2014_%s", cpu),
               str_format(pip->arena, "--platform=linux_%s", cpu), "--only-binary=:all:");
}

static bool run_pip(const struct pip *pip, const char *const *args,
                    const struct strvec *requirements, struct error *err)
{
    const struct manifest *manifest = pip->manifest;
    const char *temp = own_path(pip, "tmp"), *kept = work_path(pip, "kept"), *data;
    if (!file_remove_tree(temp, err) || !dir_make(temp, err) || !dir_make(kept, err) ||
        !write_requirements(pip, requirements, err) || !path_data_dir(pip->arena, &data, err))
        return false;
    struct strvec argv = {0}, changes = {0};
    strvec_extend(pip->arena, &changes, pip->settings.items);
    vec_push(pip->arena, &changes, str_format(pip->arena, "TMPDIR=%s", temp));
    strvec_add(pip->arena, &argv, pip->python, "-I", path_join(pip->arena, data, DRIVER),
               path_join(pip->arena, pip->store->cache, "store"), kept);
    strvec_extend(pip->arena, &argv, args);
    add_platforms(pip, &argv);
    if (manifest_recipe_of_kind(manifest, RECIPE_KERNELS))
        strvec_add(pip->arena, &argv, "--find-links",
                   url_of_path(pip->arena, work_path(pip, "links")));
    strvec_add(pip->arena, &argv, "--no-build-isolation", "--no-input",
               "--disable-pip-version-check", "--progress-bar=off", "--no-cache-dir",
               "--requirement", own_path(pip, "requirements"));
    struct proc_spec spec = {argv.items, proc_env_with(pip->arena, changes.items),
                             .cwd = manifest->dir};
    struct proc_result result;
    if (!proc_run(pip->arena, &spec, &result, err))
        return false;
    log_debug("%s", url_redact(pip->arena, result.out));
    return result.status == 0 || pip_explain(pip->arena, manifest, &result, err);
}

/* Some packages put the licence's whole text where its name should be. */
static const char *license_of(struct arena *arena, const struct value *metadata)
{
    const char *text = value_get_text(metadata, "license_expression");
    if (!text)
        text = value_get_text(metadata, "license");
    if (text && strlen(text) <= LICENSE_MAX && !strchr(text, '\n') && !strstr(text, "://") &&
        !str_eq(text, "UNKNOWN"))
        return text;
    const struct value *classifiers = value_get(metadata, "classifier");
    for (size_t i = 0; classifiers && i < classifiers->len; i++) {
        text = classifiers->items[i].text;
        if (text && str_starts(text, "License ::"))
            return str_trim(arena, strrchr(text, ':') + 1);
    }
    return "";
}

/* The lock has no URLs, so a file that no index has is found through the manifest. */
static const char *pinned_lines(const struct pip *pip, const struct artifact *dist)
{
    struct arena *arena = pip->arena;
    const struct requirement_list *list = &pip->manifest->python.requirements;
    const struct recipe *recipe = manifest_recipe_for(pip->manifest, dist->name);
    const char *line = recipe && recipe->package.location
                           ? recipe->package.text
                           : str_format(arena, "%s==%s", dist->name, dist->version);
    vec_each (item, list)
        if (item->location && str_eq(url_file_name(arena, item->location), dist->file))
            line = item->text;
    const char *kind = str_ends(dist->file, ".whl") ? "--only-binary" : "--no-binary";
    return str_format(arena, "%s %s\n%s%s%s", kind, dist->name, line,
                      dist->sha256.hex[0] ? " --hash=sha256:" : "", dist->sha256.hex);
}

static bool download_files(const struct pip *pip, const struct artifacts *batch, struct error *err)
{
    const char *dir = own_path(pip, "files");
    const char *args[] = {"download", "--no-deps", "--dest", dir, NULL};
    struct strvec lines = {0};
    vec_each (file, batch)
        vec_push(pip->arena, &lines, pinned_lines(pip, file));
    if (!file_remove_tree(dir, err) || !run_pip(pip, args, &lines, err)) {
        error_wrap(err, "cannot download the locked Python packages");
        return error_hint(err, "check the network and run it again; if a package is gone or has "
                               "changed, run: fabuild fetch --update");
    }
    return true;
}

/* A link need have no hash, or may have another kind. The report hides a URL's password, so the
 * file is asked for as the lock will ask for it. */
static bool hash_by_download(const struct pip *pip, struct artifact *dist, struct error *err)
{
    const char *path = path_join(pip->arena, own_path(pip, "files"), dist->file);
    return download_files(pip, &(struct artifacts){dist, 1, 1}, err) &&
           sha256_file(path, &dist->sha256, err) && store_add(pip->store, path, &dist->sha256, err);
}

/* `info` is a direct URL's record (PEP 610), of a folder or a git repository. */
static bool read_tree(const struct pip *pip, const struct value *info, struct artifact *dist,
                      struct error *err)
{
    struct arena *arena = pip->arena;
    const struct value *vcs = value_get(info, "vcs_info");
    const char *url = value_get_text(info, "url"), *below = value_get_text(info, "subdirectory");
    if (vcs) {
        dist->git = (struct git_origin){url_public(arena, url), value_get_text(vcs, "commit_id"),
                                        value_get_text(vcs, "requested_revision"), below};
        const struct requirement *line = git_line(arena, pip->manifest, dist);
        dist->git.ref = line ? line->ref : dist->git.ref;
        return true;
    }
    const char *path = path_join(arena, url_local_path(arena, url), below);
    const char *from = path_real(arena, pip->manifest->dir), *to = path_real(arena, path);
    if (!from || !to)
        return error_errno(err, "cannot open %s", path);
    dist->folder = path_relative(arena, from, to);
    dist->sha256 = project_folder_digest(arena, to);
    return true;
}

/* `item` is one of those that pip's report would install. */
static bool read_dist(const struct pip *pip, const struct value *item, struct artifact *out,
                      struct error *err)
{
    struct arena *arena = pip->arena;
    const struct value *metadata = value_get(item, "metadata"),
                       *info = value_get(item, "download_info");
    const char *name = value_get_text(metadata, "name"), *url = value_get_text(info, "url");
    const char *sha256 =
        value_get_text(value_get(value_get(info, "archive_info"), "hashes"), "sha256");
    *out = (struct artifact){.version = value_get_text(metadata, "version"),
                             .license = license_of(arena, metadata),
                             .source = SOURCE_PYPI};
    bool git = str_eq(value_get_text(value_get(info, "vcs_info"), "vcs"), "git");
    bool tree = git || value_get(info, "dir_info");
    if (!name || !url || !out->version || !(tree || value_get(info, "archive_info"))) {
        error_set(err, "pip gave no file for %s, so it cannot be locked",
                  name ? name : "a package");
        return error_hint(err,
                          "put its wheel into a folder, and name that in \"python.find_links\"");
    }
    out->name = requirement_normal_name(arena, name);
    if (tree && !read_tree(pip, info, out, err))
        return false;
    out->file = git    ? str_format(arena, "%s-%.12s.tar", out->name, out->git.commit)
                : tree ? out->name
                       : url_file_name(arena, url);
    if (!path_is_plain_word(out->file) || !path_is_plain_word(out->version))
        return error_set(err, "cannot lock %s %s under the file name \"%s\"", name, out->version,
                         out->file);
    return tree || (sha256 && digest_parse(sha256, &out->sha256)) ||
           hash_by_download(pip, out, err);
}

bool pip_resolve(const struct pip *pip, const struct pip_request *request, struct artifacts *out,
                 struct error *err)
{
    const char *report = work_path(pip, "report.json"),
               *constraints = work_path(pip, "constraints.txt");
    /* With an old glibc, the newest release often has no wheel that fits, and the one before does.
     */
    struct strvec args = {0};
    strvec_add(pip->arena, &args, "install", "--dry-run", "--prefer-binary", "--report", report,
               "--constraint", constraints, request->no_deps ? "--no-deps" : NULL);
    /* As with `conda env create`, what conda has installed serves where it can. */
    if (request->no_deps || pip->manifest->python.conda.specs.len == 0)
        vec_push(pip->arena, &args, "--ignore-installed");
    const struct value *document;
    *out = (struct artifacts){0};
    if (!file_write_text(constraints, strvec_join(pip->arena, &request->constraints, "\n"), err) ||
        !file_write_text(report, "{}", err) ||
        !run_pip(pip, args.items, &request->requirements, err) ||
        !document_load(pip->arena, report, &document, err))
        return false;
    const struct value *items = value_get(document, "install");
    for (size_t i = 0; items && i < items->len; i++) {
        struct artifact dist;
        if (!read_dist(pip, &items->items[i], &dist, err))
            return false;
        str_to_u64(file_read_optional(pip->arena, kept_path(pip, &dist, ".size")), INT64_MAX,
                   &dist.size);
        vec_push(pip->arena, out, dist);
    }
    artifacts_sort(out);
    return true;
}

static bool download_batch(const struct pip *pip, const struct artifacts *batch, struct error *err)
{
    const char *dir = own_path(pip, "files");
    if (!download_files(pip, batch, err))
        return false;
    vec_each (dist, batch)
        if (!store_add(pip->store, path_join(pip->arena, dir, dist->file), &dist->sha256, err))
            return error_wrap(err, "cannot get %s as the lock has it", dist->file);
    return true;
}

struct downloads {
    const struct pip *pip;
    struct VEC(struct artifacts) batches;
    struct progress progress;
};

static bool download_in_slot(void *context, size_t index, struct error *err)
{
    struct downloads *job = context;
    const struct artifacts *batch = &job->batches.items[index];
    SCRATCH(scratch);
    struct pip pip = *job->pip;
    pip.arena = scratch;
    pip.slot = index;
    if (!download_batch(&pip, batch, err))
        return false;
    vec_each (dist, batch)
        progress_add(&job->progress, dir_size(store_path(scratch, pip.store, &dist->sha256)));
    progress_watch(&job->progress, work_path(&pip, "tmp"));
    return true;
}

static int largest_first(const void *a, const void *b)
{
    uint64_t first = ((const struct artifact *)a)->size,
             second = ((const struct artifact *)b)->size;
    return (first < second) - (first > second);
}

/* One call takes one version of a package, and a build may need another. */
static bool has_room_for(const struct artifacts *batch, const struct artifact *dist)
{
    return batch->len < BATCH_FILES && artifacts_size(batch) < BATCH_BYTES &&
           !artifact_named(batch, dist->name);
}

bool pip_download(const struct pip *pip, const struct artifacts *dists, struct error *err)
{
    struct artifacts rest = {0};
    struct downloads job = {.pip = pip};
    vec_each (dist, dists)
        if (!store_add(pip->store, kept_path(pip, dist, ""), &dist->sha256, IGNORE_ERROR))
            vec_push(pip->arena, &rest, *dist);
    if (rest.len == 0)
        return true;
    qsort(rest.items, rest.len, sizeof *rest.items, largest_first);
    vec_each (dist, &rest) {
        if (!job.batches.len || !has_room_for(&job.batches.items[job.batches.len - 1], dist))
            vec_push(pip->arena, &job.batches, (struct artifacts){0});
        vec_push(pip->arena, &job.batches.items[job.batches.len - 1], *dist);
    }
    job.progress = progress_start("downloading with pip", artifacts_size(&rest), true);
    progress_watch(&job.progress, work_path(pip, "tmp"));
    bool ok = parallel_run_on(DOWNLOADS_AT_ONCE, job.batches.len, download_in_slot, &job, err);
    progress_clear();
    if (!ok)
        pip_forget(pip, IGNORE_ERROR);
    return ok;
}
