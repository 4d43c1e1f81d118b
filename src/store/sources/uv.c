#include "store/sources/uv.h"

#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "core/version.h"
#include "project/interfaces.h"
#include "store/sources/pip_failure.h"
#include "store/sources/settings.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>

static char *work_path(const struct uv *uv, const char *name)
{
    return path_join(uv->pip->arena, store_work_path(uv->pip->arena, uv->pip->store, "uv"), name);
}

static bool has_own_index(const struct value *settings)
{
    const struct value *indexes = value_get(settings, "index");
    for (size_t i = 0; indexes && i < indexes->len; i++) {
        const struct value *is_default = value_get(&indexes->items[i], "default");
        if (is_default && is_default->truth)
            return true;
    }
    return value_get(settings, "index-url");
}

/* Leaves a pylock.toml in the work folder, whose paths start at `base`. */
static bool run(const struct uv *uv, const struct strvec *args, const char *base, struct pins *out,
                struct error *err)
{
    const struct pip *pip = uv->pip;
    struct arena *arena = pip->arena;
    const char *folder = path_dir(arena, pip->manifest->python.project.path);
    struct strvec argv = {0}, changes = {0};
    strvec_add(arena, &argv, path_join(arena, pip->fetch->tools.bin, "uv"));
    strvec_extend(arena, &argv, args->items);
    strvec_add(arena, &argv, "--format=pylock.toml", "--color=never", "--no-python-downloads",
               "--python", pip->python, "--cache-dir", work_path(uv, "cache"),
               str_format(arena, "--project=%s", folder));
    strvec_extend(arena, &changes, pip->settings.items);
    settings_for_uv(arena, pip->manifest, has_own_index(uv->settings), &changes);
    struct proc_spec spec = {argv.items, proc_env_with(arena, changes.items),
                             .cwd = pip->manifest->dir};
    struct proc_result result;
    if (!proc_run(arena, &spec, &result, err))
        return false;
    if (result.status == 0)
        return file_write_text(work_path(uv, "pylock.toml"), result.out, err) &&
               pylock_select(pip, work_path(uv, "pylock.toml"), base, &uv->options, out, err);
    enum { KEPT = 700 }; /* at each end */
    const char *said = str_trim(arena, url_redact(arena, result.errors));
    if (strlen(said) > (size_t)2 * KEPT)
        said = str_format(arena, "%.*s\n...\n%s", KEPT, said, said + strlen(said) - KEPT);
    error_set(err, "uv failed with status %d:", result.status);
    error_why(err, "%s", said);
    /* Then the network has no part in it. */
    err->usage = str_eq(args->items[0], "export") || strstr(said, "Requested extra") ||
                 strstr(said, "dependency group") || strstr(said, "TOML parse error");
    if (err->usage)
        return error_wrap(err, "cannot use %s", pip->manifest->python.project.path);
    return pip_explain_backend(result.errors, err);
}

bool uv_export(const struct uv *uv, struct pins *out, struct error *err)
{
    struct arena *arena = uv->pip->arena;
    const struct project_file *project = &uv->pip->manifest->python.project;
    struct strvec args = {0};
    strvec_add(arena, &args, "export", "--frozen", "--no-default-groups");
    project_add_choices(arena, project, "", &args);
    return run(uv, &args, path_dir(arena, project->path), out, err);
}

/* uv prefers the versions and commits that its output file has already. */
static const char *earlier_pylock(const struct pip *pip)
{
    struct buf text = {.arena = pip->arena};
    buf_puts(&text, "lock-version = '1.0'\ncreated-by = 'fabuild'\npackages = [\n");
    vec_each (dist, &pip->earlier) {
        const struct git_origin *git = &dist->git;
        buf_printf(&text, "{name = '%s', version = '%s'", dist->name, dist->version);
        if (git->url)
            buf_printf(&text, ", vcs = {type = 'git', url = '''%s''', commit-id = '%s'", git->url,
                       git->commit);
        if (git->ref)
            buf_printf(&text, ", requested-revision = '''%s'''", git->ref);
        buf_puts(&text, git->url ? "}},\n" : "},\n");
    }
    buf_puts(&text, "]\n");
    return buf_text(&text);
}

static bool compile(const struct uv *uv, const struct strvec *args, struct pins *out,
                    struct error *err)
{
    return file_write_text(work_path(uv, "pylock.toml"), earlier_pylock(uv->pip), err) &&
           run(uv, args, work_path(uv, ""), out, err) && pins_check(uv->pip, out, false, err);
}

/* As pip's --prefer-binary does, takes an older wheel before a newer source package. */
static void prefer_wheels(const struct uv *uv, struct strvec *args, struct pins *pins)
{
    struct arena *arena = uv->pip->arena;
    struct strvec tried = pip_option_values(arena, &uv->options, "--no-binary");
    for (size_t i = 0; i < pins->len && !strvec_has(&tried, ":all:");) {
        const struct pin *pin = &pins->items[i++];
        if (!pin->sdist || strvec_has(&tried, pin->name))
            continue;
        struct pins better = {0};
        vec_push(arena, &tried, pin->name);
        vec_push(arena, args, str_format(arena, "--only-binary=%s", pin->name));
        if (compile(uv, args, &better, IGNORE_ERROR))
            *pins = better, i = 0;
        else
            args->items[--args->len] = NULL;
    }
}

