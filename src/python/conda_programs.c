#include "python/conda_programs.h"

#include "archive/tree.h"
#include "core/file.h"
#include "core/path.h"
#include "python/wheel_install.h"

#include <string.h>

enum { PROGRAM_MAX = 1 << 30 };

static bool write_program(const char *path, const char *text, struct error *err)
{
    return file_write(path, text, strlen(text), 0777, err);
}

/* `bin` has no links in its path. */
static bool prepare(const char *bin, const char *name, struct error *err)
{
    SCRATCH(arena);
    const char *path = path_join(arena, bin, name), *real = path_real(arena, path);
    if (!real || file_is_dir(real))
        return true;
    /* A link would become a copy, which would look for its libraries from the wrong folder. */
    if (!str_eq(path_dir(arena, real), bin))
        return write_program(path,
                             str_format(arena, "#!/bin/sh\nexec \"${0%%/*}\"/%s \"$@\"\n",
                                        str_shell_quote(arena, path_relative(arena, bin, real))),
                             err);
    char *text;
    if (!file_read(arena, real, PROGRAM_MAX, &text, NULL, err))
        return false;
    const char *runner = str_after(text, "#!" NOWHERE "/bin/");
    return !runner ||
           write_program(real,
                         str_format(arena, "#!/usr/bin/env %.*s%s", (int)strcspn(runner, " \n"),
                                    runner, runner + strcspn(runner, "\n")),
                         err);
}

/* A node may have no fonts of its own. */
static bool follow_fonts(struct arena *arena, const char *prefix, struct error *err)
{
    const char *path = path_join(arena, prefix, "etc/fonts/fonts.conf");
    const char *text = str_replace(arena, file_read_optional(arena, path), "<dir>" NOWHERE,
                                   "<dir prefix=\"relative\">../..");
    text = str_replace(arena, text, "<cachedir>" NOWHERE, "<cachedir>");
    return !*text || file_write_text(path, text, err);
}

/* A package that suits every Python leaves its scripts to the installer. */
bool conda_programs_prepare(const char *prefix, const char *site, struct error *err)
{
    SCRATCH(arena);
    const char *bin = path_real(arena, path_join(arena, prefix, "bin"));
    struct strvec packages, programs;
    if (!tree_merge(path_join(arena, prefix, "python-scripts"), bin, err) ||
        !dir_list(arena, site, &packages, err) || !dir_list(arena, bin, &programs, err))
        return false;
    strvec_each (name, &packages)
        if (str_ends(name, "-info") &&
            !wheel_add_scripts(prefix, path_join(arena, site, name), err))
            return false;
    strvec_each (name, &programs)
        if (!prepare(bin, name, err))
            return false;
    return follow_fonts(arena, prefix, err);
}
