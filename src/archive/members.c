#include "archive/members.h"

#include "archive/compressor.h"

#include <libdeflate.h>
#include <unistd.h>

struct members members_open(struct arena *arena, int fd)
{
    return (struct members){fd, .packed = arena_alloc(arena, COMPRESSOR_PACKED_SIZE, 1),
                            .plain = arena_alloc(arena, COMPRESSOR_BLOCK_SIZE, 1)};
}

ssize_t members_next(struct members *members)
{
    size_t used, len = 0;
    while (len == 0) {
        ssize_t got =
            pread(members->fd, members->packed, COMPRESSOR_PACKED_SIZE, (off_t)members->offset);
        if (got <= 0)
            return got;
        struct libdeflate_decompressor *state = libdeflate_alloc_decompressor();
        bool ok = state && libdeflate_gzip_decompress_ex(state, members->packed, (size_t)got,
                                                         members->plain, COMPRESSOR_BLOCK_SIZE,
                                                         &used, &len) == LIBDEFLATE_SUCCESS;
        libdeflate_free_decompressor(state);
        if (!ok)
            return -1;
        members->offset += used;
    }
    return (ssize_t)len;
}
