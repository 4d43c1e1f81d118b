#include "store/sources/project.h"

#include "core/log.h"
#include "core/path.h"
#include "core/url.h"
#include "project/torch.h"
#include "store/sources/pyproject.h"
#include "store/sources/uv.h"

#include <string.h>

struct project {
    struct arena *arena;
    const struct project_file *file;
    const struct value *toml; /* the pyproject.toml that it is or is beside; may be NULL */
    struct uv uv;
    struct pip_request request;     /* the manifest's other lines */
    struct requirement_list stated; /* the file's */
};

/* The line is the first that has the text in quotes. */
static const char *place_of(const struct project *project, const char *text)
{
    const char *whole = project->file->text, *at = whole;
    while ((at = strstr(at + 1, text)) && !(strchr("\"'", at[-1]) && at[-1] == at[strlen(text)]))
        continue;
    size_t number = 1;
    for (const char *c = whole; at && c < at; c++)
        number += *c == '\n';
    return at ? str_format(project->arena, "%s:%zu", project->file->path, number)
              : project->file->path;
}

static void add_chosen(struct arena *arena, const struct value *lists, const struct strvec *chosen,
                       struct strvec *texts)
{
    for (size_t i = 0; lists && lists->kind == VALUE_OBJECT && i < lists->len; i++)
        if (strvec_has(chosen, requirement_normal_name(arena, lists->items[i].key)))
            strvec_extend(arena, texts, value_texts(arena, &lists->items[i]).items);
}

/* uv stops at the first bad line, and never says where a line is. */
static bool read_stated(struct project *project, struct error *err)
{
    struct arena *arena = project->arena;
    const struct value *table = value_get(project->toml, "project");
    struct strvec texts = value_texts(arena, value_get(table, "dependencies"));
    struct refusals refused = {0};
    add_chosen(arena, value_get(table, "optional-dependencies"), &project->file->extras, &texts);
    add_chosen(arena, value_get(project->toml, "dependency-groups"), &project->file->groups,
               &texts);
    strvec_extend(
        arena, &texts,
        value_texts(arena, value_get(project->uv.settings, "constraint-dependencies")).items);
    strvec_each (text, &texts) {
        struct requirement line;
        if (requirement_parse(arena, text, place_of(project, text), &line, err)) {
            vec_push(arena, &project->stated, line);
            continue;
        }
        error_place(err, line.where);
        refusals_add(arena, &refused, err);
    }
    return refusals_check(arena, &refused, err);
}

/* A version of the project's wins over a recipe's. */
static struct strvec other_lines(const struct project *project)
{
    struct strvec given_way = {0}, lines = {0};
    vec_each (recipe, &project->uv.pip->manifest->recipe_files) {
        const struct requirement *own = requirement_find(&project->stated, recipe->package.name);
        if (own && (*own->specifier || own->location))
            vec_push(project->arena, &given_way, recipe->package.text);
    }
    strvec_each (line, &project->request.requirements)
        if (!strvec_has(&given_way, line))
            vec_push(project->arena, &lines, line);
    return lines;
}

static bool pin_pyproject(struct project *project, struct pins *out, struct error *err)
{
    struct arena *arena = project->arena;
    const struct manifest applied = torch_apply(arena, project->uv.pip->manifest);
    if (!read_stated(project, err))
        return false;
    struct pip_request request = {.requirements = other_lines(project)};
    const char *path = project->file->path, *folder = path_dir(arena, path);
    folder = path_real(arena, *folder == '/' ? folder : path_join(arena, applied.dir, folder));
    /* As for `uv sync`, a project that says how it is built is installed too. */
    const struct value *package = value_get(project->uv.settings, "package");
    bool declared = value_get(project->toml, "project");
    bool built = value_get(project->toml, "build-system") ||
                 (!declared && file_exists(path_join(arena, folder, "setup.py")));
    if (!declared && !built && project->file->groups.len == 0) {
        error_usage(err, "%s has no [project] or [build-system], and so no dependencies", path);
        return error_hint(err, "name the project's requirements file, or set \"python.groups\"");
    }
    if (package ? package->truth : built)
        vec_push(arena, &request.requirements, url_of_path(arena, folder));
    struct strvec args = {0};
    strvec_add(arena, &args, declared || built ? path : NULL);
    project_add_choices(arena, project->file, str_format(arena, "%s:", path), &args);
    /* fabuild's limits on torch are for the builds on the indexes that the manifest knows. */
    bool own_torch = value_get(value_get(project->uv.settings, "sources"), TORCH);
    strvec_each (limit, &project->request.constraints)
        if (!own_torch || !str_eq(limit, torch_constraint(arena, &applied)))
            vec_push(arena, &request.constraints, limit);
    return uv_resolve(&project->uv, &request, &args, out, err);
}

