#include "store/fetch.h"

#include "core/log.h"
#include "core/path.h"
#include "core/ticker.h"
#include "core/url.h"
#include "core/version.h"
#include "store/download.h"
#include "store/prefix.h"
#include "store/room.h"
#include "store/sources/hub.h"

#include <gnu/libc-version.h>

struct job {
    struct fetch fetch;
    bool offline;
    const char *mirror;    /* as a URL, or NULL */
    struct file_lock lock; /* the store's; fd is -1 until it is needed */
    bool lock_is_new;      /* and so is written, once all else has worked */
    size_t downloaded;     /* how many files the store has lacked so far */
};

static bool read_options(struct job *job, const struct fetch_options *options, struct error *err)
{
    if (options->locked && (options->update || options->update_packages.len))
        return error_usage(err, "--locked and --update%s contradict each other",
                           options->update ? "" : "-package");
    job->offline = options->offline;
    job->mirror = options->mirror;
    if (job->mirror && file_is_dir(job->mirror))
        job->mirror = url_of_path(job->fetch.arena, job->mirror);
    if (job->mirror && !url_is_supported(job->mirror))
        return error_usage(err, "--mirror takes a folder, or a URL with the scheme " URL_SCHEMES);
    if (job->mirror && options->offline && !url_is_local(job->mirror))
        return error_usage(err, "with --offline, --mirror must be a folder");
    return true;
}

/* It is left until a network is needed, so that a full cache is only read, and can be another
 * user's or on a read-only file system. */
static bool lock_store(struct job *job, struct error *err)
{
    return job->lock.fd >= 0 || store_lock(&job->fetch.store, &job->lock, err);
}

static struct artifacts still_missing(const struct fetch *fetch, const struct artifacts *files)
{
    struct artifacts missing = {0};
    vec_each (file, files)
        if (!store_has(&fetch->store, &file->sha256))
            vec_push(fetch->arena, &missing, *file);
    return missing;
}

/* Empty if the file is left to a client. A mirror is a conda mirror, a copy of a store, or a plain
 * folder of the files. */
static struct strvec urls_of(const struct job *job, const struct artifact *file)
{
    struct arena *arena = job->fetch.arena;
    const struct source_type *source = source_types[file->source];
    const char *home = source->url ? source->url(&job->fetch, file) : NULL;
    const char *places[] = {
        file->channel ? path_join(arena, file->channel, file->subdir, file->file) : "",
        file->sha256.hex,
        home ? url_file_name(arena, home) : file->file,
    };
    struct strvec urls = {0};
    for (size_t i = 0; job->mirror && i < ARRAY_LEN(places); i++)
        if (*places[i])
            vec_push(arena, &urls, url_join(arena, job->mirror, places[i]));
    if (home && (!job->offline || url_is_local(home)))
        vec_push(arena, &urls, home);
    return urls;
}

static bool check_reachable(const struct job *job, const struct artifacts *missing,
                            struct error *err)
{
    struct strvec names = {0};
    for (size_t i = 0; job->offline && i < missing->len; i++)
        if (urls_of(job, &missing->items[i]).len == 0)
            vec_push(job->fetch.arena, &names, missing->items[i].file);
    if (names.len == 0)
        return true;
    error_set(err, "cannot fetch offline: the cache %s lacks %zu of the locked files",
              job->fetch.store.cache, names.len);
    error_why(err, "The first is %s.", names.items[0]);
    return error_hint(
        err,
        "run it without --offline, or bring them from a full cache with: fabuild cache export");
}

static bool open_python(struct fetch *fetch, const struct lock *lock, struct error *err)
{
    struct interpreter interpreter;
    if (!interpreter_open(fetch->arena, &fetch->store, lock, &interpreter, err))
        return false;
    fetch->python = interpreter.program;
    fetch->python_version = artifact_named(&lock->python.interpreter, CONDA_PYTHON)->version;
    fetch->conda = &lock->python;
    return project_tools_open(fetch->arena, &fetch->store, &lock->python, &fetch->tools, err);
}

static bool open_hub(struct fetch *fetch, const struct lock_hub *hub, struct error *err)
{
    return prefix_open(fetch->arena, &fetch->store, &hub->client, &fetch->hub_client, err);
}

/* Files with a URL go first, all at once. Then each client gets those that were solved together;
 * the lock lists the interpreter before anything that needs it. */
static bool download(struct job *job, const struct lock *lock, const struct artifacts *missing,
                     struct error *err)
{
    struct fetch *fetch = &job->fetch;
    struct download_list direct = {0};
    struct artifacts rest = {0}, batch = {0};
    vec_each (file, missing) {
        struct download download = {file->file, urls_of(job, file), file->sha256, file->size};
        if (download.urls.len)
            vec_push(fetch->arena, &direct, download);
        else
            vec_push(fetch->arena, &rest, *file);
    }
    if (!download_all(&fetch->store, &direct, err))
        return false;
    for (size_t i = 0; i < rest.len; i++) {
        const struct artifact *file = &rest.items[i];
        const struct source_type *source = source_types[file->source];
        vec_push(fetch->arena, &batch, *file);
        if (i + 1 < rest.len && file[1].source == file->source && file[1].set == file->set)
            continue;
        if ((source->runs_python && !open_python(fetch, lock, err)) ||
            (file->source == SOURCE_HUB && !open_hub(fetch, &lock->hub, err)) ||
            !source->download(fetch, &batch, err))
            return false;
        batch = (struct artifacts){0};
    }
    return true;
}

