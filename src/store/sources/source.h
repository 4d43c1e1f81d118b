/* Where locked files come from. Mirrors, --offline, the store's lock and hashes are store/fetch.c's
 * business, so a source knows only its own protocol. A hook that it has no use for is NULL. */
#ifndef STORE_SOURCES_SOURCE_H
#define STORE_SOURCES_SOURCE_H

#include "project/lock.h"
#include "store/store.h"
#include "store/tools.h"

struct fetch {
    struct arena *arena;
    const struct manifest *manifest;
    struct store store;
    const char *python; /* the locked interpreter, for a source that `runs_python` */
    const char *python_version;
    const struct lock_python *conda; /* likewise: the lock, once it has the conda packages */
    struct project_tools tools;      /* likewise */
    const char *hub_client;          /* its prefix, while the hub is asked */
    /* The lock so far, or NULL. Its versions are kept where they fit. */
    const struct lock_python *earlier;
    struct strvec updating; /* the names of those that are to move all the same */
};

/* Adds to the lock what its pins and the manifest ask of this source. */
typedef bool source_resolver(const struct fetch *fetch, struct lock *lock, struct error *err);

struct source_type {
    bool runs_python;
    source_resolver *resolve_toolchain, *resolve_python;

    /* A file is got either from its URL, or by the source's own client, into the store. */
    const char *(*url)(const struct fetch *fetch, const struct artifact *file);
    bool (*download)(const struct fetch *fetch, const struct artifacts *files, struct error *err);

    /* Lays a package over what is in `dir`, for use once that has been renamed to `prefix`. */
    bool (*unpack)(struct arena *arena, const struct artifact *package, const char *archive,
                   const char *dir, const char *prefix, struct error *err);
    /* Its Package URL, for the SBOM. `version` is escaped already. May give NULL. */
    const char *(*purl)(struct arena *arena, const struct artifact *package, const char *version);
};

extern const struct source_type source_nvidia, source_conda, source_pypi, source_hub;
/* By enum source_kind. */
extern const struct source_type *const source_types[SOURCE_COUNT];

#endif
