/* The keys of a manifest's "python". */
#include "core/version.h"
#include "project/reader.h"

#include <string.h>

enum { OLDEST_PYTHON_3 = 9 };

static bool read_version(struct reader *r, const char *text)
{
    const char **version = &r->manifest->python.version;
    if (!reader_version(r, text, 2, "3.12", version))
        return false;
    int major = version_part(*version, 0), minor = version_part(*version, 1);
    if (major == 3 && minor >= OLDEST_PYTHON_3)
        return true;
    error_usage(r->err, "Python %s is not supported", *version);
    error_why(r->err, "It must be 3.%d or a later 3.x.", OLDEST_PYTHON_3);
    return major == 3 && minor == 1 ? error_hint(r->err, "if you meant 3.10, write it in quotes")
                                    : false;
}

static bool read_requirement(struct reader *r, const char *text)
{
    r->placed = true;
    return manifest_add_requirements(r->arena, r->manifest, text, r->where, r->err);
}

static bool add_choice(struct reader *r, const char *text, struct strvec *list)
{
    struct strvec names = str_split(r->arena, text, ", ");
    strvec_each (name, &names)
        strvec_add_once(r->arena, list, requirement_normal_name(r->arena, name));
    return names.len || error_usage(r->err, "expected a name");
}

static bool read_extra(struct reader *r, const char *text)
{
    return add_choice(r, text, &r->manifest->python.project.extras);
}

static bool read_group(struct reader *r, const char *text)
{
    return add_choice(r, text, &r->manifest->python.project.groups);
}

static bool read_conda(struct reader *r, const char *text)
{
    vec_push(r->arena, &r->manifest->python.conda.entries, text);
    manifest_add_conda(r->arena, r->manifest, text, r->where);
    return true;
}

static bool check_location(struct reader *r, const char *text, bool may_be_path)
{
    if (!*text || strpbrk(text, "\r\n"))
        return error_usage(r->err, "expected one line of text");
    return may_be_path || strstr(text, "://") || str_starts(text, "${") ||
           error_usage(r->err, "an index needs a whole URL, such as https://example.org/simple");
}

static bool read_index_url(struct reader *r, const char *text)
{
    r->manifest->python.index_url = text;
    return check_location(r, text, false);
}

static bool add_location(struct reader *r, const char *text, bool may_be_path, struct strvec *list)
{
    vec_push(r->arena, list, text);
    return check_location(r, text, may_be_path);
}

static bool read_extra_index_url(struct reader *r, const char *text)
{
    return add_location(r, text, false, &r->manifest->python.extra_index_urls);
}

static bool read_find_links(struct reader *r, const char *text)
{
    return add_location(r, text, true, &r->manifest->python.find_links);
}

/* torch.utils.cpp_extension builds with ninja, which torch does not require. */
static bool read_compiler(struct reader *r, const char *text)
{
    struct manifest_python *python = &r->manifest->python;
    struct requirement ninja;
    if (!str_eq(str_lower(r->arena, text), COMPILER_CUDA))
        return reader_bool(r, text, &python->compiler) ||
               error_usage(r->err, "expected true, false or \"" COMPILER_CUDA "\"");
    python->compiler = python->nvcc = true;
    if (!requirement_parse(r->arena, "ninja", r->where, &ninja, r->err))
        return false;
    vec_push(r->arena, &python->requirements, ninja);
    return true;
}

static bool read_mode(struct reader *r, const char *text)
{
    const char *mode;
    bool ok = reader_choose(r, text, CHOICES(MODE_ENVIRONMENT, MODE_WHEELHOUSE), &mode);
    r->manifest->python.wheelhouse = str_eq(mode, MODE_WHEELHOUSE);
    return ok;
}

const struct key python_keys[] = {
    {"version", "\"3.12\"", .read = read_version},
    {"requirements", .read = read_requirement, .list = true, .may_be_empty = true},
    {"extras", .read = read_extra, .list = true, .may_be_empty = true},
    {"groups", .read = read_group, .list = true, .may_be_empty = true},
    {"conda", .read = read_conda, .list = true, .may_be_empty = true},
    {"index_url", .read = read_index_url},
    {"extra_index_urls", .read = read_extra_index_url, .list = true, .may_be_empty = true},
    {"find_links", .read = read_find_links, .list = true, .may_be_empty = true},
    {"compiler", .read = read_compiler, .any = true},
    {"mode", .read = read_mode},
    {0},
};
