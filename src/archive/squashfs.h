/* SquashFS images, through squashfs-tools 4.4 or newer. */
#ifndef ARCHIVE_SQUASHFS_H
#define ARCHIVE_SQUASHFS_H

#include "core/error.h"

#include <stdint.h>

/* Fails, saying how to get it, unless mksquashfs is on PATH. */
bool squashfs_can_write(struct error *err);

/* Writes the folder's content to `path`, from `offset` on. The bytes depend only on the files'
 * names, contents, whether they are executable, and `mtime`. A failure may leave a partial file.
 * What is in its folder `stored`, a plain name, is not compressed. */
bool squashfs_write(const char *root, const char *stored, const char *path, uint64_t offset,
                    int64_t mtime, struct error *err);

bool squashfs_is_image(const char *path);

/* Makes `dir` from an image of plain files and folders, within extract.h's limits; refuses any
 * other. */
bool squashfs_extract(const char *path, const char *dir, struct error *err);

#endif
