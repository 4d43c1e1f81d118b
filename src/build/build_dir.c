#include "build/build_dir.h"

#include "archive/extract.h"
#include "build/uses.h"
#include "core/file.h"
#include "core/offline.h"
#include "core/path.h"
#include "core/proc.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LOG_MAX_BYTES = 1 << 30 };

char *build_dir_prefix(const struct build_dir *build)
{
    return path_join(build->builder->arena, "/opt", build->package->recipe.name);
}

static char *sm_text(const struct build_dir *build, const char *format, const char *separator)
{
    struct arena *arena = build->builder->arena;
    struct strvec words = {0};
    vec_each (sm, &build->package->sm) {
        int number = sm->number;
        const char *word =
            str_replace(arena, format, "{major}", str_format(arena, "%d", number / 10));
        vec_push(arena, &words,
                 str_replace(arena, word, "{minor}", str_format(arena, "%d", number % 10)));
    }
    return strvec_join(arena, &words, separator);
}

const char *build_dir_expand(const struct build_dir *build, const char *text)
{
    struct arena *arena = build->builder->arena;
    const struct recipe *recipe = &build->package->recipe;
    const char *const values[][2] = {
        {"{sm}", sm_text(build, recipe->sm.format ? recipe->sm.format : "{major}{minor}",
                         recipe->sm.separator ? recipe->sm.separator : ";")},
        {"{jobs}", str_format(arena, "%u", build->jobs)},
        {"{prefix}", build_dir_prefix(build)},
        {"{cuda}", build_dir_path(build, "cuda")},
        {"{destdir}", build_dir_path(build, BUILD_DIR_OUT)},
    };
    for (size_t i = 0; i < ARRAY_LEN(values); i++)
        text = str_replace(arena, text, values[i][0], values[i][1]);
    return text;
}

void build_dir_apply_env(const struct build_dir *build, struct strvec *env)
{
    const struct strvec *own = &build->package->recipe.env;
    strvec_each (setting, own) {
        const char *entry = build_dir_expand(build, setting);
        size_t at = 0, name_len = strcspn(entry, "=") + 1;
        while (at < env->len && strncmp(env->items[at], entry, name_len) != 0)
            at++;
        if (at < env->len)
            env->items[at] = entry;
        else
            vec_push(build->builder->arena, env, entry);
    }
}

static void put(struct build_dir *build, const char *name, const char *value)
{
    struct arena *arena = build->builder->arena;
    vec_push(arena, &build->env, str_format(arena, "%s=%s", name, value));
}

/* The interpreter remembers flags that name its own prefix, an RPATH among them. */
static void put_python(struct build_dir *build, struct strvec *path)
{
    struct arena *arena = build->builder->arena;
    const struct build_python *python = build->python;
    struct strvec sites = {0};
    vec_push(arena, path, path_dir(arena, python->interpreter.program));
    vec_push(arena, &sites, path_join(arena, build->builder->data, USES_TRACER));
    put(build, "FABUILD_IMPORT_TRACE", build_dir_path(build, BUILD_DIR_IMPORTS));
    strvec_each (layer, &python->layers) {
        vec_push(arena, &sites, path_join(arena, layer, python->site));
        vec_push(arena, path, path_join(arena, layer, "bin"));
    }
    put(build, "PYTHONPATH", strvec_join(arena, &sites, ":"));
    put(build, "PYTHONPYCACHEPREFIX", path_join(arena, build->builder->place.scratch, "pycache"));
    strvec_add(arena, &build->env, "PYTHONNOUSERSITE=1", "PYTHONHASHSEED=0", "PYTHONUTF8=1",
               "PIP_NO_INDEX=1", "PIP_CONFIG_FILE=/dev/null", "PIP_DISABLE_PIP_VERSION_CHECK=1",
               "CFLAGS=-O2 -DNDEBUG", "CXXFLAGS=-O2 -DNDEBUG", "LDSHARED=gcc -shared",
               "LDCXXSHARED=g++ -shared", "PYTORCH_NVCC=nvcc", "TORCH_DONT_CHECK_COMPILER_ABI=1");

    /* The tree has no history, from which these would work out its version. */
    static const char *const from_tags[] = {
        "SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "PBR_VERSION",
        "POETRY_DYNAMIC_VERSIONING_BYPASS", "UV_DYNAMIC_VERSIONING_BYPASS"};
    const struct artifact *dist = &build->package->sdist->dist;
    for (size_t i = 0; (dist->folder || dist->git.url) && i < ARRAY_LEN(from_tags); i++)
        put(build, from_tags[i], dist->version);
}

/* The tools go by bare names, since few builds quote a compiler's path. */
static void make_env(struct build_dir *build)
{
    struct arena *arena = build->builder->arena;
    const struct strvec *base = &build->builder->tools.env;
    const char *jobs = str_format(arena, "%u", build->jobs);
    struct strvec path = {0};
    vec_push(arena, &path, build_dir_path(build, "bin"));
    if (build->python)
        put_python(build, &path);
    strvec_each (entry, base)
        if (str_starts(entry, "PATH="))
            vec_push(arena, &path, str_after(entry, "PATH="));
        else if (!str_starts(entry, "TMPDIR="))
            vec_push(arena, &build->env, entry);
    put(build, "PATH", strvec_join(arena, &path, ":"));
    put(build, "HOME", build_dir_path(build, "tmp"));
    put(build, "TMPDIR", build_dir_path(build, "tmp"));
    put(build, "GIT_CEILING_DIRECTORIES", build->root); /* the user's repository is not its own */
    put(build, "CUDA_HOME", build_dir_path(build, "cuda"));
    put(build, "TORCH_CUDA_ARCH_LIST", sm_join(arena, &build->package->sm, ";"));
    put(build, "CUDAARCHS", sm_text(build, "{major}{minor}-real", ";"));
    put(build, "MAX_JOBS", jobs);
    put(build, "CMAKE_BUILD_PARALLEL_LEVEL", jobs);
    put(build, "MAKEFLAGS", str_format(arena, "-j%s", jobs));
    strvec_add(arena, &build->env, "CC=gcc", "CXX=g++", "NVCC=nvcc", "TZ=UTC", BUILD_DIR_EPOCH);
    build_dir_apply_env(build, &build->env);
}

