/* Reads the run of small gzip members that archive/compressor.h writes. libdeflate is faster than
 * zlib, but takes only whole members. */
#ifndef ARCHIVE_MEMBERS_H
#define ARCHIVE_MEMBERS_H

#include "core/str.h"

#include <stdint.h>
#include <sys/types.h>

struct members {
    int fd;
    uint64_t offset; /* of the next member */
    char *packed, *plain;
};

struct members members_open(struct arena *arena, int fd);

/* Puts the next member's content into `plain`, and gives its length: 0 at the end of the file, and
 * -1 if what follows is anything but a sound member of at most a block. */
ssize_t members_next(struct members *members);

#endif
