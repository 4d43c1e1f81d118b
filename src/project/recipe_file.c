/* Finds a recipe's file and reads it, by a table of its keys. */
#include "core/file.h"
#include "core/path.h"
#include "project/reader.h"

#include <ctype.h>
#include <string.h>

enum { PATCH_MAX_BYTES = 1 << 30, RECIPE_MAX_BYTES = 1 << 20, JOB_MEMORY_MAX_GB = 1024 };

/* In the order of enum recipe_kind. */
static const char *const kinds[] = {"kernels", "python", "make", NULL};

/* "kind" comes early in the table, so it is known by now. */
static bool only_for(struct reader *r, enum recipe_kind kind)
{
    return r->recipe->kind == kind ||
           error_usage(r->err, "this key is only for a recipe of the kind \"%s\"", kinds[kind]);
}

static bool read_name(struct reader *r, const char *text)
{
    return reader_file_name(r, text, &r->recipe->name);
}

static bool read_kind(struct reader *r, const char *text)
{
    if (!reader_choose(r, text, kinds, &text))
        return false;
    for (r->recipe->kind = 0; !str_eq(kinds[r->recipe->kind], text);)
        r->recipe->kind++;
    return true;
}

static bool read_requirement(struct reader *r, const char *text, struct requirement *out)
{
    if (strpbrk(text, "\r\n"))
        return error_usage(r->err, "expected one line of text");
    return only_for(r, RECIPE_PYTHON) && requirement_parse(r->arena, text, r->where, out, r->err);
}

static bool read_package(struct reader *r, const char *text)
{
    return read_requirement(r, text, &r->recipe->package);
}

static bool add_requirement(struct reader *r, const char *text, struct requirement_list *list)
{
    struct requirement requirement;
    if (!read_requirement(r, text, &requirement))
        return false;
    vec_push(r->arena, list, requirement);
    return true;
}

static bool read_requires(struct reader *r, const char *text)
{
    return add_requirement(r, text, &r->recipe->requires);
}

static bool read_build_requires(struct reader *r, const char *text)
{
    return add_requirement(r, text, &r->recipe->build_requires);
}

static bool read_builds_against(struct reader *r, const char *text)
{
    return add_requirement(r, text, &r->recipe->builds_against);
}

static bool read_source(struct reader *r, const char *text)
{
    return only_for(r, RECIPE_MAKE) && reader_file_name(r, text, &r->recipe->source);
}

static bool read_patch(struct reader *r, const char *text)
{
    const char *dir = path_dir(r->arena, r->recipe->path);
    struct patch patch = {.path = text[0] == '/' ? text : path_join(r->arena, dir, text)};
    if (str_ends(text, ".py") && r->recipe->kind != RECIPE_PYTHON)
        return error_usage(r->err, "only a recipe of the kind \"python\" can run a Python program");
    if (!file_exists(patch.path) || file_is_dir(patch.path))
        return error_usage(r->err, "there is no file %s", patch.path);
    if (!file_read(r->arena, patch.path, PATCH_MAX_BYTES, &patch.data, &patch.len, r->err))
        return false;
    patch.digest = sha256_bytes(patch.data, patch.len);
    vec_push(r->arena, &r->recipe->patches, patch);
    return true;
}

static bool read_env(struct reader *r, const char *text)
{
    (void)text;
    if (r->value->kind != VALUE_OBJECT)
        return error_usage(r->err, "expected an object, in { }");
    vec_each (item, r->value) {
        bool plain = item->key[0] && !isdigit((unsigned char)item->key[0]);
        for (const char *c = item->key; *c; c++)
            plain = plain && (isalnum((unsigned char)*c) || *c == '_');
        if (!plain)
            return error_usage(r->err, "\"%s\" cannot be the name of a variable", item->key);
        if (!item->text)
            return error_usage(r->err, "the value of %s must be a string or a number", item->key);
        vec_push(r->arena, &r->recipe->env, str_format(r->arena, "%s=%s", item->key, item->text));
    }
    return true;
}

static bool read_argv(struct reader *r, struct strvec *argv)
{
    bool ok = r->value->kind == VALUE_ARRAY && r->value->len > 0;
    for (size_t i = 0; ok && i < r->value->len; i++) {
        ok = r->value->items[i].text != NULL;
        vec_push(r->arena, argv, r->value->items[i].text);
    }
    if (ok)
        return true;
    error_usage(r->err, "a command is a list of its words");
    return error_hint(r->err, "write, for example: [\"make\", \"install\"]");
}

static bool read_command(struct reader *r, const char *text)
{
    (void)text;
    struct strvec argv = {0};
    if (!only_for(r, RECIPE_MAKE) || !read_argv(r, &argv))
        return false;
    vec_push(r->arena, &r->recipe->commands, argv);
    return true;
}

static bool read_check(struct reader *r, const char *text)
{
    (void)text;
    return read_argv(r, &r->recipe->check);
}

static bool read_job_memory(struct reader *r, const char *text)
{
    uint64_t gb;
    if (!reader_count(r, text, JOB_MEMORY_MAX_GB, &gb))
        return error_usage(r->err, "expected a whole number from 1 to %d", JOB_MEMORY_MAX_GB);
    r->recipe->job_memory_gb = (unsigned)gb;
    return true;
}

