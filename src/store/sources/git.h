/* A commit of a git repository, with its submodules, as a source package in the store. */
#ifndef STORE_SOURCES_GIT_H
#define STORE_SOURCES_GIT_H

#include "store/sources/source.h"

/* The manifest's line for the repository of `dist`, or NULL if another package asks for it. */
const struct requirement *git_line(struct arena *arena, const struct manifest *manifest,
                                   const struct artifact *dist);

/* The same commit gives the same bytes. Sets the hash, unless `dist` has one to hold it to. */
bool git_download(const struct fetch *fetch, struct artifact *dist, struct error *err);

#endif
