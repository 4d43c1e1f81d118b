/* The two ways that a bundle carries Python packages: installed, in an environment where no file
 * names its own place, or as a wheelhouse. See docs/python-environment.md. */
#include "archive/tree.h"
#include "audit/audit.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/version.h"
#include "pack/contents.h"
#include "python/byte_code.h"
#include "python/conda_parts.h"
#include "python/cuda_parts.h"
#include "python/wheel_install.h"

#include <fnmatch.h>
#include <string.h>

/* Change this whenever the same files would be installed to other bytes. */
#define LAYOUT "environment 2"

/* Modules of src/pack/files, each with the line that Python runs as it starts, in a virtual
 * environment that sees the bundle's packages too. */
static const struct hook {
    const char *module, *line;
    bool for_models;
} hooks[] = {
    {"_fabuild_venv",
     "import sys; sys.prefix == sys.base_prefix or __import__(\"_fabuild_venv\")\n", false},
    {"_fabuild_models", "import _fabuild_models\n", true},
};

/* NULL if the bundle has no use for it. */
static const char *hook_source(struct arena *arena, const struct contents *contents,
                               const struct hook *hook)
{
    return hook->for_models && contents->manifest->models.len == 0
               ? NULL
               : str_format(arena, "%s/src/pack/files/%s.py", contents->data_dir, hook->module);
}

static bool add_hooks(struct arena *arena, const struct contents *contents, const char *site,
                      struct error *err)
{
    for (const struct hook *hook = hooks; hook < hooks + ARRAY_LEN(hooks); hook++) {
        const char *source = hook_source(arena, contents, hook);
        if (source &&
            !(file_copy(source, path_join(arena, site, path_base(source)), 0666, err) &&
              file_write_text(str_format(arena, "%s/%s.pth", site, hook->module), hook->line, err)))
            return false;
    }
    return true;
}

/* The environment is a base, which is all that does not come from wheels, and the wheels. */
static struct digest base_key(struct arena *arena, const struct contents *contents)
{
    const struct lock_python *python = &contents->lock.python;
    struct artifacts conda = conda_parts_wanted(arena, python);
    struct artifacts cuda = cuda_parts_wanted(arena, contents->manifest, &contents->lock);
    struct strvec inputs = {0};
    strvec_add(arena, &inputs, LAYOUT, FABUILD_VERSION, python->version,
               python->conda.len ? "conda" : "");
    for (size_t i = 0; i < ARRAY_LEN(hooks); i++) {
        const char *source = hook_source(arena, contents, &hooks[i]);
        strvec_add(arena, &inputs, source ? file_read_optional(arena, source) : "");
    }
    artifacts_add_hashes(arena, &inputs, &conda);
    artifacts_add_hashes(arena, &inputs, &cuda);
    return step_key(&inputs);
}

/* libfoo.so.1 was a link to libfoo.so.1.2.3, and is now a copy. The loader asks only for that. */
static bool drop_long_names(struct arena *arena, const char *prefix, struct error *err)
{
    struct binary_list libraries = {0};
    if (!audit_collect(arena, prefix, "lib", AUDIT_FOREIGN, &libraries, err))
        return false;
    vec_each (library, &libraries) {
        const char *path = path_join(arena, prefix, library->path), *name = library->soname;
        if (name && strstr(name, ".so.") && !strstr(path, "/site-packages/") &&
            str_starts(path_base(path), str_format(arena, "%s.", name)) &&
            file_exists(path_join(arena, path_dir(arena, path), name)) &&
            !file_remove_tree(path, err))
            return false;
    }
    return true;
}

static bool install_base(struct arena *arena, const struct contents *contents, const char *prefix,
                         struct error *err)
{
    const struct lock_python *python = &contents->lock.python;
    const char *site = path_join(arena, prefix, wheel_site_packages(arena, python->version));
    struct artifacts cuda = cuda_parts_wanted(arena, contents->manifest, &contents->lock);
    return conda_parts_install(arena, python, prefix, err) &&
           (cuda.len == 0 || cuda_parts_install(arena, &cuda, prefix, err)) &&
           add_hooks(arena, contents, site, err) && tree_resolve_links(prefix, err) &&
           (python->conda.len == 0 || drop_long_names(arena, prefix, err)) &&
           byte_code_compile_interpreter(prefix, wheel_site_packages(arena, python->version), err);
}

