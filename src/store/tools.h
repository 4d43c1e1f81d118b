/* The programs that read a project: git and, for a project file, uv and a Python of their own. They
 * are locked like the interpreter, and never go into a bundle. */
#ifndef STORE_TOOLS_H
#define STORE_TOOLS_H

#include "core/error.h"
#include "core/str.h"

struct project_tools {
    const char *bin;       /* their folder; NULL if the lock has none */
    struct strvec changes; /* to the environment of whatever may run them */
};

struct project_tools project_tools_in(struct arena *arena, const char *prefix);

/* Runs git in `dir`. `args` ends with NULL. `out` gets what it printed, and may be NULL. */
bool git_run(struct arena *arena, const struct project_tools *tools, const char *dir,
             const char *const *args, char **out, struct error *err);

#endif
