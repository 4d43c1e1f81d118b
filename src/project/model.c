#include "project/model.h"

#include "core/path.h"
#include "format/json.h"
#include "project/lock.h"
#include "project/reader.h"

#include <string.h>

enum { COMMIT_DIGITS = 40 };

static const char *const types[] = {MODEL_TYPE, "dataset", NULL};

/* The hub's cache spells the '/' as "--". */
static bool is_repo(const char *text)
{
    SCRATCH(scratch);
    const char *slash = strchr(text, '/');
    return !strstr(text, "--") && lock_is_plain_word(slash ? slash + 1 : text) &&
           (!slash || lock_is_plain_word(str_ndup(scratch, text, (size_t)(slash - text))));
}

bool model_is_commit(const char *text)
{
    return text && strspn(text, "0123456789abcdef") == COMMIT_DIGITS && !text[COMMIT_DIGITS];
}

bool model_is_plain_path(const char *path)
{
    return path && path_stays_inside(path) && !strpbrk(path, "\\\r\n");
}

bool model_is_plain(const struct model *model)
{
    return model->repo && is_repo(model->repo) && model_is_plain_path(model->revision) &&
           (str_eq(model->type, types[0]) || str_eq(model->type, types[1]));
}

static bool read_type(struct reader *r, const char *text)
{
    return reader_choose(r, text, types, &r->model.type);
}

bool model_read_repo(struct reader *r, const char *text)
{
    struct model *model = &r->model;
    model->repo = text;
    model->type = model->type ? model->type : MODEL_TYPE;
    if (!is_repo(text)) {
        error_usage(r->err, "this is not the name of a repository on the Hugging Face Hub");
        return error_hint(r->err, "write only \"org/name\", and give a \"revision\" or "
                                  "\"type\": \"dataset\" as keys of their own");
    }
    vec_each (other, &r->manifest->models)
        if (str_eq(other->repo, text) && str_eq(other->type, model->type))
            return error_usage(r->err, "%s is listed twice, and a bundle holds one revision of it",
                               text);
    return true;
}

static bool read_revision(struct reader *r, const char *text)
{
    r->model.revision = text;
    return model_is_plain_path(text) ||
           error_usage(r->err, "\"%s\" is not a branch, a tag or a commit", text);
}

static bool read_include(struct reader *r, const char *text)
{
    strvec_add_once(r->arena, &r->model.include, text);
    return *text || error_usage(r->err, "expected a pattern, such as \"*.safetensors\"");
}

const struct key model_keys[] = {
    {"type", .read = read_type},
    {"repo", "\"org/name\"", .read = model_read_repo},
    {"revision", .read = read_revision},
    {"include", .read = read_include, .list = true},
    {0},
};

void model_finish(struct reader *r)
{
    if (!r->model.revision)
        r->model.revision = MODEL_REVISION;
    strvec_sort(&r->model.include);
    vec_push(r->arena, &r->manifest->models, r->model);
    r->model = (struct model){0};
}

void model_put(struct json_writer *json, const struct model *model)
{
    json_put_string(json, "repo", model->repo);
    json_put_string(json, "type", model->type);
    json_put_string(json, "revision", model->revision);
    if (model->include.len)
        json_put_strings(json, "include", &model->include);
}