static bool read_sm_supported(struct reader *r, const char *text)
{
    return sm_parse_list(r->arena, text, &r->recipe->sm.supported, r->err);
}

static bool read_sm_format(struct reader *r, const char *text)
{
    r->recipe->sm.format = text;
    return true;
}

/* Not trimmed, since it may be a space. */
static bool read_sm_separator(struct reader *r, const char *text)
{
    (void)text;
    r->recipe->sm.separator = r->value->text;
    return true;
}

static bool read_sm_replace(struct reader *r, const char *text)
{
    return reader_bool(r, text, &r->recipe->sm.replace);
}

static const struct key sm_keys[] = {
    {"supported", .read = read_sm_supported, .list = true},
    {"format", .read = read_sm_format},
    {"separator", .read = read_sm_separator},
    {"replace", .read = read_sm_replace, .any = true},
    {0},
};

static const struct key recipe_keys[] = {
    {"schema", .read = read_schema},
    {"name", "\"mylib\"", .read = read_name},
    {"kind", "\"make\"", .read = read_kind},
    {"description", .read = read_ignored},
    {"package", .read = read_package},
    {"requires", .read = read_requires, .list = true, .may_be_empty = true},
    {"build_requires", .read = read_build_requires, .list = true, .may_be_empty = true},
    {"builds_against", .read = read_builds_against, .list = true},
    {"source", .read = read_source},
    {"commands", .read = read_command, .any = true, .list = true},
    {"patches", .read = read_patch, .list = true, .may_be_empty = true},
    {"env", .read = read_env, .any = true},
    {"sm", .object = sm_keys},
    {"job_memory_gb", .read = read_job_memory},
    {"check", .read = read_check, .any = true},
    {0},
};

static bool find_shipped(struct arena *arena, const char *name, const char **path,
                         struct error *err)
{
    const char *data;
    struct strvec files = {0}, names = {0};
    if (!path_data_dir(arena, &data, err))
        return false;
    const char *dir = path_join(arena, data, "recipes");
    if (file_is_dir(dir) && !dir_list(arena, dir, &files, err))
        return false;
    vec_push(arena, &names, RECIPE_ATTENTION);
    strvec_each (file, &files)
        if (str_ends(file, ".json"))
            vec_push(arena, &names, str_replace(arena, file, ".json", ""));
    *path = str_format(arena, "%s/%s.json", dir, name);
    if (strvec_has(&names, name))
        return true;
    error_usage(err, "there is no recipe named \"%s\"", name);
    error_why(err, "fabuild comes with: %s. Name one of your own by the path of its file.",
              strvec_join(arena, &names, ", "));
    const char *near = str_nearest(name, names.items);
    return near ? error_hint(err, "did you mean \"%s\"?", near) : false;
}

/* Its package or source is named after it, unless it says otherwise. */
static bool load(struct arena *arena, struct recipe *recipe, struct error *err)
{
    struct reader reader = {arena, recipe->path, recipe_keys, err, .recipe = recipe};
    char *data;
    size_t len;
    if (!file_read(arena, recipe->path, RECIPE_MAX_BYTES, &data, &len, err) ||
        !reader_run(&reader, data, len))
        return false;
    recipe->digest = sha256_bytes(data, len);
    if (recipe->kind == RECIPE_MAKE && !recipe->source)
        recipe->source = recipe->name;
    return recipe->kind != RECIPE_PYTHON || recipe->package.name ||
           requirement_parse(arena, recipe->name, recipe->path, &recipe->package, err);
}

bool manifest_add_recipe(struct arena *arena, struct manifest *manifest, const char *entry,
                         struct error *err)
{
    bool is_path = strchr(entry, '/') || str_ends(entry, ".json");
    if (!is_path)
        entry = requirement_normal_name(arena, entry);
    if (strvec_has(&manifest->recipes, entry))
        return true;

    struct recipe recipe = {.path =
                                entry[0] == '/' ? entry : path_join(arena, manifest->dir, entry)};
    if (str_eq(entry, RECIPE_ATTENTION)) {
        recipe = (struct recipe){.name = RECIPE_ATTENTION, .kind = RECIPE_KERNELS};
    } else if (!is_path && !find_shipped(arena, entry, &recipe.path, err)) {
        return false;
    } else if (!load(arena, &recipe, err)) {
        err->usage = true;
        return error_wrap(err, "cannot use the recipe %s", entry);
    }
    vec_each (other, &manifest->recipe_files)
        if (str_eq(other->name, recipe.name))
            return error_usage(err, "two recipes are named \"%s\"", recipe.name);
    vec_push(arena, &manifest->recipes, entry);
    vec_push(arena, &manifest->recipe_files, recipe);
    return true;
}

const struct recipe *manifest_recipe_of_kind(const struct manifest *manifest, enum recipe_kind kind)
{
    vec_each (recipe, &manifest->recipe_files)
        if (recipe->kind == kind)
            return recipe;
    return NULL;
}

const struct recipe *manifest_recipe_for(const struct manifest *manifest, const char *package)
{
    vec_each (recipe, &manifest->recipe_files)
        if (str_eq(recipe->package.name, package))
            return recipe;
    return NULL;
}
