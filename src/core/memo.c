#include "core/memo.h"

#include "core/file.h"
#include "core/path.h"

#include <sys/stat.h>
#include <time.h>

enum { MEMO_MAX_BYTES = 1 << 30 };

/* Of the clock that dates files. A change within it would go unseen. */
static const struct timespec tick = {.tv_nsec = 10L * 1000 * 1000};

static struct digest seal(const char *key, const void *data, size_t len)
{
    struct sha256 hash;
    sha256_init(&hash);
    sha256_update_text(&hash, key);
    sha256_update(&hash, data, len);
    return sha256_final(&hash);
}

void memo_write(const char *memo, const char *key, const void *data, size_t len)
{
    SCRATCH(scratch);
    struct buf sealed = {.arena = scratch};
    buf_add(&sealed, data, len);
    buf_puts(&sealed, seal(key, data, len).hex);
    file_write_unflushed(memo, sealed.data, sealed.len, 0666, IGNORE_ERROR);
}

char *memo_read(struct arena *arena, const char *memo, const char *key, size_t *len)
{
    char *data;
    if (!file_read(arena, memo, MEMO_MAX_BYTES, &data, len, IGNORE_ERROR) || *len < DIGEST_HEX_LEN)
        return NULL;
    *len -= DIGEST_HEX_LEN;
    if (!str_eq(data + *len, seal(key, data, *len).hex))
        return NULL;
    data[*len] = '\0';
    return data;
}

static bool add_status(struct sha256 *hash, const char *path)
{
    SCRATCH(scratch);
    struct stat info;
    struct strvec names = {0};
    if (lstat(path, &info) != 0 ||
        (S_ISDIR(info.st_mode) && !dir_list(scratch, path, &names, IGNORE_ERROR)))
        return false;
    const int64_t status[] = {(int64_t)info.st_ino, info.st_size,        info.st_mtim.tv_sec,
                              info.st_mtim.tv_nsec, info.st_ctim.tv_sec, info.st_ctim.tv_nsec};
    sha256_update(hash, status, sizeof status);
    strvec_each (name, &names)
        if (!add_status(hash, path_join(scratch, path, name)))
            return false;
    return true;
}

static const char *status_of(struct arena *arena, const char *path)
{
    struct sha256 hash;
    sha256_init(&hash);
    return add_status(&hash, path) ? str_dup(arena, sha256_final(&hash).hex) : NULL;
}

void memo_save(const char *memo, const char *path, const struct digest *value)
{
    SCRATCH(scratch);
    const char *status = status_of(scratch, path);
    nanosleep(&tick, NULL);
    if (status)
        memo_write(memo, status, value->hex, DIGEST_HEX_LEN);
}

bool memo_load(const char *memo, const char *path, struct digest *value)
{
    SCRATCH(scratch);
    size_t len;
    const char *status = status_of(scratch, path);
    const char *text = status ? memo_read(scratch, memo, status, &len) : NULL;
    return text && digest_parse(text, value);
}
