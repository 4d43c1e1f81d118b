/* models/, laid out as the hub's own cache is, but with files in place of its links. */
#include "core/file.h"
#include "core/path.h"
#include "pack/contents.h"
#include "store/store.h"

#include <unistd.h>

/* A hard link where the cache is on the same file system, since weights may fill the quota. */
static bool place(struct arena *arena, const struct store *store, const struct artifact *file,
                  const char *snapshot, struct error *err)
{
    const char *from = store_path(arena, store, &file->sha256);
    const char *to = path_join(arena, snapshot, file->file);
    if (!store_require(store, &file->sha256, err))
        return error_wrap(err, "cannot pack %s of %s", file->file, file->name);
    return dir_make(path_dir(arena, to), err) &&
           (link(from, to) == 0 || file_copy(from, to, 0666, err));
}

static bool add_model(struct arena *arena, const struct store *store,
                      const struct lock_model *model, const char *root, struct error *err)
{
    const struct model *asked = &model->asked;
    const char *dir = str_format(arena, "%s/%ss--%s", root, asked->type,
                                 str_replace(arena, asked->repo, "/", "--"));
    vec_each (file, &model->files)
        if (!place(arena, store, file, path_join(arena, dir, "snapshots", model->commit), err))
            return false;
    /* Code that names no revision gets the locked one. */
    return file_write_text(path_join(arena, dir, "refs", MODEL_REVISION), model->commit, err) &&
           file_write_text(path_join(arena, dir, "refs", asked->revision), model->commit, err);
}

bool models_add(struct arena *arena, const struct contents *contents, struct error *err)
{
    struct store store;
    vec_each (model, &contents->lock.hub.models)
        if (!store_open(arena, &store, err) ||
            !add_model(arena, &store, model, path_join(arena, contents->root, MODELS_FOLDER), err))
            return false;
    return true;
}
