/* Which of the environment's packages a source package was built against. Its build sees them all,
 * as many use what they do not state. So, as a compiler does for headers, it lists what it looks
 * for, and its result is kept until a package of those names comes, goes or changes. */
#ifndef BUILD_USES_H
#define BUILD_USES_H

#include "build/builder.h"

/* Holds the module that writes the list, from fabuild's data folder. */
#define USES_TRACER "src/build/import_trace"

/* The environment without its large wheels, such as torch, which few builds need. */
struct artifacts uses_small_wheels(const struct builder *builder);
/* Whether the list in `trace` names none of the others. */
bool uses_only_small_wheels(const struct builder *builder, const char *trace);

/* Writes `memo` from the recipe's own list, or else from that in `trace`. */
bool uses_save(const struct builder *builder, const struct recipe *recipe, const char *trace,
               const char *memo, struct error *err);

/* Whether `memo` is there, and the lock still has just those packages. */
bool uses_are_current(const struct builder *builder, const char *memo);

#endif
