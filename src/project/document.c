#include "project/document.h"

#include "core/file.h"
#include "core/text.h"

#include <cjson/cJSON.h>
#include <string.h>

struct parser {
    struct arena *arena;
    const char *name;
    const char *text;      /* UTF-8, as the user sees it */
    char *strict;          /* the same length, with what plain JSON forbids blanked out */
    struct strvec numbers; /* as written, in order; cJSON keeps only a double */
    size_t numbers_used;
};

static bool syntax_error(const struct parser *parser, size_t offset, const char *problem,
                         struct error *err)
{
    size_t line = 1, column = 1;
    for (const char *c = parser->text; c < parser->text + offset; c++) {
        if (*c == '\n' || (*c == '\r' && c[1] != '\n'))
            line++, column = 1;
        else if ((*c & 0xc0) != 0x80)
            column++;
    }
    error_usage(err, "%s is not valid JSON (line %zu, column %zu)", parser->name, line, column);
    return error_why(err, "%s", problem);
}

/* The length of the string at `start`, with its quotes; 0 if its line does not close it. */
static size_t string_length(const char *start)
{
    const char *c = start + 1;
    for (; *c != '"'; c++) {
        c += *c == '\\';
        if (*c == '\0' || *c == '\n' || *c == '\r')
            return 0;
    }
    return (size_t)(c + 1 - start);
}

/* The length of the comment or no-break space at `c`, or 0. */
static size_t ignored_length(const char *c)
{
    if (*c == '#' || str_starts(c, "//"))
        return strcspn(c, "\r\n");
    const char *end = str_starts(c, "/*") ? strstr(c + 2, "*/") : NULL;
    if (end)
        return (size_t)(end + 2 - c);
    return str_starts(c, "\xc2\xa0") ? 2 : 0;
}

struct scan {
    char *last; /* the start of the previous token */
    char *trailing_comma;
    size_t depth, values;
};

/* Looks at the token at `c`, and sets its length. Returns what is wrong with it, or NULL. */
static const char *scan_token(struct parser *parser, struct scan *scan, char *c, size_t *len)
{
    bool after_value = scan->last && !strchr("{[,:", *scan->last);
    *len = 1;
    if (strchr("}]", *c) && scan->trailing_comma)
        *scan->trailing_comma = ' ';
    scan->trailing_comma = *c == ',' && after_value ? c : NULL;
    scan->last = c;

    if (strchr("}],:", *c)) {
        scan->depth -= strchr("}]", *c) && scan->depth;
        return NULL;
    }
    if (*c == '\'' || str_starts(c, "\xe2\x80"))
        return "Text goes in straight double quotes: \".";
    if (str_starts(c, "<<<<<<<") || str_starts(c, "=======") || str_starts(c, ">>>>>>>"))
        return "This marks a conflict that a merge left: keep one side of it.";
    if (*c == '`')
        return "This is Markdown's fence around the code: remove it.";
    if (str_starts(c, "/*"))
        return "This comment is never closed.";
    if (after_value)
        return scan->depth ? "A comma or colon is missing before this." : "This follows the end.";
    if (++scan->values > DOCUMENT_MAX_VALUES)
        return str_format(parser->arena, "The limit is %d keys and values.", DOCUMENT_MAX_VALUES);
    if (strchr("{[", *c)) {
        if (++scan->depth > DOCUMENT_MAX_DEPTH)
            return str_format(parser->arena, "The limit is %d levels.", DOCUMENT_MAX_DEPTH);
        return NULL;
    }
    if (*c == '"') {
        if ((*len = string_length(c)) == 0)
            return "This string is not closed on its line.";
        for (const char *at = c; at < c + *len; at += 1 + (*at == '\\'))
            if (str_starts(at, "\\u0000"))
                return "A string cannot hold \\u0000.";
        return NULL;
    }
    *len = strcspn(c + 1, " \t\r\n,:{}[]\"/#\xc2") + 1;
    const char *word = str_ndup(parser->arena, c, *len);
    if (str_eq(word, "true") || str_eq(word, "false") || str_eq(word, "null"))
        return NULL;
    if (strspn(word, "0123456789+-.eE") != *len || strchr(word, '.') != strrchr(word, '.'))
        return str_format(parser->arena, "Put it in double quotes: \"%.60s\".", word);
    vec_push(parser->arena, &parser->numbers, word);
    return NULL;
}

static bool make_strict(struct parser *parser, struct error *err)
{
    struct scan scan = {0};
    size_t len;
    for (char *c = parser->strict; *(c += strspn(c, " \t\r\n")); c += len) {
        if ((len = ignored_length(c)) != 0) {
            memset(c, ' ', len);
            continue;
        }
        const char *problem = scan_token(parser, &scan, c, &len);
        if (problem)
            return syntax_error(parser, (size_t)(c - parser->strict), problem, err);
    }
    if (!scan.last)
        return syntax_error(parser, 0, "It is empty.", err);
    if (scan.depth)
        return syntax_error(parser, strlen(parser->text), "A closing } or ] is missing.", err);
    return true;
}

