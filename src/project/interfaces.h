/* The Python distributions that the attention recipe stands in for. Each is a wheel. */
#ifndef PROJECT_INTERFACES_H
#define PROJECT_INTERFACES_H

#include "project/manifest.h"

/* The first is always built, and holds the library. The others depend on it. */
enum { INTERFACE_COUNT = 3 };

struct interface {
    const char *name;    /* in "kernels.interfaces"; for an added one, also its sources' folder */
    const char *package; /* in normal form */
    const char *release; /* upstream's; tools read it to decide what they may call */
    const char *title;
};

extern const struct interface interfaces[INTERFACE_COUNT];

/* The one that meets a requirement on `package`, whatever its version. NULL without the attention
 * recipe, or if another recipe builds the package. */
const struct interface *interface_meeting(const struct manifest *manifest, const char *package);

/* Adds the first one, and those that the requirements name, to kernels.interfaces, and orders it.
 */
void interfaces_settle(struct arena *arena, struct manifest *manifest);

#endif
