/* models/, laid out as the hub's own cache is, but with files in place of its links. */
#include "core/file.h"
#include "core/path.h"
#include "pack/contents.h"
#include "store/store.h"

#include <unistd.h>

/* A hard link where the cache is on the same file system, since weights may fill the quota. */
static bool place(struct arena *arena, const struct store *store, const struct artifact *file,
                  const char *to, struct error *err)
{
    const char *from = store_path(arena, store, &file->sha256);
    if (!dir_make(path_dir(arena, to), err))
        return false;
    if (link(from, to) != 0)
        return file_copy(from, to, 0666, err);
    store_vouch(store, &file->sha256);
    return true;
}

static bool add_model(struct arena *arena, const struct store *store,
                      const struct lock_model *model, struct contents *contents, struct error *err)
{
    const struct model *asked = &model->asked;
    const char *dir = str_format(arena, MODELS_FOLDER "/%ss--%s", asked->type,
                                 str_replace(arena, asked->repo, "/", "--"));
    vec_each (file, &model->files) {
        const char *name = path_join(arena, dir, "snapshots", model->commit, file->file);
        if (!place(arena, store, file, path_join(arena, contents->root, name), err))
            return false;
        contents_know(contents, name, &file->sha256);
    }
    /* Code that names no revision gets the locked one. */
    const char *refs = path_join(arena, contents->root, dir, "refs");
    return file_write_text(path_join(arena, refs, MODEL_REVISION), model->commit, err) &&
           file_write_text(path_join(arena, refs, asked->revision), model->commit, err);
}

/* The last pack's links go only once the store has checked its files: removing one changes the
 * times by which it knows them. */
bool models_add(struct arena *arena, struct contents *contents, struct error *err)
{
    const struct lock_models *models = &contents->lock.hub.models;
    struct store store;
    if (models->len == 0)
        return true;
    if (!store_open(arena, &store, err))
        return false;
    vec_each (model, models)
        vec_each (file, &model->files)
            if (!store_require(&store, &file->sha256, err))
                return error_wrap(err, "cannot pack %s of %s", file->file, file->name);
    if (!file_remove_tree(path_join(arena, contents->root, MODELS_FOLDER), err))
        return false;
    vec_each (model, models)
        if (!add_model(arena, &store, model, contents, err))
            return false;
    return true;
}
