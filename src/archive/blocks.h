/* Where the compressed blocks of an archive are, by their plain content. With it, the next archive
 * copies those that it shares, and need not compress them again. */
#ifndef ARCHIVE_BLOCKS_H
#define ARCHIVE_BLOCKS_H

#include "core/sha256.h"

struct block_place {
    struct digest plain;
    uint64_t offset, len;
};

struct block_places VEC(struct block_place);

struct blocks {
    struct arena *arena;
    const char *archive;         /* the earlier one, or NULL */
    struct block_places earlier; /* sorted */
    struct block_places written;
};

/* Takes the `index` of `archive`, if that is whole and is for an archive of this hash. */
void blocks_load(struct blocks *blocks, const char *index, const char *archive,
                 const struct digest *sha256);
/* The index of the archive that was written, and has this hash. A failure is ignored. */
void blocks_save(struct blocks *blocks, const char *index, const struct digest *sha256);

/* Copies a block, if the earlier archive has it, and gives its length or 0. For any thread. */
size_t blocks_read(const struct blocks *blocks, const struct digest *plain, char *out, size_t room);

#endif
