#include "project/requirement.h"

#include "core/url.h"
#include "core/version.h"

#include <ctype.h>
#include <string.h>

#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"

/* Longer ones before their prefixes. */
static const char *const operators[] = {"===", "==", "~=", "!=", "<=", ">=", "<", ">"};

static const char *operator_of(const char *clause)
{
    for (size_t i = 0; i < ARRAY_LEN(operators); i++)
        if (str_starts(clause, operators[i]))
            return operators[i];
    return NULL;
}

char *requirement_normal_name(struct arena *arena, const char *name)
{
    struct strvec words = str_split(arena, str_lower(arena, name), "-_.");
    return strvec_join(arena, &words, "-");
}

bool requirement_is_package_file(const char *file)
{
    static const char *const endings[] = {".whl", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz", ".zip"};
    return str_ends_any(file, endings, ARRAY_LEN(endings));
}

static bool read_specifier(struct arena *arena, const char *text, struct requirement *out,
                           struct error *err)
{
    struct strvec clauses = str_split(arena, text, ",()"), normal = {0};
    strvec_each (raw, &clauses) {
        const char *clause = str_trim(arena, raw), *op = operator_of(clause);
        const char *version = op ? str_trim(arena, clause + strlen(op)) : "";
        if (*version && version[strspn(version, ALPHANUMERIC ".*+!_-")] == '\0') {
            vec_push(arena, &normal, str_format(arena, "%s%s", op, version));
        } else if (*clause) {
            error_usage(err, "\"%s\" is not a requirement", url_redact(arena, out->text));
            return error_hint(err, "write one to a line, like \"%s==1.2\" or \"%s>=1.2,<2\"",
                              out->name, out->name);
        }
    }
    out->specifier = strvec_join(arena, &normal, ",");
    return true;
}

/* Without "name @", the name is in the URL's "#egg=", or before the version in the file's name. */
static bool name_from_location(struct arena *arena, struct requirement *out, struct error *err)
{
    const char *egg = strstr(out->location, "egg="), *file = url_file_name(arena, out->location);
    const char *name = egg ? egg + strlen("egg=") : file;
    size_t len = strspn(name, ALPHANUMERIC "._-");
    if (!egg)
        for (len = 0; name[len] && !(name[len] == '-' && isdigit((unsigned char)name[len + 1]));)
            len++;
    out->name = requirement_normal_name(arena, str_ndup(arena, name, len));
    if (*out->name && (egg || (name[len] && requirement_is_package_file(file))))
        return true;
    out->name = "";
    if (out->git || (url_local_path(arena, out->location) && !requirement_is_package_file(file)))
        return true;
    error_usage(err, "\"%s\" is not a package, nor the file of one", url_redact(arena, out->text));
    return error_hint(err, "for a git repository, write: git+URL@REF");
}

static void set_location(struct arena *arena, const char *location, struct requirement *out)
{
    out->location = location;
    if (!str_starts(location, "git+") || !strstr(location, "://"))
        return;
    char *url = str_ndup(arena, location, strcspn(location, "#")) + strlen("git+");
    char *path = strchr(strstr(url, "://") ? strstr(url, "://") + strlen("://") : url, '/');
    char *at = path ? strrchr(path, '@') : NULL;
    if (at)
        *at = '\0';
    out->git = url;
    out->ref = at ? at + 1 : NULL;
}

bool requirement_parse(struct arena *arena, const char *text, const char *where,
                       struct requirement *out, struct error *err)
{
    *out = (struct requirement){.specifier = "", .text = text, .where = where};
    const char *marker = strchr(text, ';');
    const char *body = str_trim(arena, str_ndup(arena, text, strcspn(text, ";")));
    out->conditional = marker != NULL;

    size_t len = isalnum((unsigned char)body[0]) ? strspn(body, ALPHANUMERIC "._-") : 0;
    const char *rest = body + len + strspn(body + len, " \t");
    if (*rest == '[' && strchr(rest, ']'))
        rest = strchr(rest, ']') + 1;
    rest = str_trim(arena, rest);
    out->name = requirement_normal_name(arena, str_ndup(arena, body, len));
    if (len && *rest == '@') {
        set_location(arena, str_trim(arena, rest + 1), out);
        return true;
    }
    if (len && !strchr(body, '/') && !str_starts(body, "file:") &&
        !requirement_is_package_file(body))
        return read_specifier(arena, rest, out, err);
    const char *extras = str_ends(body, "]") ? strrchr(body, '[') : NULL;
    set_location(arena, extras ? str_ndup(arena, body, (size_t)(extras - body)) : body, out);
    return name_from_location(arena, out, err);
}

const struct requirement *requirement_find(const struct requirement_list *list, const char *name)
{
    vec_each (item, list)
        if (str_eq(item->name, name))
            return item;
    return NULL;
}

const char *requirements_unmet(struct arena *arena, const struct requirement_list *lines)
{
    struct buf text = {.arena = arena};
    vec_each (line, lines)
        buf_printf(&text, "%s\n  %s (%s)",
                   text.len ? "" : "\nThese lines cannot be met:", url_redact(arena, line->text),
                   line->where);
    return buf_text(&text);
}

bool requirements_blame(struct arena *arena, const struct requirement_list *lines,
                        struct error *err)
{
    struct strvec words = str_split(arena, str_lower(arena, err->why), " \n\t'`\",:;=<>!~[](){}");
    struct requirement_list blamed = {0};
    vec_each (line, lines)
        if (strvec_has(&words, line->name) ||
            strvec_has(&words, str_format(arena, "%s.", line->name)))
            vec_push(arena, &blamed, *line);
    const char *unmet = requirements_unmet(arena, &blamed);
    int room = ERROR_TEXT_MAX * 7 / 8 - (int)strnlen(unmet, ERROR_TEXT_MAX / 2);
    return error_why(err, "%.*s%s", room, err->why, unmet);
}

const char *requirement_expand(struct arena *arena, const char *text)
{
    for (const char *rest = text; (rest = strstr(rest, "${")); rest++) {
        const char *name = str_ndup(arena, rest + 2, strcspn(rest + 2, "}"));
        if (str_env(name))
            text = str_replace(arena, text, str_format(arena, "${%s}", name), str_env(name));
    }
    return text;
}

const char *requirement_folder(struct arena *arena, const struct requirement *requirement)
{
    const char *location = requirement->location;
    const char *path = location ? url_local_path(arena, location) : NULL;
    return path && !requirement_is_package_file(path) ? path : NULL;
}

const char *requirement_pin(struct arena *arena, const struct requirement *requirement)
{
    const char *text = str_after(requirement->specifier, "==");
    const char *pin =
        text ? str_replace(arena, str_ndup(arena, text, strcspn(text, "+")), ".*", "") : "";
    return version_parts(pin) && !requirement->conditional ? pin : NULL;
}

static bool clause_allows_series(struct arena *arena, const char *clause, const char *series)
{
    const char *op = operator_of(clause), *text = clause + strlen(op);
    struct strvec numbers =
        str_split(arena, str_ndup(arena, text, strspn(text, "0123456789.")), ".");
    const char *version = strvec_join(arena, &numbers, ".");
    if (numbers.len == 0)
        return true;
    bool wildcard = str_ends(text, ".*"),
         same_major = version_part(series, 0) == version_part(version, 0);
    bool same = same_major && version_part(series, 1) == version_part(version, 1);
    bool covers = same || (wildcard && numbers.len == 1 && same_major);
    int order = version_compare(series, version);

    if (str_eq(op, "!="))
        return !(wildcard && numbers.len <= 2 && covers);
    if (str_eq(op, "~="))
        return same || (numbers.len == 2 && same_major && order > 0);
    if (op[0] == '=')
        return covers;
    if (op[0] == '>')
        return same || order > 0;
    return order < 0 || (order == 0 && op[1] == '=');
}

bool specifier_allows_series(struct arena *arena, const char *specifier, const char *series)
{
    struct strvec clauses = str_split(arena, specifier, ",");
    strvec_each (clause, &clauses)
        if (!clause_allows_series(arena, clause, series))
            return false;
    return true;
}

void refusals_add(struct arena *arena, struct refusals *refusals, const struct error *err)
{
    if (!refusals->first) {
        refusals->first = arena_alloc(arena, 1, sizeof *err);
        *refusals->first = *err;
    }
    vec_push(arena, &refusals->lines, str_dup(arena, err->what));
}

bool refusals_check(struct arena *arena, const struct refusals *refused, struct error *err)
{
    enum { LISTED_MAX = 15 };
    if (!refused->first)
        return true;
    *err = *refused->first;
    if (refused->lines.len == 1)
        return false;
    size_t count = refused->lines.len;
    struct strvec listed = {0};
    for (size_t i = 0; i < count && i < LISTED_MAX; i++)
        vec_push(arena, &listed, refused->lines.items[i]);
    if (count > LISTED_MAX)
        vec_push(arena, &listed, str_format(arena, "and %zu more", count - LISTED_MAX));
    error_usage(err, "%zu lines of the requirements are refused:", count);
    error_why(err, "%s", strvec_join(arena, &listed, "\n"));
    return *refused->first->hint && error_hint(err, "for the first, %s", refused->first->hint);
}
