/* Python indexes as a source: from requirements and recipes to wheels and source packages. */
#include "core/log.h"
#include "core/path.h"
#include "core/url.h"
#include "core/version.h"
#include "project/interfaces.h"
#include "project/torch.h"
#include "store/sources/git.h"
#include "store/sources/project.h"
#include "store/sources/pyproject.h"

#include <string.h>

/* Whether the attention recipe supplies the package, whatever version is asked for. */
static bool is_ours(const struct pip *pip, const char *name)
{
    return interface_meeting(pip->manifest, name) != NULL;
}

/* A branch or a tag stays at the commit that it was locked at. */
static const char *at_locked_commit(const struct pip *pip, const struct requirement *line)
{
    struct arena *arena = pip->arena;
    vec_each (dist, &pip->earlier) {
        if (!line->git || !str_eq(url_public(arena, line->git), dist->git.url) ||
            !str_eq(line->ref, dist->git.ref))
            continue;
        const char *fragment = line->location + strcspn(line->location, "#");
        return str_replace(arena, line->text, line->location,
                           str_format(arena, "git+%s@%s%s", line->git, dist->git.commit, fragment));
    }
    return line->text;
}

static void add_requirements(const struct pip *pip, struct pip_request *request)
{
    /* For ours pip finds a stub, which requires what upstream's does. */
    vec_each (item, &pip->manifest->python.requirements)
        vec_push(pip->arena, &request->requirements,
                 is_ours(pip, item->name)
                     ? str_format(pip->arena, "%s%s", item->name,
                                  item->conditional ? strrchr(item->text, ';') : "")
                     : at_locked_commit(pip, item));
    vec_each (item, &pip->manifest->python.constraints)
        if (!is_ours(pip, item->name))
            vec_push(pip->arena, &request->constraints, item->text);
}

/* The first line that asks for another flash-attn than ours, or else a package's need of one. */
static const char *other_attention(const struct pip *pip, const struct artifact *chosen)
{
    struct arena *arena = pip->arena;
    const struct manifest_python python = manifest_apply_markers(arena, pip->manifest).python;
    const struct requirement_list *lists[] = {&python.requirements, &python.constraints};
    const char *series = version_series(arena, ATTENTION_RELEASE);
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        vec_each (item, lists[i]) {
            if (!str_eq(item->name, ATTENTION_PACKAGE))
                continue;
            bool exact = str_starts(item->specifier, "==") && !strchr(item->specifier, '*');
            if (item->location || !specifier_allows_series(arena, item->specifier, series) ||
                (exact && !str_eq(item->specifier, "==" ATTENTION_RELEASE)))
                return str_format(arena, "%s asks for %s", item->where,
                                  url_redact(arena, item->text));
        }
    return str_eq(chosen->version, ATTENTION_RELEASE)
               ? NULL
               : str_format(arena, "the packages lead to " ATTENTION_PACKAGE " %s",
                            chosen->version);
}

static void note_attention(const struct pip *pip, const struct artifact *chosen,
                           struct lock_python *out)
{
    const struct interface *ours = interface_meeting(pip->manifest, chosen->name);
    const char *other = ours == interfaces ? other_attention(pip, chosen) : NULL;
    log_info("%s is met by the wheel that this manifest builds, with the interface of %s",
             other ? str_format(pip->arena, "%s; that", other) : ours->package, ours->release);
    if (ours != interfaces)
        vec_push(pip->arena, &out->interfaces, ours->name);
}

/* A version among the user's requirements wins over the recipe's. An extension runs with the torch
 * that it is built against, so that one goes into the environment. */
static void add_recipe(const struct pip *pip, const struct recipe *recipe,
                       struct pip_request *request)
{
    const struct requirement *asked =
        requirement_find(&pip->manifest->python.requirements, recipe->package.name);
    const struct requirement *torch = requirement_find(&recipe->build_requires, TORCH);
    if (!asked || asked->conditional || !(asked->specifier[0] || asked->location))
        vec_push(pip->arena, &request->requirements, at_locked_commit(pip, &recipe->package));
    if (torch)
        vec_push(pip->arena, &request->requirements, torch->text);
    vec_each (item, &recipe->requires)
        vec_push(pip->arena, &request->requirements, item->text);
    vec_push(pip->arena, &request->requirements,
             str_format(pip->arena, "--no-binary %s", recipe->package.name));
}

