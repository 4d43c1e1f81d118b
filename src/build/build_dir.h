/* The folder in which a package's own build runs once, and the environment that it runs in.
 *
 *     src/      the package's tree, patched       bin/    gcc, nvcc and the rest, pinned
 *     out/      what the build delivers           cuda/   what CUDA_HOME names
 *     python, layerN   links to the build's Python
 *
 * Each has a new name, so that what a killed run left running cannot write into the next. */
#ifndef BUILD_BUILD_DIR_H
#define BUILD_BUILD_DIR_H

#include "build/build_python.h"
#include "build/package.h"
#include "core/path.h"

#define BUILD_DIR_TREE "src"
#define BUILD_DIR_OUT "out"
#define BUILD_DIR_IMPORTS "imports" /* the list of build/uses.h */
/* 1980, the earliest that a wheel can hold. */
#define BUILD_DIR_EPOCH "SOURCE_DATE_EPOCH=315532800"

struct build_dir {
    struct builder *builder;
    const struct package *package;
    const struct build_python *python; /* NULL for the make kind */
    unsigned jobs;
    const char *log;

    /* build_dir_open sets these. */
    const char *root;    /* absolute, with no link in it */
    struct strvec links; /* their names */
    struct strvec env;
};

bool build_dir_open(struct build_dir *build, struct error *err);

static inline char *build_dir_path(const struct build_dir *build, const char *name)
{
    return path_join(build->builder->arena, build->root, name);
}

/* `text` with a recipe's placeholders filled in. */
const char *build_dir_expand(const struct build_dir *build, const char *text);
/* Sets the recipe's own variables in `env`. */
void build_dir_apply_env(const struct build_dir *build, struct strvec *env);
/* Where a make recipe is told that it will be installed. */
char *build_dir_prefix(const struct build_dir *build);

/* Runs a command in the tree, and adds its output to the log. */
bool build_dir_run(const struct build_dir *build, const char *const *argv, struct error *err);

/* Fills bin/ and cuda/, and adds the links. Call it after build_dir_open. */
bool build_dir_add_tools(struct build_dir *build, struct error *err);

#endif
