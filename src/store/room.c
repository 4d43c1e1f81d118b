#include "store/room.h"

#include "core/log.h"
#include "core/path.h"

#include <sys/statvfs.h>

enum { LARGE_BYTES = 100 * 1000 * 1000 };

/* For each byte that is downloaded. Toolchains are unpacked too. */
static const unsigned bytes_on_disk[SOURCE_COUNT] = {[SOURCE_NVIDIA] = CONDA_GROWTH,
                                                     [SOURCE_CONDA] = CONDA_GROWTH,
                                                     [SOURCE_PYPI] = 1,
                                                     [SOURCE_URL] = 1,
                                                     [SOURCE_HUB] = 1};

bool room_require(const struct store *store, const struct artifacts *files, struct error *err)
{
    SCRATCH(arena);
    uint64_t bytes = 0, needed = 0;
    bool unknown = false;
    vec_each (file, files) {
        bytes += file->size;
        needed += file->size * bytes_on_disk[file->source];
        unknown |= file->size == 0;
    }
    /* An interrupted download goes on from these. */
    uint64_t begun = dir_size(path_join(arena, store->cache, "partial")) +
                     dir_size(store_work_path(arena, store, ""));
    needed -= begun < needed ? begun : needed;
    const char *what = str_format(arena, "%zu file%s", files->len, files->len == 1 ? "" : "s");
    const char *amount = str_format(arena, "%s%s", unknown ? "over " : "", str_bytes(arena, bytes));
    struct statvfs disk;
    bool known = statvfs(store->cache, &disk) == 0 && disk.f_blocks > 0;
    uint64_t available = known ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
    if (needed > available) {
        error_set(err, "there is no room in the cache for %s (%s)", what, amount);
        error_why(err, "That needs about %s of disk, and %s has %s free.", str_bytes(arena, needed),
                  store->cache, str_bytes(arena, available));
        return error_hint(err, "point FABUILD_CACHE at a larger disk, or run: fabuild cache gc");
    }
    if (bytes < LARGE_BYTES)
        log_info("downloading %s", what);
    else
        log_info("downloading %s (%s), which needs about %s of disk in %s", what, amount,
                 str_bytes(arena, needed), store->cache);
    return true;
}
