/* Python and GCC find their own files from the place of the running program, and conda's libraries
 * find each other by $ORIGIN. What else a package says about its prefix is given a path that does
 * not exist; the launcher and `follow_prefix` cover the few cases where that matters. */
#include "python/conda_parts.h"

#include "archive/tree.h"
#include "core/file.h"
#include "core/path.h"
#include "python/conda_programs.h"
#include "python/wheel_install.h"
#include "store/prefix.h"

#include <fnmatch.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { SYSCONFIG_MAX = 1 << 20 };

/* A pattern's '*' does not match a '/', and a folder goes with all that it holds. */
static const struct surplus {
    const char *pattern;
    enum { ALWAYS, IF_A_LINK, IF_ONLY_PYTHON /* with no conda packages of the user's */ } when;
} surplus[] = {
    /* Programs that would hide the node's own, and what only conda reads. */
    {"bin/!(python3|" COMPILER_PROGRAMS ")", IF_ONLY_PYTHON},
    {"@(etc|python-scripts)", IF_ONLY_PYTHON},
    {"@(compiler_compat|*-conda_cos*)", ALWAYS},
    {"etc/conda", ALWAYS},
    {"bin/.*", ALWAYS},
    {"share/doc", ALWAYS},
    /* Two thousand terminals that nobody has any more. */
    {"lib/terminfo", ALWAYS},
    {"share/terminfo/*/!(alacritty|ansi|dumb|foot|linux|putty*|rxvt*|screen*|tmux*|vt???|xterm*)",
     ALWAYS},
    /* What serves only to build against the interpreter's libraries. */
    {"include/@(*.h|[!p]*)", IF_ONLY_PYTHON},
    {"lib/@(*.a|cmake|pkgconfig)", IF_ONLY_PYTHON},
    /* Links would become copies, and these are large. */
    {"lib/@(libpython*.so|libcrypto.so|python3.*)", IF_A_LINK},
    {"lib/gcc/*/*/libstdc++.so.*", IF_A_LINK},
    {"*-gnu/lib/libstdc++.so*", ALWAYS},
    /* Sanitizers, Objective-C, link-time optimisation, and parts of glibc that nothing links. */
    {"lib/lib*san*", ALWAYS},
    {"*-gnu/lib/lib*san*", ALWAYS},
    {"lib/gcc/*/*/lib*san*", ALWAYS},
    {"libexec/gcc/*/*/@(lto1|cc1obj*)", ALWAYS},
    {"bin/*-lto-dump", ALWAYS},
    {"*/sysroot/*bin", ALWAYS},
    {"*/sysroot/usr/@(*bin|libexec)", ALWAYS},
    {"*/sysroot/lib64/gconv", ALWAYS},
    {"*/sysroot/usr/lib64/gconv", ALWAYS},
};

/* For the end of the module that holds sysconfig's variables. */
static const char follow_prefix[] = "\n"
                                    "# Added by fabuild, so that these paths follow the bundle.\n"
                                    "import sys\n"
                                    "build_time_vars = {\n"
                                    "    key: value.replace(\"" NOWHERE
                                    "\", sys.base_prefix) if isinstance(value, str) else value\n"
                                    "    for key, value in build_time_vars.items()\n"
                                    "}\n";

static const char pip_script[] = WHEEL_SHEBANG "\n"
                                               "import runpy\n"
                                               "runpy.run_module(\"pip\", run_name=\"__main__\")\n";

static bool is_surplus(const char *name, const struct stat *info, bool only_python)
{
    for (size_t i = 0; i < ARRAY_LEN(surplus); i++)
        if (fnmatch(surplus[i].pattern, name, FNM_PATHNAME | FNM_EXTMATCH) == 0 &&
            (surplus[i].when != IF_A_LINK || S_ISLNK(info->st_mode)) &&
            (surplus[i].when != IF_ONLY_PYTHON || only_python))
            return true;
    return str_eq(path_base(name), "__pycache__");
}

