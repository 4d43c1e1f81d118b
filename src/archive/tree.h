/* Whole folders: merged, and as a bundle has them, with no links and with modes that say only what
 * is executable. */
#ifndef ARCHIVE_TREE_H
#define ARCHIVE_TREE_H

#include "core/error.h"

/* Copies a file or folder to `to`, which must not exist. Links become what they lead to. One that
 * leads nowhere, or to a folder that holds it, is left out; one that leads out of `within` fails.
 */
bool tree_copy(const char *within, const char *from, const char *to, struct error *err);

/* Does that to each link under `root`, in place. */
bool tree_resolve_links(const char *root, struct error *err);

/* A copy of a folder that holds no links, made of hard links where the file system allows. */
bool tree_link(const char *from, const char *to, struct error *err);

/* Gives everything under `root` the mode 755 or 644, whatever the umask made of it. */
bool tree_set_modes(const char *root, struct error *err);

/* Moves `from`, if it exists, to `to` on the same file system. Folders are merged, and a file
 * replaces one of the same name. */
bool tree_merge(const char *from, const char *to, struct error *err);

#endif