static bool list_wheels(struct arena *arena, const struct contents *contents,
                        struct wheel_files *out, struct error *err)
{
    *out = (struct wheel_files){0};
    bool ok = wheels_add_locked(arena, &contents->lock.python.wheels, out, err);
    vec_each (wheel, &contents->own_wheels)
        vec_push(arena, out, *wheel);
    return ok;
}

static bool install(void *context, const char *prefix, struct error *err)
{
    const struct contents *contents = context;
    const struct lock_python *python = &contents->lock.python;
    SCRATCH(scratch);
    struct wheel_files wheels;
    log_info("installing Python %s and %zu wheels", python->version,
             python->wheels.len + contents->own_wheels.len);
    return list_wheels(scratch, contents, &wheels, err) &&
           install_base(scratch, contents, prefix, err) &&
           wheels_install_compiled(&wheels, prefix, python->version, err);
}

static bool amend(void *context, const char *prefix, struct error *err)
{
    const struct contents *contents = context;
    SCRATCH(scratch);
    struct wheel_files wheels;
    return list_wheels(scratch, contents, &wheels, err) &&
           wheels_amend(&wheels, prefix, contents->lock.python.version, err);
}

static bool add_launchers(struct arena *arena, const struct contents *contents, const char *prefix,
                          struct error *err)
{
    const char *version = contents->lock.python.version;
    char *launcher;
    struct strvec names;
    if (!activation_launcher(arena, contents, &launcher, err) ||
        !dir_list(arena, path_join(arena, prefix, "bin"), &names, err))
        return false;
    strvec_add(arena, &names, "python",
               str_format(arena, "python%s", version_series(arena, version)));
    strvec_each (name, &names)
        if (fnmatch(COMPILER_PROGRAMS, name, 0) != 0 &&
            !file_is_dir(path_join(arena, prefix, "bin", name)) &&
            !file_write_unflushed(path_join(arena, contents->root, "bin", name), launcher,
                                  strlen(launcher), 0777, err))
            return false;
    return true;
}

bool environment_add(struct arena *arena, struct contents *contents, struct error *err)
{
    struct strvec inputs = {0};
    artifacts_add_hashes(arena, &inputs, &contents->lock.python.wheels);
    for (size_t i = 0; i < contents->own_wheels.len; i++) {
        struct wheel_file *wheel = &contents->own_wheels.items[i];
        if (!sha256_file(wheel->path, &wheel->sha256, err))
            return false;
        vec_push(arena, &inputs, wheel->sha256.hex);
    }
    struct step step = {path_join(contents->arena, contents->root, "python"),
                        step_key(&inputs),
                        install,
                        contents,
                        .stem = work_path(contents->arena, contents->manifest, "environment"),
                        .amend = amend,
                        .base = base_key(arena, contents)};
    struct step_files files;
    contents->environment = step;
    if (!step_run(&step, err) || !step_list(arena, &step, &files, err))
        return false;
    vec_each (file, &files)
        contents_know(contents, path_join(arena, "python", file->path), &file->sha256);
    return add_launchers(arena, contents, step.dir, err);
}

static void require(struct buf *text, const char *file, const struct digest *digest)
{
    struct wheel_identity wheel = wheel_identify(text->arena, file);
    buf_printf(text, "%s==%s --hash=sha256:%s\n", wheel.name, wheel.version, digest->hex);
}

bool wheelhouse_add(struct arena *arena, const struct contents *contents, struct error *err)
{
    const char *folder = path_join(arena, contents->root, "wheels");
    const char *python = contents->manifest->python.version;
    struct buf text = {.arena = arena};
    struct wheel_files locked = {0};
    if (!wheels_add_locked(arena, &contents->lock.python.wheels, &locked, err))
        return false;
    /* install.sh reads this line. */
    buf_printf(&text, "# For Python %s\n", version_series(arena, python));
    for (size_t i = 0; i < locked.len; i++) {
        const struct wheel_file *wheel = &locked.items[i];
        if (!file_copy(wheel->path, path_join(arena, folder, wheel->name), 0666, err))
            return false;
        require(&text, wheel->name, &contents->lock.python.wheels.items[i].sha256);
    }
    vec_each (own, &contents->own_wheels) {
        struct digest digest;
        if (!sha256_file(own->path, &digest, err))
            return false;
        require(&text, own->name, &digest);
    }
    return file_write_text(path_join(arena, folder, "requirements.txt"), buf_text(&text), err) &&
           file_copy(path_join(arena, contents->data_dir, "src/pack/files/install.sh"),
                     path_join(arena, folder, "install.sh"), 0777, err);
}
