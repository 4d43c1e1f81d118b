/* pyproject.toml, as pip's own TOML library reads it. The caller must have the store's lock. */
#ifndef STORE_SOURCES_PYPROJECT_H
#define STORE_SOURCES_PYPROJECT_H

#include "project/document.h"
#include "store/sources/source.h"

/* Runs the script in this folder that `args` starts with. It reads `file`, and answers in JSON. */
bool pyproject_ask(const struct fetch *fetch, const char *python, const char *const *args,
                   const char *file, const struct value **out, struct error *err);

/* `path` starts at the manifest's folder. `*out` is NULL if there is no such file. */
bool pyproject_load(const struct fetch *fetch, const char *path, const struct value **out,
                    struct error *err);

/* What a folder, or a source package in the store, says that its build needs. */
bool pyproject_build_requires(const struct fetch *fetch, const struct artifact *sdist,
                              struct strvec *out, struct error *err);

#endif
