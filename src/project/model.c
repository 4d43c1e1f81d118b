#include "project/model.h"

#include "core/path.h"
#include "format/json.h"

#include <string.h>

enum { COMMIT_DIGITS = 40 };

const char *const model_types[] = {MODEL_TYPE, "dataset", NULL};

/* The hub's cache spells the '/' as "--". */
bool model_is_repo(const char *text)
{
    SCRATCH(scratch);
    const char *slash = strchr(text, '/');
    return !strstr(text, "--") && path_is_plain_word(slash ? slash + 1 : text) &&
           (!slash || path_is_plain_word(str_ndup(scratch, text, (size_t)(slash - text))));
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
    return model->repo && model_is_repo(model->repo) && model_is_plain_path(model->revision) &&
           (str_eq(model->type, model_types[0]) || str_eq(model->type, model_types[1]));
}

void model_put(struct json_writer *json, const struct model *model)
{
    json_put_string(json, "repo", model->repo);
    json_put_string(json, "type", model->type);
    json_put_string(json, "revision", model->revision);
    if (model->include.len)
        json_put_strings(json, "include", &model->include);
}
