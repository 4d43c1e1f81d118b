/* Other people's sources, built by their own build systems: each recipe of kind python or make,
 * and each requirement that has no wheel. See docs/recipes.md. */
#ifndef BUILD_PACKAGE_H
#define BUILD_PACKAGE_H

#include "build/builder.h"
#include "build/folder.h"

struct package {
    struct recipe recipe;           /* with {kernels.*} filled in; bare if it has none */
    const struct lock_sdist *sdist; /* NULL for the make kind */
    struct digest archive;          /* its sources, in the store */
    const struct folder *folder;    /* or else there, and then `archive` is their digest */
    struct sm_list sm;              /* what it is built for */
};

struct packages VEC(struct package);

void packages_list(const struct builder *builder, struct packages *out);

/* Builds each that has changed since it was last built, and adds all to the report's outputs. */
bool packages_build(struct builder *builder, const struct packages *packages, struct error *err);

#endif
