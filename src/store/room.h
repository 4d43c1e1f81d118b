/* Whether the cache has room for a download. */
#ifndef STORE_ROOM_H
#define STORE_ROOM_H

#include "project/lock.h"
#include "store/store.h"

/* About how many bytes a package and its files take, for each of the package. */
enum { CONDA_GROWTH = 4 };

/* Says what is about to be downloaded and, if that is much, the disk that it needs. Fails if the
 * cache's file system has less. */
bool room_require(const struct store *store, const struct artifacts *files, struct error *err);

#endif
