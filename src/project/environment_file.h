/* conda's environment.yml, read with libyaml. */
#ifndef PROJECT_ENVIRONMENT_FILE_H
#define PROJECT_ENVIRONMENT_FILE_H

#include "core/error.h"
#include "core/str.h"

struct dependency {
    const char *text, *where;
    bool pip; /* a line as requirements files have them; otherwise a conda package */
};

struct dependencies VEC(struct dependency);

bool environment_file_is(const char *path);

/* `text` is UTF-8, and `name` is for messages. */
bool environment_file_read(struct arena *arena, const char *name, const char *text,
                           struct dependencies *out, struct error *err);

#endif
