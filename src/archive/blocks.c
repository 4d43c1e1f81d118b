/* An index is a memo of the places as they are in memory. */
#include "archive/blocks.h"

#include "core/memo.h"

#include <archive.h>
#include <fcntl.h>
#include <libdeflate.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static int by_content(const void *a, const void *b)
{
    return strcmp(((const struct block_place *)a)->plain.hex,
                  ((const struct block_place *)b)->plain.hex);
}

/* Other versions of the libraries may compress to other bytes. */
static const char *key_of(const struct blocks *blocks, const struct digest *sha256)
{
    return str_format(blocks->arena, "%s %s " LIBDEFLATE_VERSION_STRING, sha256->hex,
                      archive_version_details());
}

void blocks_load(struct blocks *blocks, const char *index, const char *archive,
                 const struct digest *sha256)
{
    size_t len;
    const char *data = memo_read(blocks->arena, index, key_of(blocks, sha256), &len);
    if (!data)
        return;
    blocks->archive = archive;
    blocks->earlier.len = len / sizeof(struct block_place);
    blocks->earlier.items = memcpy(arena_alloc(blocks->arena, len, 1), data, len);
}

void blocks_save(struct blocks *blocks, const char *index, const struct digest *sha256)
{
    struct block_places *places = &blocks->written;
    if (places->len == 0)
        return;
    qsort(places->items, places->len, sizeof *places->items, by_content);
    memo_write(index, key_of(blocks, sha256), places->items, places->len * sizeof *places->items);
}

size_t blocks_read(const struct blocks *blocks, const struct digest *plain, char *out, size_t room)
{
    const struct block_place key = {.plain = *plain};
    const struct block_place *place =
        blocks->archive
            ? bsearch(&key, blocks->earlier.items, blocks->earlier.len, sizeof key, by_content)
            : NULL;
    int fd = place && place->len <= room ? open(blocks->archive, O_RDONLY | O_CLOEXEC) : -1;
    if (fd < 0)
        return 0;
    bool whole = pread(fd, out, place->len, (off_t)place->offset) == (ssize_t)place->len;
    close(fd);
    return whole ? place->len : 0;
}
