#include "project/lock.h"

#include "core/file.h"
#include "core/path.h"
#include "core/url.h"
#include "project/torch.h"
#include "target/compat.h"

#include <stdlib.h>
#include <string.h>

char *lock_own_path(struct arena *arena, const struct manifest *manifest)
{
    const char *name = path_base(manifest->path);
    size_t len = strlen(name) - (str_ends(name, ".json") ? strlen(".json") : 0);
    return str_eq(name, "fabuild.json")
               ? path_join(arena, manifest->dir, "fabuild.lock")
               : str_format(arena, "%s/%.*s.fabuild.lock", manifest->dir, (int)len, name);
}

char *lock_path(struct arena *arena, const struct manifest *manifest)
{
    char *own = lock_own_path(arena, manifest);
    return file_exists(own) ? own : path_join(arena, manifest->dir, "fabuild.lock");
}

static void add_requirements(struct arena *arena, struct strvec *lines, const char *role,
                             const struct requirement_list *list)
{
    vec_each (item, list)
        vec_push(arena, lines,
                 str_format(arena, "%s %s %s", role, url_redact(arena, item->text),
                            strvec_join(arena, &item->hashes, " ")));
}

/* Indexes are left out, so that a lock moves between sites; so are the SMs and the driver, which
 * fetch holds the locked torch against. Changing what goes in makes every lock stale. */
static struct digest python_request(const struct manifest *manifest)
{
    const struct manifest_python *python = &manifest->python;
    SCRATCH(arena);
    const char *variant = torch_variant(arena, manifest);
    struct strvec lines = {0};
    strvec_add(arena, &lines, str_format(arena, "glibc %s", manifest->target.glibc),
               str_format(arena, "torch %s", variant ? variant : ""));
    if (python->compiler)
        vec_push(arena, &lines, str_format(arena, "gcc %s", manifest->toolchain.gcc));
    strvec_each (option, &python->pip_options)
        if (!str_starts(option, "--trusted-host"))
            vec_push(arena, &lines, option);
    if (python->project.path)
        vec_push(
            arena, &lines,
            str_format(arena, "project %s", project_text_digest(arena, python->project.text).hex));
    strvec_each (extra, &python->project.extras)
        vec_push(arena, &lines, str_format(arena, "extra %s", extra));
    strvec_each (group, &python->project.groups)
        vec_push(arena, &lines, str_format(arena, "group %s", group));
    add_requirements(arena, &lines, "require", &python->requirements);
    add_requirements(arena, &lines, "conda", &python->conda.specs);
    add_requirements(arena, &lines, "constrain", &python->constraints);
    vec_each (recipe, &manifest->recipe_files) {
        if (recipe->kind == RECIPE_KERNELS)
            vec_push(arena, &lines, "provide " ATTENTION_PACKAGE);
        if (recipe->kind != RECIPE_PYTHON)
            continue;
        const char *role = str_format(arena, "build %s", url_redact(arena, recipe->package.text));
        vec_push(arena, &lines, role);
        add_requirements(arena, &lines, "require", &recipe->requires);
        add_requirements(arena, &lines, role, &recipe->build_requires);
    }
    strvec_sort(&lines);
    const char *text = strvec_join(arena, &lines, "\n");
    return sha256_bytes(text, strlen(text));
}

struct strvec lock_conda_specs(struct arena *arena, const struct manifest *manifest)
{
    struct strvec specs = {0};
    vec_each (spec, &manifest->python.conda.specs)
        strvec_add_once(arena, &specs, spec->text);
    strvec_sort(&specs);
    return specs;
}

struct lock lock_for(const struct manifest *manifest)
{
    const char *glibc = manifest->target.glibc;
    struct lock lock = {
        .pins = {manifest->toolchain.from, manifest->toolchain.cuda, manifest->toolchain.gcc,
                 manifest->target.cpu, compat_sysroot(glibc ? glibc : COMPAT_OLDEST_GLIBC),
                 manifest->target.os, HOST_CPU},
        .sources = manifest->sources,
        .hub.asked = manifest->models,
        .python.version = manifest->python.version,
    };
    if (lock.python.version)
        lock.python.request = python_request(manifest);
    return lock;
}

