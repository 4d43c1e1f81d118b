#include "core/url.h"

#include "core/path.h"
#include "core/str.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

bool url_is_supported(const char *url)
{
    static const char *const starts[] = {"https://", "http://", "ftp://", "file://"};
    for (size_t i = 0; i < ARRAY_LEN(starts); i++)
        if (strncasecmp(url, starts[i], strlen(starts[i])) == 0)
            return url[strlen(starts[i])] != '\0';
    return false;
}

bool url_is_local(const char *url)
{
    return strncasecmp(url, "file://", strlen("file://")) == 0;
}

bool url_same_server(const char *a, const char *b)
{
    size_t len = strcspn(a, "/");
    len += strspn(a + len, "/");
    len += strcspn(a + len, "/");
    return strncmp(a, b, len) == 0 && (b[len] == '/' || b[len] == '\0');
}

char *url_escape(struct arena *arena, const char *text, const char *kept)
{
    struct buf url = {.arena = arena};
    for (const char *c = text; *c; c++) {
        bool plain = isalnum((unsigned char)*c) || strchr("-._~", *c) || strchr(kept, *c);
        buf_printf(&url, plain ? "%c" : "%%%02X", (unsigned char)*c);
    }
    return buf_text(&url);
}

char *url_of_path(struct arena *arena, const char *path)
{
    return str_format(arena, "file://%s", url_escape(arena, path_absolute(arena, path), "/"));
}

char *url_join(struct arena *arena, const char *base, const char *path)
{
    size_t len = strcspn(base, "?");
    return str_format(arena, "%s%s", path_join(arena, str_ndup(arena, base, len), path),
                      base + len);
}

static char *decode(struct arena *arena, const char *text)
{
    struct buf name = {.arena = arena};
    for (const char *c = text; *c; c++) {
        char byte = *c;
        if (byte == '%' && isxdigit((unsigned char)c[1]) && isxdigit((unsigned char)c[2])) {
            byte = (char)strtol((const char[]){c[1], c[2], '\0'}, NULL, 16);
            c += 2;
        }
        buf_add(&name, &byte, 1);
    }
    return buf_text(&name);
}

char *url_file_name(struct arena *arena, const char *url)
{
    return decode(arena, path_base(str_ndup(arena, url, strcspn(url, "?#"))));
}

const char *url_local_path(struct arena *arena, const char *location)
{
    const char *rest = str_after(location, "file:");
    if (!rest)
        return strstr(location, "://") ? NULL : location;
    if (str_starts(rest, "//"))
        rest += 2 + strcspn(rest + 2, "/"); /* past the host */
    return decode(arena, str_ndup(arena, rest, strcspn(rest, "?#")));
}

char *url_public(struct arena *arena, const char *url)
{
    const char *rest = strstr(url, "://") ? strstr(url, "://") + strlen("://") : url, *host = rest;
    for (const char *c = rest; *c && *c != '/'; c++)
        host = *c == '@' ? c + 1 : host;
    bool only_a_name = str_starts(url, "ssh:") && !memchr(rest, ':', (size_t)(host - rest));
    return str_format(arena, "%.*s%s", (int)(rest - url), url, only_a_name ? rest : host);
}

/* `rest` is what follows the "://" of one URL. */
static void add_redacted(struct buf *out, char *rest)
{
    char *query = strchr(rest, '?');
    if (query)
        *query = '\0';
    /* The last '@' of all, since people leave a password's '/' and '@' unescaped. */
    char *at = strrchr(rest, '@');
    if (at && (at < rest + strcspn(rest, "/") || memchr(rest, ':', (size_t)(at - rest)))) {
        buf_puts(out, "***");
        rest = at;
    }
    char *token = strchr(rest, '/');
    if (token && str_starts(token, "/t/")) {
        token += strlen("/t/");
        buf_printf(out, "%.*s***", (int)(token - rest), rest);
        rest = token + strcspn(token, "/");
    }
    buf_printf(out, "%s%s", rest, query ? "?***" : "");
}

char *url_redact(struct arena *arena, const char *text)
{
    struct buf out = {.arena = arena};
    for (const char *url; (url = strstr(text, "://"));) {
        url += strlen("://");
        buf_add(&out, text, (size_t)(url - text));
        size_t len = strcspn(url, " \t\r\n\"");
        add_redacted(&out, str_ndup(arena, url, len));
        text = url + len;
    }
    buf_puts(&out, text);
    return buf_text(&out);
}
