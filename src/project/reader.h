/* Reads a JSON file by walking a table of its keys, so that every error names its place. */
#ifndef PROJECT_READER_H
#define PROJECT_READER_H

#include "project/document.h"
#include "project/manifest.h"

struct reader {
    struct arena *arena;
    const char *path;       /* the file's, for messages */
    const struct key *keys; /* those at its top */
    struct error *err;

    /* What is being filled. */
    struct manifest *manifest;
    struct source source;
    struct model model;
    struct recipe *recipe;

    const struct value *value; /* the one being read */
    const char *where;         /* its place */
    bool placed;               /* set by a `read` whose errors name their own place */
};

/* Takes in one value, whose trimmed text is `text`, or fails with an error that the caller will
 * place. */
typedef bool value_reader(struct reader *r, const char *text);

struct key {
    const char *name;                 /* NULL ends a table */
    const char *example;              /* set if the key is required */
    value_reader *read;               /* for a string or number */
    const struct key *object;         /* for an object */
    void (*finish)(struct reader *r); /* called after each such value; may be NULL */
    bool any;                         /* `read` takes any kind of value, and looks at r->value */
    bool list, may_be_empty; /* a list of such values; a lone one stands for a list of one */
};

bool reader_run(struct reader *r, const char *data, size_t len);

#define CHOICES(...) ((const char *const[]){__VA_ARGS__, NULL})

/* The kinds of value that several keys hold. */
bool reader_choose(struct reader *r, const char *text, const char *const *choices,
                   const char **out);
bool reader_file_name(struct reader *r, const char *text, const char **out);
bool reader_version(struct reader *r, const char *text, int min_parts, const char *example,
                    const char **out);
bool reader_bool(struct reader *r, const char *text, bool *out);
/* From 1 to `max`; also takes 64.0, which is how some tools write 64. Leaves the error unset. */
bool reader_count(struct reader *r, const char *text, uint64_t max, uint64_t *out);

value_reader read_ignored, read_schema;

/* The manifest's keys: what each may hold, and how that is put into normal form. */
bool read_sm(struct reader *r, const char *text);
extern const struct key manifest_keys[], python_keys[], model_keys[];
/* An entry of "models" may be just its "repo". */
value_reader model_read_repo;
void model_finish(struct reader *r);

#endif
