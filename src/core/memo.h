/* Files that only spare work. One that is lost or damaged, or was written for another key, is none;
 * and a failure to write one is ignored. */
#ifndef CORE_MEMO_H
#define CORE_MEMO_H

#include "core/sha256.h"
#include "core/str.h"

void memo_write(const char *memo, const char *key, const void *data, size_t len);
/* The data, with a NUL after it. NULL if there is none. */
char *memo_read(struct arena *arena, const char *memo, const char *key, size_t *len);

/* A hash that is remembered for a file or folder, for as long as nothing in it has another inode,
 * size or time. */
void memo_save(const char *memo, const char *path, const struct digest *value);
bool memo_load(const char *memo, const char *path, struct digest *value);

#endif
