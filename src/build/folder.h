/* A requirement that is a folder of the user's: which of its files a build sees. */
#ifndef BUILD_FOLDER_H
#define BUILD_FOLDER_H

#include "project/lock.h"

struct folder {
    const char *name, *root; /* its package's, and its own path */
    struct strvec files;     /* sorted */
    struct digest digest;    /* of their names, contents and whether they are executable */
};

/* The files that git tracks or would add, whether or not the folder is in a repository. */
bool folder_read(struct arena *arena, const struct manifest *manifest, const struct lock *lock,
                 const struct artifact *dist, struct folder *out, struct error *err);

/* Fails if a file has changed since it was read. */
bool folder_copy(const struct folder *folder, const char *to, struct error *err);

#endif
