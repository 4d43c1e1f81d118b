/* What a source package says that its build needs. */
#ifndef STORE_SOURCES_PYPROJECT_H
#define STORE_SOURCES_PYPROJECT_H

#include "project/lock.h"
#include "store/store.h"

/* The strings of a dotted key in the text of a pyproject.toml; false if it has no such key. */
bool pyproject_get(struct arena *arena, const char *text, const char *wanted, struct strvec *out);

/* build-system.requires from the text of a pyproject.toml; setuptools and wheel if it has none. */
struct strvec pyproject_build_requires(struct arena *arena, const char *text);

bool folder_build_requires(struct arena *arena, const char *dir, struct strvec *out,
                           struct error *err);

/* The same, from a source package in the store. The caller must have the store's lock. */
bool sdist_build_requires(struct arena *arena, const struct store *store,
                          const struct artifact *sdist, struct strvec *out, struct error *err);

#endif
