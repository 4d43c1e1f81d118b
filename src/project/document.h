/* JSON as people save it. cJSON does the parsing; this adds UTF-16, a BOM, comments and trailing
 * commas, refuses duplicate keys, keeps a number's digits, and says where an error is. */
#ifndef PROJECT_DOCUMENT_H
#define PROJECT_DOCUMENT_H

#include "core/error.h"
#include "core/str.h"

enum { DOCUMENT_MAX_BYTES = 16 << 20, DOCUMENT_MAX_DEPTH = 32, DOCUMENT_MAX_VALUES = 500000 };

enum value_kind { VALUE_NULL, VALUE_BOOL, VALUE_NUMBER, VALUE_STRING, VALUE_ARRAY, VALUE_OBJECT };

struct value {
    enum value_kind kind;
    const char *key;            /* its name in an object; at the top, the document's name */
    const char *text;           /* a string, or a number as it was written; otherwise NULL */
    bool truth;                 /* a boolean's */
    const struct value *parent; /* NULL at the top */
    struct value *items;        /* what an array or object holds */
    size_t len;
};

/* `name` is for messages. */
bool document_parse(struct arena *arena, const char *name, const char *data, size_t len,
                    const struct value **out, struct error *err);
bool document_load(struct arena *arena, const char *path, const struct value **out,
                   struct error *err);

/* A member of an object. NULL if it is absent or null, or if `object` is NULL or no object. */
const struct value *value_get(const struct value *object, const char *key);
/* That member's text, or NULL. */
const char *value_get_text(const struct value *object, const char *key);
/* The text of each item that has one. `array` may be NULL. */
struct strvec value_texts(struct arena *arena, const struct value *array);

/* "target.sm[1]"; empty at the top. */
char *value_path(struct arena *arena, const struct value *value);
/* Ends the error's first line with the place: " (fabuild.json: target.sm[1])". Returns false. */
bool value_blame(struct arena *arena, const struct value *value, struct error *err);

#endif
