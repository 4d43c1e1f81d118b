#include "pack/pack.h"

#include "archive/squashfs.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/log.h"
#include "core/memo.h"
#include "core/path.h"
#include "core/ticker.h"
#include "node/update_file.h"
#include "pack/published.h"
#include "pack/unpack.h"

#include <errno.h>
#include <unistd.h>

#define VERIFY_AND_ACTIVATE "{name}/bin/fabuild verify && . {name}/activate"

static const struct pack_format formats[] = {
    {"tar.gz", "tar xf {file} && " VERIFY_AND_ACTIVATE, PACK_ARCHIVE, ARCHIVE_TAR_GZ},
    {"tar.zst", "tar xf {file} && " VERIFY_AND_ACTIVATE, PACK_ARCHIVE, ARCHIVE_TAR_ZST},
    {"zip", "unzip {file} && " VERIFY_AND_ACTIVATE, PACK_ARCHIVE, ARCHIVE_ZIP},
    {"dir", VERIFY_AND_ACTIVATE, .kind = PACK_FOLDER},
    {"squashfs", "mkdir {name} && squashfuse {file} {name} && " VERIFY_AND_ACTIVATE,
     .kind = PACK_SQUASHFS},
    {"sif", "apptainer exec --nv {file} fabuild verify", .kind = PACK_SIF},
};

static const struct pack_format update_format = {
    "update", "{name}/bin/fabuild update {file} && " VERIFY_AND_ACTIVATE, .kind = PACK_UPDATE};

static bool is_image(const struct pack_format *format)
{
    return format->kind == PACK_SQUASHFS || format->kind == PACK_SIF;
}

bool pack_format_find(const char *name, const struct pack_format **out, struct error *err)
{
    for (size_t i = 0; i < ARRAY_LEN(formats); i++) {
        *out = &formats[i];
        if (str_eq(name, formats[i].name))
            return !is_image(*out) || squashfs_can_write(err);
    }
    error_usage(err, "there is no format \"%s\"", name);
    return error_hint(err, "--format takes " PACK_FORMATS);
}

struct packing {
    struct arena *arena;
    struct contents contents;
    const struct pack_format *format;
    const char *since;
    const char *dir; /* the output folder */
    /* Where the bundle is until it is whole. The name is fixed, so that a run clears away the
     * gigabytes of one that was killed. */
    const char *partial;
    struct pack_report *report;
};

/* A file in the work folder about the last bundle of this format. */
static char *note_path(const struct packing *packing, const char *ending)
{
    return work_path(packing->arena, packing->contents.manifest,
                     str_format(packing->arena, "packed/%s.%s", packing->format->name, ending));
}

static bool write_archive(const struct packing *packing, const char *path, struct digest *digest,
                          struct error *err)
{
    struct arena *arena = packing->arena;
    const struct contents *contents = &packing->contents;
    struct blocks blocks = {.arena = arena};
    struct archive_job job = {packing->format->archive,        contents->root,
                              .top = contents->manifest->name, ARCHIVE_MTIME,
                              .stored = MODELS_FOLDER "/",     .blocks = &blocks};
    if (!dir_list_tree(arena, job.root, &job.files, err))
        return false;
    int64_t *mtimes = arena_alloc(arena, job.files.len, sizeof *mtimes);
    for (size_t i = 0; i < job.files.len; i++) {
        const struct sums_entry *file = sums_find(&contents->sums, job.files.items[i]);
        mtimes[i] = file ? contents_date(&file->sha256) : contents->mtime;
    }
    job.mtimes = mtimes;
    if (memo_load(note_path(packing, "sha256"), packing->report->bundle, digest))
        blocks_load(&blocks, note_path(packing, "blocks"), packing->report->bundle, digest);
    if (!archive_create(&job, path, digest, err))
        return false;
    blocks_save(&blocks, note_path(packing, "blocks"), digest);
    return true;
}

static bool write_file(const struct packing *packing, const char *path, struct digest *digest,
                       struct error *err)
{
    const struct contents *contents = &packing->contents;
    const struct pack_format *format = packing->format;
    if (format->kind == PACK_ARCHIVE)
        return write_archive(packing, path, digest, err);
    if (format->kind == PACK_UPDATE)
        return update_write(packing->since, contents->root, path, err) &&
               sha256_file(path, digest, err);
    return (format->kind == PACK_SIF
                ? sif_write(contents, path, err)
                : squashfs_write(contents->root, MODELS_FOLDER, path, 0, contents->mtime, err)) &&
           sha256_file(path, digest, err);
}

/* SHA256SUMS has neither the files' modes nor the way in which they are written. */
static struct digest identity_of(const struct packing *packing)
{
    struct strvec inputs = {0};
    strvec_add(packing->arena, &inputs, packing->contents.identity.hex,
               packing->contents.outputs.key.hex);
    return step_key(&inputs);
}

/* Whether the output is as the last pack left it, and holds just these files. An update also
 * depends on its base, and a container image on this machine. */
static bool is_packed(const struct packing *packing)
{
    struct pack_report *report = packing->report;
    const struct pack_format *format = packing->format;
    struct digest held, identity = identity_of(packing);
    return format->kind != PACK_UPDATE && format->kind != PACK_SIF &&
           memo_load(note_path(packing, "holds"), report->bundle, &held) &&
           digest_eq(&held, &identity) &&
           (format->kind == PACK_FOLDER ||
            memo_load(note_path(packing, "sha256"), report->bundle, &report->sha256));
}

