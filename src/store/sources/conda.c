#include "store/sources/conda.h"

#include "core/file.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "project/document.h"
#include "store/sources/settings.h"

#include <string.h>
#include <unistd.h>

enum { QUOTED_LINES_MAX = 12 };

#define OWN_CLIENT "rattler_client.py"

#define CACHED_ELSEWHERE "If /etc/conda sets pkgs_dirs, use micromamba: conda cannot leave it out."

static char *work_path(struct arena *arena, const struct store *store, const char *name)
{
    return path_join(arena, store_work_path(arena, store, "conda"), name);
}

bool conda_find_client(struct arena *arena, const char **client, struct error *err)
{
    /* Fastest first. The variables find a client that the shell knows only as a function. */
    const char *candidates[] = {proc_find(arena, "micromamba"), str_env("MAMBA_EXE"),
                                proc_find(arena, "mamba"), proc_find(arena, "conda"),
                                str_env("CONDA_EXE")};
    for (size_t i = 0; i < ARRAY_LEN(candidates); i++) {
        *client = candidates[i];
        if (*client && access(*client, X_OK) == 0)
            return true;
    }
    const char *data;
    if (proc_find(arena, "python3") && path_data_dir(arena, &data, err)) {
        *client = path_join(arena, data, "src/store/sources", OWN_CLIENT);
        return true;
    }
    error_set(err, "no conda client was found, and the toolchain comes from conda-forge");
    error_why(err, "fabuild looks on PATH for micromamba, mamba or conda, and then for a python3 "
                   "whose pip can get\npy-rattler. Your site may have one (module avail).");
    return error_hint(err, "put one on PATH; or, to use this machine's nvcc and GCC, set "
                           "\"toolchain.from\" to \"system\"");
}

const char *conda_client_name(const char *client)
{
    return str_ends(client, OWN_CLIENT) ? "py-rattler" : path_base(client);
}

/* With --json, each client puts its complaint somewhere else. */
static const char *complaint(struct arena *arena, const struct value *answer,
                             const struct proc_result *result)
{
    const char *text = value_get_text(answer, "message");
    const struct value *log = value_get(answer, "log_history");
    for (size_t i = 0; !text && log && i < log->len; i++) {
        const char *level = value_get_text(&log->items[i], "level");
        if (str_eq(level, "error") || str_eq(level, "critical"))
            text = value_get_text(&log->items[i], "message");
    }
    if (!text)
        text = result->errors[0] ? result->errors : result->out;
    struct strvec lines = str_split(arena, url_redact(arena, text), "\r\n");
    if (lines.len > QUOTED_LINES_MAX)
        lines.len = QUOTED_LINES_MAX;
    return strvec_join(arena, &lines, "\n");
}

/* Runs `CLIENT install ARGS` on an empty environment, with a package cache of our own; `create`
 * would add to the user's list of environments. `*answer` is what it printed, or NULL if that is
 * not JSON. */
static bool run_client(struct arena *arena, const struct store *store, const struct strvec *args,
                       const char *glibc, const struct value **answer, struct error *err)
{
    const char *client, *prefix = work_path(arena, store, "prefix");
    if (!conda_find_client(arena, &client, err) ||
        !file_write_text(path_join(arena, prefix, "conda-meta/history"), "", err) ||
        !dir_make(work_path(arena, store, "pkgs"), err))
        return false;
    struct strvec argv = {0}, changes = {0};
    if (str_ends(client, OWN_CLIENT)) {
        strvec_add(arena, &argv, "python3", "-B", client, "install");
        vec_push(arena, &changes,
                 str_format(arena, "FABUILD_CLIENT_DIR=%s/toolchains", store->cache));
    } else {
        strvec_add(arena, &argv, client, "install");
        if (!settings_for_conda(arena, client, work_path(arena, store, "rc"), &argv, &changes, err))
            return false;
    }
    strvec_add(arena, &argv, "--json", "--yes", "--no-pin", "--prefix", prefix,
               "--override-channels", "--channel", FROM_CONDA_FORGE);
    strvec_extend(arena, &argv, args->items);
    /* Relative, since clients split this variable at commas and the like. An empty override hides
     * this machine's driver, which has no bearing on a compiler. */
    strvec_add(arena, &changes, "CONDA_PKGS_DIRS=pkgs",
               "CONDA_OVERRIDE_CUDA=", "CONDA_OVERRIDE_GLIBC",
               str_format(arena, "CONDA_SUBDIR=%s", CONDA_SUBDIR),
               str_format(arena, "TMPDIR=%s", work_path(arena, store, "")));
    if (glibc)
        vec_push(arena, &changes, str_format(arena, "CONDA_OVERRIDE_GLIBC=%s", glibc));
    struct proc_spec spec = {.argv = argv.items,
                             .env = proc_env_with(arena, changes.items),
                             .cwd = work_path(arena, store, "")};
    struct proc_result result;
    if (!proc_run(arena, &spec, &result, err))
        return false;
    if (!document_parse(arena, client, result.out, strlen(result.out), answer, err))
        *answer = NULL;
    if (result.status == 0)
        return true;
    error_set(err, "%s failed with status %d:", conda_client_name(client), result.status);
    return error_why(err, "%s", complaint(arena, *answer, &result));
}

