#include "pack/pack.h"

#include "archive/squashfs.h"
#include "archive/tree.h"
#include "core/file.h"
#include "core/path.h"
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

static bool write_file(const struct packing *packing, const char *path, struct digest *digest,
                       struct error *err)
{
    const struct contents *contents = &packing->contents;
    const struct pack_format *format = packing->format;
    struct archive_job job = {format->archive, contents->root, .top = contents->manifest->name,
                              contents->mtime, .stored = MODELS_FOLDER "/"};
    if (format->kind == PACK_ARCHIVE)
        return dir_list_tree(packing->arena, job.root, &job.files, err) &&
               archive_create(&job, path, digest, err);
    if (format->kind == PACK_UPDATE)
        return update_write(packing->since, job.root, path, err) && sha256_file(path, digest, err);
    return (format->kind == PACK_SIF
                ? sif_write(contents, path, err)
                : squashfs_write(job.root, MODELS_FOLDER, path, 0, job.mtime, err)) &&
           sha256_file(path, digest, err);
}

/* The file is whole before anything is replaced, and never lies beside another's checksum. */
static bool publish_file(const struct packing *packing, struct error *err)
{
    struct arena *arena = packing->arena;
    struct pack_report *report = packing->report;
    const char *sum = str_format(arena, "%s.sha256", report->bundle);
    const char *fresh = path_join(arena, packing->partial, path_base(report->bundle));
    if (!write_file(packing, fresh, &report->sha256, err) ||
        !file_size(fresh, &report->size, err) ||
        !published_update(arena, &packing->contents, report->bundle, &report->sha256, err))
        return false;
    if ((unlink(sum) != 0 && errno != ENOENT) || rename(fresh, report->bundle) != 0)
        return error_errno(err, "cannot replace %s", report->bundle);
    const char *line = str_format(arena, "%s  %s\n", report->sha256.hex, path_base(report->bundle));
    return file_write_text(sum, line, err);
}

static bool publish_folder(const struct packing *packing, struct error *err)
{
    const char *root = packing->contents.root;
    const char *fresh = path_join(packing->arena, packing->partial, "bundle");
    const char *bundle = packing->report->bundle;
    return tree_copy(root, root, fresh, err) &&
           published_update(packing->arena, &packing->contents, bundle, NULL, err) &&
           bundle_move_into_place(fresh, bundle, err);
}

static bool publish(const struct packing *packing, struct error *err)
{
    struct arena *arena = packing->arena;
    const struct contents *contents = &packing->contents;
    struct pack_report *report = packing->report;
    vec_each (wheel, &contents->own_wheels)
        vec_push(arena, &report->wheels, path_join(arena, packing->dir, wheel->name));
    return file_remove_tree(packing->partial, err) &&
           (packing->format->kind != PACK_FOLDER ? publish_file(packing, err)
                                                 : publish_folder(packing, err));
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
    SCOPED_LOCK(lock);
    return !contents_has_environment(manifest) ||
           (file_lock(&lock, work_path(arena, manifest, "lock"), err) &&
            contents_load(arena, manifest, &contents, err) &&
            contents_assemble_python(&contents, err) && contents_clear(&contents, err));
}
