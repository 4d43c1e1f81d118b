#include "store/sources/pip_failure.h"

#include "core/offline.h"
#include "core/url.h"

#include <string.h>

enum { QUOTED_LINES_MAX = 14, QUOTED_LINE_MAX = 240 };

/* pip's errors, and its account of a conflict, which it prints among its progress. */
static const char *complaint(struct arena *arena, const struct proc_result *result)
{
    const char *conflict = strstr(result->out, "The conflict is caused by");
    const char *end = conflict ? strstr(conflict, "To fix this") : NULL;
    const char *text = str_format(arena, "%.*s\n%s", end ? (int)(end - conflict) : 0,
                                  end ? conflict : "", result->errors);
    struct strvec lines = str_split(arena, url_redact(arena, text), "\r\n"), quoted = {0};
    for (size_t i = lines.len > QUOTED_LINES_MAX ? lines.len - QUOTED_LINES_MAX : 0; i < lines.len;
         i++) {
        /* A long line lists versions, of which the last are the telling ones. */
        const char *line = lines.items[i];
        size_t len = strlen(line), half = QUOTED_LINE_MAX / 2;
        vec_push(arena, &quoted,
                 len > QUOTED_LINE_MAX
                     ? str_format(arena, "%.*s ... %s", (int)half, line, line + len - half)
                     : line);
    }
    return strvec_join(arena, &quoted, "\n");
}

/* The package that a line of pip's account of a failure is about, or NULL. */
static const char *blamed_package(struct arena *arena, const char *line)
{
    static const char *const leads[] = {"The user requested (constraint) ", "The user requested ",
                                        "No matching distribution found for "};
    const char *name = strstr(line, " depends on ") ? line + strspn(line, " ") : NULL;
    for (size_t i = 0; !name && i < ARRAY_LEN(leads); i++)
        if (strstr(line, leads[i]))
            name = strstr(line, leads[i]) + strlen(leads[i]);
    return name ? requirement_normal_name(arena, str_ndup(arena, name, strcspn(name, " [<>=!~;@")))
                : NULL;
}

/* From "Collecting c (from b->a==1->-r FILE (line 3))", adds a to `names` if they hold b or c. */
static void add_origin(struct arena *arena, const char *line, struct strvec *names)
{
    const char *from = strstr(line, " (from "), *end = from ? strstr(from, "->-r ") : NULL;
    if (!end)
        return;
    const char *subject = from;
    while (subject > line && subject[-1] != ' ')
        subject--;
    const char *chain =
        str_replace(arena, str_ndup(arena, subject, (size_t)(end - subject)), " (from ", " ");
    struct strvec links = str_split(arena, str_replace(arena, chain, "->", " "), " ");
    struct requirement link = {0};
    bool blamed = false;
    strvec_each (text, &links) {
        if (!requirement_parse(arena, text, "", &link, IGNORE_ERROR))
            return;
        blamed = blamed || strvec_has(names, link.name);
    }
    if (blamed)
        strvec_add_once(arena, names, link.name);
}

/* The user's lines that lead to the failure. pip knows them only as lines of our own file. */
static const char *blamed_lines(struct arena *arena, const struct manifest *manifest,
                                const struct proc_result *result)
{
    struct strvec names = {0},
                  lines = str_split(arena, str_format(arena, "%s\n%s", result->out, result->errors),
                                    "\r\n");
    strvec_each (line, &lines)
        strvec_add(arena, &names, blamed_package(arena, line));
    strvec_each (line, &lines)
        add_origin(arena, line, &names);
    const struct manifest_python python = manifest_apply_markers(arena, manifest).python;
    const struct requirement_list *lists[] = {&python.requirements, &python.constraints,
                                              &python.conda.specs};
    struct requirement_list blamed = {0};
    for (size_t i = 0; i < ARRAY_LEN(lists); i++)
        vec_each (item, lists[i])
            if (strvec_has(&names, item->name))
                vec_push(arena, &blamed, *item);
    return requirements_unmet(arena, &blamed);
}

bool pip_explain_backend(const char *said, struct error *err)
{
    static const char *const offline[] = {"Network is unreachable", "name resolution",
                                          "Name or service not known", "Could not resolve",
                                          "Connection refused"};
    if (!strstr(said, "Preparing metadata") && !strstr(said, "prepare_metadata"))
        return false;
    for (size_t i = 0; i < ARRAY_LEN(offline); i++)
        if (strstr(said, offline[i]))
            return error_hint(err, OFFLINE_HINT);
    return strstr(said, "ModuleNotFoundError") &&
           error_hint(err, "its setup.py imports what its pyproject.toml does not list in "
                           "build-system.requires: add that, or name a source package of it");
}

bool pip_explain(struct arena *arena, const struct manifest *manifest,
                 const struct proc_result *result, struct error *err)
{
    error_set(err, "pip failed with status %d:", result->status);
    error_why(err, "%s%s", complaint(arena, result), blamed_lines(arena, manifest, result));
    return pip_explain_backend(result->errors, err);
}