static bool prune(const char *root, const char *folder, bool only_python, struct error *err)
{
    SCRATCH(scratch);
    struct strvec names;
    bool ok = dir_list(scratch, path_join(scratch, root, folder), &names, err);
    for (size_t i = 0; ok && i < names.len; i++) {
        const char *name = path_join(scratch, folder, names.items[i]);
        const char *path = path_join(scratch, root, name);
        struct stat info;
        if (lstat(path, &info) != 0)
            ok = error_errno(err, "cannot read %s", path);
        else if (is_surplus(name, &info, only_python))
            ok = file_remove_tree(path, err);
        else if (S_ISDIR(info.st_mode))
            ok = prune(root, name, only_python, err);
    }
    rmdir(path_join(scratch, root, folder)); /* if that left it empty */
    return ok;
}

static bool is_wanted(const struct lock_python *python, const struct artifact *package)
{
    if (str_starts(package->name, "ld_impl"))
        return python->compiler.len + python->conda.len > 0;
    SCRATCH(scratch);
    return !artifact_named(&python->wheels,
                           conda_python_name(scratch, package->name, package->file));
}

struct artifacts conda_parts_wanted(struct arena *arena, const struct lock_python *python)
{
    struct artifacts wanted = {0};
    vec_each (package, &python->interpreter)
        if (is_wanted(python, package))
            vec_push(arena, &wanted, *package);
    vec_each (package, &python->compiler)
        vec_push(arena, &wanted, *package);
    return wanted;
}

static bool patch_sysconfig(struct arena *arena, const char *library, struct error *err)
{
    struct strvec names;
    if (!dir_list(arena, library, &names, err))
        return false;
    strvec_each (name, &names) {
        const char *path = path_join(arena, library, name);
        char *text;
        if (fnmatch("_sysconfigdata_*.py", name, 0) == 0 &&
            !(file_read(arena, path, SYSCONFIG_MAX, &text, NULL, err) &&
              file_write_text(path, str_format(arena, "%s%s", text, follow_prefix), err)))
            return false;
    }
    return true;
}

/* The launcher puts lib/runtime on LD_LIBRARY_PATH. All of lib/ there would give the node's own
 * programs another OpenSSL and ncurses. */
static bool set_runtime_apart(struct arena *arena, const char *prefix, struct error *err)
{
    static const char *const names[] = {"libstdc++.so.6", "libgcc_s.so.1"};
    for (size_t i = 0; i < ARRAY_LEN(names); i++) {
        const char *from = path_join(arena, prefix, "lib", names[i]);
        if (file_exists(from) &&
            !tree_copy(prefix, from, path_join(arena, prefix, "lib/runtime", names[i]), err))
            return false;
    }
    return true;
}

/* Of the interpreter's several names, only this one stays. */
static bool name_interpreter(struct arena *arena, const char *prefix, struct error *err)
{
    const char *name = path_join(arena, prefix, "bin/python3"), *file = path_real(arena, name);
    return (file && rename(file, name) == 0) || error_errno(err, "cannot install %s", name);
}

/* pyvenv.cfg turns off the user's site-packages, however the interpreter is started. */
bool conda_parts_install(struct arena *arena, const struct lock_python *python, const char *prefix,
                         struct error *err)
{
    struct artifacts packages = conda_parts_wanted(arena, python);
    const char *site = path_join(arena, prefix, wheel_site_packages(arena, python->version));
    struct store store;
    return store_open(arena, &store, err) &&
           prefix_unpack(&store, &packages, prefix, NOWHERE, err) &&
           name_interpreter(arena, prefix, err) && prune(prefix, "", python->conda.len == 0, err) &&
           (python->conda.len == 0 || conda_programs_prepare(prefix, site, err)) &&
           patch_sysconfig(arena, path_dir(arena, site), err) &&
           set_runtime_apart(arena, prefix, err) &&
           file_write_text(path_join(arena, prefix, "pyvenv.cfg"),
                           "include-system-site-packages = false\n", err) &&
           file_write(path_join(arena, prefix, "bin/pip"), pip_script, strlen(pip_script), 0777,
                      err);
}
