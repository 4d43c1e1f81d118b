/* Requirements files, in the format that pip reads. */
#include "core/file.h"
#include "core/path.h"
#include "core/text.h"
#include "core/url.h"
#include "project/environment_file.h"
#include "project/manifest.h"

#include <string.h>

enum { FILE_MAX_BYTES = 8 << 20, NESTING_MAX = 16, FILES_MAX = 256, LINES_MAX = 100000 };

#define FREEZE "in that environment, run: pip list --format=freeze >requirements.txt"
#define RENAME "give it that name"

/* How much one entry of the manifest has led to. */
struct tally {
    int files, lines;
    bool file_failed; /* which ends the reading, as a refused line does not */
};

/* The place of a line. */
struct place {
    struct arena *arena;
    struct manifest *manifest;
    const char *dir; /* of its file, from the manifest's folder; NULL in the manifest itself */
    const char *where;
    bool constraints;
    int depth;
    struct tally *tally;
    struct error *err;
};

static bool read_file(const struct place *from, const char *name, bool constraints);

static const char *on_disk(const struct place *at, const char *path)
{
    return path[0] == '/' ? path : path_join(at->arena, at->manifest->dir, path);
}

static const char *beside_file(const struct place *at, const char *path)
{
    return !at->dir || path[0] == '/' ? path : path_join(at->arena, at->dir, path);
}

static bool add_to(const struct place *at, struct strvec *list, const char *text)
{
    vec_push(at->arena, list, text);
    return true;
}

static bool take_requirements(const struct place *at, const char *value)
{
    at->tally->file_failed = !read_file(at, value, at->constraints);
    return !at->tally->file_failed;
}

static bool take_constraints(const struct place *at, const char *value)
{
    at->tally->file_failed = !read_file(at, value, true);
    return !at->tally->file_failed;
}

/* The manifest's own index_url is read later, and so wins. */
static bool take_index(const struct place *at, const char *value)
{
    at->manifest->python.index_url = value;
    return true;
}

static bool take_extra_index(const struct place *at, const char *value)
{
    return add_to(at, &at->manifest->python.extra_index_urls, value);
}

static bool take_links(const struct place *at, const char *value)
{
    const char *beside = beside_file(at, value);
    return add_to(at, &at->manifest->python.find_links,
                  file_exists(on_disk(at, beside)) ? beside : value);
}

/* pip starts a folder's path at its working folder, and conda at the file's. */
static void settle_folder(const struct place *at, struct requirement *requirement)
{
    struct arena *arena = at->arena;
    const char *folder = requirement_folder(arena, requirement), *text = requirement->text;
    if (!folder || str_starts(requirement->location, "file:///"))
        return;
    if (project_folder_is(arena, on_disk(at, beside_file(at, folder))))
        folder = beside_file(at, folder);
    const char *marker = text + strcspn(text, ";"), *extras = memchr(text, '[', marker - text);
    /* The one form that pip and uv both take. */
    requirement->location = str_format(arena, "%s%s", strchr("./", *folder) ? "" : "./", folder);
    requirement->text = str_format(arena, "%s%.*s%s%s", requirement->location,
                                   extras ? (int)strcspn(extras, "]") + 1 : 0, extras ? extras : "",
                                   *marker ? " " : "", marker);
}

static void add_requirement(const struct place *at, struct requirement requirement)
{
    struct manifest_python *python = &at->manifest->python;
    struct requirement_list *list = at->constraints ? &python->constraints : &python->requirements;
    settle_folder(at, &requirement);
    vec_push(at->arena, list, requirement);
}

/* A bundle holds no links to code outside it, so this is built like any other. */
static bool take_editable(const struct place *at, const char *value)
{
    struct requirement requirement;
    if (file_is_dir(on_disk(at, value)) && !strchr(value, '/'))
        value = str_format(at->arena, "%s%s", *value == '.' ? "" : "./", value);
    if (!requirement_parse(at->arena, value, at->where, &requirement, at->err))
        return error_place(at->err, at->where);
    add_requirement(at, requirement);
    return true;
}

