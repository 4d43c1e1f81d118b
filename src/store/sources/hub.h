/* The Hugging Face Hub, through its own client, which knows the user's token, mirror and proxy. The
 * client comes from conda-forge, so a manifest needs no Python for it. The caller must keep other
 * processes from fetching into the same store. */
#ifndef STORE_SOURCES_HUB_H
#define STORE_SOURCES_HUB_H

#include "store/sources/source.h"

bool hub_resolve_client(const struct fetch *fetch, struct artifacts *out, struct error *err);

/* Lists the files of a model, at its commit if it has one. The client must be in the store. */
bool hub_resolve(const struct fetch *fetch, struct lock_model *model, struct error *err);

#endif
