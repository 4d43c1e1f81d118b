#include "project/environment_file.h"

#include "core/log.h"

#include <fnmatch.h>
#include <string.h>
#include <yaml.h>

enum { BRACKETS_MAX = 10000 }; /* libyaml's time grows with the square of their depth */

/* `conda env export` lists what its own interpreter needed, and ours needs other versions. */
#define ONLY_IN_AN_EXPORT "_*_mutex|ld_impl_*|libgcc-ng"
#define OF_THE_INTERPRETER                                                                         \
    "bzip2|ca-certificates|?(lib)expat|libffi|libgcc|libgomp|liblzma|libmpdec|libnsl|"             \
    "libstdcxx?(-ng)|libuuid|libxcb|libxcrypt|ncurses|openssl|pthread-stubs|python_abi|readline|"  \
    "?(lib)sqlite|tk|tzdata|xorg-@(libx11|libxau|libxdmcp|xorgproto)|xz|?(lib)zlib"

struct file {
    struct arena *arena;
    const char *name;
    yaml_document_t yaml;
    struct dependencies *out;
    struct error *err;
};

bool environment_file_is(const char *path)
{
    return fnmatch("*.y?(a)ml", path, FNM_EXTMATCH | FNM_CASEFOLD) == 0;
}

static const char *text_of(const yaml_node_t *node)
{
    return node->type == YAML_SCALAR_NODE ? (const char *)node->data.scalar.value : NULL;
}

static const char *place_of(const struct file *file, const yaml_node_t *node)
{
    return str_format(file->arena, "%s:%zu", file->name, node->start_mark.line + 1);
}

struct nodes VEC(const yaml_node_t *);

/* The values of a key, which people repeat. */
static struct nodes values_of(struct file *file, const yaml_node_t *map, const char *key)
{
    struct nodes values = {0};
    if (!map || map->type != YAML_MAPPING_NODE)
        return values;
    for (yaml_node_pair_t *at = map->data.mapping.pairs.start; at < map->data.mapping.pairs.top;
         at++)
        if (str_eq(text_of(yaml_document_get_node(&file->yaml, at->key)), key))
            vec_push(file->arena, &values, yaml_document_get_node(&file->yaml, at->value));
    return values;
}

/* Those of all the lists. Anything else stands for a list of one. */
static struct nodes items_of(struct file *file, struct nodes lists)
{
    struct nodes items = {0};
    vec_each (entry, &lists) {
        const yaml_node_t *list = *entry;
        if (list->type != YAML_SEQUENCE_NODE) {
            vec_push(file->arena, &items, list);
            continue;
        }
        for (int *at = list->data.sequence.items.start; at < list->data.sequence.items.top; at++)
            vec_push(file->arena, &items, yaml_document_get_node(&file->yaml, *at));
    }
    return items;
}

static bool read_dependencies(struct file *file, struct nodes lists, bool pip)
{
    struct nodes items = items_of(file, lists);
    vec_each (item, &items) {
        const char *text = text_of(*item), *where = place_of(file, *item);
        struct nodes for_pip = pip ? (struct nodes){0} : values_of(file, *item, "pip");
        if (!text && !for_pip.len) {
            error_usage(file->err, "expected a package%s (%s)", pip ? "" : ", or \"pip:\"", where);
            return error_hint(file->err,
                              "check its indentation; if it has \": \", put it in quotes");
        }
        if (!text && !read_dependencies(file, for_pip, true))
            return false;
        if (text && *text)
            vec_push(file->arena, file->out,
                     (struct dependency){str_dup(file->arena, text), where, pip});
    }
    return true;
}

static bool is_package(const struct dependency *line, const char *pattern)
{
    return !line->pip && fnmatch(pattern, line->text, FNM_EXTMATCH) == 0;
}

/* An export's lines are NAME=VERSION=BUILD, and each channel has builds of its own. */
static void loosen_export(struct file *file, struct nodes channels)
{
    struct dependencies kept = {0};
    bool exported = false, our_builds = false;
    vec_each (line, file->out)
        exported |= is_package(line, "@(" ONLY_IN_AN_EXPORT ")=*");
    vec_each (channel, &channels)
        our_builds |= str_eq(text_of(*channel), "conda-forge");
    vec_each (line, file->out) {
        struct dependency loose = *line;
        if (exported && !our_builds && is_package(line, "*[!=<>]=*[!=<>]=*"))
            loose.text = str_ndup(file->arena, line->text, strrchr(line->text, '=') - line->text);
        if (!exported || !is_package(line, "@(" ONLY_IN_AN_EXPORT "|" OF_THE_INTERPRETER ")=*"))
            vec_push(file->arena, &kept, loose);
    }
    *file->out = kept;
}

static bool read_document(struct file *file)
{
    const yaml_node_t *top = yaml_document_get_root_node(&file->yaml);
    struct nodes lists = values_of(file, top, "dependencies");
    if (lists.len == 0)
        return error_usage(file->err, "%s has no \"dependencies:\", as a conda environment must",
                           file->name);
    if (values_of(file, top, "variables").len)
        log_warn("a bundle does not set the \"variables:\" of %s: set them in your job",
                 file->name);
    if (!read_dependencies(file, lists, false))
        return false;
    loosen_export(file, items_of(file, values_of(file, top, "channels")));
    return true;
}

bool environment_file_read(struct arena *arena, const char *name, const char *text,
                           struct dependencies *out, struct error *err)
{
    struct file file = {arena, name, .out = out, .err = err};
    size_t brackets = 0;
    *out = (struct dependencies){0};
    text = str_replace(arena, text, "\xc2\xa0", " ");
    for (const char *at = text; (at = strpbrk(at, "[{")); at++)
        if (++brackets > BRACKETS_MAX)
            return error_usage(err, "%s is over the limit of %d brackets", name, BRACKETS_MAX);
    yaml_parser_t parser;
    if (!yaml_parser_initialize(&parser))
        return error_errno(err, "cannot read %s", name);
    yaml_parser_set_input_string(&parser, (const unsigned char *)text, strlen(text));
    bool ok = yaml_parser_load(&parser, &file.yaml);
    if (ok) {
        ok = read_document(&file);
        yaml_document_delete(&file.yaml);
    } else {
        error_usage(err, "%s is not valid YAML (line %zu, column %zu)", name,
                    parser.problem_mark.line + 1, parser.problem_mark.column + 1);
        error_why(err, "libyaml says: %s.", parser.problem ? parser.problem : "out of memory");
        error_hint(err, "%s", strchr(text, '\t') ? "indent with spaces, not tabs" : "");
    }
    yaml_parser_delete(&parser);
    return ok;
}
