/* Packages, unpacked together into one folder of the cache. No package's scripts are run. */
#ifndef STORE_PREFIX_H
#define STORE_PREFIX_H

#include "project/lock.h"
#include "store/store.h"
#include "store/tools.h"

enum { PREFIX_NAME_DIGITS = 16 }; /* of the hash that names such a folder */

/* The same for the same packages, wherever they are unpacked. */
struct digest prefix_id(const struct artifacts *packages);

/* Finds that folder, or makes it from the store, as a step. */
bool prefix_open(struct arena *arena, const struct store *store, const struct artifacts *packages,
                 const char **prefix, struct error *err);

/* Unpacks into `dir`, which is created, with `prefix` written wherever a file names its own place.
 * Pure-Python packages go to the site-packages of the Python among `packages`. */
bool prefix_unpack(const struct store *store, const struct artifacts *packages, const char *dir,
                   const char *prefix, struct error *err);

/* The locked interpreter with pip, setuptools and wheel, and none of the locked distributions. It
 * is shared through the cache: run it, but install nothing into it. Paths are absolute. */
struct interpreter {
    const char *prefix;
    const char *program; /* PREFIX/bin/python3 */
    struct digest id;    /* for cache keys: changes with the packages, not with their place */
};

/* Unpacks it from the store, unless that was done before. Safe beside other processes. */
bool interpreter_open(struct arena *arena, const struct store *store, const struct lock *lock,
                      struct interpreter *out, struct error *err);

/* Likewise. */
bool project_tools_open(struct arena *arena, const struct store *store,
                        const struct lock_python *python, struct project_tools *out,
                        struct error *err);

#endif
