/* Project files as a source of pins. uv reads and resolves them. */
#ifndef STORE_SOURCES_PROJECT_H
#define STORE_SOURCES_PROJECT_H

#include "store/sources/pip.h"

/* Gives `pip` a manifest whose requirements are a line for every package, direct or not, that the
 * project file and the request lead to. */
bool project_pin(struct pip *pip, const struct pip_request *request, struct error *err);

/* The file for each of those lines. */
bool project_choose(const struct pip *pip, struct artifacts *out, struct error *err);

#endif
