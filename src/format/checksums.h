/* Holds a bundle's folder against its SHA256SUMS. */
#ifndef FORMAT_CHECKSUMS_H
#define FORMAT_CHECKSUMS_H

#include "core/sha256.h"
#include "core/str.h"

#define SUMS_FILE "SHA256SUMS"
#define SIGNATURE_FILE SUMS_FILE ".sig"
/* Where `update` keeps its files in a bundle, until it is done. */
#define UPDATE_FOLDER ".fabuild-update"
#define UPDATE_LOCK UPDATE_FOLDER "/lock"

enum { SUMS_SIZE_MAX = 1 << 29 };

struct sums_entry {
    const char *path;
    struct digest sha256;
};

/* Sorted by path, unless sums_by_content made it. */
struct sums VEC(struct sums_entry);

bool sums_parse(struct arena *arena, const char *text, size_t len, struct sums *out,
                struct error *err);
/* The SHA256SUMS of the bundle at `root`. */
bool sums_read(struct arena *arena, const char *root, char **text, struct sums *out,
               struct error *err);
/* Sets each hash from the files under `root`, on all cores. It is "" for what is no regular file.
 */
bool sums_hash(const char *root, struct sums *sums, struct error *err);
void sums_sort(struct sums *sums);
struct sums sums_by_content(struct arena *arena, const struct sums *sums);
/* Each gives NULL if there is none. */
const struct sums_entry *sums_find(const struct sums *sums, const char *path);
const struct sums_entry *sums_find_content(const struct sums *sorted, const struct digest *sha256);
/* Whether Python may have written that file. */
bool sums_is_byte_code(const char *path);

struct integrity {
    size_t listed;                         /* files in SHA256SUMS */
    struct strvec missing, changed, added; /* paths from the bundle's root */
};

/* Fails, naming the files, if any differs. The bytecode that Python caches is not counted as
 * added, since using a bundle must not spoil it. */
bool integrity_check(struct arena *arena, const char *root, struct integrity *result,
                     struct error *err);
/* For a bundle whose signature matters. Python would run added bytecode, so it does count. */
bool integrity_check_strictly(struct arena *arena, const char *root, struct integrity *result,
                              struct error *err);

/* The SHA-256 of its SHA256SUMS, which stands for all that it should hold. */
bool integrity_digest(struct arena *arena, const char *root, struct digest *out, struct error *err);

#endif
