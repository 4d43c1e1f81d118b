/* Unpacks an archive, and keeps it inside its folder.
 *
 * Refused: absolute paths, "..", links that lead out, devices, pipes, and setuid or setgid files.
 * Owners are not restored, and modes are reduced by the umask. */
#ifndef ARCHIVE_EXTRACT_H
#define ARCHIVE_EXTRACT_H

#include "core/error.h"
#include "core/log.h"
#include "core/str.h"

#include <stdint.h>

#define EXTRACT_MAX_ENTRIES UINT64_C(5000000)
#define EXTRACT_MAX_BYTES (UINT64_C(256) << 30)

struct extract_options {
    bool conda;                /* a .conda package: a zip file of tarballs to unpack */
    const char *only;          /* just the file of that name in a top folder, and no further */
    struct progress *progress; /* gets the bytes of the archive as they are read; or NULL */
    uint64_t max_entries, max_bytes; /* 0 means the limit above */
};

/* Reads tar, compressed in any common way, or zip. `dir` must exist, and hold only what this
 * function put there; a file in it is replaced by one of the same name. A failure leaves part of
 * the content behind, so unpack into a dir_make_temp folder and rename that. `options` may be NULL.
 */
bool extract_archive(const char *path, const char *dir, const struct extract_options *options,
                     struct error *err);

/* The same with no options, and with a progress bar. */
bool extract_shown(const char *path, const char *dir, struct error *err);

/* The names in a zip file. False if it cannot be read. */
bool extract_names(struct arena *arena, const char *path, struct strvec *names);

#endif
