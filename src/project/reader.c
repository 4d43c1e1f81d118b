#include "project/reader.h"

#include "core/version.h"

#include <ctype.h>
#include <string.h>

enum { NAME_MAX_LEN = 64 };

static bool read_object(struct reader *r, const struct value *object, const struct key *keys);

static struct strvec key_names(struct arena *arena, const struct key *keys)
{
    struct strvec names = {0};
    for (; keys->name; keys++)
        vec_push(arena, &names, keys->name);
    return names;
}

/* The section that does have a key of this name, or NULL. */
static const char *section_with(const struct reader *r, const char *name)
{
    for (const struct key *section = r->keys; section->name; section++) {
        if (!section->object || section->list)
            continue;
        struct strvec names = key_names(r->arena, section->object);
        if (strvec_has(&names, name))
            return section->name;
    }
    return NULL;
}

static bool check_known(struct reader *r, const struct value *member, const struct strvec *names)
{
    if (strvec_has(names, member->key))
        return true;
    error_usage(r->err, "unknown key \"%s\"", member->key);
    const char *section = section_with(r, member->key);
    const char *near = str_nearest(str_trim(r->arena, member->key), names->items);
    if (section)
        error_hint(r->err, "move it into \"%s\"", section);
    else if (near)
        error_hint(r->err, "did you mean \"%s\"?", near);
    else
        error_why(r->err, "The keys here are: %s.", strvec_join(r->arena, names, ", "));
    return value_blame(r->arena, member, r->err);
}

static bool read_value(struct reader *r, const struct value *value, const struct key *key)
{
    if (key->object && !(key->read && value->text))
        return read_object(r, value, key->object);
    r->where = str_format(r->arena, "%s: %s", r->path, value_path(r->arena, value));
    r->value = value;
    r->placed = false;
    if (!value->text && !key->any)
        error_usage(r->err, "expected a string or a number");
    else if (key->read(r, value->text ? str_trim(r->arena, value->text) : ""))
        return true;
    return r->placed ? false : error_place(r->err, r->where);
}

static bool read_one(struct reader *r, const struct value *value, const struct key *key)
{
    if (!read_value(r, value, key))
        return false;
    if (key->finish)
        key->finish(r);
    return true;
}

static bool read_member(struct reader *r, const struct value *value, const struct key *key)
{
    if (!key->list || value->kind != VALUE_ARRAY)
        return read_one(r, value, key);
    if (value->len == 0 && !key->may_be_empty) {
        error_usage(r->err, "the list is empty");
        if (key->example)
            error_hint(r->err, "write, for example: %s", key->example);
        else
            error_hint(r->err, "leave the key out to get the default");
        return value_blame(r->arena, value, r->err);
    }
    vec_each (item, value)
        if (!read_one(r, item, key))
            return false;
    return true;
}

static bool read_object(struct reader *r, const struct value *object, const struct key *keys)
{
    if (object->kind != VALUE_OBJECT) {
        error_usage(r->err, "expected an object, in { }");
        return value_blame(r->arena, object, r->err);
    }
    /* In this order, because a newer schema explains an unknown key, and that a missing one. */
    for (const struct key *key = keys; key->name; key++) {
        const struct value *member = value_get(object, key->name);
        if (member && !read_member(r, member, key))
            return false;
    }
    struct strvec names = key_names(r->arena, keys);
    vec_each (item, object)
        if (!check_known(r, item, &names))
            return false;
    for (const struct key *key = keys; key->name; key++) {
        if (!key->example || value_get(object, key->name))
            continue;
        error_usage(r->err, "a required key is missing");
        error_hint(r->err, "add, for example: \"%s\": %s", key->name, key->example);
        return value_blame(r->arena, &(struct value){.key = key->name, .parent = object}, r->err);
    }
    return true;
}

bool reader_run(struct reader *r, const char *data, size_t len)
{
    const struct value *top;
    return document_parse(r->arena, r->path, data, len, &top, r->err) &&
           read_object(r, top, r->keys);
}

/* Other spellings of the words that values are chosen from. */
static const char *const aliases[][2] = {
    {"float16", "fp16"},  {"half", "fp16"},
    {"bfloat16", "bf16"}, {"float8", "fp8"},
    {"e4m3", "fp8"},      {"float8_e4m3fn", "fp8"},
    {"amd64", "x86_64"},  {"arm64", "aarch64"},
    {"x86-64", "x86_64"}, {"conda_forge", FROM_CONDA_FORGE},
};

bool reader_choose(struct reader *r, const char *text, const char *const *choices, const char **out)
{
    const char *word = str_lower(r->arena, text);
    for (size_t i = 0; i < ARRAY_LEN(aliases); i++)
        if (str_eq(word, aliases[i][0]))
            word = aliases[i][1];
    struct strvec list = {0};
    strvec_extend(r->arena, &list, choices);
    *out = word;
    if (strvec_has(&list, word))
        return true;
    error_usage(r->err, "\"%s\" is not supported here", text);
    error_why(r->err, "The choices are: %s.", strvec_join(r->arena, &list, ", "));
    const char *near = str_nearest(word, choices);
    return near ? error_hint(r->err, "did you mean \"%s\"?", near) : false;
}

bool reader_count(struct reader *r, const char *text, uint64_t max, uint64_t *out)
{
    if (str_ends(text, ".0"))
        text = str_ndup(r->arena, text, strlen(text) - 2);
    return str_to_u64(text, max, out) && *out > 0;
}

bool reader_file_name(struct reader *r, const char *text, const char **out)
{
    bool ok = isalnum((unsigned char)text[0]) && strlen(text) <= NAME_MAX_LEN;
    for (const char *c = text; *c; c++)
        ok = ok && (isalnum((unsigned char)*c) || strchr("._+-", *c));
    *out = text;
    if (ok)
        return true;
    error_usage(r->err, "\"%s\" cannot be a name", text);
    return error_why(r->err,
                     "It becomes a file name: use up to %d letters, digits, '.', '_', '+' and '-', "
                     "starting with a letter or digit.",
                     NAME_MAX_LEN);
}

bool reader_version(struct reader *r, const char *text, int min_parts, const char *example,
                    const char **out)
{
    *out = text + (tolower((unsigned char)text[0]) == 'v');
    if (version_parts(*out) >= min_parts && version_parts(*out) <= 3)
        return true;
    error_usage(r->err, "\"%s\" is not %s", text,
                version_parts(*out) == 1 ? "exact enough" : "a version");
    return error_hint(r->err, "write it in quotes, like \"%s\"", example);
}

bool reader_bool(struct reader *r, const char *text, bool *out)
{
    text = str_lower(r->arena, text);
    *out = r->value->truth || str_eq(text, "true");
    return *out || r->value->kind == VALUE_BOOL || str_eq(text, "false") ||
           error_usage(r->err, "expected true or false");
}

bool read_ignored(struct reader *r, const char *text)
{
    (void)r, (void)text;
    return true;
}

bool read_schema(struct reader *r, const char *text)
{
    uint64_t schema;
    if (!reader_count(r, text, UINT32_MAX, &schema))
        return error_usage(r->err, "the schema is a whole number, not \"%s\"", text);
    if (schema <= MANIFEST_SCHEMA)
        return true;
    error_usage(r->err, "schema %s is newer than this fabuild, which reads schema %d", text,
                MANIFEST_SCHEMA);
    return error_hint(r->err, "use a newer fabuild");
}
