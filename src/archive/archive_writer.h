/* Writes a folder as an archive whose bytes depend only on the files' names, contents, whether
 * they are executable, and the dates given. It streams, on all cores, and the archive appears whole
 * or not at all. */
#ifndef ARCHIVE_ARCHIVE_WRITER_H
#define ARCHIVE_ARCHIVE_WRITER_H

#include "archive/blocks.h"
#include "core/sha256.h"
#include "core/str.h"

/* 2000-01-01. GNU tar warns about the epoch itself. */
enum { ARCHIVE_MTIME = 946684800 };

enum archive_kind { ARCHIVE_TAR, ARCHIVE_TAR_GZ, ARCHIVE_TAR_ZST, ARCHIVE_ZIP };

struct archive_job {
    enum archive_kind kind;
    const char *root;
    struct strvec files; /* regular files under `root`, in order, those of one folder together */
    const char *const *paths; /* where each of those is, if not under `root`; or NULL */
    const char *top;          /* the folder that holds them in the archive, or "" */
    int64_t mtime;            /* of every file; 0 leaves a zip's at its earliest date */
    const char *stored;       /* large files whose names start so are not compressed; or NULL */
    const int64_t *mtimes;    /* each file's own, so that `mtime` is only the folders'; or NULL */
    struct blocks *blocks;    /* to take compressed blocks from, and to list them in; or NULL */
};

bool archive_create(const struct archive_job *job, const char *path, struct digest *digest,
                    struct error *err);

#endif