static bool check_hashes(const struct manifest *manifest, const struct artifact *dist,
                         struct error *err)
{
    const struct requirement_list *list = &manifest->python.requirements;
    const struct requirement *unmet = NULL;
    vec_each (item, list) {
        if (!str_eq(item->name, dist->name) || item->hashes.len == 0)
            continue;
        if (strvec_has(&item->hashes, dist->sha256.hex))
            return true;
        unmet = item;
    }
    if (!unmet)
        return true;
    error_set(err, "%s has none of the required hashes (%s)", dist->file, unmet->where);
    error_why(err, "It is the file that fits the target. Its SHA-256 is %s.", dist->sha256.hex);
    return error_hint(err, "if the hashes were made for another platform, add this one");
}

/* pip takes the highest version on any index, and an index for one CUDA may end before PyPI does.
 * Returns a constraint that stops at that index's last torch, or NULL. */
static const char *torch_ceiling(const struct pip *pip, const struct pip_request *request)
{
    const struct manifest_python *python = &pip->manifest->python;
    const struct requirement *torch = requirement_find(&python->requirements, TORCH);
    const char *variant = torch_variant(pip->arena, pip->manifest);
    for (size_t i = 0; variant && i < python->extra_index_urls.len; i++) {
        const char *index = python->extra_index_urls.items[i];
        if (!strstr(index, str_format(pip->arena, "/%s", variant)) || (torch && torch->location))
            continue;
        struct pip_request alone = {.constraints = request->constraints, .no_deps = true};
        struct artifacts found;
        struct error none;
        strvec_add(pip->arena, &alone.requirements,
                   str_format(pip->arena, "--index-url %s", str_shell_quote(pip->arena, index)),
                   torch ? torch->text : TORCH);
        if (pip_resolve(pip, &alone, &found, &none) && found.len == 1)
            return str_format(pip->arena, TORCH "<=%.*s", (int)strcspn(found.items[0].version, "+"),
                              found.items[0].version);
    }
    return NULL;
}

/* With the build of torch that the manifest selects, unless the requirements rule that out. */
static bool resolve_for_torch(const struct pip *pip, const struct pip_request *request,
                              struct artifacts *choices, struct error *err)
{
    if (!pip_resolve(pip, request, choices, err))
        return false;
    const char *variant = torch_variant(pip->arena, pip->manifest);
    const struct artifact *torch = artifact_named(choices, TORCH);
    if (!torch || !variant || strchr(torch->version, '+'))
        return true;
    struct pip_request capped = {.requirements = request->requirements};
    struct artifacts better;
    strvec_extend(pip->arena, &capped.constraints, request->constraints.items);
    strvec_add(pip->arena, &capped.constraints, torch_ceiling(pip, request));
    if (capped.constraints.len > request->constraints.len &&
        pip_resolve(pip, &capped, &better, err))
        *choices = better;
    else if (pip->manifest->python.extra_index_urls.len)
        log_warn("no %s build of torch meets the requirements, so %s is taken", variant,
                 torch->file);
    return true;
}

static void add_pins(struct arena *arena, const struct artifacts *dists, struct strvec *lines)
{
    vec_each (dist, dists)
        vec_push(arena, lines, str_format(arena, "%s==%s", dist->name, dist->version));
}

/* Whether pip's account of a failure has the package after `lead`, and then `rest`. */
static bool is_blamed(struct arena *arena, const char *why, const char *lead,
                      const struct artifact *dist, const char *rest)
{
    const char *text = str_replace(arena, str_lower(arena, why), "_", "-");
    return strstr(text, str_format(arena, "%s%s%s", lead, dist->name, rest));
}

/* The pins that stay after a try: without those that a conflict names, or else those whose needs it
 * names; and without a wheel's that now gives only a source package. */
