#include "build/variants.h"

#include <string.h>

/* A row starts with three words and seven numbers. The rest is for the kernels and the planner,
 * but for two options. */
enum { WORDS = 3, NUMBERS = 7, NUMBER_LIMIT = 1024 };

/* Blanks out comments, and keeps their newlines so that lines keep their numbers. */
static char *without_comments(struct arena *arena, const char *source)
{
    char *text = str_dup(arena, source);
    for (char *at = text; (at = strchr(at, '/'));) {
        const char *end = NULL;
        if (at[1] == '/')
            end = at + strcspn(at, "\n");
        else if (at[1] == '*' && (end = strstr(at + 2, "*/")))
            end += 2;
        if (!end)
            at++;
        for (; end && at < end; at++)
            *at = *at == '\n' ? '\n' : ' ';
    }
    return text;
}

static bool is_identifier(const char *text)
{
    static const char allowed[] = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
    return text[strspn(text, allowed)] == '\0';
}

/* Only as far as the size of a block depends on it. */
static enum fab_source source_named(const char *name)
{
    if (str_eq(name, "forward"))
        return FAB_SOURCE_forward;
    return str_eq(name, "backward") ? FAB_SOURCE_backward : FAB_SOURCE_combine;
}

static bool parse_row(struct arena *arena, const char *line, struct variant *out)
{
    const char *inside = str_after(line, "VARIANT(");
    if (!inside || !str_ends(inside, ")"))
        return false;
    struct strvec cells = str_split(arena, inside, ", \t)|");
    if (cells.len < WORDS + NUMBERS)
        return false;
    *out =
        (struct variant){cells.items[0], cells.items[2], {.source = source_named(cells.items[2])}};
    struct fab_shape *shape = &out->shape;
    int *const numbers[NUMBERS] = {&shape->min_head_dim, &shape->head_dim, &shape->head_dim_v,
                                   &shape->tile_m,       &shape->tile_n,   &shape->warps,
                                   &shape->stages};
    for (size_t i = 0; i < NUMBERS; i++) {
        uint64_t number;
        if (!str_to_u64(cells.items[WORDS + i], NUMBER_LIMIT, &number))
            return false;
        *numbers[i] = (int)number;
    }
    shape->options = (strvec_has(&cells, "FAB_DECODES") ? FAB_DECODES : 0) |
                     (strvec_has(&cells, "FAB_LEAN") ? FAB_LEAN : 0);
    while (shape->family < FAB_FAMILY_COUNT &&
           !str_eq(families[shape->family].name, cells.items[1]))
        shape->family++;
    return is_identifier(out->name) && is_identifier(out->source);
}

static bool has_name(const struct variants *variants, const char *name)
{
    for (size_t i = 0; i < variants->len; i++)
        if (str_eq(variants->items[i].name, name))
            return true;
    return false;
}

bool variants_parse(struct arena *arena, const char *path, const char *text, struct variants *out,
                    struct error *err)
{
    *out = (struct variants){0};
    char *rest = without_comments(arena, text);
    for (int number = 1; rest; number++) {
        const char *line = str_trim(arena, strsep(&rest, "\n"));
        struct variant row;
        if (!line[0])
            continue;
        if (!parse_row(arena, line, &row)) {
            error_set(err, "line %d of %s is not a row", number, path);
            return error_hint(err,
                              "write it on one line: VARIANT(name, family, source, 8, 64, ...)");
        }
        if (row.shape.family == FAB_FAMILY_COUNT)
            return error_set(err, "line %d of %s names a family that families.def lacks", number,
                             path);
        if (has_name(out, row.name))
            return error_set(err, "line %d of %s repeats the name %s", number, path, row.name);
        vec_push(arena, out, row);
    }
    return out->len > 0 || error_set(err, "%s lists no kernel", path);
}

bool variant_is_needed(const struct variant *variant, const int *head_dims, size_t count)
{
    const struct fab_shape *shape = &variant->shape;
    const bool latent = shape->head_dim_v > shape->head_dim;
    for (size_t i = 0; i < count; i++) {
        int padded = (head_dims[i] + 7) / 8 * 8;
        if (latent ? padded == shape->head_dim_v
                   : shape->min_head_dim <= padded && padded <= shape->head_dim)
            return true;
    }
    return count == 0 || shape->head_dim == 0;
}
