/* The memo is a run of strings, each ended by a NUL. A file has its path, its hash, the number of
 * binaries in it, and those. */
#include "audit/audit.h"
#include "core/memo.h"
#include "core/version.h"

#include <stddef.h>
#include <stdlib.h>
#include <string.h>

/* Change this whenever the same file would give another struct binary. */
#define MEMO_KEY "binaries 1 " FABUILD_VERSION

#define AT(member) offsetof(struct binary, member)
#define MEMBER(type, binary, offset) ((type *)((char *)(binary) + (offset)))

static const size_t texts[] = {AT(path),    AT(os),     AT(cpu),         AT(soname),    AT(glibc),
                               AT(glibcxx), AT(cxxabi), AT(own_glibcxx), AT(own_cxxabi)};
static const size_t lists[] = {AT(needed), AT(rpaths), AT(torch.needed), AT(torch.defined)};

static void put(struct buf *out, const char *text)
{
    buf_add(out, text ? text : "", (text ? strlen(text) : 0) + 1);
}

static void put_count(struct buf *out, size_t count)
{
    buf_printf(out, "%zu%c", count, '\0');
}

static const char *take(const char **at)
{
    const char *text = *at;
    *at += strlen(text) + 1;
    return text;
}

static size_t take_count(const char **at)
{
    return strtoull(take(at), NULL, 10);
}

static void put_binary(struct buf *out, const struct binary *binary)
{
    put_count(out, binary->torch.known);
    for (size_t i = 0; i < ARRAY_LEN(texts); i++)
        put(out, *MEMBER(const char *, binary, texts[i]));
    for (size_t i = 0; i < ARRAY_LEN(lists); i++) {
        const struct strvec *list = MEMBER(struct strvec, binary, lists[i]);
        put_count(out, list->len);
        strvec_each (item, list)
            put(out, item);
    }
}

static struct binary take_binary(struct arena *arena, const char **at)
{
    struct binary binary = {.torch.known = take_count(at)};
    for (size_t i = 0; i < ARRAY_LEN(texts); i++) {
        const char *text = take(at);
        *MEMBER(const char *, &binary, texts[i]) = *text ? text : NULL;
    }
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        for (size_t left = take_count(at); left; left--)
            vec_push(arena, MEMBER(struct strvec, &binary, lists[i]), take(at));
    return binary;
}

/* Moves `*at` past the files up to this one. False if the memo does not have it as it is now. */
static bool recall(struct arena *arena, const char **at, const char *end,
                   const struct sums_entry *file, struct binary_list *binaries)
{
    while (*at < end && strcmp(*at, file->path) <= 0) {
        const char *path = take(at), *sha256 = take(at);
        size_t count = take_count(at);
        bool found = str_eq(path, file->path) && str_eq(sha256, file->sha256.hex);
        while (count--) {
            struct binary binary = take_binary(arena, at);
            if (found)
                vec_push(arena, binaries, binary);
        }
        if (found)
            return true;
    }
    return false;
}

bool audit_collect_once(struct arena *arena, const char *root, const struct sums *files,
                        const char *memo, struct binary_list *binaries, struct error *err)
{
    size_t len = 0;
    const char *at = memo_read(arena, memo, MEMO_KEY, &len), *end = at ? at + len : NULL;
    SCRATCH(scratch);
    struct buf next = {.arena = scratch};
    bool any_read = false;
    vec_each (file, files) {
        size_t first = binaries->len;
        if (!at || !recall(arena, &at, end, file, binaries)) {
            any_read = true;
            if (!audit_collect(arena, root, file->path, AUDIT_FOREIGN, binaries, err))
                return false;
        }
        put(&next, file->path);
        put(&next, file->sha256.hex);
        put_count(&next, binaries->len - first);
        while (first < binaries->len)
            put_binary(&next, &binaries->items[first++]);
    }
    if (any_read)
        memo_write(memo, MEMO_KEY, next.data, next.len);
    return true;
}
