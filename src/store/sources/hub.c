#include "store/sources/hub.h"

#include "core/log.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "format/json.h"
#include "project/document.h"
#include "store/sources/conda.h"

#include <string.h>

/* More could outgrow the limits on a lock. */
enum { FILES_MAX = 20000 };

/* The exit statuses of hub_client.py. */
enum { GATED = 10, NO_REPO, NO_REVISION };

bool hub_resolve_client(const struct fetch *fetch, struct artifacts *out, struct error *err)
{
    const char *specs[] = {CONDA_PYTHON "=3.12", "huggingface_hub>=1,<3", NULL};
    log_info("resolving the Hugging Face client");
    return (conda_tidy(fetch->arena, &fetch->store, err) &&
            conda_resolve(fetch->arena, &fetch->store, specs, NULL, out, err)) ||
           error_wrap(err, "cannot resolve huggingface_hub on " FROM_CONDA_FORGE);
}

static bool explain(struct arena *arena, const struct model *model,
                    const struct proc_result *result, struct error *err)
{
    const char *token = "set HF_TOKEN, or run: hf auth login";
    switch (result->status) {
    case GATED:
        error_set(err, "the %s %s is gated, and you have no access to it", model->type,
                  model->repo);
        return error_hint(err, "accept its terms on its page on the hub; then %s", token);
    case NO_REPO:
        error_set(err, "the hub has no %s %s, or it is private", model->type, model->repo);
        return error_hint(err, "check its name and its \"type\"; for a private one, %s", token);
    case NO_REVISION:
        error_set(err, "%s has no revision %s", model->repo, model->revision);
        return error_hint(err, "name a branch, a tag or a commit; if the locked commit is gone, "
                               "run: fabuild fetch --update");
    default:
        error_set(err, "cannot get the %s %s", model->type, model->repo);
        error_why(err, "%s", url_redact(arena, str_trim(arena, result->errors)));
        return error_hint(err, "check the name, the network and HF_ENDPOINT, and run it again");
    }
}

static const char *download_folder(const struct fetch *fetch, const struct artifacts *files)
{
    return store_work_path(fetch->arena, &fetch->store,
                           path_join(fetch->arena, "hub", files->items[0].version));
}

/* `json` is the request, which this completes. `files` are those that it downloads, or NULL. */
static bool run_client(const struct fetch *fetch, const struct model *model,
                       struct json_writer *json, const struct artifacts *files,
                       struct proc_result *result, struct error *err)
{
    struct arena *arena = fetch->arena;
    const char *data, *request = store_work_path(arena, &fetch->store, "hub/request.json");
    model_put(json, model);
    if (!path_data_dir(arena, &data, err) || !file_write_text(request, json_text(json), err))
        return false;
    const char *argv[] = {path_join(arena, fetch->hub_client, "bin/python3"), "-I", "-Xutf8",
                          path_join(arena, data, "src/store/sources/hub_client.py"), NULL};
    /* Job scripts often set the first two, for the nodes. */
    const char *changes[] = {"HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_HUB_VERBOSITY=error",
                             "HF_HUB_DISABLE_PROGRESS_BARS=1", NULL};
    struct proc_spec spec = {argv, proc_env_with(arena, changes), .input = request};
    if (files) {
        struct progress progress = progress_start("downloading", artifacts_size(files), true);
        progress_watch(&progress, download_folder(fetch, files));
    }
    bool ran = proc_run(arena, &spec, result, err);
    progress_clear();
    return ran && (result->status == 0 || explain(arena, model, result, err));
}

/* Files of one commit, into `*dir`. They stay if the client fails, and it skips them next time. */
static bool get(const struct fetch *fetch, const struct artifacts *files, const char **dir,
                struct error *err)
{
    struct arena *arena = fetch->arena;
    const struct artifact *first = &files->items[0];
    struct model model = {first->name, first->subdir, .revision = first->version};
    struct json_writer json = json_document(arena);
    *dir = download_folder(fetch, files);
    json_put_string(&json, "into", *dir);
    json_begin_array(&json, "files");
    vec_each (file, files)
        json_put_string(&json, NULL, file->file);
    json_end(&json);
    return run_client(fetch, &model, &json, files, &(struct proc_result){0}, err);
}

static bool download(const struct fetch *fetch, const struct artifacts *files, struct error *err)
{
    const char *dir;
    if (!get(fetch, files, &dir, err))
        return false;
    struct progress progress = progress_start("checking", artifacts_size(files), true);
    vec_each (file, files) {
        if (!store_add(&fetch->store, path_join(fetch->arena, dir, file->file), &file->sha256, err))
            return error_wrap(err, "cannot get %s of %s as the lock has it", file->file,
                              file->name);
        progress_add(&progress, file->size);
    }
    progress_clear();
    return true;
}

/* The hub states the SHA-256 only of large files. */
static bool hash_the_rest(const struct fetch *fetch, struct artifacts *files, struct error *err)
{
    struct artifacts rest = {0};
    const char *dir = NULL;
    vec_each (file, files)
        if (!*file->sha256.hex)
            vec_push(fetch->arena, &rest, *file);
    if (rest.len && !get(fetch, &rest, &dir, err))
        return false;
    for (struct artifact *file = files->items; dir && file < files->items + files->len; file++) {
        const char *path = path_join(fetch->arena, dir, file->file);
        if (!*file->sha256.hex && !(sha256_file(path, &file->sha256, err) &&
                                    store_add(&fetch->store, path, &file->sha256, err)))
            return false;
    }
    return true;
}

static bool read_listing(struct arena *arena, const struct value *answer, struct lock_model *model,
                         struct error *err)
{
    const struct value *files = value_get(answer, "files"), *unmet = value_get(answer, "unmet");
    const char *repo = model->asked.repo;
    if (unmet && unmet->len) {
        error_set(err, "no file of %s matches \"%s\"", repo, unmet->items[0].text);
        return error_hint(err, "mend that pattern in \"include\", or leave it out");
    }
    if (files && files->len > FILES_MAX) {
        error_set(err, "%s has more than %d files", repo, FILES_MAX);
        return error_hint(err, "choose some with \"include\"");
    }
    return lock_model_read_content(arena, answer, true, model, err) ||
           error_wrap(err, "cannot lock the hub's list of the files of %s", repo);
}

bool hub_resolve(const struct fetch *fetch, struct lock_model *model, struct error *err)
{
    struct arena *arena = fetch->arena;
    struct model asked = model->asked;
    struct json_writer json = json_document(arena);
    struct proc_result result;
    const struct value *answer;
    if (model->commit)
        asked.revision = model->commit;
    log_info("resolving the %s %s", asked.type, asked.repo);
    json_put_int(&json, "limit", FILES_MAX + 1);
    return run_client(fetch, &asked, &json, NULL, &result, err) &&
           document_parse(arena, "the hub's answer", result.out, strlen(result.out), &answer,
                          err) &&
           read_listing(arena, answer, model, err) && hash_the_rest(fetch, &model->files, err);
}

static const char *purl(struct arena *arena, const struct artifact *file, const char *version)
{
    return str_eq(file->subdir, MODEL_TYPE)
               ? str_format(arena, "pkg:huggingface/%s@%s", file->name, version)
               : NULL;
}

const struct source_type source_hub = {.download = download, .purl = purl};
