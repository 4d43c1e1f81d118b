/* Only files found in the folder are opened, whatever paths the list holds. */
#include "format/checksums.h"

#include "core/file.h"
#include "core/log.h"
#include "core/parallel.h"
#include "core/path.h"
#include "core/sha256.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

static const char UNPACK_AGAIN[] = "copy the archive again, and unpack it into an empty folder";

enum { PATH_COLUMN = DIGEST_HEX_LEN + 2, NAMED_IN_ERROR = 8 };

bool sums_parse(struct arena *arena, const char *text, size_t len, struct sums *out,
                struct error *err)
{
    const char *previous = "";
    *out = (struct sums){0};
    for (const char *line = text, *end; line < text + len; line = end + 1) {
        struct sums_entry entry = {0};
        end = strchr(line, '\n');
        if (end && strspn(line, "0123456789abcdef") == DIGEST_HEX_LEN &&
            str_starts(line + DIGEST_HEX_LEN, "  "))
            entry.path = str_ndup(arena, line + PATH_COLUMN, (size_t)(end - line) - PATH_COLUMN);
        if (!entry.path || strcmp(previous, entry.path) >= 0) {
            error_set(err, SUMS_FILE " is damaged at line %zu", out->len + 1);
            return error_hint(err, "%s", UNPACK_AGAIN);
        }
        memcpy(entry.sha256.hex, line, DIGEST_HEX_LEN);
        previous = entry.path;
        vec_push(arena, out, entry);
    }
    return true;
}

static bool not_a_bundle(const char *root, struct error *err)
{
    error_wrap(err, "%s is not a whole bundle", root);
    return error_hint(err, "give the folder that a bundle's archive unpacks to");
}

bool sums_read(struct arena *arena, const char *root, char **text, struct sums *out,
               struct error *err)
{
    size_t len;
    if (!file_read(arena, path_join(arena, root, SUMS_FILE), SUMS_SIZE_MAX, text, &len, err))
        return not_a_bundle(root, err);
    return sums_parse(arena, *text, len, out, err);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct sums_entry *)a)->path, ((const struct sums_entry *)b)->path);
}

static int by_content(const void *a, const void *b)
{
    return strcmp(((const struct sums_entry *)a)->sha256.hex,
                  ((const struct sums_entry *)b)->sha256.hex);
}

void sums_sort(struct sums *sums)
{
    if (sums->len)
        qsort(sums->items, sums->len, sizeof *sums->items, by_path);
}

struct sums sums_by_content(struct arena *arena, const struct sums *sums)
{
    struct sums sorted = {0};
    vec_each (entry, sums)
        vec_push(arena, &sorted, *entry);
    if (sorted.len)
        qsort(sorted.items, sorted.len, sizeof *sorted.items, by_content);
    return sorted;
}

const struct sums_entry *sums_find(const struct sums *sums, const char *path)
{
    struct sums_entry key = {.path = path};
    return sums->len ? bsearch(&key, sums->items, sums->len, sizeof key, by_path) : NULL;
}

const struct sums_entry *sums_find_content(const struct sums *sorted, const struct digest *sha256)
{
    struct sums_entry key = {.sha256 = *sha256};
    return sorted->len ? bsearch(&key, sorted->items, sorted->len, sizeof key, by_content) : NULL;
}

bool sums_is_byte_code(const char *path)
{
    return strstr(path, "/__pycache__/") && str_ends(path, ".pyc");
}

struct hashing {
    const char *root;
    struct sums *sums;
    struct progress progress;
};

static bool hash_file(void *context, size_t index, struct error *err)
{
    struct hashing *hashing = context;
    SCRATCH(scratch);
    struct sums_entry *entry = &hashing->sums->items[index];
    const char *path = path_join(scratch, hashing->root, entry->path);
    struct stat info;
    entry->sha256 = (struct digest){""};
    bool ok =
        lstat(path, &info) != 0 || !S_ISREG(info.st_mode) || sha256_file(path, &entry->sha256, err);
    progress_add(&hashing->progress, 1);
    return ok;
}

bool sums_hash(const char *root, struct sums *sums, struct error *err)
{
    struct hashing hashing = {root, sums, progress_start("hashing files", sums->len, false)};
    bool ok = parallel_run(sums->len, hash_file, &hashing, err);
    progress_clear();
    return ok;
}

/* The nodes of one job may each run update, and then verify, on a folder that they share. */
static bool may_be_unlisted(const char *path, bool strict)
{
    return str_eq(path, SUMS_FILE) || str_eq(path, SIGNATURE_FILE) || str_eq(path, UPDATE_LOCK) ||
           (!strict && sums_is_byte_code(path));
}

static bool compare(struct arena *arena, const char *root, const struct sums *listed, bool strict,
                    struct integrity *result, struct error *err)
{
    struct strvec found;
    struct sums present = {0};
    if (!dir_list_tree(arena, root, &found, err))
        return false;
    strvec_each (path, &found) {
        if (sums_find(listed, path))
            vec_push(arena, &present, (struct sums_entry){.path = path});
        else if (!may_be_unlisted(path, strict))
            vec_push(arena, &result->added, path);
    }
    if (!sums_hash(root, &present, err))
        return false;
    vec_each (entry, listed) {
        const struct sums_entry *file = sums_find(&present, entry->path);
        if (!file)
            vec_push(arena, &result->missing, entry->path);
        else if (!digest_eq(&file->sha256, &entry->sha256))
            vec_push(arena, &result->changed, entry->path);
    }
    result->listed = listed->len;
    return true;
}

static void name_some(struct buf *text, const char *label, const struct strvec *paths)
{
    for (size_t i = 0; i < paths->len && i < NAMED_IN_ERROR; i++)
        buf_printf(text, "%s: %s\n", label, paths->items[i]);
    if (paths->len > NAMED_IN_ERROR)
        buf_printf(text, "%s: %zu more, which --json lists\n", label, paths->len - NAMED_IN_ERROR);
}

bool integrity_digest(struct arena *arena, const char *root, struct digest *out, struct error *err)
{
    return sha256_file(path_join(arena, root, SUMS_FILE), out, err) || not_a_bundle(root, err);
}

static bool check(struct arena *arena, const char *root, bool strict, struct integrity *result,
                  struct error *err)
{
    char *text;
    struct sums listed;
    *result = (struct integrity){0};
    if (!sums_read(arena, root, &text, &listed, err) ||
        !compare(arena, root, &listed, strict, result, err))
        return false;
    strvec_each (path, &result->added) {
        if (str_starts(path, UPDATE_FOLDER "/")) {
            error_set(err, "an update of this bundle is running, or was interrupted");
            return error_hint(err, "finish it: run the same fabuild update again");
        }
    }

    size_t count = result->changed.len + result->missing.len + result->added.len;
    if (count == 0)
        return true;
    struct buf names = {.arena = arena};
    name_some(&names, "changed", &result->changed);
    name_some(&names, "missing", &result->missing);
    name_some(&names, "added", &result->added);
    error_set(err, "%zu %s from %s", count, count == 1 ? "file differs" : "files differ",
              SUMS_FILE);
    error_why(err, "%s", buf_text(&names));
    return error_hint(err, "%s",
                      count == result->added.len ? "move the added files out of the bundle"
                                                 : UNPACK_AGAIN);
}

bool integrity_check(struct arena *arena, const char *root, struct integrity *result,
                     struct error *err)
{
    return check(arena, root, false, result, err);
}

bool integrity_check_strictly(struct arena *arena, const char *root, struct integrity *result,
                              struct error *err)
{
    return check(arena, root, true, result, err);
}