static bool read_package(struct arena *arena, const struct value *record, struct artifact *out,
                         struct error *err)
{
    const char *sha256 = value_get_text(record, "sha256"), *size = value_get_text(record, "size");
    const char *license = value_get_text(record, "license");
    *out = (struct artifact){
        .name = value_get_text(record, "name"),
        .version = value_get_text(record, "version"),
        .source = SOURCE_CONDA,
        .channel = FROM_CONDA_FORGE,
        .subdir = value_get_text(record, "subdir"),
        .file = value_get_text(record, "fn"),
        .license = license ? license : "",
        .depends = value_texts(arena, value_get(record, "depends")),
    };
    if (out->name && out->version && out->subdir && out->file && sha256 && size &&
        digest_parse(sha256, &out->sha256) && str_to_u64(size, INT64_MAX, &out->size))
        return true;
    error_set(err, "the conda client gave no file name, size or SHA-256 for %s",
              out->name ? out->name : "a package");
    return error_why(err, CACHED_ELSEWHERE);
}

bool conda_resolve(struct arena *arena, const struct store *store, const char *const *specs,
                   const char *glibc, struct artifacts *out, struct error *err)
{
    struct strvec args = {0};
    strvec_add(arena, &args, "--dry-run");
    strvec_extend(arena, &args, specs);
    const struct value *answer;
    if (!run_client(arena, store, &args, glibc, &answer, err))
        return false;

    /* conda gives whole records only under FETCH, and mamba may give only LINK. */
    const struct value *actions = value_get(answer, "actions");
    const struct value *link = value_get(actions, "LINK"), *fetch = value_get(actions, "FETCH");
    const struct value *records = link && fetch && fetch->len == link->len ? fetch : link;
    if (!records || records->len == 0)
        return error_set(err, "the conda client's answer lists no packages");
    vec_each (record, records) {
        struct artifact package;
        if (!read_package(arena, record, &package, err))
            return false;
        if (!artifact_named(out, package.name))
            vec_push(arena, out, package);
    }
    artifacts_sort(out);
    return true;
}

const char *conda_exact_spec(struct arena *arena, const struct artifact *package)
{
    const char *dash = strrchr(package->file, '-'), *build = dash ? dash + 1 : "";
    const char *extension = strstr(build, str_ends(build, ".conda") ? ".conda" : ".tar.bz2");
    return str_format(arena, "%s ==%s %.*s", package->name, package->version,
                      extension ? (int)(extension - build) : 0, build);
}

/* Even with --no-deps a client solves, so CUDA's packages and the rest go apart here too. */
static bool download_set(struct arena *arena, const struct store *store,
                         const struct artifacts *packages, bool cuda, struct error *err)
{
    struct strvec args = {0};
    vec_each (package, packages)
        if (str_starts(package->name, "cuda-") == cuda)
            vec_push(arena, &args, conda_exact_spec(arena, package));
    if (args.len == 0)
        return true;
    strvec_add(arena, &args, "--download-only", "--no-deps");
    const struct value *answer;
    return run_client(arena, store, &args, NULL, &answer, err);
}

/* Clients lay out their caches in different ways, so the file is looked for by name. */
static bool import(struct arena *arena, const struct store *store, const struct strvec *files,
                   const struct artifact *package, struct error *err)
{
    strvec_each (file, files) {
        if (!str_eq(path_base(file), package->file))
            continue;
        const char *path = path_join(arena, work_path(arena, store, "pkgs"), file);
        return store_add(store, path, &package->sha256, err);
    }
    error_set(err, "the conda client did not deliver it");
    return error_why(err, CACHED_ELSEWHERE);
}

bool conda_download(struct arena *arena, const struct store *store,
                    const struct artifacts *packages, struct error *err)
{
    if (packages->len == 0)
        return true;
    const char *client;
    if (!conda_find_client(arena, &client, err))
        return error_hint(err, "put one on PATH, or get the locked files with: fabuild fetch "
                               "--mirror URL");
    struct strvec files;
    if (!download_set(arena, store, packages, false, err) ||
        !download_set(arena, store, packages, true, err)) {
        error_wrap(err, "cannot download from " FROM_CONDA_FORGE);
        return error_hint(err, "check the network and run it again; if a package is gone, run: "
                               "fabuild fetch --update");
    }
    if (!dir_list_tree(arena, work_path(arena, store, "pkgs"), &files, err))
        return false;
    vec_each (package, packages) {
        if (import(arena, store, &files, package, err))
            continue;
        error_wrap(err, "cannot get %s as the lock has it", package->file);
        return err->hint[0] ? false : error_hint(err, "make a new lock: fabuild fetch --update");
    }
    return true;
}

bool conda_tidy(struct arena *arena, const struct store *store, struct error *err)
{
    return file_remove_tree(work_path(arena, store, ""), err);
}