/* Brings the files that a lock names into the store. */
static bool fill(struct job *job, const struct lock *lock, struct error *err)
{
    struct artifacts files = lock_list_files(job->fetch.arena, lock);
    struct artifacts missing = still_missing(&job->fetch, &files);
    if (!check_reachable(job, &missing, err))
        return false;
    /* Whoever held the store's lock before us may have brought them. */
    if (missing.len && job->lock.fd < 0) {
        if (!lock_store(job, err))
            return false;
        missing = still_missing(&job->fetch, &missing);
    }
    if (missing.len == 0)
        return true;
    job->downloaded += missing.len;
    return room_require(&job->fetch.store, &missing, err) && download(job, lock, &missing, err);
}

enum part { PART_TOOLCHAIN, PART_PYTHON };

static bool may_resolve(struct job *job, struct error *err)
{
    struct fetch *fetch = &job->fetch;
    if (job->offline) {
        error_set(err, "cannot make %s offline", lock_path(fetch->arena, fetch->manifest));
        return error_hint(err, "on a machine with a network, run: %s",
                          manifest_command(fetch->arena, fetch->manifest, "fetch"));
    }
    return lock_store(job, err);
}

static bool resolve(struct job *job, enum part part, struct lock *lock, struct error *err)
{
    struct fetch *fetch = &job->fetch;
    if (!may_resolve(job, err))
        return false;
    for (size_t i = 0; i < SOURCE_COUNT; i++) {
        const struct source_type *source = source_types[i];
        source_resolver *resolver =
            part == PART_PYTHON ? source->resolve_python : source->resolve_toolchain;
        if (!resolver)
            continue;
        /* The interpreter is downloaded before the lock is whole. */
        struct lock so_far = {.python.interpreter = lock->python.interpreter,
                              .python.tools = lock->python.tools};
        if ((source->runs_python && !(fill(job, &so_far, err) && open_python(fetch, lock, err))) ||
            !resolver(fetch, lock, err))
            return false;
    }
    return true;
}

/* `moving` names those that are to take the newest commit. */
static bool update_models(struct job *job, const struct lock *old, const struct strvec *moving,
                          struct lock_hub *hub, struct error *err)
{
    struct fetch *fetch = &job->fetch;
    if (hub->asked.len)
        hub->client = old->hub.client;
    vec_each (asked, &hub->asked) {
        struct lock_model model = strvec_has(moving, asked->repo)
                                      ? (struct lock_model){.asked = *asked}
                                      : lock_model_kept(old, asked);
        if (model.files.len == 0 &&
            !(may_resolve(job, err) &&
              (hub->client.len || hub_resolve_client(fetch, &hub->client, err)) &&
              fill(job, &(struct lock){.hub.client = hub->client}, err) &&
              open_hub(fetch, hub, err) && hub_resolve(fetch, &model, err)))
            return false;
        vec_push(fetch->arena, &hub->models, model);
    }
    return true;
}

/* The interpreter stays for as long as it runs on the nodes: conda-forge's packages need the glibc
 * of a sysroot. */
static void keep_interpreter(const struct job *job, const struct lock *old, bool same_pins,
                             struct lock *lock)
{
    if (!str_eq(old->pins.sysroot, lock->pins.sysroot) || !str_eq(old->pins.host, lock->pins.host))
        return;
    lock->python.tools = old->python.tools;
    struct arena *arena = job->fetch.arena;
    struct strvec conda = lock_conda_specs(arena, job->fetch.manifest);
    if (!str_eq(old->python.version, lock->python.version) ||
        !str_eq(strvec_join(arena, &old->python.conda, "\n"), strvec_join(arena, &conda, "\n")))
        return;
    strvec_each (name, &job->fetch.updating)
        if (artifact_named(&old->python.interpreter, name))
            return;
    lock->python.interpreter = old->python.interpreter;
    lock->python.conda = old->python.conda;
    lock->python.conda_wheels = old->python.conda_wheels;
    if (same_pins && job->fetch.manifest->python.compiler)
        lock->python.compiler = old->python.compiler;
}

/* Each part of `old`, which may be empty, is kept for as long as it serves. */
static bool update_lock(struct job *job, const struct lock *old, const struct strvec *moving,
                        struct lock *lock, struct error *err)
{
    struct fetch *fetch = &job->fetch;
    struct arena *arena = fetch->arena;
    bool reuse = old->pins.from != NULL;
    if (!update_models(job, old, moving, &lock->hub, err))
        return false;

    bool same_pins = reuse && !lock_pins_differ(arena, old, lock);
    if (same_pins)
        lock->toolchain = old->toolchain;
    else if (!str_eq(lock->pins.from, FROM_SYSTEM) && !resolve(job, PART_TOOLCHAIN, lock, err))
        return false;

