/* The programs of the user's conda packages, made to start from any folder. */
#ifndef PYTHON_CONDA_PROGRAMS_H
#define PYTHON_CONDA_PROGRAMS_H

#include "core/error.h"

/* What a bundle's conda packages have for their prefix. */
#define NOWHERE "/nonexistent"

/* `site` is the prefix's site-packages. */
bool conda_programs_prepare(const char *prefix, const char *site, struct error *err);

#endif
