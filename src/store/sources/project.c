#include "store/sources/project.h"

#include "core/log.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/url.h"
#include "core/version.h"
#include "format/json.h"
#include "project/document.h"

#include <string.h>

#define SCRIPT "src/store/sources/pin_project.py"

static void put_places(struct json_writer *json, const struct manifest *manifest)
{
    const struct manifest_python python = manifest_apply_markers(json->text.arena, manifest).python;
    const struct requirement_list *lists[] = {&python.requirements, &python.constraints};
    json_begin_array(json, "places");
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        vec_each (line, lists[i]) {
            json_begin_object(json, NULL);
            json_put_string(json, "name", line->name);
            json_put_string(json, "text", line->text);
            json_put_string(json, "where", line->where);
            json_end(json);
        }
    json_end(json);
}

static void put_earlier(struct json_writer *json, const struct artifacts *dists)
{
    json_begin_array(json, "earlier");
    vec_each (dist, dists) {
        json_begin_object(json, NULL);
        json_put_string(json, "name", dist->name);
        json_put_string(json, "version", dist->version);
        json_put_string(json, "git", dist->git.url);
        json_put_string(json, "ref", dist->git.ref);
        json_put_string(json, "commit", dist->git.commit);
        json_end(json);
    }
    json_end(json);
}

/* The fields of the script's Job. */
static const char *describe_job(const struct pip *pip, const struct pip_request *request,
                                const char *work)
{
    struct arena *arena = pip->arena;
    const struct manifest *manifest = pip->manifest;
    struct strvec options = pip_option_lines(pip), requirements = {0}, recipes = {0};
    strvec_each (line, &request->requirements)
        strvec_add(arena, *line == '-' ? &options : &requirements, line);
    vec_each (recipe, &manifest->recipe_files)
        strvec_add(arena, &recipes, recipe->package.text);
    struct json_writer json = json_document(arena);
    json_put_string(&json, "file", manifest->python.project.path);
    json_put_string(&json, "work", work);
    json_put_string(&json, "python", pip->python);
    json_put_string(&json, "version", pip->fetch->python_version);
    json_put_int(&json, "glibc", version_part(manifest->target.glibc, 1));
    json_put_string(&json, "cpu", manifest->target.cpu);
    json_put_strings(&json, "extras", &manifest->python.project.extras);
    json_put_strings(&json, "groups", &manifest->python.project.groups);
    json_put_strings(&json, "requirements", &requirements);
    json_put_strings(&json, "recipes", &recipes);
    json_put_strings(&json, "constraints", &request->constraints);
    json_put_strings(&json, "options", &options);
    json_put_strings(&json, "stubs", &pip->stubs);
    put_places(&json, manifest);
    put_earlier(&json, &pip->earlier);
    return json_text(&json);
}

static bool run_script(const struct pip *pip, const struct pip_request *request,
                       const struct value **lines, struct error *err)
{
    struct arena *arena = pip->arena;
    const char *work = store_work_path(arena, pip->store, "uv"), *data;
    const char *job = describe_job(pip, request, work);
    if (!path_data_dir(arena, &data, err))
        return false;
    const char *argv[] = {path_join(arena, pip->fetch->tools.bin, "python3"), "-I", "-Xutf8",
                          path_join(arena, data, SCRIPT), NULL};
    struct proc_spec spec = {argv, proc_env_with(arena, pip->settings.items), pip->manifest->dir,
                             .input = path_join(arena, work, "job.json")};
    struct proc_result result;
    const struct value *answer;
    if (!file_write(spec.input, job, strlen(job), 0600, err) ||
        !proc_check(arena, &spec, &result, err) ||
        !document_parse(arena, SCRIPT, result.out, strlen(result.out), &answer, err))
        return error_wrap(err, "cannot read %s", pip->manifest->python.project.path);
    if ((*lines = value_get(answer, "lines")))
        return true;
    error_set(err, "%s", value_get_text(answer, "what"));
    err->usage = !str_starts(err->what, "uv failed");
    error_why(err, "%s", url_redact(arena, value_get_text(answer, "why")));
    error_hint(err, "%s", value_get_text(answer, "hint"));
    return pip_explain_backend(value_get_text(answer, "why"), err);
}

bool project_pin(struct pip *pip, const struct pip_request *request, struct error *err)
{
    struct arena *arena = pip->arena;
    const struct value *lines;
    log_info("reading %s for glibc %s", pip->manifest->python.project.path,
             pip->manifest->target.glibc);
    if (!run_script(pip, request, &lines, err))
        return false;
    struct manifest *pinned = arena_alloc(arena, 1, sizeof *pinned);
    *pinned = *pip->manifest;
    struct manifest_python *python = &pinned->python;
    python->requirements = python->constraints = (struct requirement_list){0};
    python->entries = python->pip_options = python->extra_index_urls = (struct strvec){0};
    strvec_extend(arena, &python->pip_options, pip->manifest->python.pip_options.items);
    strvec_extend(arena, &python->extra_index_urls, pip->manifest->python.extra_index_urls.items);
    vec_each (line, lines) {
        size_t at = python->requirements.len;
        if (!manifest_add_requirements(arena, pinned, value_get_text(line, "text"),
                                       value_get_text(line, "where"), err))
            return false;
        if (at < python->requirements.len)
            python->requirements.items[at].ref = value_get_text(line, "ref");
    }
    pip->manifest = pinned;
    if (python->refused.first)
        *err = *python->refused.first;
    return !python->refused.first;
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
        const char *stub = NULL;
        strvec_each (text, &pip->stubs)
            stub = str_starts(text, str_format(arena, "%s @", line->name)) ? text : stub;
        if (stub)
            vec_push(arena, &plain.requirements, stub);
        else if (*hashes)
            vec_push(arena, &hashed.requirements,
                     str_format(arena, "%s --hash=sha256:%s", line->text, hashes));
        else
            vec_push(arena, &plain.requirements, line->text);
    }
    if ((hashed.requirements.len && !pip_resolve(pip, &hashed, out, err)) ||
        (plain.requirements.len && !pip_resolve(pip, &plain, &others, err)))
        return error_wrap(err, "cannot get the packages of %s", pip->manifest->python.project.path);
    vec_each (dist, &others)
        vec_push(arena, out, *dist);
    artifacts_sort(out);
    return true;
}