static bool take_nothing(const struct place *at, const char *value)
{
    (void)at, (void)value;
    return true;
}

static const struct option {
    const char *name, *letter;
    bool has_value;
    bool (*take)(const struct place *at, const char *value); /* NULL passes it on to pip */
} options[] = {
    {"--requirement", "-r", true, take_requirements},
    {"--constraint", "-c", true, take_constraints},
    {"--index-url", "-i", true, take_index},
    {"--extra-index-url", NULL, true, take_extra_index},
    {"--find-links", "-f", true, take_links},
    {"--editable", "-e", true, take_editable},
    {"--trusted-host", .has_value = true},
    {"--only-binary", .has_value = true},
    {"--no-binary", .has_value = true},
    {"--no-index", .has_value = false},
    {"--pre", .has_value = false},
    /* fabuild always works as these ask. */
    {"--prefer-binary", .take = take_nothing},
    {"--require-hashes", .take = take_nothing},
    {"--no-build-isolation", .take = take_nothing},
    {"--no-cache-dir", .take = take_nothing},
};

/* Splits at spaces, but for those in quotes. */
static struct strvec split_words(struct arena *arena, const char *text)
{
    struct strvec words = {0};
    while (*(text += strspn(text, " \t"))) {
        struct buf word = {.arena = arena};
        for (char quote = 0; *text && (quote || !strchr(" \t", *text)); text++) {
            if (quote ? *text == quote : strchr("'\"", *text) != NULL)
                quote = (char)(quote ? 0 : *text);
            else
                buf_add(&word, text, 1);
        }
        vec_push(arena, &words, buf_text(&word));
    }
    return words;
}

/* `*value` is what is joined to the option, as in "--hash=V" and "-rFILE", or NULL. */
static bool is_option(const char *word, const char *name, const char *letter, const char **value)
{
    const char *after_name = str_after(word, name);
    const char *after_letter = letter ? str_after(word, letter) : NULL;
    *value = after_name && *after_name == '=' ? after_name + 1
             : after_letter && *after_letter  ? after_letter
                                              : NULL;
    return *value || str_eq(word, name) || str_eq(word, letter);
}

static bool read_hash(const struct place *at, const char *value, struct requirement *requirement)
{
    const char *hex = value ? str_after(value, "sha256:") : NULL;
    struct digest digest;
    if (!requirement || !hex || !digest_parse(hex, &digest))
        return error_usage(at->err, "--hash follows a requirement, as --hash=sha256:HEX (%s)",
                           at->where);
    vec_push(at->arena, &requirement->hashes, str_dup(at->arena, digest.hex));
    return true;
}

/* pip takes any start of an option that no other has. */
static const char *spelled_out(struct arena *arena, const char *word)
{
    size_t len = strcspn(word, "="), matches = 0;
    const char *name = NULL;
    for (size_t i = 0; i < ARRAY_LEN(options); i++)
        if (strncmp(options[i].name, word, len) == 0)
            name = options[i].name, matches++;
    return matches == 1 ? str_format(arena, "%s%s", name, word + len) : word;
}

/* Reads the option at `**words`, and its value. `requirement` is the line's, if it has one. */
static bool read_option(const struct place *at, const char ***words,
                        struct requirement *requirement)
{
    const char *word = spelled_out(at->arena, *(*words)++), *value;
    if (is_option(word, "--hash", NULL, &value))
        return read_hash(at, value || !**words ? value : *(*words)++, requirement);
    for (const struct option *option = options; option < options + ARRAY_LEN(options); option++) {
        if (!is_option(word, option->name, option->letter, &value))
            continue;
        if (option->has_value && !value && **words)
            value = *(*words)++;
        if (option->has_value != (value && *value))
            return error_usage(at->err, "%s takes %s value (%s)", option->name,
                               option->has_value ? "a" : "no", at->where);
        if (option->take)
            return option->take(at, value);
        return add_to(
            at, &at->manifest->python.pip_options,
            value ? str_format(at->arena, "%s %s", option->name, str_shell_quote(at->arena, value))
                  : option->name);
    }
    error_usage(at->err, "\"%s\" is not an option that fabuild takes in requirements (%s)",
                url_redact(at->arena, word), at->where);
    return error_hint(at->err, "remove it; to steer a package's build, give the package a recipe");
}

