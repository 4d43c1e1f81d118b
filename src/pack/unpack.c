#include "pack/unpack.h"

#include "archive/extract.h"
#include "archive/squashfs.h"
#include "core/file.h"
#include "core/log.h"
#include "core/path.h"
#include "core/ticker.h"
#include "core/tmpdir_guard.h"
#include "format/checksums.h"
#include "node/signature.h"
#include "node/update_file.h"
#include "project/document.h"

static bool is_bundle(struct arena *arena, const char *path)
{
    return file_exists(path_join(arena, path, "bundle.json"));
}

static bool not_a_bundle(const char *archive, struct error *err)
{
    error_set(err, "%s is not a bundle", archive);
    return error_hint(err, "give an archive that fabuild pack wrote");
}

static bool check_replaceable(struct arena *arena, const char *path, struct error *err)
{
    struct strvec names;
    if (!file_exists(path) || (dir_list(arena, path, &names, err) && names.len == 0))
        return true;
    /* A damaged bundle fails this check, and is just what a user wants to replace. */
    struct integrity state = {0};
    if (is_bundle(arena, path))
        integrity_check(arena, path, &state, err);
    if (state.listed > 0 && state.added.len == 0) {
        if (state.changed.len)
            log_warn("replacing %s, and with it the changes to %s%s", path, state.changed.items[0],
                     state.changed.len > 1 ? " and other files" : "");
        return true;
    }
    error_set(err, "%s is in the way", path);
    if (state.added.len)
        error_why(err, "It is a bundle, but %s was added to it.", state.added.items[0]);
    else
        error_why(err, "It is not a bundle, so fabuild will not replace it.");
    return error_hint(err, "move it away, or choose another folder");
}

bool bundle_move_into_place(const char *from, const char *to, struct error *err)
{
    SCRATCH(scratch);
    return check_replaceable(scratch, to, err) && dir_replace(from, to, err);
}

/* An image is mounted at the bundle's folder, so it does not hold that folder's name. */
static bool extract_image(struct arena *arena, const char *image, const char *dir,
                          struct error *err)
{
    const char *root = path_absolute(arena, path_join(arena, dir, ".image"));
    const struct value *description;
    if (!squashfs_extract(image, root, err))
        return false;
    const char *name = NULL;
    if (document_load(arena, path_join(arena, root, "bundle.json"), &description, err))
        name = value_get_text(description, "name");
    if (!name || name[0] == '.' || !path_stays_inside(name) || !str_eq(name, path_base(name)))
        return not_a_bundle(image, err);
    return dir_replace(root, path_join(arena, dir, name), err);
}

bool bundle_extract(const char *archive, const char *dir, struct error *err)
{
    if (str_ends(archive, ".sif")) {
        error_set(err, "%s is a container image, which is run, not unpacked", archive);
        return error_hint(err, "run: apptainer exec --nv IMAGE fabuild verify");
    }
    if (update_is_one(archive)) {
        error_set(err, "%s is an update, and not a whole bundle", archive);
        return error_hint(err, "apply it to the earlier bundle: fabuild update FILE BUNDLE");
    }
    SCRATCH(scratch);
    SCOPED_TICKER();
    return squashfs_is_image(archive) ? extract_image(scratch, archive, dir, err)
                                      : extract_shown(archive, dir, err);
}

static bool unpack_through(struct arena *arena, const char *archive, const char *temp,
                           const char *dir, const char *signer, const char **root,
                           struct error *err)
{
    struct strvec tops;
    if (!bundle_extract(archive, temp, err) || !dir_list(arena, temp, &tops, err))
        return false;
    const char *unpacked = tops.len == 1 ? path_join(arena, temp, tops.items[0]) : NULL;
    if (!unpacked || !is_bundle(arena, unpacked))
        return not_a_bundle(archive, err);
    struct integrity state;
    const char *who = NULL;
    if (signer && !signature_check(arena, unpacked, signer, &who, err))
        return false;
    if (!(signer ? integrity_check_strictly : integrity_check)(arena, unpacked, &state, err)) {
        error_wrap(err, "%s is damaged, and was not unpacked", archive);
        return error_hint(err, "copy it again, or run: fabuild pack");
    }
    if (who)
        log_info("signed by %s", who);
    *root = path_join(arena, dir, tops.items[0]);
    return bundle_move_into_place(unpacked, *root, err);
}

bool bundle_unpack(struct arena *arena, const char *archive, const char *dir, const char *signer,
                   const char **root, struct error *err)
{
    const char *temp;
    if (!dir_make_temp(arena, path_join(arena, dir, path_base(archive)), &temp, err))
        return false;
    struct tmpdir_guard guard = tmpdir_guard_start(temp);
    bool ok = unpack_through(arena, archive, temp, dir, signer, root, err);
    tmpdir_guard_finish(&guard);
    return ok;
}
