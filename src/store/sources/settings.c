#include "store/sources/settings.h"

#include "core/file.h"
#include "core/path.h"
#include "core/proc.h"
#include "core/text.h"

#include <ctype.h>
#include <fnmatch.h>
#include <string.h>
#include <unistd.h>

/* Any of pip's flags can be a setting, so only these are kept. */
static const char pip_kept[] =
    " index-url extra-index-url no-index find-links trusted-host proxy cert "
    "client-cert keyring-provider timeout default-timeout retries resume-retries ";

static const char uv_dropped[] =
    "UV_!(*INDEX*|FIND_LINKS|INSECURE_HOST|KEYRING_PROVIDER|HTTP_*|CONFIG_FILE)";

/* A client does not deliver a package that another of its caches has, and pkgs_dirs only adds up.
 */
static const char conda_dropped[] =
    " pkgs_dirs pinned_packages track_features disallowed_packages "
    "deps_modifier no_deps only_deps add_pip_as_python_dependency use_only_tar_bz2 platform subdir "
    "subdirs override_virtual_packages dry_run ";

static bool is_listed(struct arena *arena, const char *list, const char *word)
{
    return strstr(list, str_format(arena, " %s ", str_lower(arena, word)));
}

/* Unsets each variable that starts with `prefix`, if the rest is in `list` or that is NULL. */
static void unset(struct arena *arena, const char *prefix, const char *list, struct strvec *changes)
{
    for (char **entry = environ; *entry; entry++) {
        const char *name = str_ndup(arena, *entry, strcspn(*entry, "="));
        if (str_starts(name, prefix) && (!list || is_listed(arena, list, name + strlen(prefix))))
            vec_push(arena, changes, name);
    }
}

/* `line` is from `pip config list`: global.index-url='URL', with the value as Python prints it. */
static void keep_setting(struct arena *arena, const char *line, struct strvec *changes)
{
    const char *key = strchr(line, '.') + 1, *value = strchr(key, '=');
    char *name = str_ndup(arena, key, strcspn(key, "="));
    if (!value || strlen(value) < strlen("=''") || !is_listed(arena, pip_kept, name))
        return;
    for (char *c = name; *c; c++)
        *c = (char)(*c == '-' ? '_' : toupper((unsigned char)*c));
    value = str_replace(arena, str_ndup(arena, value + 2, strlen(value) - 3), "\\n", " ");
    vec_push(arena, changes, str_format(arena, "PIP_%s=%s", name, str_trim(arena, value)));
}

/* Every command gets the same settings: a lock must be downloaded from where it was resolved. */
bool settings_for_pip(struct arena *arena, const char *python, struct strvec *changes,
                      struct error *err)
{
    static const char *const weakest_first[] = {"global.", "download.", "install.", ":env:."};
    const char *plain[] = {"PIP_QUIET=0", "PIP_VERBOSE=0", "PIP_PYTHON=", "PIP_ISOLATED", NULL};
    struct proc_spec spec = {(const char *[]){python, "-I", "-m", "pip", "config", "list", NULL},
                             .env = proc_env_with(arena, plain)};
    struct proc_result result;
    if (!proc_check(arena, &spec, &result, err))
        return error_wrap(err, "cannot read pip's settings");
    unset(arena, "PIP_", NULL, changes);
    vec_push(arena, changes, "PIP_CONFIG_FILE=/dev/null");
    struct strvec lines = str_split(arena, result.out, "\n");
    for (size_t i = 0; i < ARRAY_LEN(weakest_first); i++)
        strvec_each (line, &lines)
            if (str_starts(line, weakest_first[i]))
                keep_setting(arena, line, changes);
    return true;
}

const char *settings_get(const struct strvec *changes, const char *name)
{
    const char *value = NULL;
    strvec_each (change, changes)
        if (str_starts(change, name) && change[strlen(name)] == '=')
            value = change + strlen(name) + 1;
    return value;
}

/* The manifest's values of a list, and then pip's. */
static struct strvec with_pips(struct arena *arena, const struct strvec *ours,
                               const struct strvec *changes, const char *name)
{
    struct strvec values = {0};
    const char *pips = settings_get(changes, name);
    strvec_each (value, ours)
        vec_push(arena, &values, requirement_expand(arena, value));
    strvec_extend(arena, &values, str_split(arena, pips ? pips : "", " ").items);
    return values;
}