static void add_files(struct arena *arena, struct artifacts *files, const struct artifacts *list)
{
    vec_each (item, list) {
        vec_push(arena, files, *item);
        files->items[files->len - 1].set =
            item->source == SOURCE_CONDA || item->source == SOURCE_HUB ? list : NULL;
    }
}

static int compare_files(const void *a, const void *b)
{
    const struct artifact *const *left = a, *const *right = b;
    int order = strcmp((*left)->sha256.hex, (*right)->sha256.hex);
    return order ? order : (*left > *right) - (*left < *right);
}

/* Keeps the first file of each hash, and their order. */
static void drop_repeats(struct artifacts *files)
{
    if (files->len < 2)
        return;
    SCRATCH(scratch);
    struct VEC(struct artifact *) by_hash = {0};
    for (size_t i = 0; i < files->len; i++)
        vec_push(scratch, &by_hash, &files->items[i]);
    qsort(by_hash.items, by_hash.len, sizeof(struct artifact *), compare_files);
    for (size_t i = 1; i < by_hash.len; i++)
        if (digest_eq(&by_hash.items[i]->sha256, &by_hash.items[i - 1]->sha256))
            by_hash.items[i]->name = NULL;

    size_t kept = 0;
    vec_each (file, files)
        if (file->name)
            files->items[kept++] = *file;
    files->len = kept;
}

struct artifacts lock_list_dists(struct arena *arena, const struct lock_python *python)
{
    struct artifacts dists = {0};
    add_files(arena, &dists, &python->wheels);
    vec_each (sdist, &python->sdists)
        vec_push(arena, &dists, sdist->dist);
    artifacts_sort(&dists);
    return dists;
}

struct artifacts lock_list_files(struct arena *arena, const struct lock *lock)
{
    const struct lock_python *python = &lock->python;
    struct artifacts files = {0};
    add_files(arena, &files, &lock->toolchain);
    add_files(arena, &files, &python->interpreter);
    add_files(arena, &files, &python->compiler);
    add_files(arena, &files, &python->tools);
    add_files(arena, &files, &python->wheels);
    vec_each (sdist, &python->sdists) {
        if (!sdist->dist.folder)
            vec_push(arena, &files, sdist->dist);
        add_files(arena, &files, &sdist->build);
    }
    vec_each (source, &lock->sources)
        vec_push(arena, &files,
                 (struct artifact){source->name, .file = source->name, .sha256 = source->sha256,
                                   .source = SOURCE_URL});
    add_files(arena, &files, &lock->hub.client);
    vec_each (model, &lock->hub.models)
        add_files(arena, &files, &model->files);
    drop_repeats(&files);
    return files;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(((const struct artifact *)a)->name, ((const struct artifact *)b)->name);
}

uint64_t artifacts_size(const struct artifacts *list)
{
    uint64_t total = 0;
    vec_each (item, list) {
        if (item->size == 0 && item->source != SOURCE_HUB)
            return 0;
        total += item->size;
    }
    return total;
}

void artifacts_sort(struct artifacts *list)
{
    if (list->len)
        qsort(list->items, list->len, sizeof *list->items, compare_names);
}

const struct artifact *artifact_named(const struct artifacts *list, const char *name)
{
    vec_each (item, list)
        if (str_eq(item->name, name))
            return item;
    return NULL;
}

const struct artifact *lock_find(const struct lock *lock, const char *name)
{
    return artifact_named(&lock->toolchain, name);
}

void artifacts_add_hashes(struct arena *arena, struct strvec *inputs, const struct artifacts *list)
{
    vec_each (item, list)
        vec_push(arena, inputs, item->sha256.hex);
}