static bool check_duplicates(struct arena *arena, const struct value *object, struct error *err)
{
    struct strvec keys = {0};
    vec_each (item, object)
        vec_push(arena, &keys, item->key);
    strvec_sort(&keys);
    for (size_t i = 1; i < keys.len; i++) {
        if (!str_eq(keys.items[i - 1], keys.items[i]))
            continue;
        error_usage(err, "duplicate key \"%s\"", keys.items[i]);
        error_hint(err, "keep one of the two");
        return value_blame(arena, &(struct value){.key = keys.items[i], .parent = object}, err);
    }
    return true;
}

/* Copies cJSON's tree into the arena. */
static bool adopt(struct parser *parser, const cJSON *json, struct value *value, struct error *err)
{
    value->kind = cJSON_IsObject(json)   ? VALUE_OBJECT
                  : cJSON_IsArray(json)  ? VALUE_ARRAY
                  : cJSON_IsString(json) ? VALUE_STRING
                  : cJSON_IsNumber(json) ? VALUE_NUMBER
                  : cJSON_IsBool(json)   ? VALUE_BOOL
                                         : VALUE_NULL;
    value->truth = cJSON_IsTrue(json);
    if (value->kind == VALUE_STRING)
        value->text = str_dup(parser->arena, json->valuestring);
    if (value->kind == VALUE_NUMBER && parser->numbers_used < parser->numbers.len)
        value->text = parser->numbers.items[parser->numbers_used++];
    if (!json->child)
        return true;

    value->items = arena_alloc(parser->arena, (size_t)cJSON_GetArraySize(json), sizeof *value);
    for (const cJSON *child = json->child; child; child = child->next) {
        struct value *item = &value->items[value->len++];
        item->parent = value;
        item->key = child->string ? str_dup(parser->arena, child->string) : NULL;
        if (!adopt(parser, child, item, err))
            return false;
    }
    return value->kind != VALUE_OBJECT || check_duplicates(parser->arena, value, err);
}

bool document_parse(struct arena *arena, const char *name, const char *data, size_t len,
                    const struct value **out, struct error *err)
{
    struct buf text = text_to_utf8(arena, data, len);
    struct parser parser = {arena, name, text.data, .strict = str_dup(arena, text.data)};
    if (strlen(text.data) != text.len)
        return syntax_error(&parser, strlen(text.data), "Here is a zero byte: save it as UTF-8.",
                            err);
    if (!make_strict(&parser, err))
        return false;

    const char *stop = parser.strict;
    cJSON *json = cJSON_ParseWithOpts(parser.strict, &stop, true);
    if (!json)
        return syntax_error(&parser, (size_t)(stop - parser.strict),
                            "Look for a stray comma, bracket or backslash here or just before.",
                            err);
    struct value *top = arena_alloc(arena, 1, sizeof *top);
    top->key = str_dup(arena, name);
    bool ok = adopt(&parser, json, top, err);
    cJSON_Delete(json);
    *out = top;
    return ok;
}

bool document_load(struct arena *arena, const char *path, const struct value **out,
                   struct error *err)
{
    char *data;
    size_t len;
    return file_read(arena, path, DOCUMENT_MAX_BYTES, &data, &len, err) &&
           document_parse(arena, path, data, len, out, err);
}

const struct value *value_get(const struct value *object, const char *key)
{
    for (size_t i = 0; object && i < object->len; i++)
        if (str_eq(object->items[i].key, key) && object->items[i].kind != VALUE_NULL)
            return &object->items[i];
    return NULL;
}

const char *value_get_text(const struct value *object, const char *key)
{
    const struct value *member = value_get(object, key);
    return member ? member->text : NULL;
}

struct strvec value_texts(struct arena *arena, const struct value *array)
{
    struct strvec texts = {0};
    for (size_t i = 0; array && i < array->len; i++)
        strvec_add(arena, &texts, array->items[i].text);
    return texts;
}

char *value_path(struct arena *arena, const struct value *value)
{
    if (!value->parent)
        return str_dup(arena, "");
    const char *above = value_path(arena, value->parent);
    if (value->key)
        return str_format(arena, "%s%s%s", above, *above ? "." : "", value->key);
    return str_format(arena, "%s[%td]", above, value - value->parent->items);
}

bool value_blame(struct arena *arena, const struct value *value, struct error *err)
{
    const char *path = value_path(arena, value);
    while (value->parent)
        value = value->parent;
    return error_place(err, str_format(arena, "%s%s%s", value->key, *path ? ": " : "", path));
}
