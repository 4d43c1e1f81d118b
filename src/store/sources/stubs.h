/* What pip is given in place of things that it would otherwise run or look for. */
#ifndef STORE_SOURCES_STUBS_H
#define STORE_SOURCES_STUBS_H

#include "project/manifest.h"

/* Fills a folder for PYTHONPATH: stated_metadata.py, under the name of each known build backend,
 * and backend_guard.py. */
bool stub_backends(struct arena *arena, const char *dir, struct error *err);

/* Fills a folder for --find-links: wheels with the names of the attention recipe's, and no code.
 * Adds a line "NAME @ URL" for each package. */
bool stub_attention(struct arena *arena, const struct manifest *manifest, const char *dir,
                    struct strvec *lines, struct error *err);

#endif