static bool describe_failure(const struct build_dir *build, const char *command, off_t start,
                             int status, struct error *err)
{
    SCRATCH(scratch);
    char *log;
    size_t len;
    if (file_read(scratch, build->log, LOG_MAX_BYTES, &log, &len, err)) {
        error_set(err, "cannot build %s: %s failed with status %d", build->package->recipe.name,
                  command, status);
        const char *own = (size_t)start < len ? log + start : "";
        log_quote(build->log, own + strcspn(own, "\n"), err); /* past the command */
        error_hint(err, "its tree is in %s until the next compile",
                   build_dir_path(build, BUILD_DIR_TREE));
    }
    return false;
}

bool build_dir_run(const struct build_dir *build, const char *const *argv, struct error *err)
{
    struct proc_spec spec = {argv, build->env.items, build_dir_path(build, BUILD_DIR_TREE),
                             .offline = offline_is_possible()};
    int log = open(build->log, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0666), status = 0;
    if (log < 0)
        return error_errno(err, "cannot write %s", build->log);
    off_t start = lseek(log, 0, SEEK_END);
    pid_t pid;
    bool started = proc_spawn_logged(spec, log, &pid, err);
    close(log);
    if (!started)
        return false;
    while (waitpid(pid, &status, 0) < 0)
        if (errno != EINTR)
            return error_errno(err, "cannot wait for %s", argv[0]);
    struct proc_result result;
    proc_decode_status(status, &result);
    return result.status == 0 ||
           describe_failure(build, path_base(argv[0]), start, result.status, err);
}

/* Most archives hold one folder, which is then the tree. */
static bool unpack(const struct build_dir *build, struct error *err)
{
    struct arena *arena = build->builder->arena;
    const struct store *store = &build->builder->store;
    const char *top = build_dir_path(build, "unpacked");
    struct strvec names;
    if (build->package->folder)
        return folder_copy(build->package->folder, build_dir_path(build, BUILD_DIR_TREE), err);
    if (!store_require(store, &build->package->archive, err) || !dir_make(top, err) ||
        !extract_archive(store_path(arena, store, &build->package->archive), top, NULL, err) ||
        !dir_list(arena, top, &names, err))
        return error_wrap(err, "cannot unpack the sources of %s", build->package->recipe.name);
    if (names.len == 1 && file_is_dir(path_join(arena, top, names.items[0])))
        top = path_join(arena, top, names.items[0]);
    return dir_replace(top, build_dir_path(build, BUILD_DIR_TREE), err);
}

static bool apply_patches(const struct build_dir *build, struct error *err)
{
    const struct recipe *recipe = &build->package->recipe;
    const char *copy = build_dir_path(build, "patch");
    const char *const diff[] = {"patch", "-p1", "--force", "--no-backup-if-mismatch",
                                "-i",    copy,  NULL};
    const char *const program[] = {"python3", copy, NULL};
    vec_each (patch, &recipe->patches)
        if (!file_write(copy, patch->data, patch->len, 0666, err) ||
            !build_dir_run(build, str_ends(patch->path, ".py") ? program : diff, err))
            return error_wrap(err, "cannot apply %s", patch->path);
    return true;
}

/* A Makefile that does not quote DESTDIR would install, or delete, somewhere else. */
static bool check_root(const struct build_dir *build, struct error *err)
{
    const char *special =
        strpbrk(build->root, build->python ? NVCC_SPECIALS : NVCC_SPECIALS " \t'()&;|<>*?[#");
    if (!special)
        return true;
    const char *dir = build->builder->manifest->dir;
    error_set(err, "cannot build %s under %s", build->package->recipe.name, dir);
    error_why(err, "Its build system would misread the '%c' in that path.", *special);
    return error_hint(err, "move the project, or make its .fabuild a link to a plainer path");
}

bool build_dir_open(struct build_dir *build, struct error *err)
{
    struct arena *arena = build->builder->arena;
    const char *scratch = build->builder->place.scratch;
    char *root = str_format(arena, "%s/%s.XXXXXX", scratch, build->package->recipe.name);
    build->links = build->env = (struct strvec){0};
    if (!dir_make(scratch, err) || !dir_make(path_dir(arena, build->log), err))
        return false;
    build->root = mkdtemp(root) ? path_real(arena, root) : NULL;
    if (!build->root)
        return error_errno(err, "cannot make a folder in %s", scratch);
    make_env(build);
    return check_root(build, err) && dir_make(build_dir_path(build, "tmp"), err) &&
           dir_make(build_dir_path(build, BUILD_DIR_OUT), err) && unpack(build, err) &&
           apply_patches(build, err);
}
