/* What a new lock has added, removed and moved. */
#ifndef PROJECT_LOCK_CHANGES_H
#define PROJECT_LOCK_CHANGES_H

#include "project/lock.h"

struct lock_change {
    const char *name;
    const char *from, *to; /* versions or commits; one is NULL if it was added or removed */
};

struct lock_changes VEC(struct lock_change);

/* Of the compilers, the environment's packages and the models, by name. */
struct lock_changes lock_compare(struct arena *arena, const struct lock *old,
                                 const struct lock *new);

/* "moved six 1.16.0 -> 1.17.0". */
char *lock_change_describe(struct arena *arena, const struct lock_change *change);

/* Gives the lock's own name for a package of the environment or a model; or a usage error. */
bool lock_find_updatable(struct arena *arena, const struct lock *lock, const char *given,
                         const char **name, struct error *err);

#endif