static struct artifacts still_fitting(const struct pip *pip, const struct artifacts *pins,
                                      const struct artifacts *choices, const char *why)
{
    struct arena *arena = pip->arena;
    struct artifacts kept = {0};
    bool named = false;
    vec_each (pin, pins)
        named |= is_blamed(arena, why, "(constraint) ", pin, "==");
    vec_each (pin, pins) {
        const struct artifact *now = artifact_named(choices, pin->name);
        bool lost_wheel = now && str_ends(pin->file, ".whl") && !str_ends(now->file, ".whl") &&
                          !manifest_recipe_for(pip->manifest, pin->name);
        if (!lost_wheel && !(named ? is_blamed(arena, why, "(constraint) ", pin, "==")
                                   : is_blamed(arena, why, "  ", pin, " ")))
            vec_push(arena, &kept, *pin);
    }
    return kept;
}

/* pip has no preferences, so the locked versions are constraints, less those that get in the way.
 */
static bool resolve_as_earlier(const struct pip *pip, const struct pip_request *request,
                               struct artifacts *choices)
{
    for (struct artifacts pins = pip->earlier, kept; pins.len; pins = kept) {
        struct pip_request pinned = {.requirements = request->requirements};
        struct error err = {0};
        strvec_extend(pip->arena, &pinned.constraints, request->constraints.items);
        add_pins(pip->arena, &pins, &pinned.constraints);
        bool ok = pip_resolve(pip, &pinned, choices, &err);
        kept = still_fitting(pip, &pins, choices, err.why);
        if (kept.len == pins.len)
            return ok;
    }
    return false;
}

/* Under the other pins alone, pip would settle for a release that needs none of them to move. */
static bool pin_updates(const struct pip *pip, struct pip_request *request, struct error *err)
{
    struct artifacts newest;
    if (pip->fetch->updating.len == 0)
        return true;
    if (!resolve_for_torch(pip, request, &newest, err))
        return false;
    vec_each (dist, &newest)
        if (strvec_has(&pip->fetch->updating, dist->name))
            add_pins(pip->arena, &(struct artifacts){(struct artifact *)dist, 1, 1},
                     &request->constraints);
    return true;
}

/* A Python package that conda was given a version for stays at it, unless pip is given one too. */
static void add_conda(const struct pip *pip, struct pip_request *request)
{
    const struct manifest_python *python = &pip->manifest->python;
    strvec_extend(pip->arena, &request->requirements, pip->fetch->conda->conda_wheels.items);
    vec_each (spec, &python->conda.specs) {
        const struct artifact *package =
            artifact_named(&pip->fetch->conda->interpreter, spec->name);
        const char *name =
            package ? conda_python_name(pip->arena, package->name, package->file) : NULL;
        const struct requirement *line = requirement_find(&python->requirements, name);
        if (name && strpbrk(spec->text, "=< ") && !(line && (*line->specifier || line->location)))
            vec_push(pip->arena, &request->constraints,
                     str_format(pip->arena, "%s==%s", name, package->version));
    }
}

static struct pip_request whole_request(const struct pip *pip)
{
    const struct manifest applied = torch_apply(pip->arena, pip->manifest);
    struct pip_request request = {0};
    add_requirements(pip, &request);
    add_conda(pip, &request);
    vec_each (recipe, &applied.recipe_files)
        if (recipe->kind == RECIPE_PYTHON)
            add_recipe(pip, recipe, &request);
    strvec_add(pip->arena, &request.constraints, torch_constraint(pip->arena, &applied));
    torch_add_cuda_ceilings(pip->arena, &applied, &request.constraints);
    return request;
}

static bool resolve_project(struct pip *pip, const struct pip_request *request,
                            struct artifacts *choices, struct error *err)
{
    if (!project_pin(pip, request, err))
        return false;
    const struct manifest pinned = torch_apply(pip->arena, pip->manifest);
    return manifest_check_pins(pip->arena, &pinned, err) && project_choose(pip, choices, err);
}