    const char *changed = reuse ? lock_local_differs(arena, old, fetch->manifest) : NULL;
    if (changed)
        log_info("%s", changed);
    struct artifacts dists = lock_list_dists(arena, &old->python);
    strvec_each (name, moving)
        if (artifact_named(&dists, name) || artifact_named(&old->python.interpreter, name))
            vec_push(arena, &fetch->updating, name);
    fetch->earlier = reuse ? &old->python : NULL;
    bool keep_python = reuse && !changed && fetch->updating.len == 0 &&
                       !lock_python_differs(old, lock) &&
                       lock_check_target(arena, fetch->manifest, &old->python, err);
    keep_interpreter(job, old, same_pins, lock);
    if (keep_python)
        lock->python = old->python;
    else if (lock->python.version && !resolve(job, PART_PYTHON, lock, err))
        return false;

    fetch->earlier = &lock->python;
    fetch->updating = (struct strvec){0};
    job->lock_is_new = !keep_python || moving->len || lock_differs(arena, old, lock);
    return true;
}

static bool make_lock(struct job *job, const struct fetch_options *options,
                      struct fetch_report *report, struct error *err)
{
    struct arena *arena = job->fetch.arena;
    struct lock *old = arena_alloc(arena, 2, sizeof *old), *none = old + 1;
    const char *path = lock_path(arena, job->fetch.manifest);
    if (options->locked && !lock_require(arena, job->fetch.manifest, old, err)) {
        err->usage = false;
        return error_wrap(err, "--locked forbids writing the lock");
    }
    bool loaded = file_exists(path) && lock_load(arena, path, old, err);
    if (!loaded && file_exists(path) && !options->update)
        return false;
    struct strvec moving = {0};
    for (size_t i = 0; loaded && i < options->update_packages.len; i++) {
        const char *name;
        if (!lock_find_updatable(arena, old, options->update_packages.items[i], &name, err))
            return false;
        vec_push(arena, &moving, name);
    }
    if (!update_lock(job, loaded && !options->update ? old : none, &moving, &report->lock, err))
        return false;
    if (loaded)
        report->changes = lock_compare(arena, old, &report->lock);
    return true;
}

static void set_size(const struct fetch *fetch, struct artifact *dist)
{
    dist->size =
        dist->folder ? 0 : dir_size(store_path(fetch->arena, &fetch->store, &dist->sha256));
}

/* From the store, so that the lock is the same whatever an index tells of them. */
static void set_sizes(const struct fetch *fetch, struct lock_python *python)
{
    for (size_t i = 0; i < python->wheels.len; i++)
        set_size(fetch, &python->wheels.items[i]);
    for (size_t i = 0; i < python->sdists.len; i++) {
        struct lock_sdist *sdist = &python->sdists.items[i];
        set_size(fetch, &sdist->dist);
        for (size_t j = 0; j < sdist->build.len; j++)
            set_size(fetch, &sdist->build.items[j]);
    }
}

static bool write_lock(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    const char *path;
    set_sizes(fetch, &lock->python);
    if (!lock_replace(fetch->arena, fetch->manifest, lock, &path, err))
        return false;
    log_info("wrote %s", path);
    return true;
}

/* The manifest's hash decides, but whoever made the file again expects the new one. */
static void warn_of_changed_sources(struct arena *arena, const struct manifest *manifest)
{
    vec_each (source, &manifest->sources) {
        const char *path = url_local_path(arena, source->url);
        struct digest now;
        if (path && sha256_file(path, &now, IGNORE_ERROR) && !digest_eq(&now, &source->sha256))
            log_warn("%s has changed, and the cache's copy is used; to take the new one, set the "
                     "\"sha256\" of %s to %s",
                     path, source->name, now.hex);
    }
}

bool fetch_run(struct arena *arena, const struct manifest *manifest,
               const struct fetch_options *options, struct fetch_report *report, struct error *err)
{
    *report = (struct fetch_report){.lock = lock_for(manifest)};
    struct lock *lock = &report->lock;
    struct job job = {{.arena = arena, .manifest = manifest}, .lock.fd = -1};
    SCOPED_TICKER();
    bool ok = read_options(&job, options, err) && store_open(arena, &job.fetch.store, err) &&
              make_lock(&job, options, report, err) && fill(&job, lock, err) &&
              (job.lock.fd < 0 || store_clear_work(&job.fetch.store, err));
    file_unlock(&job.lock);
    if (!ok || !toolchain_open(arena, lock, &report->toolchain, err) ||
        (job.lock_is_new && !write_lock(&job.fetch, lock, err)))
        return false;
    warn_of_changed_sources(arena, manifest);
    report->store = job.fetch.store;
    report->files = lock_list_files(arena, lock).len;
    report->downloaded = job.downloaded;

    const char *glibc = gnu_get_libc_version();
    if (!report->toolchain.prefix && version_compare(glibc, manifest->target.glibc) > 0)
        log_warn("a system toolchain builds against this machine's glibc %s, and the nodes have "
                 "%s: expect pack to refuse the result",
                 glibc, manifest->target.glibc);
    return true;
}
