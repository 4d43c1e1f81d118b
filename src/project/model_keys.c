/* The keys of an entry in the manifest's "models". */
#include "project/reader.h"

static bool read_type(struct reader *r, const char *text)
{
    return reader_choose(r, text, model_types, &r->model.type);
}

bool model_read_repo(struct reader *r, const char *text)
{
    struct model *model = &r->model;
    model->repo = text;
    model->type = model->type ? model->type : MODEL_TYPE;
    if (!model_is_repo(text)) {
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
