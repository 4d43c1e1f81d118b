/* The files that locks name, kept in the cache under their SHA-256. Nothing gets in unchecked. */
#ifndef STORE_STORE_H
#define STORE_STORE_H

#include "core/file.h"
#include "core/sha256.h"

enum { CACHE_FORMAT = 1 };

/* The cache's folder for the memos of large files. */
#define STORE_MEMOS "checked"

struct store {
    const char *cache; /* the cache's root; the files are in store/ below it */
};

/* Creates the cache if there is none, and refuses one of a newer format. */
bool store_open(struct arena *arena, struct store *store, struct error *err);

char *store_path(struct arena *arena, const struct store *store, const struct digest *digest);

/* Whether the file is there and still has its hash. A damaged one is reported and removed, and a
 * sound one marked as used. */
bool store_has(const struct store *store, const struct digest *digest);

/* For a file that store_has found, and whose times a new hard link has changed since. */
void store_vouch(const struct store *store, const struct digest *digest);

/* store_has, for the steps after fetch: the error says how to get the file. */
bool store_require(const struct store *store, const struct digest *digest, struct error *err);

/* Moves `file`, which is somewhere in the cache, into the store. If its hash is not `want`, it is
 * removed instead, and err->errnum is EBADMSG. Safe beside other writers. */
bool store_add(const struct store *store, const char *file, const struct digest *want,
               struct error *err);

/* Waits until no other process is fetching into this cache, or trimming it. */
bool store_lock(const struct store *store, struct file_lock *lock, struct error *err);
/* A place for working files, which belongs to whoever holds that lock. Not created. */
char *store_work_path(struct arena *arena, const struct store *store, const char *name);
bool store_clear_work(const struct store *store, struct error *err);

#endif