/* The file is whole before anything is replaced, and never lies beside another's checksum. */
static bool publish_file(const struct packing *packing, bool packed, struct error *err)
{
    struct arena *arena = packing->arena;
    struct pack_report *report = packing->report;
    const char *sum = str_format(arena, "%s.sha256", report->bundle);
    const char *fresh =
        packed ? report->bundle : path_join(arena, packing->partial, path_base(report->bundle));
    if ((!packed && !write_file(packing, fresh, &report->sha256, err)) ||
        !file_size(fresh, &report->size, err) ||
        !published_update(arena, &packing->contents, report->bundle, &report->sha256, err))
        return false;
    if (!packed && ((unlink(sum) != 0 && errno != ENOENT) || rename(fresh, report->bundle) != 0))
        return error_errno(err, "cannot replace %s", report->bundle);
    memo_save(note_path(packing, "sha256"), report->bundle, &report->sha256);
    const char *line = str_format(arena, "%s  %s\n", report->sha256.hex, path_base(report->bundle));
    return file_write_text(sum, line, err);
}

/* The environment is shared by hard links, as uv and conda do. Its step sees an edit through any of
 * them. Weights are copied, since theirs would lead into the cache. */
static bool fill_folder(const struct contents *contents, const char *folder, struct error *err)
{
    SCRATCH(scratch);
    struct strvec names;
    struct progress progress = progress_start("copying", dir_size(contents->root), true);
    progress_watch(&progress, folder);
    bool ok = dir_list(scratch, contents->root, &names, err);
    for (size_t i = 0; ok && i < names.len; i++) {
        const char *from = path_join(scratch, contents->root, names.items[i]);
        const char *to = path_join(scratch, folder, names.items[i]);
        ok = str_eq(from, contents->environment.dir) ? tree_link(from, to, err)
                                                     : tree_copy(from, from, to, err);
    }
    progress_clear();
    return ok;
}

static bool publish_folder(const struct packing *packing, bool packed, struct error *err)
{
    const struct contents *contents = &packing->contents;
    const char *fresh = path_join(packing->arena, packing->partial, "bundle");
    const char *bundle = packing->report->bundle;
    if (packed)
        return published_update(packing->arena, contents, bundle, NULL, err);
    /* One that is as the last pack left it need not be searched for a user's changes. */
    bool untouched = memo_load(note_path(packing, "holds"), bundle, &(struct digest){0});
    if (!fill_folder(contents, fresh, err) ||
        !published_update(packing->arena, contents, bundle, NULL, err) ||
        !(untouched ? dir_replace : bundle_move_into_place)(fresh, bundle, err))
        return false;
    if (contents->environment.dir)
        step_vouch(&contents->environment);
    return true;
}

static bool publish(const struct packing *packing, struct error *err)
{
    struct arena *arena = packing->arena;
    const struct contents *contents = &packing->contents;
    struct pack_report *report = packing->report;
    bool packed = is_packed(packing);
    vec_each (wheel, &contents->own_wheels)
        vec_push(arena, &report->wheels, path_join(arena, packing->dir, wheel->name));
    if (packed)
        log_info("%s is up to date", report->bundle);
    if (!file_remove_tree(packing->partial, err) ||
        !(packing->format->kind == PACK_FOLDER ? publish_folder : publish_file)(packing, packed,
                                                                                err))
        return false;
    struct digest identity = identity_of(packing);
    if (!packed)
        memo_save(note_path(packing, "holds"), report->bundle, &identity);
    return true;
}

static bool pack_contents(struct packing *packing, struct error *err)
{
    struct contents *contents = &packing->contents;
    packing->report->sm = contents->outputs.sm;
    bool ok =
        contents_assemble(contents, err) && contents_audit(contents, err) && publish(packing, err);
    file_remove_tree(packing->partial, IGNORE_ERROR);
    contents_clear(contents, IGNORE_ERROR);
    return ok;
}

static bool choose_format(const struct manifest *manifest, const struct pack_format **format,
                          struct error *err)
{
    bool windows = contents_is_for_windows(manifest);
    if (!*format)
        return pack_format_find(windows ? "zip" : "tar.gz", format, err);
    if (!windows || (!is_image(*format) && *format != &update_format))
        return true;
    error_usage(err, "Windows cannot use a bundle of the format %s", (*format)->name);
    return error_hint(err, "leave out --format and --since, to get a zip file");
}

bool pack_run(struct arena *arena, const struct manifest *manifest,
              const struct pack_options *options, struct pack_report *report, struct error *err)
{
    const struct pack_format *format = options->since ? &update_format : options->format;
    if (!choose_format(manifest, &format, err))
        return false;
    const char *dir =
        options->dir ? path_absolute(arena, options->dir) : path_join(arena, manifest->dir, "dist");
    const char *name = format->kind != PACK_FOLDER
                           ? str_format(arena, "%s.%s", manifest->name, format->name)
                           : manifest->name;
    *report = (struct pack_report){format, .bundle = path_join(arena, dir, name)};
    struct packing packing = {
        .arena = arena,
        .format = format,
        .since = options->since,
        .dir = dir,
        .partial = str_format(arena, "%s/.%s.partial", dir, manifest->name),
        .report = report,
    };
    SCOPED_TICKER();
    SCOPED_LOCK(lock);
    if (!file_lock(&lock, work_path(arena, manifest, "lock"), err) ||
        !contents_load(arena, manifest, &packing.contents, err))
        return false;
    packing.contents.sign_key = options->sign_key;
    return pack_contents(&packing, err);
}

bool pack_prepare(struct arena *arena, const struct manifest *manifest, struct error *err)
{
    struct contents contents;
    SCOPED_TICKER();
    SCOPED_LOCK(lock);
    return !contents_has_environment(manifest) ||
           (file_lock(&lock, work_path(arena, manifest, "lock"), err) &&
            contents_load(arena, manifest, &contents, err) &&
            contents_assemble_python(&contents, err) && contents_clear(&contents, err));
}
