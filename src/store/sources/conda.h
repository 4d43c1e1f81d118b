/* conda-forge, through its own client: micromamba, mamba, conda, or else py-rattler. It knows the
 * site's mirror, proxy and credentials. The caller must keep other processes from fetching into the
 * same store. */
#ifndef STORE_SOURCES_CONDA_H
#define STORE_SOURCES_CONDA_H

#include "project/lock.h"
#include "store/store.h"

bool conda_find_client(struct arena *arena, const char **client, struct error *err);
const char *conda_client_name(const char *client);

/* Adds what `specs` resolve to, but for packages that `out` has already. `glibc` is that of the
 * machine that will run them, or NULL for this one. */
bool conda_resolve(struct arena *arena, const struct store *store, const char *const *specs,
                   const char *glibc, struct artifacts *out, struct error *err);

/* "zstd-1.5.7-h1_7.conda" is "zstd ==1.5.7 h1_7", which every client reads alike. */
const char *conda_exact_spec(struct arena *arena, const struct artifact *package);

/* Brings exactly these packages, which were solved together, into the store. */
bool conda_download(struct arena *arena, const struct store *store,
                    const struct artifacts *packages, struct error *err);

bool conda_unpack(struct arena *arena, const struct artifact *package, const char *archive,
                  const char *dir, const char *prefix, struct error *err);

/* Removes the client's working files. Until then, an interrupted download goes on from them. */
bool conda_tidy(struct arena *arena, const struct store *store, struct error *err);

#endif
