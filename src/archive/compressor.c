/* A ring of blocks. The caller fills one and starts a thread on it; coming round to that block
 * again, it waits for the thread and writes what it made. */
#include "archive/compressor.h"

#include "core/parallel.h"

#include <archive.h>
#include <archive_entry.h>
#include <libdeflate.h>
#include <pthread.h>
#include <string.h>

/* With zstd's own tables, a block in work takes about 7 MB. */
enum { SPARE_BLOCKS = 4, GZIP_LEVEL = 6 };

struct block {
    enum compression kind;
    const struct blocks *earlier; /* NULL if none are kept */
    struct digest content;
    char *plain, *packed;
    size_t plain_len, packed_len;
    pthread_t thread;
    bool stored, threaded, failed;
};

struct compressor {
    file_consumer *output;
    void *context;
    struct block *ring;
    size_t count, current;
    bool stored;
    struct blocks *blocks;
    uint64_t offset; /* of the next block in the output */
};

struct compressor *compressor_start(struct arena *arena, enum compression kind,
                                    struct blocks *blocks, file_consumer *output, void *context)
{
    size_t count = parallel_count() + SPARE_BLOCKS;
    struct compressor *compressor = arena_alloc(arena, 1, sizeof *compressor);
    *compressor =
        (struct compressor){output, context, arena_alloc(arena, count, sizeof(struct block)),
                            .count = count, .blocks = blocks};
    for (size_t i = 0; i < count; i++)
        compressor->ring[i] =
            (struct block){.kind = kind,
                           .earlier = blocks,
                           .plain = arena_alloc(arena, COMPRESSOR_BLOCK_SIZE, 1),
                           .packed = arena_alloc(arena, COMPRESSOR_PACKED_SIZE, 1)};
    return compressor;
}

/* libdeflate takes a quarter of zlib's time for the same size. */
static void compress_as_gzip(struct block *block)
{
    struct libdeflate_compressor *state =
        libdeflate_alloc_compressor(block->stored ? 0 : GZIP_LEVEL);
    if (state)
        block->packed_len = libdeflate_gzip_compress(state, block->plain, block->plain_len,
                                                     block->packed, COMPRESSOR_PACKED_SIZE);
    block->failed = block->packed_len == 0;
    libdeflate_free_compressor(state);
}

/* zstd has no level that only stores, so this writes a frame of raw blocks (RFC 8878, 3.1.1). */
static void store_as_zstd(struct block *block)
{
    enum { RAW_SIZE = 1 << 17 };
    static const unsigned char header[] = {0x28, 0xb5, 0x2f, 0xfd, 0, 7 << 3 /* window 2^17 */};
    char *out = mempcpy(block->packed, header, sizeof header);
    for (size_t done = 0, len; done < block->plain_len; done += len) {
        len = block->plain_len - done < RAW_SIZE ? block->plain_len - done : RAW_SIZE;
        size_t size_and_last = len << 3 | (done + len == block->plain_len);
        for (int shift = 0; shift < 24; shift += 8)
            *out++ = (char)(size_and_last >> shift);
        out = mempcpy(out, block->plain + done, len);
    }
    block->packed_len = (size_t)(out - block->packed);
}

/* libarchive's raw format is its filters with nothing around them. */
static void compress_as_zstd(struct block *block)
{
    struct archive *archive = archive_write_new();
    struct archive_entry *entry = archive_entry_new();
    archive_entry_set_filetype(entry, AE_IFREG);
    block->failed = archive_write_set_format_raw(archive) != ARCHIVE_OK ||
                    archive_write_add_filter_zstd(archive) != ARCHIVE_OK ||
                    archive_write_set_bytes_in_last_block(archive, 1) != ARCHIVE_OK ||
                    archive_write_open_memory(archive, block->packed, COMPRESSOR_PACKED_SIZE,
                                              &block->packed_len) != ARCHIVE_OK ||
                    archive_write_header(archive, entry) != ARCHIVE_OK ||
                    archive_write_data(archive, block->plain, block->plain_len) < 0 ||
                    archive_write_close(archive) != ARCHIVE_OK;
    archive_entry_free(entry);
    archive_write_free(archive);
}

static void *compress_block(void *argument)
{
    struct block *block = argument;
    if (block->earlier && !block->stored) {
        block->content = sha256_bytes(block->plain, block->plain_len);
        block->packed_len =
            blocks_read(block->earlier, &block->content, block->packed, COMPRESSOR_PACKED_SIZE);
    }
    if (block->packed_len)
        return NULL;
    if (block->kind == COMPRESSION_GZIP)
        compress_as_gzip(block);
    else
        (block->stored ? store_as_zstd : compress_as_zstd)(block);
    return NULL;
}

static void wait_for(struct block *block)
{
    if (block->threaded)
        pthread_join(block->thread, NULL);
    block->threaded = false;
}

/* Sets the current block going, and empties the next one. */
static bool advance(struct compressor *compressor, struct error *err)
{
    struct block *block = &compressor->ring[compressor->current];
    if (block->plain_len) {
        block->stored = compressor->stored;
        block->threaded = pthread_create(&block->thread, NULL, compress_block, block) == 0;
        if (!block->threaded)
            compress_block(block); /* at the limit on processes */
    }
    compressor->current = (compressor->current + 1) % compressor->count;
    block = &compressor->ring[compressor->current];
    wait_for(block);
    if (block->failed) {
        error_set(err, "cannot compress the archive");
        return error_why(err, "Memory ran out, or this libarchive was built without zstd.");
    }
    size_t len = block->packed_len;
    if (len && compressor->blocks && !block->stored)
        vec_push(compressor->blocks->arena, &compressor->blocks->written,
                 (struct block_place){block->content, compressor->offset, len});
    compressor->offset += len;
    block->plain_len = block->packed_len = 0;
    return len == 0 || compressor->output(compressor->context, block->packed, len, err);
}

bool compressor_add(void *context, const void *data, size_t len, struct error *err)
{
    struct compressor *compressor = context;
    for (size_t done = 0; done < len;) {
        struct block *block = &compressor->ring[compressor->current];
        size_t room = COMPRESSOR_BLOCK_SIZE - block->plain_len;
        size_t taken = len - done < room ? len - done : room;
        memcpy(block->plain + block->plain_len, (const char *)data + done, taken);
        block->plain_len += taken;
        done += taken;
        if (taken == room && !advance(compressor, err))
            return false;
    }
    return true;
}

bool compressor_cut(struct compressor *compressor, bool stored, struct error *err)
{
    bool ok = compressor->ring[compressor->current].plain_len == 0 || advance(compressor, err);
    compressor->stored = stored;
    return ok;
}

bool compressor_finish(struct compressor *compressor, struct error *err)
{
    for (size_t i = 0; i < compressor->count; i++)
        if (!advance(compressor, err))
            return false;
    return true;
}

void compressor_stop(struct compressor *compressor)
{
    for (size_t i = 0; i < compressor->count; i++)
        wait_for(&compressor->ring[i]);
}
