/* The lock's models: as JSON, and against what a manifest asks for. */
#include "format/json.h"
#include "project/document.h"
#include "project/lock.h"

#include <string.h>

static bool bad_value(struct arena *arena, const struct value *value, struct error *err)
{
    error_set(err, "a value is missing or wrong");
    return value_blame(arena, value, err);
}

bool lock_model_read_content(struct arena *arena, const struct value *object, bool may_lack_hashes,
                             struct lock_model *model, struct error *err)
{
    const struct value *files = value_get(object, "files");
    const char *license = value_get_text(object, "license");
    model->commit = value_get_text(object, "commit");
    model->files = (struct artifacts){0};
    if (!model_is_commit(model->commit) || !files || files->len == 0)
        return bad_value(arena, object, err);
    vec_each (entry, files) {
        const char *size = value_get_text(entry, "size"), *sha256 = value_get_text(entry, "sha256");
        struct artifact file = {model->asked.repo,
                                model->commit,
                                .subdir = model->asked.type,
                                .file = value_get_text(entry, "path"),
                                .license = license ? license : "",
                                .source = SOURCE_HUB};
        if (!sha256 || !digest_parse(sha256, &file.sha256))
            file.sha256 = (struct digest){""};
        if (!model_is_plain_path(file.file) || !size || !str_to_u64(size, INT64_MAX, &file.size) ||
            (!*file.sha256.hex && !may_lack_hashes))
            return bad_value(arena, entry, err);
        vec_push(arena, &model->files, file);
    }
    return true;
}

bool lock_models_read(struct arena *arena, const struct value *list, struct lock_models *out,
                      struct error *err)
{
    for (size_t i = 0; list && i < list->len; i++) {
        const struct value *object = &list->items[i], *include = value_get(object, "include");
        struct lock_model model = {.asked = {value_get_text(object, "repo"),
                                             value_get_text(object, "type"),
                                             .revision = value_get_text(object, "revision")}};
        for (size_t j = 0; include && j < include->len; j++)
            strvec_add(arena, &model.asked.include, include->items[j].text);
        if (!model_is_plain(&model.asked))
            return bad_value(arena, object, err);
        if (!lock_model_read_content(arena, object, false, &model, err))
            return false;
        vec_push(arena, out, model);
    }
    return true;
}

void lock_models_put(struct json_writer *json, const struct lock_models *models)
{
    json_begin_array(json, "models");
    vec_each (model, models) {
        json_begin_object(json, NULL);
        model_put(json, &model->asked);
        json_put_string(json, "commit", model->commit);
        json_put_string(json, "license", model->files.items[0].license);
        json_begin_array(json, "files");
        vec_each (file, &model->files) {
            json_begin_object(json, NULL);
            json_put_string(json, "path", file->file);
            json_put_int(json, "size", (int64_t)file->size);
            json_put_string(json, "sha256", file->sha256.hex);
            json_end(json);
        }
        json_end(json);
        json_end(json);
    }
    json_end(json);
}

struct lock_model lock_model_kept(const struct lock *lock, const struct model *asked)
{
    SCRATCH(scratch);
    struct lock_model kept = {.asked = *asked};
    vec_each (model, &lock->hub.models) {
        const struct model *had = &model->asked;
        if (!str_eq(had->repo, asked->repo) || !str_eq(had->type, asked->type) ||
            !str_eq(had->revision, asked->revision))
            continue;
        kept.commit = model->commit;
        if (str_eq(strvec_join(scratch, &had->include, "\n"),
                   strvec_join(scratch, &asked->include, "\n")))
            kept.files = model->files;
    }
    return kept;
}

const char *lock_models_differ(const struct lock *have, const struct lock *want)
{
    bool same = have->hub.models.len == want->hub.asked.len;
    vec_each (asked, &want->hub.asked)
        same = same && lock_model_kept(have, asked).files.len;
    return same ? NULL : "The manifest's models have changed.";
}