/* Where `mark` first starts a word, or the end. */
static size_t word_starting(const char *line, char mark)
{
    size_t i = 0;
    while (line[i] && !(line[i] == mark && (i == 0 || strchr(" \t", line[i - 1]))))
        i++;
    return i;
}

static bool read_line(const struct place *at, const char *line)
{
    struct arena *arena = at->arena;
    line = str_replace(arena, line, "\xc2\xa0", " ");
    line = str_ndup(arena, line, word_starting(line, '#'));
    size_t len = word_starting(line, '-');
    const char *text = str_trim(arena, str_ndup(arena, line, len));
    struct requirement requirement;
    if (*text && !requirement_parse(arena, text, at->where, &requirement, at->err))
        return error_place(at->err, at->where);
    const char *editable = *text ? NULL : str_after(line + len, "-e ");
    if (editable && strchr(editable, ';'))
        return take_editable(at, str_trim(arena, editable));
    for (const char **words = split_words(arena, line + len).items; words && *words;)
        if (!read_option(at, &words, *text ? &requirement : NULL))
            return false;
    if (*text)
        add_requirement(at, requirement);
    return true;
}

static bool take_line(const struct place *at, const char *line)
{
    if (!read_line(at, line) && !at->tally->file_failed)
        refusals_add(at->arena, &at->manifest->python.refused, at->err);
    return !at->tally->file_failed;
}

/* Files that people name in place of a requirements file, by a line that gives each away. */
static const struct other_format {
    const char *line_start, *what, *hint;
} other_formats[] = {
    {"<<<<<<< ", "has an unresolved merge conflict", "keep one side of it"},
    {"{\\rtf", "is rich text", "save it as plain text"},
    {"# $ conda create --name", "is a list of conda packages", FREEZE},
    {"# packages in environment at", "is a list of conda packages", FREEZE},
    {"# platform: linux-", "is a list of conda packages", FREEZE},
    {"@EXPLICIT", "is a list of conda packages", FREEZE},
    {"dependencies:", "describes a conda environment", "end its name with .yml"},
    {"lock-version =", "is a pylock.toml, not a requirements file", RENAME},
    {"[[package]]", "is a project's lock, and only one named uv.lock is read",
     "name the pyproject.toml, or for Poetry's versions run: poetry export -o requirements.txt"},
    {"[project]", "is a pyproject.toml, not a requirements file", RENAME},
    {"[tool.poetry", "is a pyproject.toml, not a requirements file", RENAME},
    {"-------", "is the table that pip list prints", FREEZE},
};

enum { OF_ANY_FILE = 2 }; /* the first rows */

static bool check_format(const struct place *at, const char *name, const char *text, size_t rows)
{
    const char *lines = str_format(at->arena, "\n%s", str_replace(at->arena, text, "\r", "\n"));
    if (str_starts(text, "```"))
        return error_usage(at->err, "%s starts with Markdown's fence: remove it (%s)", name,
                           at->where);
    for (size_t i = 0; i < rows; i++) {
        const struct other_format *format = &other_formats[i];
        if (strstr(lines, str_format(at->arena, "\n%s", format->line_start))) {
            error_usage(at->err, "%s %s (%s)", name, format->what, at->where);
            return error_hint(at->err, "%s", format->hint);
        }
    }
    return true;
}