static bool solve_environment(struct pip *pip, struct artifacts *choices, struct error *err)
{
    const struct manifest applied = torch_apply(pip->arena, pip->manifest), *manifest = &applied;
    struct pip_request request = whole_request(pip);
    if (manifest->python.project.path) {
        if (resolve_project(pip, &request, choices, err))
            return true;
        if (err->usage)
            return false;
    } else {
        if (request.requirements.len == 0)
            return true;
        log_info("resolving the Python packages for glibc %s with pip", manifest->target.glibc);
        if (pin_updates(pip, &request, err) && (resolve_as_earlier(pip, &request, choices) ||
                                                resolve_for_torch(pip, &request, choices, err)))
            return true;
    }
    error_wrap(err, "cannot resolve the requirements for Python %s and glibc %s",
               manifest->python.version, manifest->target.glibc);
    if (torch_constraint(pip->arena, manifest) &&
        (strstr(err->why, "(constraint) " TORCH) ||
         (manifest->python.project.path && strstr(err->why, " " TORCH))))
        return error_hint(err, "fabuild rules out each torch that does not fit the target. %s",
                          torch_advice(pip->arena, manifest));
    if (strstr(err->why, "(constraint) cuda-") || strstr(err->why, "(constraint) nvidia-"))
        return error_hint(err, "fabuild rules out each CUDA that \"target.driver\" cannot run");
    return err->hint[0]
               ? false
               : error_hint(err, "check the network, the names and the versions; -v shows more");
}

/* Its recipe's list, or else its own, for which it has to be downloaded. */
static bool stated_needs(const struct pip *pip, struct artifact sdist, struct strvec *out,
                         struct error *err)
{
    const struct recipe *recipe = manifest_recipe_for(pip->manifest, sdist.name);
    *out = (struct strvec){0};
    for (size_t i = 0; recipe && i < recipe->build_requires.len; i++)
        vec_push(pip->arena, out, recipe->build_requires.items[i].text);
    if (out->len)
        return true;
    return (sdist.folder || store_has(pip->store, &sdist.sha256) ||
            pip_download(pip, &(struct artifacts){&sdist, 1, 1}, err)) &&
           pyproject_build_requires(pip->fetch, &sdist, out, err);
}

/* The environment's torch is never resolved again: it is large, and no other would do. */
static struct strvec build_lines(const struct pip *pip, struct strvec stated,
                                 const struct artifacts *wheels)
{
    struct strvec lines = {0};
    vec_push(pip->arena, &lines, "--only-binary :all:");
    strvec_each (line, &stated) {
        struct requirement requirement;
        struct error left_to_pip;
        if (!requirement_parse(pip->arena, line, "", &requirement, &left_to_pip) ||
            !str_eq(requirement.name, TORCH) || !artifact_named(wheels, TORCH))
            vec_push(pip->arena, &lines, line);
    }
    return lines;
}

static struct artifacts earlier_build(const struct pip *pip, const struct artifact *sdist)
{
    const struct lock_python *earlier = pip->fetch->earlier;
    for (size_t i = 0; earlier && i < earlier->sdists.len; i++)
        if (str_eq(earlier->sdists.items[i].dist.name, sdist->name) &&
            !strvec_has(&pip->fetch->updating, sdist->name))
            return earlier->sdists.items[i].build;
    return (struct artifacts){0};
}

