/* URLs, and keeping their credentials out of what is shown or stored. */
#ifndef CORE_URL_H
#define CORE_URL_H

#include "core/arena.h"

#include <stdbool.h>

/* The schemes that fabuild downloads from, for messages. */
#define URL_SCHEMES "https, http, ftp or file"

bool url_is_supported(const char *url);
bool url_is_local(const char *url);
bool url_same_server(const char *a, const char *b);
/* Percent-encodes all that a URL reserves, but for the characters in `kept`. */
char *url_escape(struct arena *arena, const char *text, const char *kept);
char *url_of_path(struct arena *arena, const char *path);
/* `path` below `base`, before any query that `base` has. */
char *url_join(struct arena *arena, const char *base, const char *path);
/* The last part of the path, decoded, without any query. */
char *url_file_name(struct arena *arena, const char *url);
/* The path that a file: URL or a plain path names; NULL for any other URL. */
const char *url_local_path(struct arena *arena, const char *location);
/* Without its password or token. ssh needs the user's name, so that stays. */
char *url_public(struct arena *arena, const char *url);
/* `text` with the user, password, query and conda token of every URL in it replaced by "***". */
char *url_redact(struct arena *arena, const char *text);

#endif
