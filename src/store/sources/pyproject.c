#include "store/sources/pyproject.h"

#include "archive/extract.h"
#include "core/path.h"
#include "core/text.h"

#include <string.h>

enum { PYPROJECT_MAX_BYTES = 4 << 20 };

/* Whether the file is valid TOML is for pip to say. Here it only has to be cut into tokens. */
struct token {
    char kind;        /* '"' for a string or a bare word, else the character; 0 at the end */
    const char *text; /* of a string or word */
};

static const char *read_string(struct arena *arena, const char **at)
{
    char quote = **at;
    const char *end = str_ndup(arena, *at, (*at)[1] == quote && (*at)[2] == quote ? 3 : 1);
    struct buf text = {.arena = arena};
    for (*at += strlen(end); **at && !str_starts(*at, end); ++*at) {
        *at += quote == '"' && **at == '\\' && (*at)[1];
        buf_add(&text, *at, 1);
    }
    *at += **at ? strlen(end) : 0;
    return buf_text(&text);
}

static struct token next_token(struct arena *arena, const char **at)
{
    while (*(*at += strspn(*at, " \t\r")) == '#')
        *at += strcspn(*at, "\n");
    if (**at == '"' || **at == '\'')
        return (struct token){'"', read_string(arena, at)};
    size_t len = strcspn(*at, " \t\r\n#\"'[]{}=,.");
    struct token token = {(char)(len ? '"' : **at), str_ndup(arena, *at, len)};
    *at += len ? len : **at != '\0';
    return token;
}

/* The dotted name that starts with `token`. It takes in the token after it too. */
static const char *read_name(struct arena *arena, const char **at, struct token token)
{
    struct strvec words = {0};
    for (; token.kind == '"' || token.kind == '.'; token = next_token(arena, at))
        if (token.kind == '"')
            vec_push(arena, &words, token.text);
    return strvec_join(arena, &words, ".");
}

/* The strings of a value, which ends with the first line that leaves no bracket open. */
static struct strvec read_value(struct arena *arena, const char **at)
{
    struct strvec strings = {0};
    int depth = 0;
    for (struct token token;
         (token = next_token(arena, at)).kind && (token.kind != '\n' || depth > 0);) {
        depth +=
            (token.kind == '[' || token.kind == '{') - (token.kind == ']' || token.kind == '}');
        if (token.kind == '"')
            vec_push(arena, &strings, token.text);
    }
    return strings;
}

bool pyproject_get(struct arena *arena, const char *text, const char *wanted, struct strvec *out)
{
    const char *table = "";
    for (struct token token; (token = next_token(arena, &text)).kind;) {
        if (token.kind == '[') {
            text += *text == '[';
            table = str_format(arena, "%s.", read_name(arena, &text, next_token(arena, &text)));
        } else if (token.kind == '"') {
            const char *key = str_format(arena, "%s%s", table, read_name(arena, &text, token));
            *out = read_value(arena, &text);
            if (str_eq(key, wanted))
                return true;
        }
    }
    *out = (struct strvec){0};
    return false;
}

struct strvec pyproject_build_requires(struct arena *arena, const char *text)
{
    struct strvec needs;
    if (!pyproject_get(arena, text, "build-system.requires", &needs))
        strvec_add(arena, &needs, "setuptools", "wheel");
    return needs;
}

bool folder_build_requires(struct arena *arena, const char *dir, struct strvec *out,
                           struct error *err)
{
    const char *path = path_join(arena, dir, "pyproject.toml");
    char *text = NULL;
    size_t len;
    if (file_exists(path) && !file_read(arena, path, PYPROJECT_MAX_BYTES, &text, &len, err))
        return false;
    *out = pyproject_build_requires(arena, text ? text_to_utf8(arena, text, len).data : "");
    return true;
}

bool sdist_build_requires(struct arena *arena, const struct store *store,
                          const struct artifact *sdist, struct strvec *out, struct error *err)
{
    const char *dir = store_work_path(arena, store, "sdist");
    struct strvec tops;
    if (!file_remove_tree(dir, err) || !dir_make(dir, err) ||
        !extract_archive(store_path(arena, store, &sdist->sha256), dir, NULL, err) ||
        !dir_list(arena, dir, &tops, err))
        return error_wrap(err, "cannot read %s", sdist->file);
    dir = path_join(arena, dir, tops.len == 1 ? tops.items[0] : ".", sdist->git.subdirectory);
    return folder_build_requires(arena, dir, out, err);
}
