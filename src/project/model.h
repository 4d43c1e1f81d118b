/* A repository on the Hugging Face Hub, as a manifest asks for it. See docs/models.md. */
#ifndef PROJECT_MODEL_H
#define PROJECT_MODEL_H

#include "core/str.h"

#define MODEL_TYPE "model"
#define MODEL_REVISION "main"

struct model {
    const char *repo;      /* "org/name" */
    const char *type;      /* "model" or "dataset" */
    const char *revision;  /* a branch, a tag or a commit */
    struct strvec include; /* patterns; none means every file */
};

struct model_list VEC(struct model);

extern const char *const model_types[]; /* ends with NULL */

struct json_writer;

/* Whether its names are safe in paths and URLs. Any of them may be NULL. */
bool model_is_plain(const struct model *model);
bool model_is_repo(const char *text);
bool model_is_commit(const char *text);
/* A file's path in a repository, or a revision, which the hub's cache also keeps as a path. */
bool model_is_plain_path(const char *path);

/* Its keys, into an open object. */
void model_put(struct json_writer *json, const struct model *model);

#endif
