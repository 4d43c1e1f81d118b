#include "project/lock_changes.h"

static void add_named(struct arena *arena, const struct artifacts *list, const char *name,
                      struct artifacts *out)
{
    const struct artifact *found = artifact_named(list, name);
    if (found)
        vec_push(arena, out, *found);
}

/* A model is there as its first file. */
static struct artifacts updatable(struct arena *arena, const struct lock *lock)
{
    struct artifacts parts = lock_list_dists(arena, &lock->python);
    vec_each (package, &lock->python.interpreter)
        vec_push(arena, &parts, *package);
    vec_each (model, &lock->hub.models)
        vec_push(arena, &parts, model->files.items[0]);
    return parts;
}

static struct artifacts compared(struct arena *arena, const struct lock *lock)
{
    struct artifacts parts = updatable(arena, lock);
    add_named(arena, &lock->toolchain, CONDA_NVCC, &parts);
    add_named(arena, &lock->toolchain, NVIDIA_NVCC, &parts);
    add_named(arena, &lock->toolchain, CONDA_GCC, &parts);
    artifacts_sort(&parts);
    return parts;
}

/* A model and a dataset may have one name. */
static const struct artifact *counterpart(const struct artifacts *parts, const struct artifact *of)
{
    vec_each (part, parts)
        if (str_eq(part->name, of->name) && part->source == of->source &&
            (of->source != SOURCE_HUB || str_eq(part->subdir, of->subdir)))
            return part;
    return NULL;
}

static const char *version_of(struct arena *arena, const struct artifact *part)
{
    return !part              ? NULL
           : part->git.commit ? str_format(arena, "%s@%.12s", part->version, part->git.commit)
                              : part->version;
}

struct lock_changes lock_compare(struct arena *arena, const struct lock *old,
                                 const struct lock *new)
{
    struct artifacts before = compared(arena, old), after = compared(arena, new);
    struct lock_changes changes = {0};
    vec_each (part, &after) {
        struct lock_change change = {part->name, version_of(arena, counterpart(&before, part)),
                                     version_of(arena, part)};
        if (!str_eq(change.from, change.to))
            vec_push(arena, &changes, change);
    }
    vec_each (part, &before)
        if (!counterpart(&after, part))
            vec_push(arena, &changes,
                     (struct lock_change){part->name, version_of(arena, part), NULL});
    return changes;
}

char *lock_change_describe(struct arena *arena, const struct lock_change *change)
{
    return !change->from ? str_format(arena, "added   %s %s", change->name, change->to)
           : !change->to
               ? str_format(arena, "removed %s %s", change->name, change->from)
               : str_format(arena, "moved   %s %s -> %s", change->name, change->from, change->to);
}

bool lock_find_updatable(struct arena *arena, const struct lock *lock, const char *given,
                         const char **name, struct error *err)
{
    struct artifacts parts = updatable(arena, lock);
    struct strvec names = {0};
    vec_each (part, &parts)
        vec_push(arena, &names, part->name);
    *name = strvec_has(&names, given) ? given : requirement_normal_name(arena, given);
    if (strvec_has(&names, *name))
        return true;
    error_usage(err, "the lock has no package or model named \"%s\"", given);
    const char *near = names.len ? str_nearest(*name, names.items) : NULL;
    return near ? error_hint(err, "did you mean \"%s\"?", near)
                : error_hint(err, "give only a name; add a package or a version in the manifest");
}