/* The manifest's other lines are resolved around it. */
static bool pin_lock(struct project *project, struct pins *out, struct error *err)
{
    struct arena *arena = project->arena;
    const struct pip *pip = project->uv.pip;
    const char *path = project->file->path;
    if (!(str_ends(path, "uv.lock")
              ? uv_export(&project->uv, out, err)
              : pylock_select(pip, path, path_dir(arena, path), &project->uv.options, out, err)) ||
        !pins_check(pip, out, true, err))
        return false;
    struct pip_request request = {.constraints = project->request.constraints};
    vec_each (pin, out) {
        struct requirement line;
        if (!requirement_parse(arena, pin->text, path, &line, err))
            return false;
        vec_push(arena, &project->stated, line);
        if (!pip_stub(pip, pin->name))
            vec_push(arena, &request.constraints, pin->text);
    }
    request.requirements = other_lines(project);
    struct pins added = {0};
    if (request.requirements.len &&
        !uv_resolve(&project->uv, &request, &(struct strvec){0}, &added, err))
        return false;
    vec_each (pin, &added)
        if (!requirement_find(&project->stated, pin->name))
            vec_push(arena, out, *pin);
    return true;
}

static bool pin_file(struct project *project, struct pins *out, struct error *err)
{
    const char *path = project->file->path;
    const char *toml =
        str_format(project->arena, "%.*spyproject.toml", (int)(path_base(path) - path), path);
    if (!pyproject_load(project->uv.pip->fetch, toml, &project->toml, err))
        return false;
    if (!project->toml && str_ends(path, "uv.lock"))
        return error_usage(err, "%s needs its %s, which does not exist", path, toml);
    project->uv.settings = value_get(value_get(project->toml, "tool"), "uv");
    return (str_eq(path, toml) ? pin_pyproject : pin_lock)(project, out, err);
}

/* The manifest's lines for the nodes, and then the file's. */
static struct requirement_list all_lines(const struct project *project)
{
    const struct manifest_python python =
        manifest_apply_markers(project->arena, project->uv.pip->manifest).python;
    const struct requirement_list *lists[] = {&python.requirements, &python.constraints,
                                              &project->stated};
    struct requirement_list lines = {0};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        vec_each (line, lists[i])
            vec_push(project->arena, &lines, *line);
    return lines;
}

static bool use_pins(const struct project *project, const struct pins *pins, struct pip *pip,
                     struct error *err)
{
    struct arena *arena = project->arena;
    const struct requirement_list lines = all_lines(project);
    struct manifest *pinned = arena_alloc(arena, 1, sizeof *pinned);
    struct manifest_python *python = &pinned->python;
    *pinned = *pip->manifest;
    python->requirements = python->constraints = (struct requirement_list){0};
    python->pip_options = (struct strvec){0};
    python->extra_index_urls = uv_private_indexes(&project->uv);
    strvec_extend(arena, &python->pip_options, pip->manifest->python.pip_options.items);
    strvec_extend(arena, &python->extra_index_urls, pip->manifest->python.extra_index_urls.items);
    vec_each (pin, pins) {
        const char *where = str_format(arena, "%s: %s", project->file->path, pin->name);
        /* For a stub, what was asked for is worth a word, and what was chosen is not. */
        const struct requirement *asked =
            pip_stub(pip, pin->name) ? requirement_find(&lines, pin->name) : NULL;
        struct requirement line;
        if (!requirement_parse(arena, pin->text, where, &line, err))
            return false;
        line.hashes = pin->hashes;
        line.ref = pin->ref;
        vec_push(arena, &python->requirements, asked ? *asked : line);
        if (pin->sdist)
            vec_push(arena, &python->pip_options, str_format(arena, "--no-binary %s", pin->name));
    }
    pip->manifest = pinned;
    return true;
}

bool project_pin(struct pip *pip, const struct pip_request *request, struct error *err)
{
    struct arena *arena = pip->arena;
    const struct project_file *file = &pip->manifest->python.project;
    struct project project = {arena, file, .uv = {pip, .options = pip_option_lines(pip)}};
    strvec_each (line, &request->requirements)
        strvec_add(arena, *line == '-' ? &project.uv.options : &project.request.requirements, line);
    strvec_extend(arena, &project.request.constraints, request->constraints.items);
    log_info("reading %s for glibc %s", file->path, pip->manifest->target.glibc);
    struct pins pins;
    if (pin_file(&project, &pins, err))
        return use_pins(&project, &pins, pip, err);
    if (err->usage && strstr(file->text, "\xc2\xa0"))
        return error_hint(err, "%s has a no-break space: type a plain one in its place",
                          file->path);
    struct requirement_list lines = all_lines(&project);
    return strstr(err->why, "No solution") && requirements_blame(arena, &lines, err);
}

/* pip takes hashes for all of its lines or for none. */
bool project_choose(const struct pip *pip, struct artifacts *out, struct error *err)
{
    struct arena *arena = pip->arena;
    struct pip_request hashed = {.no_deps = true}, plain = hashed;
    struct artifacts others = {0};
    *out = (struct artifacts){0};
    vec_each (line, &pip->manifest->python.requirements) {
        const char *hashes = strvec_join(arena, &line->hashes, " --hash=sha256:");
        const char *stub = pip_stub(pip, line->name);
        if (*hashes && !stub)
            vec_push(arena, &hashed.requirements,
                     str_format(arena, "%s --hash=sha256:%s", line->text, hashes));
        else
            vec_push(arena, &plain.requirements, stub ? stub : line->text);
    }
    if ((hashed.requirements.len && !pip_resolve(pip, &hashed, out, err)) ||
        (plain.requirements.len && !pip_resolve(pip, &plain, &others, err)))
        return error_wrap(err, "cannot get the packages of %s", pip->manifest->python.project.path);
    vec_each (dist, &others)
        vec_push(arena, out, *dist);
    artifacts_sort(out);
    return true;
}
