/* The user's pip, uv and conda settings choose where files come from, never what is installed. Each
 * function adds what makes a client keep to that; `changes` is for proc_env_with. */
#ifndef STORE_SOURCES_SETTINGS_H
#define STORE_SOURCES_SETTINGS_H

#include "project/manifest.h"

bool settings_for_pip(struct arena *arena, const char *python, struct strvec *changes,
                      struct error *err);

/* The value that `changes` give a variable, or NULL. */
const char *settings_get(const struct strvec *changes, const char *name);

/* `changes` has pip's already, which uv does not read. The manifest outranks uv's own settings, and
 * those outrank pip's. `own_index` is whether the project names a default index. */
void settings_for_uv(struct arena *arena, const struct manifest *manifest, bool own_index,
                     struct strvec *changes);

/* May write into `dir`, and add flags of `install` to `argv`. */
bool settings_for_conda(struct arena *arena, const char *client, const char *dir,
                        struct strvec *argv, struct strvec *changes, struct error *err);

#endif