/* They may hold passwords. */
static bool add_file(const struct uv *uv, const char *flag, const char *name,
                     const struct strvec *lines, struct strvec *args, struct error *err)
{
    const char *text = strvec_join(uv->pip->arena, lines, "\n");
    if (lines->len)
        vec_push(uv->pip->arena, args,
                 str_format(uv->pip->arena, "%s%s", flag, work_path(uv, name)));
    return file_write(work_path(uv, name), text, strlen(text), 0600, err);
}

static bool resolve(const struct uv *uv, const struct pip_request *request,
                    const struct strvec *overrides, const struct strvec *more, struct pins *out,
                    struct error *err)
{
    const struct manifest *manifest = uv->pip->manifest;
    struct arena *arena = uv->pip->arena;
    /* uv has a name for only some of the manylinux platforms. */
    int glibc = version_part(manifest->target.glibc, 1);
    glibc = glibc < 28 ? 17 : glibc < 31 ? 28 : glibc < 40 ? glibc : 40;
    struct strvec args = {0}, lines = {0};
    strvec_add(
        arena, &args, "pip", "compile", "--no-build-isolation", "--output-file",
        work_path(uv, "pylock.toml"),
        str_format(arena, "--python-platform=%s-manylinux_2_%d", manifest->target.cpu, glibc));
    strvec_extend(arena, &args, more->items);
    const char *no_index = settings_get(&uv->pip->settings, "PIP_NO_INDEX");
    if (no_index && fnmatch("@(1|true|yes|on)", no_index, FNM_EXTMATCH | FNM_CASEFOLD) == 0)
        vec_push(arena, &args, "--no-index");
    strvec_each (option, &uv->options)
        if (fnmatch("--@(no-index|@(no|only)-binary *)", option, FNM_EXTMATCH) == 0)
            vec_push(arena, &lines, option);
    strvec_extend(arena, &lines, request->requirements.items);
    if (!add_file(uv, "", "requirements.txt", &lines, &args, err) ||
        !add_file(uv, "--constraints=", "constraints.txt", &request->constraints, &args, err) ||
        !add_file(uv, "--overrides=", "overrides.txt", overrides, &args, err) ||
        !compile(uv, &args, out, err))
        return false;
    prefer_wheels(uv, &args, out);
    return true;
}

/* An override also takes the place of a requirement's marker. So an added interface is tried again
 * as one that cannot be had, with all else held still: that solves only if nothing needs it. */
static void drop_if_unasked(const struct uv *uv, const char *package, struct pip_request *request,
                            struct strvec *overrides, const struct strvec *more, struct pins *pins)
{
    struct arena *arena = uv->pip->arena;
    const char *stub = pip_stub(uv->pip, package);
    struct pip_request without = {.requirements = request->requirements};
    struct strvec others = {0};
    struct pins fewer = {0};
    bool chosen = false;
    strvec_extend(arena, &without.constraints, request->constraints.items);
    vec_each (pin, pins) {
        chosen |= str_eq(pin->name, package);
        if (*pin->version && !pip_stub(uv->pip, pin->name))
            vec_push(arena, &without.constraints,
                     str_format(arena, "%s==%s", pin->name, pin->version));
    }
    if (!stub || !chosen)
        return;
    strvec_add(arena, &without.constraints, stub, str_format(arena, "%s<0", package));
    strvec_each (line, overrides)
        if (!str_eq(line, stub))
            vec_push(arena, &others, line);
    if (resolve(uv, &without, &others, more, &fewer, IGNORE_ERROR))
        *request = without, *overrides = others, *pins = fewer;
}

bool uv_resolve(const struct uv *uv, const struct pip_request *request, const struct strvec *more,
                struct pins *out, struct error *err)
{
    struct pip_request narrowed = *request;
    struct strvec overrides = uv->pip->stubs;
    if (!resolve(uv, request, &overrides, more, out, err))
        return false;
    for (const struct interface *one = interfaces + 1; one < interfaces + INTERFACE_COUNT; one++)
        drop_if_unasked(uv, one->package, &narrowed, &overrides, more, out);
    return true;
}

static const char *index_secret(struct arena *arena, const struct value *index, const char *kind)
{
    const char *name = value_get_text(index, "name");
    char *variable = str_format(arena, "UV_INDEX_%s_%s", name ? name : "", kind);
    for (char *c = variable; *c; c++)
        *c = (char)(isalnum((unsigned char)*c) ? toupper((unsigned char)*c) : '_');
    return url_escape(arena, str_env(variable) ? str_env(variable) : "", "");
}

struct strvec uv_private_indexes(const struct uv *uv)
{
    struct arena *arena = uv->pip->arena;
    const struct value *indexes = value_get(uv->settings, "index");
    struct strvec urls = {0};
    for (size_t i = 0; indexes && i < indexes->len; i++) {
        const struct value *index = &indexes->items[i];
        const char *url = value_get_text(index, "url");
        const char *login = str_format(arena, "://%s:%s@", index_secret(arena, index, "USERNAME"),
                                       index_secret(arena, index, "PASSWORD"));
        if (url && !str_eq(login, "://:@"))
            url = str_replace(arena, url, "://", login);
        if (url && strchr(url, '@'))
            vec_push(arena, &urls, url);
    }
    return urls;
}
