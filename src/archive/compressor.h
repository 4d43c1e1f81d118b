/* gzip and zstd on all cores, in bounded memory. The input is cut into blocks, and each
 * becomes a whole gzip member or zstd frame. Every decompressor reads such a run as one stream, and
 * its bytes do not depend on the number of cores. */
#ifndef ARCHIVE_COMPRESSOR_H
#define ARCHIVE_COMPRESSOR_H

#include "archive/blocks.h"
#include "core/file.h"

enum {
    COMPRESSOR_BLOCK_SIZE = 2 << 20,
    /* It allows for data that does not compress. */
    COMPRESSOR_PACKED_SIZE = COMPRESSOR_BLOCK_SIZE + COMPRESSOR_BLOCK_SIZE / 16,
};

enum compression { COMPRESSION_GZIP, COMPRESSION_ZSTD };

/* `output` gets the compressed bytes in order, on the caller's thread. `blocks` may be NULL. */
struct compressor *compressor_start(struct arena *arena, enum compression kind,
                                    struct blocks *blocks, file_consumer *output, void *context);

/* A file_consumer. */
bool compressor_add(void *context, const void *data, size_t len, struct error *err);
/* Ends the block. Those that follow are `stored` as they are, or compressed. */
bool compressor_cut(struct compressor *compressor, bool stored, struct error *err);
bool compressor_finish(struct compressor *compressor, struct error *err);

/* Waits for its threads. Call it before freeing the arena, whatever has failed. */
void compressor_stop(struct compressor *compressor);

#endif