void settings_for_uv(struct arena *arena, const struct manifest *manifest, bool own_index,
                     struct strvec *changes)
{
    const struct manifest_python *python = &manifest->python;
    struct strvec extra =
        with_pips(arena, &python->extra_index_urls, changes, "PIP_EXTRA_INDEX_URL");
    struct strvec places = with_pips(arena, &python->find_links, changes, "PIP_FIND_LINKS");
    struct strvec links = {0}, trusted = {0};
    strvec_each (place, &places) /* uv fails on a missing folder, which pip passes over */
        if (strstr(place, "://") ||
            file_exists(*place == '/' ? place : path_join(arena, manifest->dir, place)))
            vec_push(arena, &links, place);
    strvec_each (option, &python->pip_options)
        strvec_add(arena, &trusted, str_after(option, "--trusted-host "));
    trusted = with_pips(arena, &trusted, changes, "PIP_TRUSTED_HOST");
    const char *timeout = settings_get(changes, "PIP_TIMEOUT"),
               *proxy = settings_get(changes, "PIP_PROXY");
    timeout = timeout ? timeout : settings_get(changes, "PIP_DEFAULT_TIMEOUT");
    const struct {
        const char *name, *value;
        bool wins; /* over the user's own variable */
    } rows[] = {
        {"UV_DEFAULT_INDEX",
         python->index_url ? requirement_expand(arena, python->index_url) : NULL, true},
        {"UV_INDEX_URL", own_index ? NULL : settings_get(changes, "PIP_INDEX_URL"), false},
        {"UV_EXTRA_INDEX_URL", strvec_join(arena, &extra, " "), python->extra_index_urls.len},
        {"UV_INDEX_STRATEGY", extra.len ? "unsafe-best-match" : NULL, false},
        {"UV_FIND_LINKS", strvec_join(arena, &links, ","), python->find_links.len},
        {"UV_INSECURE_HOST", strvec_join(arena, &trusted, " "), false},
        {"UV_HTTP_TIMEOUT", timeout ? str_ndup(arena, timeout, strcspn(timeout, ".")) : NULL,
         false},
        {"UV_PRERELEASE", strvec_has(&python->pip_options, "--pre") ? "allow" : NULL, true},
        {"SSL_CLIENT_CERT", settings_get(changes, "PIP_CLIENT_CERT"), false},
        {"SSL_CERT_FILE", settings_get(changes, "PIP_CERT"), true},
        {"HTTP_PROXY", proxy, true},
        {"HTTPS_PROXY", proxy, true},
        {"UV_SYSTEM_CERTS", "1", true},
        {"UV_NO_WRAP", "1", true},
    };
    for (char **entry = environ; *entry; entry++) {
        const char *name = str_ndup(arena, *entry, strcspn(*entry, "="));
        if (fnmatch(uv_dropped, name, FNM_EXTMATCH) == 0)
            vec_push(arena, changes, name);
    }
    for (size_t i = 0; i < ARRAY_LEN(rows); i++)
        if (rows[i].value && *rows[i].value && (rows[i].wins || !str_env(rows[i].name)))
            vec_push(arena, changes, str_format(arena, "%s=%s", rows[i].name, rows[i].value));
}

/* A .condarc without the keys that are dropped. Sets `*mirror` if its channels hold a URL of
 * conda-forge, which --override-channels would pass over. */
static const char *filter_condarc(struct arena *arena, const char *text, const char **mirror,
                                  bool *changed)
{
    struct buf kept = {.arena = arena};
    struct strvec lines = str_split(arena, text_to_utf8(arena, text, strlen(text)).data, "\r\n");
    const char *key = "";
    strvec_each (line, &lines) {
        const char *start = line + strspn(line, "\"'");
        if (isalpha((unsigned char)*start))
            key = str_ndup(arena, start, strcspn(start, ": \"'"));
        if (is_listed(arena, conda_dropped, key))
            *changed = true;
        else
            buf_printf(&kept, "%s\n", line);
        struct strvec words =
            str_split(arena, str_ndup(arena, line, strcspn(line, "#")), " \t,[]'\"");
        for (size_t j = 0; str_eq(key, "channels") && !*mirror && j < words.len; j++) {
            const char *url = words.items[j], *name = strstr(url, "/conda-forge");
            if (name && strstr(url, "://") && strlen(name) <= strlen("/conda-forge/"))
                *mirror = str_ndup(arena, url, (size_t)(name - url));
        }
    }
    return buf_text(&kept);
}

/* The client's own account of its settings hides passwords, so it is asked only for the files. */
bool settings_for_conda(struct arena *arena, const char *client, const char *dir,
                        struct strvec *argv, struct strvec *changes, struct error *err)
{
    bool mamba = strstr(path_base(client), "mamba"), changed = false;
    const char *list[] = {client, "config", mamba ? "sources" : "--show-sources", NULL};
    const char *home = str_env("HOME") ? str_env("HOME") : "", *mirror = NULL;
    struct proc_result result;
    if (!proc_run(arena, &(struct proc_spec){.argv = list}, &result, err) ||
        !file_remove_tree(dir, err))
        return false;
    unset(arena, "CONDA_", conda_dropped, changes);
    unset(arena, "MAMBA_", conda_dropped, changes);

    struct strvec lines = str_split(arena, result.out, "\n"), texts = {0};
    strvec_each (line, &lines) {
        const char *path = str_replace(arena, str_replace(arena, line, "==> ", ""), " <==", "");
        path = *path == '~' ? str_format(arena, "%s%s", home, path + 1) : path;
        if (*path == '/')
            vec_push(arena, &texts,
                     filter_condarc(arena, file_read_optional(arena, path), &mirror, &changed));
    }
    if (mirror)
        vec_push(arena, &texts,
                 str_format(arena,
                            "custom_channels: {conda-forge: '%s'}\n"
                            "mirrored_channels: {conda-forge: ['%s/conda-forge']}\n",
                            mirror, mirror));
    else if (!changed)
        return true;

    /* conda has no flag for it: its usual places are hidden instead, but for those under /etc. */
    if (mamba)
        vec_push(arena, argv, "--rc-file");
    else
        strvec_add(arena, changes, str_format(arena, "CONDARC=%s", dir),
                   str_format(arena, "HOME=%s", dir), str_format(arena, "CONDA_ROOT=%s", dir),
                   "XDG_CONFIG_HOME", "CONDA_PREFIX",
                   str_env("NETRC") ? NULL : str_format(arena, "NETRC=%s/.netrc", home));
    for (size_t i = 0; i < texts.len; i++) {
        const char *copy = str_format(arena, "%s/%03zu.yml", dir, i);
        const char *text =
            str_replace(arena, texts.items[i], " ~/", str_format(arena, " %s/", home));
        if (!file_write(copy, text, strlen(text), 0600, err))
            return false;
        strvec_add(arena, argv, mamba ? copy : NULL);
    }
    return true;
}
