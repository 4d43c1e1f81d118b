/* pylock.toml (PEP 751): the user's own, or what uv makes of a project. */
#ifndef STORE_SOURCES_PYLOCK_H
#define STORE_SOURCES_PYLOCK_H

#include "store/sources/pip.h"

/* A package that the nodes get. */
struct pin {
    const char *name, *version;
    const char *text; /* as a requirement */
    const char *ref;  /* the branch or tag that its commit came from, or NULL */
    struct strvec hashes;
    bool sdist;
    const char *unfit; /* a wheel of it, if it has some and none fits; else NULL */
};

struct pins VEC(struct pin);

/* `options` are the request's lines that start with a '-'. Paths in the file start at `base`. */
bool pylock_select(const struct pip *pip, const char *path, const char *base,
                   const struct strvec *options, struct pins *out, struct error *err);

/* Fails with all that cannot run on the nodes. With `exact`, a source package does not stand in for
 * wheels that need a newer glibc. */
bool pins_check(const struct pip *pip, const struct pins *pins, bool exact, struct error *err);

#endif
