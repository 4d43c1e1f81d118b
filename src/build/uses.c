/* The memo's lines are a hash of all wheels, a hash of those that were used, and the names. */
#include "build/uses.h"

#include "archive/extract.h"
#include "core/file.h"
#include "core/memo.h"
#include "core/step.h"

#include <string.h>

#define MEMO_KEY "uses 1"
#define EVERY_PACKAGE "*"

enum { TRACE_MAX_BYTES = 1 << 26, HASH_LINE = DIGEST_HEX_LEN + 1, LARGE_BYTES = 10 << 20 };

/* Plugins and programs take part without being asked for by their names. */
static bool is_build_tool(const struct artifact *wheel)
{
    static const char *const starts[] = {"setuptools", "hatch", "ninja", "cmake"};
    return str_starts_any(wheel->name, starts, ARRAY_LEN(starts));
}

/* A package need not have the name of its modules: yaml is PyYAML's. */
static bool was_looked_for(const struct builder *builder, const struct artifact *wheel,
                           const struct strvec *names)
{
    SCRATCH(scratch);
    struct strvec files;
    if (strvec_sorted_has(names, wheel->name) || strvec_sorted_has(names, EVERY_PACKAGE) ||
        !extract_names(scratch, store_path(scratch, &builder->store, &wheel->sha256), &files))
        return true;
    strvec_each (file, &files) {
        /* NAME.data/purelib/ is another place for the top. */
        const char *data = strstr(file, ".data/");
        const char *slash = data ? strchr(data + strlen(".data/"), '/') : NULL;
        const char *top = slash ? slash + 1 : file;
        top = requirement_normal_name(scratch, str_ndup(scratch, top, strcspn(top, "/.")));
        if (strvec_sorted_has(names, top))
            return true;
    }
    return false;
}

/* Of all wheels, if `names` is NULL. NVIDIA's count for their headers. */
static struct digest hash_wheels(const struct builder *builder, const struct strvec *names)
{
    struct strvec hashes = {0};
    vec_each (wheel, &builder->lock.python.wheels)
        if (!names || is_build_tool(wheel) || str_starts(wheel->name, "nvidia-") ||
            was_looked_for(builder, wheel, names))
            vec_push(builder->arena, &hashes, wheel->sha256.hex);
    return step_key(&hashes);
}

static void save(const struct builder *builder, const char *memo, const struct digest *used,
                 const struct strvec *names)
{
    const char *text = str_format(builder->arena, "%s\n%s\n%s", hash_wheels(builder, NULL).hex,
                                  used->hex, strvec_join(builder->arena, names, "\n"));
    memo_write(memo, MEMO_KEY, text, strlen(text));
}

static bool read_trace(struct arena *arena, const char *trace, struct strvec *names,
                       struct error *err)
{
    char *text = EVERY_PACKAGE; /* for a recipe that has set a PYTHONPATH of its own */
    if (file_exists(trace) && !file_read(arena, trace, TRACE_MAX_BYTES, &text, NULL, err))
        return false;
    struct strvec lines = str_split(arena, text, "\n");
    *names = (struct strvec){0};
    strvec_each (line, &lines)
        vec_push(arena, names, requirement_normal_name(arena, line));
    strvec_drop_repeats(arena, names);
    strvec_sort(names);
    return true;
}

static bool is_large(const struct artifact *wheel)
{
    return wheel->size >= LARGE_BYTES && !is_build_tool(wheel);
}

struct artifacts uses_small_wheels(const struct builder *builder)
{
    struct artifacts small = {0};
    vec_each (wheel, &builder->lock.python.wheels)
        if (!is_large(wheel))
            vec_push(builder->arena, &small, *wheel);
    return small;
}

bool uses_only_small_wheels(const struct builder *builder, const char *trace)
{
    struct strvec names;
    if (!read_trace(builder->arena, trace, &names, IGNORE_ERROR))
        return false;
    vec_each (wheel, &builder->lock.python.wheels)
        if (is_large(wheel) && was_looked_for(builder, wheel, &names))
            return false;
    return true;
}

bool uses_save(const struct builder *builder, const struct recipe *recipe, const char *trace,
               const char *memo, struct error *err)
{
    struct strvec names = {0};
    vec_each (package, &recipe->builds_against)
        vec_push(builder->arena, &names, package->name);
    strvec_sort(&names);
    if (names.len == 0 && !read_trace(builder->arena, trace, &names, err))
        return false;
    struct digest used = hash_wheels(builder, &names);
    save(builder, memo, &used, &names);
    return true;
}

bool uses_are_current(const struct builder *builder, const char *memo)
{
    size_t len;
    const char *text = memo_read(builder->arena, memo, MEMO_KEY, &len);
    if (!text || str_starts(text, hash_wheels(builder, NULL).hex))
        return text != NULL;
    struct strvec names = str_split(builder->arena, text + HASH_LINE + HASH_LINE, "\n");
    struct digest used = hash_wheels(builder, &names);
    if (!str_starts(text + HASH_LINE, used.hex))
        return false;
    save(builder, memo, &used, &names);
    return true;
}