/* A backslash at the end of a line that is no comment joins the next one to it. */
static bool read_lines(struct place *at, const char *name, const char *text, bool numbered)
{
    struct buf line = {.arena = at->arena};
    for (size_t number = 1; *text; number++) {
        if (++at->tally->lines > LINES_MAX)
            return error_usage(at->err, "the requirements are over the limit of %d lines (%s)",
                               LINES_MAX, name);
        size_t len = strcspn(text, "\r\n");
        const char *piece = str_trim(at->arena, str_ndup(at->arena, text, len));
        text += len + (str_starts(text + len, "\r\n") ? 2 : text[len] != '\0');
        if (numbered && line.len == 0)
            at->where = str_format(at->arena, "%s:%zu", name, number);
        bool goes_on = str_ends(piece, "\\") && piece[0] != '#';
        buf_printf(&line, "%.*s ", (int)(strlen(piece) - goes_on), piece);
        if (goes_on && *text)
            continue;
        if (!take_line(at, line.data))
            return false;
        line = (struct buf){.arena = at->arena};
    }
    return true;
}

static bool read_environment(struct place *at, const char *name, const char *text)
{
    struct dependencies lines;
    if (!environment_file_read(at->arena, name, text, &lines, at->err))
        return false;
    vec_each (line, &lines) {
        at->where = line->where;
        if (!line->pip)
            manifest_add_conda(at->arena, at->manifest, line->text, line->where);
        else if (!read_lines(at, name, line->text, false))
            return false;
    }
    return true;
}

static bool read_file(const struct place *from, const char *name, bool constraints)
{
    struct place at = *from;
    if (str_starts(name, "file:"))
        name = url_local_path(at.arena, name);
    if (strstr(name, "://")) {
        error_usage(at.err, "a requirements file cannot be a URL (%s)", at.where);
        return error_hint(at.err, "download it, and name the file");
    }
    if (++at.depth > NESTING_MAX || ++at.tally->files > FILES_MAX)
        return error_usage(at.err, "requirements files include each other without end (%s)",
                           at.where);
    name = beside_file(from, name);
    at.dir = strchr(name, '/') ? path_dir(at.arena, name) : NULL;
    at.constraints = constraints;
    char *data;
    size_t len;
    if (!file_read(at.arena, on_disk(&at, name), FILE_MAX_BYTES, &data, &len, at.err)) {
        at.err->usage = true;
        return error_place(at.err, at.where);
    }
    struct buf text = text_to_utf8(at.arena, data, len);
    if (strlen(text.data) != text.len)
        return error_usage(at.err, "%s is not a text file (%s)", name, at.where);
    if (project_file_is(name) && !constraints)
        return check_format(&at, name, text.data, OF_ANY_FILE) &&
               project_file_add(at.arena, at.manifest, name, text.data, at.where, at.err);
    if (environment_file_is(name) && !constraints)
        return check_format(&at, name, text.data, OF_ANY_FILE) &&
               read_environment(&at, name, text.data);
    return check_format(&at, name, text.data, ARRAY_LEN(other_formats)) &&
           read_lines(&at, name, text.data, true);
}

/* A package's name may have a dot too, so any ending but the usual two takes a file that exists. */
static bool names_a_file(const struct place *at, const char *entry)
{
    const char *path = on_disk(at, entry);
    if (entry[0] == '-' || requirement_is_package_file(entry))
        return false;
    return str_ends(entry, ".txt") || str_ends(entry, ".in") || project_file_is(entry) ||
           str_ends(entry, ".yml") || str_ends(entry, "environment.yaml") ||
           (strpbrk(entry, "./") && file_exists(path) && !file_is_dir(path));
}

bool manifest_add_requirements(struct arena *arena, struct manifest *manifest, const char *entry,
                               const char *where, struct error *err)
{
    struct tally tally = {0};
    struct place at = {arena, manifest, .where = where, .tally = &tally, .err = err};
    vec_push(arena, &manifest->python.entries, entry);
    if (names_a_file(&at, entry))
        return read_file(&at, entry, false);
    if (strpbrk(entry, "\r\n"))
        return error_usage(err, "give each requirement a string of its own (%s)", where);
    return take_line(&at, entry);
}
