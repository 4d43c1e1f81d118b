/* Requirements against each other and the target, before any download. Only what cannot work is
 * refused. */
#include "core/log.h"
#include "core/url.h"
#include "core/version.h"
#include "project/interfaces.h"
#include "project/torch.h"

#include <stdlib.h>
#include <string.h>

/* A wheel's name is NAME-VERSION[-BUILD]-PYTHON-ABI-PLATFORM.whl. */
enum { WHEEL_PARTS = 5 };

static int by_name(const void *a, const void *b)
{
    const struct requirement *left = a, *right = b;
    int order = strcmp(left->name, right->name);
    return order ? order : strcmp(left->specifier, right->specifier);
}

/* Whether `other` rules out the one release, or series, that `pinned` asks for. */
static bool excludes(struct arena *arena, const struct requirement *pinned,
                     const struct requirement *other)
{
    const char *pin = requirement_pin(arena, pinned), *second = requirement_pin(arena, other);
    const char *public = str_ndup(arena, other->specifier, strcspn(other->specifier, "+"));
    if (!pin || other->conditional || public[strspn(public, "0123456789.*,<>=!~")])
        return false;
    if (second && !strchr(pinned->specifier, '*') && !strchr(public, '*'))
        return version_compare(pin, second) != 0;
    return version_parts(pin) > 1 &&
           !specifier_allows_series(arena, public, version_series(arena, pin));
}

static bool check_conflicts(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    struct requirement_list all = {0};
    vec_each (requirement, &manifest->python.requirements)
        if (!interface_meeting(manifest, requirement->name))
            vec_push(arena, &all, *requirement);
    if (all.len)
        qsort(all.items, all.len, sizeof *all.items, by_name);
    for (size_t i = 1; i < all.len; i++) {
        const struct requirement *a = &all.items[i - 1], *b = &all.items[i];
        if (!str_eq(a->name, b->name) || str_eq(a->name, ATTENTION_PACKAGE) ||
            !(excludes(arena, a, b) || excludes(arena, b, a)))
            continue;
        error_usage(err, "no version of %s meets both \"%s\" (%s) and \"%s\" (%s)", a->name,
                    a->text, a->where, b->text, b->where);
        error_why(err, "One asks for %s%s, and the other for %s%s.", a->name, a->specifier, b->name,
                  b->specifier);
        return error_hint(err, "change or remove one of them");
    }
    return true;
}

/* Whether one of a wheel's Python tags, with its ABI's, takes the manifest's Python. */
static bool python_fits(struct arena *arena, const struct manifest *manifest, const char *tags,
                        const char *abi)
{
    int ours = version_part(manifest->python.version, 1);
    struct strvec list = str_split(arena, tags, ".");
    strvec_each (tag, &list) {
        const char *minor = str_after(tag, str_starts(tag, "cp") ? "cp3" : "py3");
        bool or_later = str_starts(tag, "py") || strstr(abi, "abi3");
        if (minor &&
            (version_part(minor, 0) == ours || (or_later && version_part(minor, 0) < ours)))
            return true;
    }
    return false;
}

static bool platform_fits(struct arena *arena, const struct manifest *manifest, const char *tags)
{
    struct strvec list = str_split(arena, tags, ".");
    strvec_each (tag, &list) {
        const char *minor = str_after(tag, "manylinux_2_");
        if (str_eq(tag, "any") ||
            ((str_starts(tag, "linux_") || str_starts(tag, "manylinux")) &&
             str_ends(tag, manifest->target.cpu) &&
             (!minor || version_part(minor, 0) <= version_part(manifest->target.glibc, 1))))
            return true;
    }
    return false;
}

/* What the name of a wheel that is asked for by URL or path tells. Sets its `*version`. */
static bool check_wheel_name(struct arena *arena, const struct manifest *manifest,
                             const struct requirement *wheel, const char **version,
                             struct error *err)
{
    const char *file = url_file_name(arena, wheel->location);
    struct strvec parts = str_split(arena, str_replace(arena, file, ".whl", ""), "-");
    if (!str_ends(file, ".whl") || parts.len < WHEEL_PARTS)
        return true;
    *version = parts.items[1];
    const char **tags = parts.items + parts.len - 3, *built_for = strstr(*version, TORCH);
    const char *torch = torch_expected(arena, manifest);
    if (built_for && torch && version_part(built_for += strlen(TORCH), 0) < 10 &&
        strchr(built_for, '.') && !str_eq(version_series(arena, built_for), torch))
        log_warn("%s is built for torch %s, and will probably not load beside torch %s (%s)", file,
                 version_series(arena, built_for), torch, wheel->where);
    if (python_fits(arena, manifest, tags[0], tags[1]) && platform_fits(arena, manifest, tags[2]))
        return true;
    error_usage(err, "%s does not fit the target (%s)", file, wheel->where);
    error_why(err, "It is for %s on %s. The manifest has Python %s, and %s Linux with glibc %s.",
              tags[0], tags[2], manifest->python.version, manifest->target.cpu,
              manifest->target.glibc);
    return error_hint(err, "name its build for those");
}

/* Whether it rules out every 2.x. */
static bool excludes_2(struct arena *arena, const struct requirement *requirement)
{
    for (int minor = 0; minor < 30; minor++)
        if (specifier_allows_series(arena, requirement->specifier,
                                    str_format(arena, "2.%d", minor)))
            return false;
    return true;
}

static bool check_line(struct arena *arena, const struct manifest *manifest,
                       const struct requirement *line, struct error *err)
{
    const char *name = line->name, *pin = requirement_pin(arena, line);
    if (interface_meeting(manifest, name)) {
        if (str_eq(name, ATTENTION_PACKAGE) && excludes_2(arena, line))
            log_warn("%s is met by a package with the interface of " ATTENTION_RELEASE
                     ", which has no flash_attn_unpadded_* functions (%s)",
                     line->text, line->where);
        return true;
    }
    if (!line->location &&
        (str_eq(name, "pytorch") || str_eq(name, "pytorch-cuda") || str_eq(name, "cudatoolkit"))) {
        error_usage(err, "%s is a conda package, which pip cannot install (%s)", name, line->where);
        return error_hint(err, "require \"torch\" instead, which brings its own CUDA libraries");
    }
    if (line->location && !check_wheel_name(arena, manifest, line, &pin, err))
        return false;
    const char *cuda = torch_stated_cuda(arena, name, pin ? pin : "");
    return torch_check_wheel(arena, manifest, name, pin ? pin : "", cuda, err) ||
           error_place(err, line->where);
}

static void warn_of_numpy(struct arena *arena, const struct manifest *manifest)
{
    const struct manifest_python *python = &manifest->python;
    const struct requirement *numpy = requirement_find(&python->requirements, "numpy");
    const struct requirement *limit = requirement_find(&python->constraints, "numpy");
    const char *torch = torch_expected(arena, manifest);
    if (numpy && torch && version_compare(torch, "2.3") < 0 &&
        version_compare(python->version, "3.9") >= 0 && !excludes_2(arena, numpy) &&
        !(limit && excludes_2(arena, limit)))
        log_warn("torch %s is built for NumPy 1, and tensor.numpy() fails with NumPy 2: require "
                 "\"numpy<2\" (%s)",
                 torch, numpy->where);
}

bool manifest_check_pins(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    if (!check_conflicts(arena, manifest, err) || !torch_check_request(arena, manifest, err))
        return false;
    vec_each (line, &manifest->python.requirements)
        if (!line->conditional && !check_line(arena, manifest, line, err))
            return false;
    warn_of_numpy(arena, manifest);
    return true;
}