/* With the versions that it had and those of the environment, if they will do. */
static bool solve_build(const struct pip *pip, const struct artifact *sdist,
                        const struct artifacts *wheels, struct artifacts *out, struct error *err)
{
    struct strvec stated;
    if (!stated_needs(pip, *sdist, &stated, err))
        return false;
    struct pip_request any = {.requirements = build_lines(pip, stated, wheels)}, same = any;
    struct artifacts pins = {0}, had = earlier_build(pip, sdist);
    vec_each (wheel, wheels)
        if (!artifact_named(&had, wheel->name))
            vec_push(pip->arena, &pins, *wheel);
    add_pins(pip->arena, &pins, &same.constraints);
    add_pins(pip->arena, &had, &same.constraints);
    struct artifacts choices;
    log_info("resolving what the build of %s needs", sdist->file);
    if (!pip_resolve(pip, &same, &choices, err) && !pip_resolve(pip, &any, &choices, err)) {
        error_wrap(err, "cannot find wheels for the build of %s", sdist->file);
        return error_hint(err, "give it a recipe with other \"build_requires\", or put a wheel of "
                               "it into \"python.find_links\"");
    }
    vec_each (dist, &choices) {
        const struct artifact *present = artifact_named(wheels, dist->name);
        if (!str_ends(dist->file, ".whl"))
            return error_set(err, "the build of %s needs %s, which is no wheel", sdist->name,
                             dist->name);
        if (!is_ours(pip, dist->name) && (!present || !str_eq(present->version, dist->version) ||
                                          artifact_named(&had, dist->name)))
            vec_push(pip->arena, out, *dist);
    }
    return true;
}

/* With the URL of the project's own line for it. */
static bool get_commit(const struct pip *pip, struct artifact *dist, struct error *err)
{
    struct fetch pinned = *pip->fetch;
    pinned.manifest = pip->manifest;
    return git_download(&pinned, dist, err);
}

/* A commit that is locked already keeps its archive. */
static bool hash_commit(const struct pip *pip, struct artifact *dist, struct error *err)
{
    const struct artifact *was = artifact_named(&pip->earlier, dist->name);
    if (!was || !str_eq(was->git.commit, dist->git.commit) || !store_has(pip->store, &was->sha256))
        return get_commit(pip, dist, err);
    dist->sha256 = was->sha256;
    return true;
}

static bool solve(struct pip *pip, struct lock_python *out, struct error *err)
{
    struct artifacts choices = {0};
    if (!solve_environment(pip, &choices, err))
        return false;
    vec_each (dist, &choices) {
        if (is_ours(pip, dist->name)) {
            note_attention(pip, dist, out);
            continue;
        }
        if (!check_hashes(pip->manifest, dist, err))
            return false;
        if (!str_ends(dist->file, ".whl"))
            continue;
        if (manifest_recipe_for(pip->manifest, dist->name))
            return error_usage(err, "a recipe builds %s, so it cannot also be the wheel %s",
                               dist->name, dist->file);
        vec_push(pip->arena, &out->wheels, *dist);
    }
    if (!lock_check_target(pip->arena, pip->manifest, out, err))
        return false;
    vec_each (choice, &choices) {
        struct lock_sdist sdist = {.dist = *choice};
        if (str_ends(choice->file, ".whl") || is_ours(pip, choice->name))
            continue;
        if ((choice->git.url && !hash_commit(pip, &sdist.dist, err)) ||
            !solve_build(pip, &sdist.dist, &out->wheels, &sdist.build, err))
            return false;
        vec_push(pip->arena, &out->sdists, sdist);
    }
    return true;
}

static bool resolve(const struct fetch *fetch, struct lock *lock, struct error *err)
{
    struct pip pip;
    return pip_open(fetch, &pip, err) && pip_forget(&pip, err) && solve(&pip, &lock->python, err);
}

static bool download(const struct fetch *fetch, const struct artifacts *files, struct error *err)
{
    struct pip pip;
    struct artifacts plain = {0};
    if (!pip_open(fetch, &pip, err))
        return false;
    /* The lock has no URLs, and a project has its own. */
    struct pip_request request = whole_request(&pip);
    if (fetch->manifest->python.project.path && !project_pin(&pip, &request, err))
        return false;
    vec_each (file, files) {
        struct artifact dist = *file;
        if (!dist.git.url)
            vec_push(fetch->arena, &plain, dist);
        else if (!get_commit(&pip, &dist, err))
            return false;
    }
    return pip_download(&pip, &plain, err);
}

static const char *purl(struct arena *arena, const struct artifact *package, const char *version)
{
    return str_format(arena, "pkg:pypi/%s@%s", package->name, version);
}

const struct source_type source_pypi = {
    .runs_python = true, .resolve_python = resolve, .download = download, .purl = purl};
