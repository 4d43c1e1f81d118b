/* Path names, and where fabuild keeps things. */
#ifndef CORE_PATH_H
#define CORE_PATH_H

#include "core/error.h"

/* The arguments with one '/' between them. */
#define path_join(arena, ...) path_join_list((arena), (const char *const[]){__VA_ARGS__, NULL})
char *path_join_list(struct arena *arena, const char *const *parts);

/* "a/b/c" gives "a/b"; "c" gives ".". */
char *path_dir(struct arena *arena, const char *path);
/* What follows the last '/'. */
const char *path_base(const char *path);
/* Against the working folder. The path need not exist, and links are not followed. */
char *path_absolute(struct arena *arena, const char *path);
/* With every link resolved, or NULL (see errno) if it does not exist. */
char *path_real(struct arena *arena, const char *path);
/* The way from the folder `from` to `to`, both as path_real gives them. "." if they are one. */
char *path_relative(struct arena *arena, const char *from, const char *to);
/* Whether `path` is relative, not empty, and has no ".." in it. */
bool path_stays_inside(const char *path);

/* $FABUILD_DATA, else ../share/fabuild from the executable. It holds kernels/, recipes/, src/ and
 * LICENSE. */
bool path_data_dir(struct arena *arena, const char **out, struct error *err);
/* $FABUILD_CACHE, else $XDG_CACHE_HOME/fabuild, else ~/.cache/fabuild. Absolute; not created. */
bool path_cache_dir(struct arena *arena, const char **out, struct error *err);

/* What a lock may hold as a name or version. These go into paths, URLs and a client's arguments,
 * and a lock or an index may come from anyone. NULL is not one. */
bool path_is_plain_word(const char *text);

#endif
