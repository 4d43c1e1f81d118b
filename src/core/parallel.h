/* Independent tasks, spread over the cores. */
#ifndef CORE_PARALLEL_H
#define CORE_PARALLEL_H

#include "core/error.h"

enum { PARALLEL_MAX = 32 };

/* The cores that limits.h allows this process, from 1 to PARALLEL_MAX. */
size_t parallel_count(void);

/* Called on any thread, so it needs an arena of its own. */
typedef bool parallel_task(void *context, size_t index, struct error *err);

/* Runs `task` for each index below `count`, starting none after one has failed. Where no thread can
 * be started, the caller's does all the work. */
bool parallel_run(size_t count, parallel_task *task, void *context, struct error *err);
/* The same on so many threads, up to PARALLEL_MAX, for tasks that mostly wait. */
bool parallel_run_on(size_t threads, size_t count, parallel_task *task, void *context,
                     struct error *err);

#endif
